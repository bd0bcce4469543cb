import json
from itertools import combinations

import msgspec
import numpy as np
import pytest

from heterobust_select import InputError, select_team
from heterobust_select.detection.fusion.methods import METHODS
from heterobust_select.detection.scoring import packed
from heterobust_select.pool.writing import changing
from heterobust_select.search.strategies import STRATEGIES
from tests.helpers import cases, naive
from tests.helpers.backends import Recording, Scripted, report_through

ROW = {
    *("members", "map", "holdout_map", "gain", "gain_low", "gain_high", "cost", "fusion", "iou", "weights"),
    *("calibrated", "tuned", "focal_pairwise", "focal_nonpairwise", "raw_pairwise", "raw_nonpairwise"),
}


def search(pool, **options):
    return select_team(pool, **{"tune": False, **options}).report


def maps_of(report):
    return {"".join(team["members"]): team["map"] for team in report["teams"]}


@pytest.fixture(scope="module")
def everything(world):
    return search(world.pool, search="exhaustive")


def test_the_report_has_the_promised_fields(everything):
    report = everything
    assert (report["selection_images"], report["holdout_images"], report["evaluations"]) == (168, 72, 50)
    assert set(report["baselines"]) == {"best_single", "top_k", "greedy", "most_diverse", "whole_pool"}
    assert all(
        set(row) >= ROW for row in (report["recommended"], *report["baselines"].values(), *report["teams"])
    )
    assert [team["rank"] for team in report["teams"]] == list(range(1, 51))
    assert list(maps_of(report).values()) == sorted(maps_of(report).values(), reverse=True)
    best, single = report["recommended"], report["baselines"]["best_single"]
    assert best["gain"] == pytest.approx(best["holdout_map"] - single["holdout_map"])
    assert 0 < best["gain_low"] < best["gain"] < best["gain_high"]
    json.dumps(report, allow_nan=False)


def test_just_the_leading_teams_and_the_baselines_have_held_out_figures(everything):
    teams = everything["teams"]
    best_of_a_size = [next(team for team in teams if len(team["members"]) == size) for size in (2, 3, 4)]
    front = [team for team in teams if team["pareto_cost"]]
    leading = [*teams[:10], *best_of_a_size, *front[:8], *everything["shortlist"]]
    expected = {"".join(row["members"]) for row in (*leading, *everything["baselines"].values())}
    measured = {"".join(team["members"]) for team in teams if team["holdout_map"] is not None}
    assert measured == expected & maps_of(everything).keys()
    assert len(measured) < 0.6 * len(teams)


def test_the_baselines_are_what_their_names_say(everything):
    maps, bases = maps_of(everything), {k: "".join(v["members"]) for k, v in everything["baselines"].items()}
    singles = [model["name"] for model in sorted(everything["models"], key=lambda model: -model["map"])]
    path = [singles[0]]
    for _ in range(3):
        path.append(max(("".join(sorted(path[-1] + m)) for m in singles if m not in path[-1]), key=maps.get))
    fours = [team for team in everything["teams"] if len(team["members"]) == 4]
    assert bases == {
        "best_single": singles[0],
        "top_k": "".join(sorted(singles[:4])),
        "greedy": max(path[1:], key=maps.get),
        "most_diverse": "".join(max(fours, key=lambda team: team["focal_nonpairwise"])["members"]),
        "whole_pool": "abcdef",
    }


def test_the_fronts_hold_exactly_the_undominated(everything):
    def dominated(point, others):
        return any(other != point and other[0] >= point[0] and other[1] >= point[1] for other in others)

    teams, rows = everything["teams"], everything["teams"] + everything["models"]
    for row in rows:
        assert row["pareto_cost"] != dominated(
            (row["map"], -row["cost"]), [(r["map"], -r["cost"]) for r in rows]
        )
    for team in teams:
        peers = [
            (t["map"], t["focal_nonpairwise"]) for t in teams if len(t["members"]) == len(team["members"])
        ]
        assert team["pareto_diversity"] != dominated((team["map"], team["focal_nonpairwise"]), peers)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [name for name in STRATEGIES if name != "exhaustive"])
@pytest.mark.parametrize("budget", [1, 25])
def test_each_strategy_keeps_to_the_budget_and_scores_as_exhaustive_does(world, everything, strategy, budget):
    report = search(
        world.pool, search=strategy, budget=budget, calibrate=everything["teams"][0]["calibrated"]
    )
    assert 0 < report["evaluations"] == len(maps_of(report)) <= budget
    assert maps_of(report).items() <= maps_of(everything).items()


def test_the_default_search_finds_the_best_and_fuses_no_team_twice(world, everything):
    backend = Recording()
    report = report_through(backend, world.pool, budget=30, tune=False)
    assert msgspec.to_builtins(report.recommended) == everything["recommended"]
    assert len(backend.fused) == len(set(backend.fused)) > 30
    assert maps_of(search(world.pool, budget=500)) == maps_of(everything)


def test_hierarchical_pruning_follows_its_definition(world, everything):
    cut, expected = [], set()
    for size in (2, 3, 4):
        rest = [t for t in everything["teams"] if len(t["members"]) == size]
        rest = [t for t in rest if not any(set(t["members"]) > bad for bad in cut)]
        rest.sort(key=lambda team: team["focal_nonpairwise"])
        cut += [set(team["members"]) for team in rest[: len(rest) // 10]]
        expected |= {"".join(team["members"]) for team in rest[len(rest) // 10 :]}
    assert set(maps_of(search(world.pool, search="hierarchical"))) == expected
    assert len(expected) < 50


@pytest.mark.slow
def test_jobs_and_block_size_change_nothing(world, monkeypatch):
    expected = select_team(world.pool, budget=30, jobs=1)
    monkeypatch.setattr(packed, "BLOCK_BOXES", 40)
    result = select_team(world.pool, budget=30, jobs=5)
    assert result.report == expected.report
    assert result.team._deployed.record == expected.team._deployed.record


@pytest.mark.slow
@pytest.mark.parametrize("fusion", METHODS)
def test_fuse_scored_by_pycocotools_gives_the_reports_figures(cli, world, tmp_path, fusion):
    report = cli(
        "--pool",
        world.path,
        "--fusion",
        fusion,
        "--budget",
        8,
        "--floors",
        "a=0.05",
        "--require",
        "a,b",
        "--json",
    ).json
    team = report["recommended"]
    files = [cases.write_json(tmp_path / f"{name}.json", world.models[name]) for name in team["members"]]
    named = [f"{path.stem}={path}" for path in files]
    assert cli("fuse", "--team", "reports/zoo/team.json", *named, "--out", "fused.json").code == 0
    fused, held_out = json.loads((tmp_path / "fused.json").read_text()), set(map(int, report["holdout_ids"]))
    selection = {image["id"] for image in world.truth["images"]} - held_out
    for images, key in ((held_out, "holdout_map"), (selection, "map")):
        assert naive.coco_map(naive.pycocotools(world.truth, fused, images)) == pytest.approx(
            team[key], abs=1e-9
        )


@pytest.mark.slow
def test_scrambled_held_out_truth_changes_neither_ranking_nor_team_file(world, tmp_path):
    before = select_team(world.pool, budget=30)
    held_out, random = list(map(int, before.report["holdout_ids"])), np.random.default_rng(0)
    objects = [
        {**row, "image_id": int(random.choice(held_out)), "category_id": 1}
        if row["image_id"] in held_out
        else row
        for row in world.truth["annotations"]
    ]
    scrambled = cases.make_pool(
        tmp_path / "zoo", {**world.truth, "annotations": objects}, world.models, world.costs
    )
    after = select_team(scrambled, budget=30)
    assert list(maps_of(after.report).items()) == list(maps_of(before.report).items())
    assert after.team._deployed.record.encode() == before.team._deployed.record.encode()
    assert after.report["recommended"]["holdout_map"] < 5
    assert "beats the best single" in before.report["verdict"][0]
    assert "beats the best single" not in after.report["verdict"][0]


@pytest.mark.slow
def test_tuning_lowers_the_weight_of_a_weak_member(world):
    options = {"budget": 5, "calibrate": False, "require": ["f"], "min_size": 3, "max_size": 3}
    report = select_team(world.pool, **options).report
    team = report["recommended"]
    assert team["tuned"] and team["map"] > report["teams"][0]["map"]
    assert team["weights"][-1] < max(team["weights"]) == 1
    assert select_team(world.pool, **options, iou=0.6).report["recommended"]["iou"] == 0.6


@pytest.mark.parametrize("holds_elsewhere", [True, False])
def test_tuning_is_kept_only_if_it_holds_on_other_images(world, holds_elsewhere):
    tuned_on = []

    def value(candidate, images):
        """Weights help on any set of images that overlaps those they were first tried on."""
        if candidate.weights is None:
            return 90
        tuned_on.append(images)
        return 95 if holds_elsewhere or (images & tuned_on[0]).any() else 85

    report = report_through(Scripted(value), world.pool, budget=3, fusion="consensus")
    assert report.recommended.tuned == holds_elsewhere


def test_calibration_is_used_where_it_is_better(tmp_path):
    truth = cases.coco_truth(1, images=60)
    models = cases.zoo(truth, "abc")
    models["a"] = [{**row, "score": row["score"] / 1000} for row in models["a"]]
    pool = cases.make_pool(tmp_path / "p", truth, models)
    chosen, raw = search(pool)["teams"][0], search(pool, calibrate=False)["teams"][0]
    assert chosen["calibrated"] and not raw["calibrated"]
    assert chosen["map"] > raw["map"] + 1

    with changing(pool.path) as change:
        change.add(
            cases.new_predictions("logits", [{**r, "score": 9 * r["score"] - 4} for r in models["b"]], truth)
        )
    assert search(pool.path)["teams"][0]["calibrated"]
    with pytest.raises(InputError, match="only when calibrated: logits"):
        search(pool.path, calibrate=False)


@pytest.mark.parametrize("rule", ["sum", "max"])
def test_constraints_bind_teams_and_baselines(world, everything, rule):
    total = {"sum": sum, "max": max}[rule]
    report = search(world.pool, max_cost=60, cost_rule=rule, require="e", exclude=["c"], search="exhaustive")
    allowed = {
        "".join(team)
        for size in (2, 3, 4)
        for team in combinations("abdef", size)
        if "e" in team and total(world.costs[m] for m in team) <= 60
    }
    assert set(maps_of(report)) == allowed
    for name, row in {"recommended": report["recommended"], **report["baselines"]}.items():
        assert row["cost"] == total(world.costs[m] for m in row["members"])
        assert name == "whole_pool" or "".join(row["members"]) in {*allowed, "e"}


@pytest.mark.slow
def test_one_model_is_recommended_when_no_team_fits_or_beats_it(world, tmp_path):
    report = search(world.pool, max_cost=12)
    assert (report["teams"], len(report["recommended"]["members"])) == ([], 1)
    models = {"good": world.models["a"], "junk": cases.coco_results(world.truth, 9, recall=0, alarms=20)}
    result = select_team(cases.make_pool(tmp_path / "p", world.truth, models), calibrate=False, tune=False)
    assert result.team.members == ["good"]
    assert result.report["recommended"]["gain"] == 0
    assert "No team beats good" in result.report["verdict"][0]


def test_single_models_alone_are_not_said_to_beat_teams(world):
    assert "No team was scored" in search(world.pool, min_size=1, max_size=1)["verdict"][0]


def test_numpy_options_mean_what_plain_ones_do(world):
    plain = {"tune": False, "calibrate": False, "budget": 4, "holdout": 0.25, "exclude": ["a", "b"]}
    assert search(world.pool, **{k: np.array(v)[()] for k, v in plain.items()}) == search(world.pool, **plain)


@pytest.mark.parametrize("option", [{"tune": "no"}, {"budget": 2.5}, {"seed": "1"}, {"jobs": float("inf")}])
def test_an_option_of_the_wrong_kind_is_named(world, option):
    with pytest.raises(InputError, match=next(iter(option))):
        search(world.pool, **option)


def test_it_says_when_a_cheaper_team_is_as_good(world, tmp_path):
    chosen_on = set(map(int, search(world.pool, budget=1)["holdout_ids"])) ^ {
        i["id"] for i in world.truth["images"]
    }
    lite = [row for row in world.models["b"] if row["image_id"] not in sorted(chosen_on)[:8]]
    models = {"a": world.models["a"], "b": world.models["b"], "lite": lite}
    report = search(
        cases.make_pool(tmp_path / "p", world.truth, models, {"a": 5, "b": 9, "lite": 1}), max_size=2
    )
    assert report["recommended"]["members"] == ["a", "b"]
    assert "Take choice B, a + lite (team-b.json), if a cost of 6 in place of 14" in report["verdict"][1]


def test_classes_narrow_the_score_and_the_team(world):
    result = select_team(world.pool, classes=["dog"], holdout=0, budget=3, tune=False)
    dogs = {**world.truth, "categories": [{"id": 3, "name": "dog"}]}
    assert result.report["models"][0]["map"] == pytest.approx(
        naive.coco_map(naive.pycocotools(dogs, world.models["a"]))
    )
    output = ([[0, 0, 9, 9], [0, 0, 9, 9]], [0.9, 0.9], [1, 3])
    assert set(result.team.fuse(dict.fromkeys(result.team.members, output))[2]) == {3}


@pytest.mark.slow
def test_the_split_follows_groups_ids_and_its_own_seed(world):
    ids = [str(image["id"]) for image in world.truth["images"]]
    groups = {image_id: f"video {i // 20}" for i, image_id in enumerate(ids)}

    def held_out(**options):
        return set(search(world.pool, budget=1, **options)["holdout_ids"])

    grouped = held_out(groups=groups)
    assert len(grouped) == 80
    assert not {groups[i] for i in grouped} & {groups[i] for i in set(ids) - grouped}
    assert held_out(holdout_ids=[f"{int(i):06d}.jpg" for i in ids[:30]]) == set(ids[:30])
    assert held_out(seed=1, split_seed=2) == held_out(seed=2) != held_out(seed=1)
    with pytest.raises(InputError, match="no row for 1 image"):
        held_out(groups=dict(list(groups.items())[1:]))
    with pytest.raises(InputError, match="cuts through a group"):
        held_out(groups=groups, holdout_ids=ids[:30])


@pytest.mark.slow
def test_refit_changes_the_team_file_but_not_the_figures(world):
    plain, refit = (
        select_team(world.pool, budget=5, tune=False, calibrate=True, refit=r) for r in (False, True)
    )
    on_all = select_team(world.pool, holdout=0, tune=False, calibrate=True, require=plain.team.members)
    assert refit.report["recommended"] == plain.report["recommended"]
    assert plain.team._deployed.record != refit.team._deployed.record == on_all.team._deployed.record


def test_the_papers_protocol(cli, world):
    report = cli("--pool", world.path, "--paper", "--max-size", 3, "--json").json
    assert (report["holdout_images"], report["evaluations"]) == (0, 35)
    assert {(t["fusion"], t["calibrated"], t["tuned"]) for t in report["teams"]} == {
        ("consensus-paper", False, False)
    }
    for size in report["sizes"]:
        scores = [t["focal_nonpairwise"] for t in report["teams"] if len(t["members"]) == size["size"]]
        assert [size[key]["focal_nonpairwise"] for key in ("most_diverse", "least_diverse")] == [
            max(scores),
            min(scores),
        ]
    assert "in-sample" in report["verdict"][0]


def test_models_are_compared_on_the_images_that_all_cover(world, tmp_path):
    pool = cases.make_pool(tmp_path / "p", world.truth, {name: world.models[name] for name in "ab"})
    ids = [image["id"] for image in world.truth["images"][:50]]
    with changing(pool.path) as change:
        change.add(
            cases.new_predictions("part", world.models["c"], world.truth, coverage=list(map(str, ids)))
        )
    report = search(pool.path)
    assert report["selection_images"] == 50
    assert report["models"][0]["map"] == pytest.approx(
        naive.coco_map(naive.pycocotools(world.truth, world.models["a"], ids))
    )
    assert "'part' covers 50" in report["warnings"][0]
