import pytest

from heterobust_select import InputError, select_team
from heterobust_select.pool.manifest import ConditionRecord
from heterobust_select.pool.stored import StoredPool
from heterobust_select.pool.writing import changing
from tests.helpers import cases, naive

ATTACK = "vanishing-8-a"


@pytest.fixture(scope="module")
def attacked(world, tmp_path_factory):
    """On 100 images, a is blinded, b to d are untouched, and e was not run."""
    pool = cases.make_pool(
        tmp_path_factory.mktemp("attacked") / "p", world.truth, {n: world.models[n] for n in "abcde"}
    )
    ids = [image["id"] for image in world.truth["images"][:100]]
    outputs = {
        "a": cases.coco_results(world.truth, 7, recall=0.1, alarms=9),
        **{n: world.models[n] for n in "bcd"},
    }
    with changing(pool.path) as change:
        for name, rows in outputs.items():
            change.add(
                cases.new_predictions(name, rows, world.truth, condition=ATTACK, coverage=list(map(str, ids)))
            )
        change.describe(ATTACK, ConditionRecord(kind="vanishing", victim="a", level=8))
    clean, under = (
        naive.coco_map(naive.pycocotools(world.truth, rows, ids))
        for rows in (world.models["a"], outputs["a"])
    )
    return StoredPool.open(pool.path), ids, clean, under


def test_ranking_on_a_condition_and_over_all(attacked):
    pool, _, clean, under = attacked
    options = {"max_size": 2, "tune": False, "calibrate": True}
    one, worst, mean = (
        select_team(pool, **options, **how).report
        for how in ({"condition": ATTACK}, {"robust": "worst"}, {"robust": "mean"})
    )
    assert [r["models"][0]["map"] for r in (one, worst, mean)] == pytest.approx(
        [under, under, (clean + under) / 2]
    )
    assert one["selection_images"] == worst["selection_images"] == 100
    assert "a" in select_team(pool, **options).team.members
    assert "a" not in worst["recommended"]["members"]
    assert "no detections under condition 'vanishing-8-a': e" in one["warnings"][0]
    with pytest.raises(InputError, match="'e' has no detections under condition"):
        select_team(pool, condition=ATTACK, require="e")


@pytest.mark.slow
def test_robust_gains_have_intervals(attacked):
    team = select_team(attacked[0], robust="worst", holdout=0.4, budget=4).report["recommended"]
    assert team["gain_low"] < team["gain"] < team["gain_high"]


def test_the_report_compares_victim_team_and_nms_on_shared_images(cli, attacked, tmp_path):
    pool, ids, clean, under = attacked
    report = cli("--pool", pool.path, "--exclude", "e", "--max-size", 3, "--no-tune", "--json").json
    (entry,) = report["robustness"]
    victim, team, nms = entry["rows"]
    assert (entry["images"], victim["members"], team["fusion"], nms["fusion"]) == (
        100,
        ["a"],
        "consensus",
        "nms",
    )
    assert [victim["clean_map"], victim["map"]] == pytest.approx([clean, under])
    (tmp_path / "ids.txt").write_text("\n".join(map(str, ids)))
    score = ("score", "--pool", pool.path, "--condition", ATTACK, "--only", "ids.txt", "--json", "--team")
    assert team["map"] == cli(*score, "reports/p/team.json").json["map"]
    assert nms["map"] == cli(*score, ",".join(team["members"]), "--fusion", "nms").json["map"]
    assert (
        "no guarantee against an attack on the whole team" in (tmp_path / "reports/p/report.html").read_text()
    )
