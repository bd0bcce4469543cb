"""Cascades of detectors: the search, the report, the team file and fusing."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest

from heterobust_select import InputError, Team, fuse_files, score_team, select_team
from heterobust_select.data.options import ConstraintOptions
from heterobust_select.pool.writing import changing
from heterobust_select.scoring.candidate import Candidate, FirstStage
from heterobust_select.scoring.chance import Chance
from heterobust_select.scoring.routing import cut_for_share
from heterobust_select.search.cascades import CascadePairs, StagePair
from heterobust_select.search.space import Constraints
from tests.helpers import cases
from tests.helpers.detector_cascades import COSTS, OPTIONS, held_out_map, images_going_on, zoo_of
from tests.helpers.detector_teams import outputs_on
from tests.helpers.paths import STORED

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    truth = cases.coco_truth(3, images=240, objects=2.5)
    models = zoo_of(truth)
    return truth, models, cases.make_pool(tmp_path_factory.mktemp("cascade") / "p", truth, models, COSTS)


@pytest.fixture(scope="module", params=["learned", "fixed", "single"])
def result(request, zoo):
    more = {"learned": {}, "fixed": {"tune": False}, "single": {"tune": False, "exclude": ["d"]}}
    return select_team(zoo[2], **OPTIONS, **more[request.param])


@pytest.fixture(scope="module")
def plain(zoo):
    return select_team(zoo[2], **OPTIONS, tune=False)


def write_members(models, names, images=None):
    rows = {n: [r for r in models[n] if images is None or str(r["image_id"]) in images] for n in names}
    return {name: cases.write_json(Path(f"{name}.json"), own) for name, own in rows.items()}


def test_it_is_recommended_where_it_beats_the_fixed_team_of_that_cost(zoo, result):
    row, summary = result.recommended, result.details.cascade
    assert summary.recommended and summary.team == row
    assert sorted(row.stages[0] + row.stages[1]) == row.members and row.stages == result.team.stages
    assert summary.lead == pytest.approx(row.holdout_map - summary.fixed.holdout_map)
    assert 0 < summary.lead_low < summary.lead < summary.lead_high
    assert summary.fixed.stages is None and summary.fixed.cost <= 70


def test_the_fixed_team_is_offered_even_if_it_costs_as_much_on_average(zoo, monkeypatch):
    monkeypatch.setattr(Chance, "is_exceeded", lambda _, lead, *__: lead > 0)
    result = select_team(zoo[2], **OPTIONS | {"max_cost": 122}, tune=False)
    fixed, shown = result.details.cascade.fixed, result._repr_html_()
    assert result.recommended.stages and fixed.cost > 0.95 * result.recommended.cost
    assert result.alternatives[0].members == fixed.members == result.alternative_teams[0].members
    assert result.recommended.name in [row.name for row in result.details.teams] and fixed.name in shown


def test_the_words_heed_the_cost_limit(cli, zoo):
    assert cli("--pool", zoo[2].path, "--no-tune", "--out", "r").code == 0
    arguments = ["--cascade", "--max-cost", 70, "--no-tune", "--out", "r", "--against", "r/team.json"]
    done = cli("--pool", zoo[2].path, *arguments)
    said = " ".join(done.out.split())
    assert "the team in use does not meet them" in said and "single model within the cost limit, c" in said
    kept = next(Path("r/previous").iterdir()) / "team.json"
    assert f"is now in {kept}" in " ".join(done.err.split()) and len(Team.load(kept).stages) == 1


def test_the_fixed_team_is_the_one_recommended_without_the_flag(zoo, plain):
    without = select_team(zoo[2], **OPTIONS | {"cascade": False}, tune=False)
    assert plain.details.cascade.fixed == without.recommended
    assert without.details.cascade is None and without.team.stages == [without.team.members]


def test_the_costs_are_those_of_the_images_that_the_deployed_team_sends_on(zoo, result):
    (truth, models, _), row = zoo, result.recommended
    going_on, held_out = images_going_on(result.team, models, truth), set(result.details.holdout_ids)
    first, second = (sum(COSTS[name] for name in stage) for stage in row.stages)
    share = len(going_on & held_out) / len(held_out)
    assert result.details.cascade.holdout_share == share
    assert row.holdout_cost == pytest.approx(first + share * second)
    assert row.cost == pytest.approx(first + second * len(going_on - held_out) / (240 - len(held_out)))
    assert 70 - second / 100 < row.cost <= 70 and row.worst_cost == first + second


def test_the_images_that_go_on_have_the_most_doubt_by_its_definition(zoo):
    truth, models, pool = zoo
    result = select_team(pool, **OPTIONS, tune=False, exclude=["d"])
    assert result.recommended.stages[0] == ["c"]
    held_out, section = set(result.details.holdout_ids), result.team._deployed.record.cascade
    counted = [o for o in truth["annotations"] if str(o["image_id"]) not in held_out and not o["iscrowd"]]
    doubt = {str(image["id"]): 0.0 for image in truth["images"]}
    for row in models["c"]:
        p = np.interp(row["score"], section.first_calibration.scores, section.first_calibration.values)
        objects = sum(o["category_id"] == row["category_id"] for o in counted)
        doubt[str(row["image_id"])] += p * (1 - p) / (objects + 1)
    expected = {image for image, value in doubt.items() if value > section.cut}
    assert images_going_on(result.team, models, truth) == expected and 20 < len(expected) < 220


@pytest.mark.parametrize("partial", [False, True])
def test_fuse_gives_the_held_out_figure(cli, zoo, result, partial):
    (truth, models, _), team = zoo, result.team
    team.save("team.json")
    first = write_members(models, team.stages[0])
    arguments = ["fuse", "--team", "team.json", *(f"{name}={path}" for name, path in first.items())]
    listed = cli(*arguments, "--needs", "--out", "ids.txt", "--json").json
    going_on = set(Path("ids.txt").read_text().split())
    assert going_on == images_going_on(team, models, truth) and listed["going_on"] == len(going_on)

    second = write_members(models, team.stages[1], going_on if partial else None)
    done = cli(*arguments, *(f"{name}={path}" for name, path in second.items()), "--out", "out.json")
    assert (done.code, done.err) == (0, "")
    assert f"{len(going_on)} of the images needed" in " ".join(done.out.split())
    rows = json.loads(Path("out.json").read_text())
    assert held_out_map(truth, rows, result) == pytest.approx(result.recommended.holdout_map, abs=1e-6)


def test_the_first_stage_spells_the_ids_of_all_images(cli, zoo, plain):
    (_, models, _), team = zoo, plain.team
    named = {
        name: [row | {"image_id": f"{row['image_id']}.jpg"} for row in rows] for name, rows in models.items()
    }
    files = write_members(named, team.stages[0])
    fuse_files(team, files, "ids.txt", needs=True)
    stems = {Path(image).stem for image in Path("ids.txt").read_text().split()}
    fuse_files(team, files | write_members(models, team.stages[1], stems), "out.json")
    assert {Path(str(row["image_id"])).suffix for row in json.loads(Path("out.json").read_text())} == {".jpg"}


def test_one_image_at_a_time_gives_the_same(zoo, result):
    (truth, models, _), team, rows = zoo, pickle.loads(pickle.dumps(result.team)), []
    for image in map(int, result.details.holdout_ids):
        outputs = {}
        while needed := team.needs(outputs):
            outputs |= outputs_on(models, needed, image)
        assert team.goes_on(outputs).tolist() == [len(outputs) == len(team.members)]
        with warnings.catch_warnings(action="error"):
            fused = team.fuse(outputs)
        assert np.array_equal(fused.scores, team.fuse(outputs_on(models, team.members, image)).scores)
        used = [
            name for name, column in zip(team.members, fused.sources.T, strict=True) if (column >= 0).any()
        ]
        assert set(used) <= set(outputs)
        for (x1, y1, x2, y2), score, label in zip(*(column.tolist() for column in fused), strict=True):
            box = [x1, y1, x2 - x1, y2 - y1]
            rows.append({"image_id": image, "category_id": label, "bbox": box, "score": score})
    assert held_out_map(truth, rows, result) == pytest.approx(result.recommended.holdout_map, abs=1e-6)


def test_a_second_stage_that_is_needed_and_missing_is_refused_or_noted(cli, zoo, plain):
    (truth, models, _), team = zoo, plain.team
    going_on = images_going_on(team, models, truth)
    early = outputs_on(models, team.stages[0], int(min(going_on)))
    with pytest.raises(InputError, match="in doubt about this image"):
        team.fuse(early)
    with pytest.warns(UserWarning, match="the first stage answers"):
        team.fuse(early, allow_missing=True)

    first = write_members(models, team.stages[0])
    with pytest.raises(InputError, match=f"in doubt about {len(going_on)} images"):
        fuse_files(team, first, "out.json")
    assert not Path("out.json").exists()
    with pytest.warns(UserWarning, match="the first stage answers"):
        fuse_files(team, first, "out.json", allow_missing=True)
    with pytest.warns(UserWarning, match="Check that its file is complete"):
        fuse_files(team, first | write_members(models, team.stages[1], sorted(going_on)[::2]), "out.json")

    easy = {str(image["id"]) for image in truth["images"]} - going_on
    with warnings.catch_warnings(action="error"):
        assert fuse_files(team, write_members(models, team.stages[0], easy), "out.json").going_on == 0


def test_without_a_member_of_the_first_stage_every_image_goes_on(cli, zoo, plain):
    (_, models, _), team = zoo, plain.team
    others = write_members(models, team.stages[1])
    with pytest.raises(InputError, match="No output was given"):
        fuse_files(team, others, "out.json")
    with pytest.raises(InputError, match="of the first stage"):
        team.goes_on({})
    with pytest.warns(UserWarning, match="Fusing without"):
        done = fuse_files(team, others, "out.json", allow_missing=True)
    assert done.going_on is None and done.detections > 400


def test_routing_by_doubt_beats_routing_at_random(plain):
    summary = plain.details.cascade
    first, *between, last = summary.routing
    assert (first.share, first.value, last.share, last.value) == (0, first.random_value, 1, last.random_value)
    assert np.mean([point.value - point.random_value for point in between]) > 1
    (own,) = [point for point in between if point.share == summary.holdout_share]
    assert (own.value, own.cost) == (summary.team.holdout_value, summary.team.holdout_cost)


def test_cascades_are_on_the_cost_front(plain):
    front = [row for row in plain.details.teams if row.pareto_cost and row.stages]
    assert len(front) > 1 and all(row.cost <= 70 and row.cost < row.worst_cost for row in front)
    assert plain.teams["stages"].notna().sum() >= len(front)


def test_scrambled_held_out_truth_and_jobs_change_nothing_that_is_chosen(zoo, tmp_path):
    truth, models, pool = zoo
    before = select_team(pool, **OPTIONS, jobs=1)
    held_out, other = set(map(int, before.details.holdout_ids)), cases.coco_truth(3, images=240, objects=6)
    rows = [row for row in truth["annotations"] if row["image_id"] not in held_out]
    rows += [row | {"category_id": 1} for row in other["annotations"] if row["image_id"] in held_out]
    scrambled = truth | {"annotations": [row | {"id": i + 1} for i, row in enumerate(rows)]}
    after = select_team(cases.make_pool(tmp_path / "p", scrambled, models, COSTS), **OPTIONS, jobs=3)
    assert after.team._deployed.record == before.team._deployed.record
    assert after.recommended.holdout_map < before.recommended.holdout_map / 2


@pytest.mark.parametrize("metric", ["f1", "voc07"])
def test_score_gives_the_held_out_figure_under_other_metrics(zoo, metric):
    result = select_team(zoo[2], **OPTIONS, tune=False, metric=metric)
    scored = score_team(zoo[2], result.team, metric=metric, only=result.details.holdout_ids)
    assert result.recommended.stages and scored.value == pytest.approx(result.recommended.holdout_value)


def test_a_cascade_is_not_scored_with_another_fusion(zoo, plain):
    with pytest.raises(InputError, match="only be scored as it was fitted"):
        score_team(zoo[2], plain.team, fusion="wbf")


def test_under_several_conditions_each_is_routed_by_its_own_doubt(zoo, tmp_path):
    truth, models, _ = zoo
    pool = cases.make_pool(tmp_path / "p", truth, models, COSTS)
    with changing(pool.path) as change:
        for seed, name in enumerate(models):
            rows = cases.coco_results(truth, 9 + seed, 0.8 - 0.15 * seed)
            change.add(cases.new_predictions(name, rows, truth, condition="fog", cost=COSTS[name]))
    result = select_team(pool.path, **OPTIONS, tune=False, robust="mean")
    each = [
        score_team(pool.path, result.team, condition=name, only=result.details.holdout_ids).value
        for name in ("clean", "fog")
    ]
    assert result.recommended.stages and result.recommended.holdout_value == pytest.approx(np.mean(each))
    rows = [row for row in result.details.robustness[0].rows if row.role == "recommended"]
    stages = result.recommended.stages
    assert [(row.stages, row.fusion) for row in rows] == [
        (stages, "consensus"),
        (None, "consensus"),
        (None, "nms"),
    ]
    assert rows[0].clean_value < rows[1].clean_value


def test_refit_keeps_the_stages_and_the_mean_cost(zoo, plain):
    truth, models, pool = zoo
    team = select_team(pool, **OPTIONS, tune=False, refit=True).team
    assert (
        team.stages == plain.team.stages
        and team._deployed.record.cascade.cut != plain.team._deployed.record.cascade.cut
    )
    assert len(images_going_on(team, models, truth)) == int(240 * plain.details.cascade.share)


def test_without_costs_each_model_costs_one(zoo, tmp_path):
    pool = cases.make_pool(tmp_path / "p", *zoo[:2])
    row = select_team(pool, cascade=True, max_cost=1.5, tune=False).recommended
    assert len(row.stages[0]) == 1 and row.worst_cost == len(row.members) and 1.45 < row.cost <= 1.5
    with pytest.raises(InputError, match="cascade needs every model's cost"):
        select_team(pool, cascade=True, costs={"a": 1})


def test_without_a_limit_the_fixed_team_wins_and_a_cascade_at_half_its_cost_is_shown(zoo):
    result = select_team(zoo[2], cascade=True, tune=False)
    summary = result.details.cascade
    assert result.recommended.stages is None and not summary.recommended
    assert 0.45 < summary.team.cost / result.recommended.cost <= 0.5
    assert summary.fixed.cost <= result.recommended.cost / 2


def test_a_required_model_that_only_a_cascade_can_afford(zoo):
    result = select_team(zoo[2], **OPTIONS, tune=False, require=["b"])
    assert "b" in result.recommended.stages[1]
    assert any("No fixed team can afford b" in text for text in result.warnings)
    with pytest.raises(InputError, match="and no cascade was found"):
        select_team(zoo[2], **OPTIONS | {"max_cost": 10}, tune=False, require=["b"])


@pytest.mark.parametrize(
    ("option", "cause"), [({"max_cost": 10}, "costs less than the limit"), ({"timeout": 0}, "stopped before")]
)
def test_where_no_cascade_is_found_the_report_says_why(zoo, option, cause):
    result = select_team(zoo[2], **OPTIONS | option)
    assert result.details.cascade is None and result.recommended.stages is None
    assert any("No cascade was found" in text and cause in text for text in result.warnings)


def test_stages_run_one_after_the_other_even_if_their_members_run_side_by_side():
    constraints = Constraints(COSTS, ConstraintOptions(cost_rule="max", cascade=True), 0)
    first = FirstStage(Candidate((2, 3), None, True), cut=1.0, share=0.25)
    assert constraints.mean_cost(Candidate((0, 1, 2, 3), None, True, first_stage=first)) == 20 + 0.25 * 100


def test_the_cut_sends_on_as_many_as_it_may_and_never_parts_equal_doubts():
    random = np.random.default_rng(0)
    for _ in range(200):
        doubts, share = random.integers(0, 6, random.integers(1, 15)) / 7, random.integers(0, 11) / 10
        possible = [(doubts > cut).sum() for cut in (-1, *doubts)]
        best = max(n for n in possible if n <= share * len(doubts) + 1e-9)
        assert (doubts > cut_for_share(doubts, share)).sum() == best


def test_pairs_are_ranked_by_how_well_routing_has_worked():
    values = {(0,): 50.0, (2,): 40.0, (3,): 30.0, (0, 2): 60.0, (2, 3): 46.0, (0, 3): 29.0}
    pairs = CascadePairs(values, Constraints(COSTS, ConstraintOptions(), 0))
    to_costly, to_cheap = StagePair((2,), (0, 2), 0.05), StagePair((2,), (2, 3), 0.5)
    assert set(pairs.most_promising(25, 9)) == {to_costly, to_cheap, StagePair((3,), (2, 3), 0.75)}
    pairs.learn_from(to_cheap, 45.9)
    assert pairs.most_promising(25, 1) == [to_costly]
    for _ in range(2):
        pairs.learn_from(to_costly, 41.0)
    assert pairs.most_promising(25, 1) == [to_cheap]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda team: team.update(format_version=2), "needs format version 3"),
        (lambda team: team["cascade"].update(members=[]), "the first stage must have some"),
        (lambda team: team["cascade"]["members"][0].update(name="z"), "the first stage must have some"),
        (lambda team: team["cascade"]["class_weights"].pop(), "one number for each class"),
        (lambda team: team["cascade"].update(cut=-1), "cut"),
        (lambda team: team["cascade"].update(fusion="learned"), "go together"),
    ],
)
def test_a_damaged_cascade_is_refused(plain, tmp_path, change, cause):
    content = json.loads(plain.team._deployed.record.encode())
    change(content)
    with pytest.raises(InputError, match=cause):
        Team.load(cases.write_json(tmp_path / "team.json", content))


def test_a_fixed_team_has_no_cascade(zoo):
    fixed = select_team(zoo[2], tune=False, budget=3).team
    assert "cascade" not in json.loads(fixed._deployed.record.encode())
    with pytest.raises(InputError, match="no cascade"):
        fixed.goes_on({})


def test_the_stored_cascade_gives_what_it_gave():
    team, expected = (
        Team.load(STORED / "version-3/cascade-team.json"),
        json.loads((STORED / "version-3/expected.json").read_text()),
    )
    assert {bool(image["needs"]) for image in expected["detection"]} == {True, False}
    for image in expected["detection"]:
        outputs = {name: tuple(output) for name, output in image["outputs"].items()}
        assert team.needs({name: outputs[name] for name in team.stages[0]}) == image["needs"]
        for column, stored in zip(team.fuse(outputs), image["fused"], strict=True):
            assert np.allclose(column, stored, rtol=1e-6)
