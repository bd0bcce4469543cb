import pytest

from heterobust_select import prune_pool, select_team
from heterobust_select.analysis.pruning import build_pruning_report
from heterobust_select.data.progress import SILENT
from heterobust_select.pool.stored import StoredPool
from heterobust_select.search.pruning import find_smallest_team
from heterobust_select.search.run import open_search
from tests.helpers import cases
from tests.helpers.backends import Scripted, settings_of


@pytest.fixture(scope="module")
def searched(world):
    return select_team(world.pool)


@pytest.mark.slow
@pytest.mark.parametrize("tolerance", [0, 3, 10, 100])
def test_the_kept_set_is_within_tolerance_and_no_smaller_one_is(cli, world, tolerance):
    result = cli("prune", "--pool", world.path, "--tolerance", tolerance, "--no-tune", "--json").json
    report = select_team(world.pool, search="exhaustive", min_size=1, tune=False).report
    close = [team for team in report["teams"] if team["map"] >= result["map_before"] - tolerance]
    assert result["map_before"] == report["recommended"]["map"]
    assert (result["keep"], result["map_after"]) in [(team["members"], team["map"]) for team in close]
    assert len(result["keep"]) == min(len(team["members"]) for team in close)
    assert sorted(result["keep"] + [row["name"] for row in result["drop"]]) == list("abcdef")


@pytest.mark.slow
def test_prune_and_the_report_give_one_figure_for_one_team(world, searched):
    pruned = prune_pool(world.pool, tolerance=0).details
    figures = {tuple(row.members): (row.value, row.holdout_value) for row in searched.details.shortlist}
    assert pruned.keep == searched.team.members and pruned.after.fusion == "learned"
    assert len(pruned.sizes) == 4
    for row in pruned.sizes:
        assert (row.value, row.holdout_value) == figures[tuple(row.members)]


def test_a_kept_teams_members_stay_whatever_they_add(cli, world, tmp_path):
    for name in ("ef", "df"):
        select_team(world.pool, require=list(name), max_size=2, tune=False).team.save(f"{name}.json")
    prune = ("prune", "--pool", world.path, "--no-tune", "--budget", 10, "--json")
    keep = ("--keep", "ef.json", "--keep", "df.json")
    plain, kept = cli(*prune).json, cli(*prune, *keep).json
    assert set(plain["keep"]) | set("def") == set(kept["keep"]) != set(plain["keep"])
    assert kept["kept_teams"] == list("def") and not {row["name"] for row in kept["drop"]} & set("def")
    assert cli(*prune, *keep, "--tolerance", 100).json["keep"] == list("def")
    refused = cli(*prune, *keep, "--exclude", "e")
    assert refused.code == 2 and "--keep needs e" in refused.err


def test_reasons_and_the_pruned_pool(cli, world, tmp_path):
    twin = [{**row, "score": row["score"] ** 2} for row in world.models["a"][5:]]
    junk = cases.coco_results(world.truth, 9, recall=0.05, noise=0.3)
    models = {**{name: world.models[name] for name in "abcde"}, "twin": twin, "junk": junk}
    pool = cases.make_pool(tmp_path / "full", world.truth, models)
    before = {path.name: path.read_bytes() for path in pool.path.iterdir()}
    result = cli("prune", "--pool", pool.path, "--tolerance", 4, "--no-tune", "--to", "small", "--json").json
    reasons = {row["name"]: row["reason"] for row in result["drop"]}
    assert "near-copy of a" in reasons.get("twin", "") or "near-copy of twin" in reasons["a"]
    (junk_row,) = (row for row in result["drop"] if row["name"] == "junk")
    teams = select_team(pool, search="exhaustive", tune=False).teams
    best_with_junk = teams[teams.members.map(lambda members: "junk" in members)].iloc[0]
    adds = best_with_junk["map"] - result["map_after"]
    assert junk_row["best_team"] == best_with_junk.members
    assert adds > 0 and reasons["junk"] == f"adds {adds:.2f} at most"
    assert any(reason.startswith("adds ") for reason in reasons.values())
    assert {path.name: path.read_bytes() for path in pool.path.iterdir()} == before
    assert StoredPool.open("small").models == result["keep"]
    assert select_team("small", tune=False).report["teams"][0]["map"] == result["map_after"]

    refused = cli("prune", "--pool", pool.path, "--to", pool.path)
    assert refused.code == 2 and "exists already" in refused.err


def test_a_partial_search_says_so(cli, world):
    result = cli("prune", "--pool", world.path, "--budget", 20, "--json")
    assert not result.json["exact"] and result.json["evaluations"] == 20
    assert "a smaller set may exist" in result.err


def test_a_model_behind_the_kept_team_is_told_by_whether_it_is_in_a_leading_team(world):
    def value(candidate, _images):
        """a and b make the best team. Another member costs a point, and f costs twenty."""
        members = set(candidate.members)
        return 90 - len(members) - 5 * len({0, 1} - members) - 20 * (5 in members)

    settings = settings_of(budget=3000, tune=False)
    with open_search(world.pool, settings, wrap_backend=Scripted(value).wrapping) as search:
        report = build_pruning_report(find_smallest_team(search, 0), SILENT)
    assert {model.name: model.reason for model in report.drop} == {
        **dict.fromkeys("cde", "adds nothing: its best team is 1.00 behind the kept one"),
        "f": "in no leading team: its best is 21.00 behind the kept one",
    }
