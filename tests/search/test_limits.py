"""The search where a constraint, a limit or a fault gets in its way."""

import os
import subprocess
import sys

import numpy as np
import pytest

from heterobust_select import InputError, Team, prune_pool, score_team, select_team, write_report
from heterobust_select.detection.team.teamfile import DetectorRecord, DetectorTeamRecord
from heterobust_select.diversity.focal import teams_or_sample
from heterobust_select.pool.writing import changing
from heterobust_select.search.strategies import STRATEGIES
from heterobust_select.teams.teamfile import ClassRecord
from tests.helpers import cases
from tests.helpers.backends import Recording, report_through

COSTS = dict(zip("abcdef", [30, 100, 40, 20, 10, 0], strict=True))

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_baselines_reach_the_smallest_size_and_the_one_allowed_team_is_found(world, strategy):
    report = select_team(
        world.pool, search=strategy, min_size=3, max_cost=30, costs=COSTS, tune=False
    ).details
    assert [report.baselines[name].members for name in ("top_k", "greedy", "most_diverse")] == [
        list("def")
    ] * 3
    assert report.recommended.map == max(report.teams[0].map, report.baselines["best_single"].map)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    "options", [{"budget": 1}, {"budget": 2, "max_size": 6}, {"budget": 4, "max_cost": 90}]
)
def test_no_allowed_team_in_the_report_beats_the_recommendation(world, strategy, options):
    report = select_team(world.pool, search=strategy, holdout=0, tune=False, **options).details
    rows = [*report.teams, *report.baselines.values(), *(s.most_diverse for s in report.sizes)]
    allowed = [
        row
        for row in rows
        if len(row.members) <= options.get("max_size", 4) and row.cost <= options.get("max_cost", np.inf)
    ]
    assert report.recommended.map == pytest.approx(max(row.map for row in [*allowed, report.recommended]))
    assert all(member.loss >= 0 for member in report.leave_one_out)


def test_odd_scores_under_a_condition_that_is_not_ranked_only_cost_its_rows(world, tmp_path):
    pool = cases.make_pool(tmp_path / "p", world.truth, {name: world.models[name] for name in "ab"})
    with changing(pool.path) as change:
        for name in "ab":
            logits = [{**row, "score": 9 * row["score"] - 4} for row in world.models[name]]
            change.add(cases.new_predictions(name, logits, world.truth, condition="fog"))
    report = select_team(pool.path, calibrate=False, tune=False).details
    assert [row.role for row in report.robustness[0].rows] == ["best_single"]
    assert any("under condition 'fog' is left out" in text for text in report.warnings)


@pytest.mark.parametrize("strategy", [name for name in STRATEGIES if name != "exhaustive"])
def test_once_the_time_is_up_no_phase_works_through_the_sizes(tmp_path, monkeypatch, strategy):
    truth = cases.coco_truth(0, images=6)
    pool = cases.make_pool(tmp_path / "p", truth, cases.zoo(truth, [f"m{i:02d}" for i in range(30)]))
    sizes = set()

    def noting(models, size, seed):
        sizes.add(size)
        return teams_or_sample(models, size, seed)

    monkeypatch.setattr("heterobust_select.search.space.teams_or_sample", noting)
    backend = Recording()
    monkeypatch.setattr("time.monotonic", lambda: len(backend.fused))  # a second for each team
    report = report_through(backend, pool, search=strategy, max_size=28, budget=20, timeout=3)
    assert report.stopped == "timeout"
    assert len(sizes) <= 5 and len(backend.fused) < 25


def test_large_teams_are_sampled_more_sparsely():
    assert len(teams_or_sample(66, 62, 0)) <= 1000 < len(teams_or_sample(66, 64, 0)) == 2145


def heaped_team(boxes, fusion="consensus"):
    """Four members, each with this many boxes on one spot."""
    random = np.random.default_rng(0)
    members = [DetectorRecord(name=name) for name in "abcd"]
    team = Team(DetectorTeamRecord(fusion=fusion, members=members, classes=[ClassRecord(1, "cat")]))
    spot = np.array([10, 10, 200, 200])
    return team, {
        name: (spot + random.random((boxes, 4)), random.random(boxes), ["cat"] * boxes) for name in "abcd"
    }


def test_boxes_heaped_on_one_spot_are_fused_up_to_a_stated_limit(monkeypatch):
    team, outputs = heaped_team(3000)
    with pytest.raises(InputError, match=r"54,000,000 pairs .* at most 8,000,000.*HETEROBUST_MAX_OVERLAPS"):
        team.fuse(outputs)
    team, outputs = heaped_team(100)
    monkeypatch.setenv("HETEROBUST_MAX_OVERLAPS", "60000")
    assert len(team.fuse(outputs)[0]) == 400
    monkeypatch.setenv("HETEROBUST_MAX_OVERLAPS", "59999")
    with pytest.raises(InputError, match="60,000 pairs"):
        team.fuse(outputs)


def test_a_quorum_given_overrides_the_team_files_and_reaches_prune(cli, world, tmp_path):
    chosen = select_team(
        world.pool, quorum=2, require=["a", "b", "c"], max_size=3, tune=False, calibrate=False
    )
    chosen.team.save(tmp_path / "team.json")
    plain = cli("score", "--pool", world.path, "--team", "team.json", "--quorum", 1, "--json").json["map"]
    assert plain == score_team(world.pool, list("abc")).map != score_team(world.pool, chosen.team).map
    options = ("--require", "a,b,c", "--max-size", 3, "--no-calibrate", "--quorum", 2, "--json")
    assert cli("prune", "--pool", world.path, *options).json["map_after"] == chosen.recommended.map


@pytest.mark.parametrize(("limit", "words"), [({"max_size": 2}, "size cap"), ({"max_cost": 160}, "cost cap")])
def test_prune_says_when_a_cap_is_why_a_model_adds_nothing(world, limit, words):
    result = prune_pool(world.pool, holdout=0, calibrate=False, **limit)
    gains = {
        name: score_team(world.pool, [*result.keep, name]).map - result.details.map_after
        for name in result.drop
    }
    best = max(gains, key=gains.get)
    assert f"would add {gains[best]:.2f}" in result.reasons[best] and words in result.reasons[best]
    assert not any("adds nothing" in result.reasons[name] for name in gains if gains[name] > 0)
    assert any(words in text for text in result.details.warnings)


def test_too_few_groups_for_an_interval_are_named(world):
    groups = {image["id"]: f"video {i // 40}" for i, image in enumerate(world.truth["images"])}
    report = select_team(world.pool, groups=groups, budget=2, tune=False).details
    held_out = sorted({groups[int(image)] for image in report.holdout_ids})
    assert f"80 held-out images form only 2 groups ({', '.join(held_out)})" in report.verdict[0]


@pytest.mark.parametrize("files_that_fit", range(4))
def test_a_full_disk_leaves_the_old_report_whole(world, tmp_path, monkeypatch, files_that_fit):
    for name in ("report.json", "teams.csv", "team.json", "report.html"):
        (tmp_path / name).write_text("old")
    result, room = select_team(world.pool, budget=1, tune=False), iter(range(files_that_fit))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="No space left"):
        write_report(result, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"] * 4


def test_a_torn_kernel_cache_is_compiled_again_and_mended(tmp_path):
    (tmp_path / "tiny.py").write_text(
        "from heterobust_select.kernels.compiling import kernel\n"
        "double = kernel(lambda x: 2 * x)\n"
        "print(double(21), sum(double.stats.cache_hits.values()))\n"
    )

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, tmp_path / "tiny.py"], env=environment, text=True
        ).split()

    assert run() == ["42", "0"]
    for suffix in ("nbc", "nbi"):
        (path,) = tmp_path.rglob(f"*.{suffix}")
        path.write_bytes(path.read_bytes()[:40])
        assert [run(), run()] == [["42", "0"], ["42", "1"]]
