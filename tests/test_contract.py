"""What every task promises alike, for fixed teams and cascades, through the public interface alone."""

import inspect
import json
import pickle
import pickletools
import re
import shutil
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from heterobust_select import (
    InputError,
    Pool,
    Selection,
    Team,
    fuse_files,
    import_files,
    predict_files,
    score_team,
    select_team,
    write_report,
)
from tests.helpers.running import file_size_limit
from tests.helpers.scenarios import COSTS, KINDS, MEMBERS, SCENARIOS, SIDE, Scenario

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

only_cascades = pytest.mark.parametrize("kind", ["cascade"])
only_fixed_teams = pytest.mark.parametrize("kind", ["fixed"])
only_detectors = pytest.mark.parametrize("task", ["detection"])


@dataclass
class Zoo:
    """A scenario's files, and the pool that was imported from them. Tests must not change them."""

    scenario: Scenario
    truth: Path
    files: dict[str, Path]
    pool: Pool


@dataclass
class Chosen:
    """A search, and the team file of its report. Tests must not change it."""

    result: Selection
    file: Path


@pytest.fixture(scope="module")
def zoo_of(tmp_path_factory):
    @cache
    def build(task):
        scenario, folder = SCENARIOS[task](), tmp_path_factory.mktemp(task)
        truth, files = scenario.write_truth(folder), scenario.write_files(folder, COSTS)
        import_files(folder / "pool", truth, files, costs=COSTS)
        return Zoo(scenario, truth, files, Pool.open(folder / "pool"))

    return build


@pytest.fixture(scope="module")
def search_of(zoo_of, tmp_path_factory):
    @cache
    def search(task, kind):
        result = select_team(zoo_of(task).pool, holdout=0.4, tune=False, **KINDS[kind])
        folder = tmp_path_factory.mktemp(kind)
        write_report(result, folder)
        return Chosen(result, folder / "team.json")

    return search


@pytest.fixture(params=SCENARIOS)
def task(request):
    return request.param


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def zoo(zoo_of, task):
    return zoo_of(task)


@pytest.fixture
def scenario(zoo):
    return zoo.scenario


@pytest.fixture
def chosen(search_of, task, kind):
    return search_of(task, kind)


@pytest.fixture
def team(chosen):
    return Team.load(chosen.file)


@pytest.fixture
def team_file(chosen, tmp_path):
    """A copy, which a test may put at risk."""
    return Path(shutil.copy(chosen.file, tmp_path))


@pytest.fixture
def files(zoo):
    return {name: zoo.files[name] for name in MEMBERS}


@pytest.fixture
def out(scenario, tmp_path):
    return tmp_path / f"fused{scenario.ending}"


@pytest.fixture
def few(scenario):
    return scenario.images[:24]


@pytest.fixture
def pictures(scenario, few, tmp_path):
    return scenario.write_pictures(tmp_path / "pictures", few)


@pytest.fixture
def hard_image(scenario, team):
    """One that needs every member."""
    return going_on(scenario, team, scenario.images)[0]


def going_on(scenario, team, images):
    if len(team.stages) == 1:
        return images
    return [image for image in images if team.needs(scenario.outputs(team.stages[0], image))]


def answers(scenario, team, images, members=MEMBERS, **options):
    return {
        image: scenario.answer(team.fuse(scenario.outputs(members, image), **options)) for image in images
    }


def assert_same(found, expected):
    """A file need not mention an image with an empty answer, and it rounds numbers."""
    found, expected = ({i: one for i, one in given.items() if len(one)} for given in (found, expected))
    assert expected
    assert found.keys() == expected.keys()
    for image in expected:
        np.testing.assert_allclose(found[image], expected[image], rtol=1e-4, atol=1e-4, err_msg=str(image))


def read_rows(path):
    if path.suffix in (".json", ".jsonl"):
        return pd.read_json(path, lines=path.suffix == ".jsonl")
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)


def named(paths):
    return [f"{name}={path}" for name, path in paths.items()]


def without(name, by_member):
    return {member: value for member, value in by_member.items() if member != name}


class TestImport:
    def test_each_model_gets_its_independent_figure(self, zoo, scenario, out, cli):
        imported = cli("import", "--pool", "zoo", "--truth", zoo.truth, *named(zoo.files), "--json").json
        assert (imported["task"], imported["images"]) == (scenario.task, len(scenario.images))
        assert [model["name"] for model in imported["models"]] == list(COSTS)
        for model in imported["models"]:
            score = score_team(zoo.pool, [model["name"]], save=out)
            assert model["value"] == pytest.approx(score.value)
            assert model["value"] == pytest.approx(scenario.measure(out, scenario.images))

    def test_a_model_is_overwritten_only_on_request(self, zoo):
        pool = Pool.create(None, zoo.truth)
        before = pool.add("model", zoo.files["large"]).models[0].value
        with pytest.raises(InputError, match="replace"):
            pool.add("model", zoo.files["tiny"])
        assert score_team(pool, ["model"]).value == pytest.approx(before)
        pool.add("model", zoo.files["tiny"], replace=True)
        assert score_team(pool, ["model"]).value == score_team(zoo.pool, ["tiny"]).value != before

    def test_the_flags_are_the_keywords_of_import_files(self, cli):
        options = " ".join(re.findall(r"(?m)^  (--.*?)(?:  |$)", cli("import", "--help").out))
        flags = {flag.replace("-", "_") for flag in re.findall(r"--([a-z-]+)", options)}
        keywords = set(inspect.signature(import_files).parameters)
        # --pixels is normalized=False, and the models are the command's arguments.
        assert flags - {"json", "help", "pixels"} == keywords - {"models", "progress"}

    def test_the_pool_takes_the_keywords_of_import_files_with_their_defaults(self):
        of_files, of_add, of_create = (
            {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}
            for function in (import_files, Pool.add, Pool.create)
        )
        about_the_truth = {"pool", "truth", "task", "ignore_flag", "shape"}
        shared = of_files.keys() - about_the_truth - {"models", "costs"}
        assert of_add.keys() == shared | {"self", "name", "predictions", "cost"}
        assert {name: of_add[name] for name in shared} == {name: of_files[name] for name in shared}
        assert about_the_truth <= of_create.keys()


class TestSearchAndScore:
    def test_a_metric_of_the_other_task_is_refused_as_such(self, zoo, task):
        metric, message = {
            "detection": ("accuracy", "for classifiers, and this pool holds detectors. Its default is coco"),
            "classification": (
                "coco",
                "for detectors, and this pool holds classifiers. Its default is accuracy",
            ),
        }[task]
        with pytest.raises(InputError, match=message):
            select_team(zoo.pool, metric=metric)

    def test_the_team_is_the_one_that_the_report_describes(self, chosen, team, scenario, kind):
        row = chosen.result.recommended
        assert team.members == row.members == MEMBERS
        assert team.stages == (row.stages or [MEMBERS])
        assert len(team.stages) == (2 if kind == "cascade" else 1)
        assert team.classes == scenario.classes
        assert json.loads(chosen.file.with_name("report.json").read_text())["task"] == scenario.task

    def test_the_held_out_figure_is_that_of_score_and_of_the_fused_file(self, zoo, chosen, files, out):
        held_out = [int(image) for image in chosen.result.report["holdout_ids"]]
        reported = chosen.result.recommended.holdout_value
        score = score_team(zoo.pool, chosen.file, only=held_out)
        fuse_files(chosen.file, files, out)
        assert score.images == len(held_out) == chosen.result.report["holdout_images"]
        assert score.value == pytest.approx(reported)
        assert zoo.scenario.measure(out, held_out) == pytest.approx(reported)

    def test_only_limits_what_is_scored_and_saved(self, zoo, chosen, team, few, out, cli):
        Path("few.txt").write_text("".join(f"{image}\n" for image in few))
        arguments = ("--team", chosen.file, "--only", "few.txt", "--save", out, "--json")
        printed = cli("score", "--pool", zoo.pool.path, *arguments).json
        assert printed["images"] == len(few)
        assert printed["value"] == score_team(zoo.pool, team, only=few).value
        assert printed["value"] == pytest.approx(zoo.scenario.measure(out, few))
        assert_same(zoo.scenario.read_answers(out), answers(zoo.scenario, team, few))

    @only_fixed_teams
    @pytest.mark.parametrize("ending", [".csv", ".parquet"])
    def test_score_saves_a_table_where_the_name_says_so(self, zoo, team, files, tmp_path, ending):
        saved, fused = tmp_path / f"saved{ending}", tmp_path / f"fused{ending}"
        score_team(zoo.pool, team, save=saved)
        fuse_files(team, files, fused)
        tables = [read_rows(path).sort_values("image_id", kind="stable") for path in (saved, fused)]
        pd.testing.assert_frame_equal(*(table.reset_index(drop=True) for table in tables), atol=1e-4)

    def test_only_with_no_image_of_the_pool_is_refused(self, zoo, team):
        with pytest.raises(InputError, match="only"):
            score_team(zoo.pool, team, only=["elsewhere"])

    def test_a_model_that_the_pool_lacks_is_refused(self, zoo):
        with pytest.raises(InputError, match="Unknown model 'huge'"):
            score_team(zoo.pool, ["large", "huge"])

    def test_score_does_not_save_over_its_team_file(self, zoo, chosen, team_file, cli):
        result = cli("score", "--pool", zoo.pool.path, "--team", team_file, "--save", team_file.name)
        assert result.code == 2
        with pytest.raises(InputError):
            score_team(zoo.pool, team_file, save=team_file)
        assert team_file.read_bytes() == chosen.file.read_bytes()

    @pytest.mark.parametrize("fusion", [None, "learned"])
    def test_weights_are_kept(self, zoo, fusion):
        score = score_team(zoo.pool, ["large", "small"], fusion=fusion, weights=[9, 1])
        assert score.weights == [9, 1]

    @only_cascades
    def test_the_fusion_of_a_cascade_cannot_be_overridden(self, zoo, team):
        with pytest.raises(InputError, match="cascade"):
            score_team(zoo.pool, team, weights=[1, 2, 3])

    def test_pruning_to_one_model_names_no_flag_that_it_lacks(self, zoo, cli):
        result = cli("prune", "--pool", zoo.pool.path, "--max-size", 1, "--json")
        assert "--min-size" not in result.err
        if result.code:
            assert result.code == 2
            assert "--max-size" in result.err
        else:
            assert len(result.json["keep"]) == 1


class TestSaving:
    def test_changing_what_a_team_tells_does_not_change_the_team(self, chosen, team, scenario, few, tmp_path):
        stages, expected = deepcopy(team.stages), answers(scenario, Team.load(chosen.file), few)
        team.members.reverse()
        team.members.pop()
        team.classes.clear()
        team.stages[0].clear()
        team.needs({}).clear()
        assert (team.members, team.classes, team.stages) == (MEMBERS, scenario.classes, stages)
        assert_same(answers(scenario, team, few), expected)
        team.save(tmp_path / "after.json")
        assert (tmp_path / "after.json").read_bytes() == chosen.file.read_bytes()

    def test_a_saved_team_fuses_and_saves_the_same(self, chosen, team, scenario, few, tmp_path):
        chosen.result.team.save(tmp_path / "found.json")
        team.save(tmp_path / "loaded.json")
        assert (tmp_path / "found.json").read_bytes() == chosen.file.read_bytes()
        assert (tmp_path / "loaded.json").read_bytes() == chosen.file.read_bytes()
        assert_same(answers(scenario, team, few), answers(scenario, chosen.result.team, few))

    @pytest.mark.parametrize("name", ["a", "medium-2", "z"])
    def test_renaming_a_member_is_harmless_or_refused(self, team, team_file, scenario, few, name):
        team_file.write_text(team_file.read_text().replace('"medium"', f'"{name}"'))
        try:
            renamed = Team.load(team_file)
        except InputError as error:
            assert name != "medium-2" and "order" in str(error)
            return
        found = {}
        for image in few:
            outputs = scenario.outputs(MEMBERS, image)
            outputs[name] = outputs.pop("medium")
            found[image] = scenario.answer(renamed.fuse(outputs))
        assert_same(found, answers(scenario, team, few))

    def test_a_pickled_team_fuses_and_saves_the_same(self, chosen, team, scenario, few, tmp_path):
        expected = answers(scenario, team, few)
        copy = pickle.loads(pickle.dumps(team))
        copy.save(tmp_path / "copy.json")
        assert (tmp_path / "copy.json").read_bytes() == chosen.file.read_bytes()
        assert_same(answers(scenario, copy, few), expected)

    def test_a_pickled_team_keeps_its_models(self, team, scenario, few, pictures):
        copy = pickle.loads(pickle.dumps(team.with_models(scenario.functions(MEMBERS))))
        fused = copy.predict(pictures / f"{few[0]}.png", threshold=0)
        assert_same({few[0]: scenario.answer(fused)}, answers(scenario, team, few[:1]))

    def test_a_pickled_team_names_no_module_that_may_move(self, chosen, team):
        for one in (team, chosen.result.team):
            # Up to protocol 3, each name is one GLOBAL opcode with its module.
            opcodes = pickletools.genops(pickle.dumps(one, protocol=3))
            modules = {argument.split()[0] for opcode, argument, _ in opcodes if opcode.name == "GLOBAL"}
            assert modules
            assert modules <= {"heterobust_select", "heterobust_select.api.team"}


class TestFusing:
    @pytest.mark.parametrize("threshold", [None, "auto"])
    def test_files_fuse_as_images_do(self, chosen, team, scenario, files, out, threshold):
        result = fuse_files(chosen.file, files, out, threshold=threshold)
        assert (result.out, result.members, result.images) == (str(out), MEMBERS, len(scenario.images))
        assert_same(scenario.read_answers(out), answers(scenario, team, scenario.images, threshold=threshold))

    def test_the_command_writes_what_the_function_does(self, chosen, team, files, out, cli):
        result = fuse_files(team, files, out)
        printed = cli(
            "fuse", "--team", chosen.file, *named(files), "--out", f"own{out.suffix}", "--json"
        ).json
        assert Path(printed.pop("out")).read_bytes() == out.read_bytes()
        assert printed == {field: getattr(result, field) for field in printed}

    def test_the_needs_loop_runs_only_what_an_image_needs(self, team, scenario, few, kind):
        found, whole = {}, []
        for image in few:
            outputs, asked = {}, []
            while names := team.needs(outputs):
                asked.append(names)
                outputs |= scenario.outputs(names, image)
            assert asked in (team.stages, team.stages[:1])
            found[image] = scenario.answer(team.fuse(outputs))
            whole.append(len(outputs) == len(MEMBERS))
        assert any(whole)
        assert all(whole) == (kind == "fixed")
        assert_same(found, answers(scenario, team, few))

    @only_cascades
    def test_the_second_stage_need_cover_only_the_images_that_go_on(self, team, scenario, files, out):
        first, second = team.stages
        early, listing = {name: files[name] for name in first}, out.with_name("hard.txt")
        hard = [image for image in scenario.images if team.goes_on(scenario.outputs(first, image)).item()]
        assert hard == going_on(scenario, team, scenario.images)
        assert fuse_files(team, early, listing, needs=True).going_on == len(hard)
        assert sorted(map(int, listing.read_text().split())) == sorted(hard)
        late = scenario.write_files(out.with_name("late"), second, hard)
        assert fuse_files(team, early | late, out).going_on == len(hard)
        assert_same(scenario.read_answers(out), answers(scenario, team, scenario.images))

    @only_fixed_teams
    def test_a_fixed_team_routes_nothing(self, team, scenario, files, out, hard_image):
        with pytest.raises(InputError, match="cascade"):
            team.goes_on(scenario.outputs(MEMBERS, hard_image))
        with pytest.raises(InputError, match="cascade"):
            fuse_files(team, files, out, needs=True)

    @pytest.mark.parametrize("missing", MEMBERS)
    def test_a_missing_member_is_refused(self, chosen, team, scenario, files, out, hard_image, missing, cli):
        others = without(missing, files)
        with pytest.raises(InputError, match=f"(?s){missing}.*allow_missing"):
            team.fuse(scenario.outputs(others, hard_image))
        with pytest.raises(InputError, match=f"(?s){missing}.*allow_missing"):
            fuse_files(team, others, out)
        result = cli("fuse", "--team", chosen.file, *named(others), "--out", out)
        assert result.code == 2
        assert "--allow-missing" in result.err
        assert not out.exists()

    @pytest.mark.parametrize("missing", MEMBERS)
    def test_allow_missing_fuses_the_others(self, team, scenario, few, out, missing):
        present = [name for name in MEMBERS if name != missing]
        others = scenario.write_files(out.with_name("others"), present, few)
        with pytest.warns(UserWarning, match=missing):
            result = fuse_files(team, others, out, allow_missing=True)
        assert result.members == present
        assert_same(scenario.read_answers(out), answers(scenario, team, few, others, allow_missing=True))

    @pytest.mark.parametrize("missing", MEMBERS)
    def test_allow_missing_may_be_a_numpy_bool(self, team, scenario, hard_image, missing):
        others = [name for name in MEMBERS if name != missing]
        found = answers(scenario, team, [hard_image], others, allow_missing=np.True_)
        assert_same(found, answers(scenario, team, [hard_image], others, allow_missing=True))
        with pytest.raises(InputError, match=missing):
            answers(scenario, team, [hard_image], others, allow_missing=np.False_)

    @pytest.mark.parametrize("present", [MEMBERS, MEMBERS[:-1]], ids=["all", "some"])
    def test_allow_missing_is_no_word(self, team, scenario, files, out, hard_image, present):
        message = r"^allow_missing is 'no'\. It must be True or False\.$"
        with pytest.raises(InputError, match=message):
            team.fuse(scenario.outputs(present, hard_image), allow_missing="no")
        with pytest.raises(InputError, match=message):
            fuse_files(team, {name: files[name] for name in present}, out, allow_missing="no")
        assert not out.exists()

    @pytest.mark.parametrize("missing", MEMBERS)
    def test_none_is_a_missing_member(self, team, scenario, hard_image, missing):
        outputs = scenario.outputs(MEMBERS, hard_image) | {missing: None}
        assert team.needs(outputs) == [missing]
        with pytest.raises(InputError, match=f"(?s){missing}.*allow_missing"):
            team.fuse(outputs)
        options = {"allow_missing": True, "threshold": "auto"}
        found, expected = (team.fuse(given, **options) for given in (outputs, without(missing, outputs)))
        np.testing.assert_array_equal(scenario.answer(found), scenario.answer(expected))

    def test_allow_missing_still_needs_one_member(self, team):
        with pytest.raises(InputError, match="No output"):
            team.fuse({}, allow_missing=True)

    def test_an_unknown_member_is_refused(self, zoo, team, scenario, out, hard_image):
        outputs = scenario.outputs(COSTS, hard_image)
        for call in (team.fuse, team.needs):
            with pytest.raises(InputError, match="Unknown member 'tiny'"):
                call(outputs)
        with pytest.raises(InputError, match="Unknown member 'tiny'"):
            team.with_models(scenario.functions(COSTS))
        with pytest.raises(InputError, match="tiny"):
            fuse_files(team, zoo.files, out, allow_missing=True)
        assert not out.exists()

    @pytest.mark.parametrize("with_sample", [False, True])
    def test_a_submission_spells_ids_as_they_are(self, chosen, scenario, few, with_sample, cli):
        ids = {"-Xk3a": few[0], "plain": few[1]}
        files = {name: Path(f"{name}{scenario.ending}") for name in MEMBERS}
        for name, path in files.items():
            scenario.write_outputs(path, {new: scenario.output(name, image) for new, image in ids.items()})
        Path("sample.csv").write_text("image_id,prediction\n-Xk3a,0\nplain,0\n")
        options = ["--format", "kaggle", *(["--ids", "sample.csv"] if with_sample else [])]
        result = cli("fuse", "--team", chosen.file, *named(files), "--out", "submission.csv", *options)
        assert result.code == 0, result.err
        assert sorted(pd.read_csv("submission.csv").iloc[:, 0]) == list(ids)

    @only_detectors
    def test_sizes_may_be_a_data_frame(self, team, scenario, few, tmp_path):
        files = scenario.write_files(tmp_path, MEMBERS, few)
        sizes = pd.DataFrame({"image_id": [*few, 0], "width": SIDE, "height": SIDE})
        sizes.to_csv(tmp_path / "sizes.csv", index=False)
        fuse_files(team, files, tmp_path / "by_file.csv", sizes=tmp_path / "sizes.csv")
        result = fuse_files(team, files, tmp_path / "by_frame.csv", sizes=sizes)
        assert result.images == len(sizes)
        assert (tmp_path / "by_frame.csv").read_text() == (tmp_path / "by_file.csv").read_text()

    @pytest.mark.parametrize("task", ["classification"])
    def test_sizes_without_boxes_are_refused_in_either_form(self, team, files, out, tmp_path):
        sizes = pd.DataFrame({"image_id": [1], "width": SIDE, "height": SIDE})
        sizes.to_csv(tmp_path / "sizes.csv", index=False)
        for given in (tmp_path / "sizes.csv", sizes):
            with pytest.raises(InputError, match=r"sizes.*classifiers"):
                fuse_files(team, files, out, sizes=given)


class TestPredicting:
    def test_predict_gives_what_fuse_gives(self, chosen, scenario, few, pictures):
        team = Team.load(chosen.file, models=scenario.functions(MEMBERS))
        expected = answers(scenario, team, few, threshold="auto")
        listed = team.predict([pictures / f"{image}.png" for image in few], batch_size=5)
        assert_same(dict(zip(few, map(scenario.answer, listed), strict=True)), expected)
        each = {int(Path(name).stem): scenario.answer(fused) for name, fused in team.predict_each(pictures)}
        assert_same(each, expected)

    def test_predict_files_runs_only_what_each_image_needs(self, team, scenario, few, pictures, out):
        calls = Counter()

        def counted(name, function):
            def model(picture):
                calls[name] += 1
                return function(picture)

            return model

        models = {name: counted(name, function) for name, function in scenario.functions(MEMBERS).items()}
        result = predict_files(team, pictures, out, models=models)
        hard = going_on(scenario, team, few)
        assert result.images == len(few)
        assert result.calls == {name: len(few if name in team.stages[0] else hard) for name in MEMBERS}
        assert result.calls == calls
        assert_same(scenario.read_answers(out), answers(scenario, team, few, threshold="auto"))

    def test_the_command_gives_what_fuse_gives(self, chosen, team, scenario, few, pictures, out, cli):
        models = [f"--model={name}={scenario.write_factory(out.parent, name)}" for name in MEMBERS]
        printed = cli("predict", "--team", chosen.file, pictures, "--out", out, *models, "--json").json
        assert printed["images"] == len(few)
        assert_same(scenario.read_answers(out), answers(scenario, team, few, threshold="auto"))

    @pytest.mark.parametrize("missing", MEMBERS)
    def test_a_member_that_cannot_be_run_is_refused(self, team, scenario, pictures, out, missing):
        with pytest.raises(InputError, match=missing):
            predict_files(team, pictures, out, models=without(missing, scenario.functions(MEMBERS)))
        assert not out.exists()

    @only_fixed_teams
    @pytest.mark.parametrize("ending", [".json", ".jsonl", ".csv", ".parquet"])
    def test_what_a_kill_would_leave_can_be_read(self, team, scenario, few, pictures, tmp_path, ending):
        models, seen = scenario.functions(MEMBERS), []
        model = models["large"]

        def looking(picture):
            seen.append([read_rows(path).image_id.nunique() for path in tmp_path.glob("out.*")])
            return model(picture)

        out = tmp_path / f"out{ending}"
        predict_files(team, pictures, out, models=models | {"large": looking}, threshold=0)
        assert seen == [[], *([done] for done in range(1, len(few)))]
        assert list(tmp_path.glob("out.*")) == [out]
        assert read_rows(out).image_id.nunique() == len(few)

    @only_fixed_teams
    @pytest.mark.parametrize("ending", [".json", ".jsonl", ".csv", ".parquet"])
    @pytest.mark.parametrize("earlier", [False, True])
    def test_a_full_disk_names_what_can_be_read(self, team, scenario, pictures, tmp_path, ending, earlier):
        team, out = team.with_models(scenario.functions(MEMBERS)), tmp_path / f"out{ending}"
        whole = tmp_path / f"whole{ending}"
        predict_files(team, pictures, whole, threshold=0)
        if earlier:
            out.write_text("earlier")
        with file_size_limit(whole.stat().st_size // 3), pytest.raises(InputError) as refused:
            predict_files(team, pictures, out, threshold=0)
        done, path = re.search(r"too large.* first (\d+) images? are in (.*)\.$", str(refused.value)).groups()
        kept, expected = read_rows(Path(path)), read_rows(whole)
        expected = expected[expected.file_name.isin(expected.file_name.unique()[: int(done)])]
        assert kept.file_name.tolist() == expected.file_name.tolist()
        assert set(tmp_path.glob("out.*")) == {Path(path), *([out] if earlier else [])}
        assert not earlier or out.read_text() == "earlier"

    def test_a_function_that_returns_none_is_refused(self, team, scenario, pictures, out):
        models = scenario.functions(MEMBERS) | {team.stages[0][0]: lambda picture: None}
        with pytest.raises(InputError, match=rf"'{team.stages[0][0]}' returned None"):
            predict_files(team, pictures, out, models=models)

    def test_the_team_file_is_not_overwritten(self, chosen, team_file, scenario, pictures):
        with pytest.raises(InputError, match="one of the inputs"):
            predict_files(team_file, pictures, team_file, models=scenario.functions(MEMBERS))
        assert team_file.read_bytes() == chosen.file.read_bytes()


class TestWarningsPointAtTheCaller:
    def test_of_fusing_without_the_last_stage_or_member(self, team, scenario, hard_image):
        present = team.stages[0] if len(team.stages) > 1 else MEMBERS[:-1]
        with pytest.warns(UserWarning) as caught:
            team.fuse(scenario.outputs(present, hard_image), allow_missing=True)
        assert {warning.filename for warning in caught} == {__file__}

    def test_of_an_unreadable_image(self, team, scenario, pictures):
        (pictures / "broken.png").write_text("no picture")
        with pytest.warns(UserWarning, match="broken.png") as caught:
            team.with_models(scenario.functions(MEMBERS)).predict(pictures)
        assert {warning.filename for warning in caught} == {__file__}

    @only_detectors
    @pytest.mark.parametrize("way", ["fuse", "predict", "predict_each"])
    def test_of_boxes_in_other_units(self, team, scenario, hard_image, tmp_path, way):
        outputs, misread = scenario.outputs(MEMBERS, hard_image), team.stages[-1][-1]
        boxes, scores, labels = outputs[misread]
        outputs[misread] = np.array(boxes) / SIDE, scores, labels
        team = team.with_models({name: lambda _, name=name: outputs[name] for name in MEMBERS})
        given = outputs if way == "fuse" else scenario.write_pictures(tmp_path / "pictures", [hard_image])
        with pytest.warns(UserWarning, match=misread) as caught:
            list(getattr(team, way)(given))
        assert {warning.filename for warning in caught} == {__file__}
