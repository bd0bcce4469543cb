"""Each option of ``select_team`` has its effect. The report's echo of the settings does not count as one."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import pytest

from heterobust_select import Selection, select_team
from heterobust_select.data.options import OPTIONS
from heterobust_select.pool.writing import changing
from tests.helpers import cases, naive

TRUTH = cases.coco_truth(0, images=60)
IDS = [str(image["id"]) for image in TRUTH["images"]]
MODELS = cases.zoo(TRUTH, "abcde")
COSTS = {"a": 100, "b": 60, "c": 30, "d": 20, "e": 10}
A_IN_FOG = cases.coco_results(TRUTH, 7, recall=0.1, alarms=9)

QUICK = {"budget": 4, "tune": False, "calibrate": False, "cv": 0}
ONE_TEAM = {"exclude": ["c", "d", "e"]}


class Effect(NamedTuple):
    """What ``read`` finds in a search with the option at ``value``, and in no search without the option.

    Attributes:
        expected: None where it is enough that the two searches differ.
        beside: Other options, for both searches.
    """

    value: Any
    read: Callable[[Selection], Any]
    expected: Any = None
    beside: dict[str, Any] | None = None


def teams(result):
    return {"".join(team.members) for team in result.details.teams}


def sizes(result):
    return set(map(len, teams(result)))


def team_map(result):
    return result.recommended.map


def map_of_a(result):
    return next(model.map for model in result.details.models if model.name == "a")


def diversity(result):
    return result.recommended.raw_nonpairwise


def held_out(result):
    return sorted(result.details.holdout_ids)


def saved(result):
    return result.team._deployed.record


def reference(rows=MODELS["a"], **parameters):
    """pycocotools' mean precision, with some of its parameters changed."""
    run = naive.pycocotools(TRUTH, rows)
    vars(run.params).update(parameters)
    run.evaluate()
    run.accumulate()
    return pytest.approx(100 * run.eval["precision"][:, :, :, 0, -1].mean())


EFFECTS = {
    "min_size": Effect(4, sizes, {4}),
    "max_size": Effect(2, sizes, {2}),
    "require": Effect(["d", "e"], teams, {"de", "ade", "bde", "cde"}, {"max_size": 3}),
    "exclude": Effect(["a", "c", "e"], teams, {"bd"}),
    "max_cost": Effect(45, teams, {"ce", "de"}),
    "costs": Effect({"a": 1, "b": 2}, lambda result: result.recommended.cost, 3, ONE_TEAM),
    "cost_unit": Effect("ms", lambda result: result.details.cost_unit, "ms", {"costs": COSTS}),
    "cv": Effect(2, lambda result: result.details.cv and result.details.cv.folds, 2),
    "cost_rule": Effect("max", lambda result: result.recommended.cost, 100, ONE_TEAM),
    "cascade": Effect(True, lambda result: result.details.cascade is not None, True, {"max_cost": 80}),
    "budget": Effect(7, lambda result: len(teams(result)), 7),
    "search": Effect("exhaustive", lambda result: len(teams(result)), 25),
    "timeout": Effect(0, lambda result: len(teams(result)) < 20, True, {"budget": 20}),
    "seed": Effect(4, held_out, beside={"holdout": 0.5}),
    "tune": Effect(True, lambda result: result.recommended.tuned, True, {"exclude": ["b", "c", "d"]}),
    "paper": Effect(
        True, lambda result: (result.recommended.fusion, len(teams(result))), ("consensus-paper", 25)
    ),
    "refit": Effect(True, saved, beside=ONE_TEAM | {"holdout": 0.5, "calibrate": True}),
    "fusion": Effect("nms", team_map, beside=ONE_TEAM),
    "iou": Effect(0.8, team_map, beside=ONE_TEAM),
    "quorum": Effect(2, team_map, beside=ONE_TEAM),
    "floors": Effect(0.5, team_map, beside=ONE_TEAM),
    "calibrate": Effect(True, team_map, beside=ONE_TEAM),
    "metric": Effect("ap50", map_of_a, lambda: reference(iouThrs=[0.5])),
    "max_dets": Effect(1, map_of_a, lambda: reference(maxDets=[1])),
    "classes": Effect(["dog"], map_of_a, lambda: reference(catIds=[3])),
    "condition": Effect("fog", map_of_a, lambda: reference(A_IN_FOG)),
    "robust": Effect("worst", map_of_a, lambda: reference(A_IN_FOG)),
    "min_score": Effect(0.6, diversity, beside=ONE_TEAM),
    "focal_weights": Effect("rank", diversity, beside={"exclude": ["d", "e"], "min_size": 3}),
    "holdout": Effect(0.4, lambda result: len(held_out(result)), 24),
    "holdout_ids": Effect(IDS[:9], held_out, sorted(IDS[:9])),
    "split_seed": Effect(8, held_out, beside={"holdout": 0.5}),
    "groups": Effect(
        {image: i % 2 for i, image in enumerate(IDS)},
        lambda result: held_out(result) in (sorted(IDS[::2]), sorted(IDS[1::2])),
        True,
        {"holdout": 0.5},
    ),
}


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Five models, of which only a is the worse for fog."""
    path = cases.make_pool(tmp_path_factory.mktemp("options") / "p", TRUTH, MODELS, COSTS).path
    with changing(path) as change:
        for name, rows in (MODELS | {"a": A_IN_FOG}).items():
            change.add(cases.new_predictions(name, rows, TRUTH, condition="fog"))
    return path


def test_no_option_is_left_out():
    """Two never change a result. The tests of clusters show the scheduler, and those of columns the third."""
    assert OPTIONS.keys() - EFFECTS.keys() == {"jobs", "scheduler", "columns"}


@pytest.mark.slow
@pytest.mark.parametrize("name", EFFECTS)
def test_every_option_reaches_the_search(pool, name):
    value, read, expected, beside = EFFECTS[name]
    options = QUICK | (beside or {})
    found = read(select_team(pool, **options | {name: value}))
    assert found != read(select_team(pool, **options))
    if expected is not None:
        assert found == (expected() if callable(expected) else expected)


def test_the_seed_steers_the_search_and_not_only_the_split(pool):
    tried = {frozenset(teams(select_team(pool, **QUICK | {"budget": 16}, seed=seed))) for seed in range(3)}
    assert len(tried) > 1


def test_jobs_sets_the_number_of_threads(pool, monkeypatch):
    start, running = threading.Thread.start, []

    def noting(thread):
        start(thread)
        running.append(threading.active_count())

    def most_threads(jobs):
        running[:] = [before := threading.active_count()]
        select_team(pool, **QUICK, jobs=jobs)
        return max(running) - before

    monkeypatch.setattr(threading.Thread, "start", noting)
    assert most_threads(1) < most_threads(4)
