"""The public functions for search, pruning, scoring and diversity."""

import inspect
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from msgspec.structs import replace

import heterobust_select
from heterobust_select import (
    InputError,
    Pool,
    describe_pool,
    fuse_boxes,
    measure_diversity,
    plots,
    prune_pool,
    score_team,
    select_team,
)
from heterobust_select.commands.choosing import diversity, prune, score, search
from heterobust_select.data.options import OPTIONS
from heterobust_select.search.strategies import STRATEGIES
from tests.helpers import cases, naive

QUICK = {"budget": 3, "tune": False}
ONLY_IN_THE_TERMINAL = {"top", "out", "as_json", "to"}
ONLY_IN_PYTHON = {"progress", "journal_dir"}


@pytest.mark.parametrize(
    ("command", "function"),
    [(search, select_team), (prune, prune_pool), (score, score_team), (diversity, measure_diversity)],
)
def test_a_commands_flags_and_their_defaults_are_its_functions_keywords(command, function):
    def defaults(of, but):
        parameters = inspect.signature(of).parameters
        return {
            name: None if p.default == () else p.default for name, p in parameters.items() if name not in but
        }

    assert defaults(command, ONLY_IN_THE_TERMINAL) == defaults(function, ONLY_IN_PYTHON)


@pytest.mark.slow
def test_the_report_echoes_every_setting(world):
    given = {
        **{"min_size": 3, "max_size": 5, "require": ["f"], "max_cost": 900, "cost_rule": "max"},
        **{
            "search": "greedy",
            "budget": 7,
            "timeout": 600,
            "seed": 4,
            "tune": False,
            "refit": True,
            "paper": False,
            "cascade": True,
        },
        **{"fusion": "consensus", "iou": 0.6, "quorum": 2, "floors": 0.01, "calibrate": True},
        **{"metric": "ap50", "max_dets": 9, "classes": ["dog"], "exclude": ["a"], "condition": "clean"},
        **{"robust": None, "min_score": 0.3, "focal_weights": "rank", "holdout": 0.4, "split_seed": 8},
        "cv": 0,
    }
    assert select_team(world.pool, **given).report["settings"] == given
    assert OPTIONS.keys() - given.keys() == {
        "columns",
        "costs",
        "cost_unit",
        "groups",
        "holdout_ids",
        "jobs",
        "scheduler",
    }


def test_the_help_names_every_strategy():
    assert all(name in OPTIONS["search"].metadata["help"] for name in STRATEGIES)


def test_no_public_function_takes_unnamed_keywords():
    functions = [getattr(heterobust_select, name) for name in heterobust_select.__all__]
    for function in filter(inspect.isfunction, functions):
        assert all(p.kind != p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


@pytest.mark.parametrize("function", [select_team, prune_pool, score_team, measure_diversity])
@pytest.mark.parametrize("junk", [object(), [object()], {"nobody": object()}], ids=["object", "list", "dict"])
def test_junk_in_any_keyword_is_an_input_error(world, function, junk):
    needed = {"pool": world.pool} | ({"team": ["a", "b"]} if function is score_team else {})
    for keyword in inspect.signature(function).parameters:
        with pytest.raises(InputError):
            function(**{**needed, keyword: junk})


@pytest.mark.parametrize("junk", [object(), [object()], {"nobody": object()}], ids=["object", "list", "dict"])
def test_junk_in_any_keyword_of_fuse_boxes_is_an_input_error(junk):
    for keyword in inspect.signature(fuse_boxes).parameters:
        with pytest.raises(InputError):
            fuse_boxes(**{"outputs": [([[0, 0, 9, 9]], [0.5], [1])], keyword: junk})


def test_messages_name_keywords_in_python_and_flags_in_the_terminal(cli, world):
    with pytest.raises(InputError, match="Did you mean 'max_size'") as raised:
        select_team(world.pool, max_sise=3)
    assert isinstance(raised.value, TypeError)
    with pytest.raises(InputError, match=r"^min_size 3 is above max_size 2"):
        select_team(world.pool, min_size=3, max_size=2)
    assert (
        "--min-size 3 is above --max-size 2"
        in cli("--pool", world.path, "--min-size", 3, "--max-size", 2).err
    )
    with pytest.raises(InputError, match="select-team import --pool NAME --truth FILE"):
        select_team("no-such-pool")


def test_the_typed_result_is_the_report(cli, world):
    result = select_team(Pool.open(world.path), **QUICK)
    assert result.report == cli("--pool", world.path, "--budget", 3, "--no-tune", "--json").json
    assert result.recommended.members == result.team.members
    assert (
        result.recommended.gain
        == result.recommended.holdout_map - result.baselines["best_single"].holdout_map
    )
    assert result.teams["map"].tolist() == [team.map for team in result.details.teams]


def test_tables_may_be_dicts_series_or_frames(world):
    ids = [image["id"] for image in world.truth["images"]]
    groups = pd.DataFrame({"image_id": ids, "group": np.arange(len(ids)) // 20})
    costs = pd.DataFrame({"model": list("abcdef"), "cost": [1, 2, 3, 4, 5, 6.5]})
    series = {"groups": groups.set_index("image_id").group, "costs": costs.set_index("model").cost}
    expected = select_team(world.pool, **{name: values.to_dict() for name, values in series.items()}, **QUICK)
    assert expected.details.holdout_images == 80 and expected.details.models[-1].cost == 6.5
    for given in (series, {"groups": groups, "costs": pa.table(costs)}):
        assert select_team(world.pool, **given, **QUICK).report == expected.report


def test_progress_is_shown_on_request_only(world, capsys):
    select_team(world.pool, **QUICK)
    assert capsys.readouterr() == ("", "")
    select_team(world.pool, progress=True, **QUICK)
    out, err = capsys.readouterr()
    assert not out and "Scoring teams" in err


def test_pruning(cli, world, tmp_path):
    result = prune_pool(world.path, tolerance=4, max_size=3)
    assert (
        result.report == cli("prune", "--pool", world.path, "--tolerance", 4, "--max-size", 3, "--json").json
    )
    assert sorted(result.keep + result.drop) == list("abcdef") and list(result.reasons) == result.drop
    assert result.save("small").models == Pool.open("small").models == result.keep
    with pytest.raises(InputError, match="exists already"):
        result.save("small")
    assert plots.pruning(result).axes[0].get_xlabel() == "models kept"


def test_scoring(world, tmp_path):
    result = score_team(world.pool, ["b", "a"], weights=np.array([1, 2]), save=tmp_path / "out.json")
    saved = json.loads((tmp_path / "out.json").read_text())
    assert result.map == pytest.approx(naive.coco_map(naive.pycocotools(world.truth, saved)))
    assert (result.members, result.weights) == (["a", "b"], [2, 1])
    assert score_team(world.pool, "a").map == pytest.approx(
        naive.coco_map(naive.pycocotools(world.truth, world.models["a"]))
    )
    chosen = select_team(world.pool, **QUICK)
    chosen.team.save(tmp_path / "team.json")
    for team in (chosen.team, tmp_path / "team.json"):
        held_out = score_team(world.pool, team, only=chosen.details.holdout_ids)
        assert held_out.map == pytest.approx(chosen.recommended.holdout_map)


def test_diversity_of_a_pool_a_frame_an_arrow_table_and_a_file_agree(world, tmp_path):
    matched = Pool.open(world.path).correctness().query("not ignored")
    frame = (matched.pivot(index="object_id", columns="model", values="score") >= 0.2).astype(int)
    frame.to_csv(tmp_path / "oracle.csv")
    expected = measure_diversity(world.pool, calibrate=False, metric="ap50")
    assert (len(expected.teams), len(expected.pairs)) == (50, 15)
    assert expected.pairs.rho[0] == pytest.approx(frame.a.corr(frame.b))
    for source in (frame, frame.astype(bool).iloc[:, ::-1], pa.table(frame), tmp_path / "oracle.csv"):
        assert measure_diversity(source).details == replace(expected.details, task="classification")


def test_results_display_in_a_notebook_and_names_stay_text(tmp_path):
    truth, name = cases.coco_truth(0, images=20), "<b>x</b>"
    pool = cases.make_pool(tmp_path / "p", truth, cases.zoo(truth, [name, "y"]))
    results = [
        select_team(pool),
        prune_pool(pool, tolerance=99),
        score_team(pool, [name]),
        measure_diversity(pool),
        describe_pool(pool),
    ]
    for page in (result._repr_html_() for result in results):
        assert "<table>" in page and "&lt;b&gt;x" in page and name not in page
