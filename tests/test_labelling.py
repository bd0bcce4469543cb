"""A team as a teacher: training sets, thresholds by precision, and doubts."""

import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from heterobust_select import InputError, Pool, Team, fuse_files, import_files, predict_files, select_team
from heterobust_select.teams.precision import Outcomes, PrecisionCurve
from tests.helpers import shapes
from tests.helpers.chosen_teams import TEAMS, team_chooser
from tests.helpers.paths import STORED
from tests.helpers.scenarios import SCENARIOS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ODD_NAMES = ["a b", 'it\'s "x"', "../../up", "a/b", "a_b", "A_B", "yes", "1", "- x: [#", "=1+1", "é\\", ".."]


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    return team_chooser(tmp_path_factory)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    (tmp_path / "a/b/work").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/b/work")


def team_from(content, **models):
    Path("team.json").write_text(json.dumps(content))
    return Team.load("team.json", models=models)


def detector(function, classes=("car",), shape=None):
    content = {"format_version": 4, "shape": shape, "fusion": "consensus", "threshold": 0.5}
    listed = [{"id": 10 + i, "name": name} for i, name in enumerate(classes)]
    return team_from(content | {"members": [{"name": "m"}], "classes": listed}, m=function)


def one_car(_image):
    return [[2, 2, 12, 10]], [0.9], ["car"]


def classifier(classes):
    """Calls each image by its colour."""
    pool, table = Pool.create(None, truth=list(classes)), (np.eye(len(classes)) + 1 / len(classes)) / 2
    for name in "mn":
        pool.add(name, pd.DataFrame(table, columns=classes))
    team = select_team(pool, require=["m"], min_size=1, max_size=1, cv=0).team
    return team.with_models({"m": lambda image: table[int(image[0, 0, 0]) % len(classes)]})


def pictures(*names, size=(32, 16), **options):
    for i, name in enumerate(names):
        (path := Path("in", name)).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (i % 256, 0, 0)).save(path, **options)
    return "in"


def map_against(truth, output, **options):
    return (
        import_files(Path(f"pool-{Path(truth).stem}").absolute(), truth, {"team": output}, **options)
        .models[0]
        .map
    )


def mistakes(scenario, path, images):
    """For each image: what is right, what is given and what is to be found, without the package."""
    answers = scenario.read_answers(Path(path))
    for image in images:
        rows = answers.get(image, np.empty((0, 6)))
        if scenario.task == "classification":
            yield int(len(rows) and rows[0, 0] == scenario._true[image]), len(rows), 1
            continue
        own = [one for one in scenario.truth["annotations"] if one["image_id"] == image]
        crowds, objects = ([one for one in own if one["iscrowd"] == crowd] for crowd in (1, 0))
        free, right, on_crowds = list(objects), 0, 0
        for row in sorted(rows.tolist(), key=lambda row: -row[5]):
            fits = [fit(row, one) for one in free]
            if max(fits, default=0) >= 0.5:
                right += bool(free.pop(int(np.argmax(fits))))
            else:
                on_crowds += any(fit(row, one) >= 0.5 for one in crowds)
        yield right, len(rows) - on_crowds, len(objects)


def fit(row, annotation):
    x1, y1, x2, y2, label, _ = row
    iou = coco_mask.iou([[x1, y1, x2 - x1, y2 - y1]], [annotation["bbox"]], [annotation["iscrowd"]])
    return iou.item() * (annotation["category_id"] == label)


class TestPrecision:
    @pytest.mark.parametrize("seed", range(20))
    def test_the_threshold_is_the_lowest_right_score_that_reaches_it(self, seed):
        random = np.random.default_rng(seed)
        scores = random.normal(size=random.integers(1, 300)).round(seed % 3)
        is_right = random.normal(size=len(scores)) < scores
        curve = PrecisionCurve.of(Outcomes(scores, is_right, 400))
        for percent in (1, 50, 70, 80, 90, 95, 100):
            reach = [
                t
                for t in scores[is_right]
                if 100 * is_right[scores >= t].sum() >= percent * (scores >= t).sum()
            ]
            cut = curve.at_precision(percent / 100)
            assert (cut and cut.threshold) == min(reach, default=None)
            assert not cut or cut.recall == is_right[scores >= cut.threshold].sum() / 400

    @pytest.mark.parametrize("kind", TEAMS)
    @pytest.mark.parametrize("task", SCENARIOS)
    def test_fuse_gives_the_reports_held_out_figures(self, chosen, task, kind):
        own = chosen(task, kind)
        (row,) = (row for row in own.result.details.precisions if row.asked == 0.9)
        done = fuse_files(own.team, own.files, out := f"out{own.scenario.ending}", precision=0.9)
        held_out = list(map(int, own.result.details.holdout_ids))
        right, given, objects = np.sum(list(mistakes(own.scenario, out, held_out)), axis=0)
        assert (right / given, right / objects) == pytest.approx((row.team.precision, row.team.recall))
        assert done.threshold == row.team.threshold == own.team.threshold_for(0.9)
        assert done.precision >= 0.9 and f"a recall of {done.recall:.1%}" in done.summary()

    def test_tied_votes_reach_their_own_threshold(self, chosen):
        own = chosen("classification", fusion="vote")
        done = fuse_files(own.team, own.files, "out.csv", precision=0.99)
        selection = list(map(int, own.result.details.selection_ids))
        right, given, objects = np.sum(list(mistakes(own.scenario, "out.csv", selection)), axis=0)
        assert (right / given, right / objects) == pytest.approx((done.precision, done.recall))
        assert done.left_out == 240 - len(pd.read_csv("out.csv")) > 0

    @pytest.mark.parametrize("task", SCENARIOS)
    def test_predict_cuts_where_fuse_does(self, chosen, task):
        own, ending = chosen(task), chosen(task).scenario.ending
        fuse_files(own.team, own.files, f"fused{ending}", precision=1, doubts="all.csv")
        predict_files(own.team, own.images, f"out{ending}", precision=1, doubts="doubts.csv")
        fused, predicted = (own.scenario.read_answers(Path(name + ending)) for name in ("fused", "out"))
        assert predicted.keys() == fused.keys() & set(own.scenario.images[:40])
        assert all(len(rows) == len(fused[image]) for image, rows in predicted.items())
        of_all, doubts = (pd.read_csv(name, index_col="image_id").doubt for name in ("all.csv", "doubts.csv"))
        assert len(doubts) == 40 and np.allclose(doubts, of_all[doubts.index], atol=1e-4)

    @pytest.mark.parametrize(
        ("options", "words"),
        [
            ({"precision": 90}, "up to 1"),
            ({"precision": float("nan")}, "up to 1"),
            ({"precision": 0.9, "threshold": 0.5}, "one of the two"),
            ({"precision": 0.9, "allow_missing": True}, "only for the whole team"),
            ({"doubts": "doubts.txt"}, "ends in .csv"),
            ({"doubts": "./out.csv"}, "a file of its own"),
        ],
    )
    def test_what_cannot_be_done_writes_nothing(self, chosen, options, words):
        own = chosen("detection")
        files = dict(list(own.files.items())["allow_missing" in options :])
        with pytest.raises(InputError, match=words):
            fuse_files(own.team, files, "out.csv", **options)
        assert os.listdir() == []

    def test_an_older_file_and_a_precision_out_of_reach_are_refused(self):
        with pytest.raises(InputError, match="Search its pool again"):
            Team.load(STORED / "version-1/team.json").threshold_for(0.9)
        content = json.loads((STORED / "version-1/team.json").read_text())
        curve = {"thresholds": [0.1, 0.5], "kept": [90, 30], "right": [40, 26], "objects": 52}
        with pytest.raises(InputError, match=r"The highest was 0\.866, at a recall of 50\.0%"):
            team_from(content | {"precision": curve}).threshold_for(0.9)
        assert team_from(content | {"precision": curve}).threshold_for(0.866) == 0.5
        for damage in ({"kept": [30, 90]}, {"right": [40]}, {"objects": 0}, {"thresholds": [0.5, 0.1]}):
            with pytest.raises(InputError, match="'precision'"):
                team_from(content | {"precision": curve | damage})

    def test_a_classifier_needs_a_confidence_and_a_file_with_ids(self, chosen):
        own = chosen("classification")
        with pytest.raises(InputError, match="needs a row for each"):
            fuse_files(own.team, own.files, "out.npy", precision=0.9)
        pool = Pool.create(None, truth=["cat", "dog"] * 5)
        for name in "mn":
            pool.add(name, ["cat", "dog"] * 4 + ["dog"] * 2)
        with pytest.raises(InputError, match="gives only labels"):
            select_team(pool, min_size=1, max_size=1, cv=0).team.threshold_for(0.5)


@pytest.mark.parametrize("kind", TEAMS)
@pytest.mark.parametrize("task", SCENARIOS)
def test_the_most_doubtful_images_have_more_mistakes(chosen, task, kind):
    own = chosen(task, kind)
    fuse_files(own.team, own.files, out := f"out{own.scenario.ending}", threshold="auto", doubts="doubts.csv")
    doubts = pd.read_csv("doubts.csv")
    assert list(doubts) == ["image_id", "doubt"] and doubts.doubt.is_monotonic_decreasing
    right, given, objects = np.array(list(mistakes(own.scenario, out, doubts.image_id))).T
    wrong = 1 - right if task == "classification" else given + objects - 2 * right
    # The average of these classifiers is too unsure, so its images outrank the first stage's errors.
    first = 120 if (task, kind) == ("classification", "cascade") else 60
    assert len(doubts) > 230 and wrong[:first].mean() > 1.3 * wrong[first:].mean()


class TestTrainingSets:
    @pytest.mark.parametrize("job", ["predict", "fuse"])
    @pytest.mark.parametrize("form", ["yolo", "coco-dataset"])
    @pytest.mark.parametrize("shape", ["boxes", "masks", "rotated"])
    def test_as_truth_a_set_gives_the_teams_output_a_map_of_100(self, shape, form, job):
        truth, files = shapes.write_zoo(Path(), shape)
        import_files("./pool", truth, files, shape=shape)
        results = shapes.zoo()[1]

        def member(rows):
            def output(image):
                found = shapes.output_of(rows, image[0, 0, 0] + 1, "rotated" if shape == "boxes" else shape)
                if shape != "boxes" or not len(found[0]):
                    return found
                return np.hstack([found[0].min(axis=1), found[0].max(axis=1)]), *found[1:]

            return output

        team = select_team("./pool", require=list(files), cv=0).team
        team = team.with_models({name: member(rows) for name, rows in results.items()})
        images = pictures(*(f"{i:03}.png" for i in range(1, 14)), size=(shapes.WIDTH, shapes.HEIGHT))
        out = "set" if form == "yolo" else "set.json"
        if job == "predict":
            done = predict_files(team, images, out, format=form)
        else:
            done = fuse_files(team, files, out, format=form, images=images)
        fuse_files(team, files, "output.json", threshold="auto")
        assert map_against(
            "set/data.yaml" if form == "yolo" else out, "output.json", shape=shape
        ) == pytest.approx(100)
        assert done.images == 13 and done.detections == len(json.loads(Path("output.json").read_text()))
        if form == "yolo":
            assert Path("set/labels/013.txt").read_text() == ""
            assert Path("set/images/013.png").readlink() == Path("in/013.png").absolute()
        else:
            index = COCO(out)
            assert index.imgs[13] == {"id": 13, "file_name": "013.png", "width": 160, "height": 120}
            assert min(row["score"] for row in index.anns.values()) >= team.threshold

    @pytest.mark.parametrize("seed", range(5))
    def test_a_mask_with_parts_and_holes_is_one_polygon_of_the_same_pixels(self, seed):
        mask = np.random.default_rng(seed).random((8, 16)).repeat(2, 0).repeat(2, 1) < 0.2 + seed / 8
        team = detector(lambda _: (mask[None], [0.9], ["car"]), shape="masks")
        predict_files(team, pictures("a.png"), "set", format="yolo")
        points = np.loadtxt("set/labels/a.txt")[1:].reshape(-1, 2) * (32, 16)
        filled = coco_mask.decode(coco_mask.frPyObjects([points.ravel().tolist()], 16, 32))
        assert np.array_equal(filled[..., 0], mask)

    def test_boxes_are_cut_to_their_image(self):
        team = detector(lambda _: ([[-8, 4, 16, 99], [40, 0, 50, 9]], [0.9, 0.8], ["car"] * 2))
        predict_files(team, pictures("a.png"), "set", format="yolo")
        assert np.loadtxt("set/labels/a.txt").tolist() == [0, 0.25, 0.625, 0.5, 0.75]

    def test_odd_names_stay_text_and_inside_a_detectors_set(self, tmp_path):
        team = detector(lambda _: ([[2, 2, 12, 10]] * 12, [0.9] * 12, ODD_NAMES), ODD_NAMES)
        names = [
            "a b.png",
            "a b.jpg",
            "'q\" #: [x].png",
            "images/a.png",
            "x/images/a.png",
            "a\\..\\..\\b.png",
            "7.png",
        ]
        predict_files(team, pictures(*names), "set", format="yolo")
        assert yaml.safe_load(Path("set/data.yaml").read_text())["names"] == dict(enumerate(ODD_NAMES))
        images = [path for path in Path("set/images").rglob("*") if path.is_file()]
        labels = {
            Path("/labels/".join(str(path).rsplit("/images/", 1))).with_suffix(".txt") for path in images
        }
        assert len(labels) == len(names) and labels == set(Path("set").rglob("*.txt"))
        assert {path.resolve() for path in images} == {Path("in", name).absolute() for name in names}
        assert sorted(os.listdir()) == ["in", "set", "team.json"] and os.listdir("..") == ["work"]
        predict_files(team, "in", "set.json", format="coco-dataset")
        index = COCO("set.json")
        assert [row["name"] for row in index.cats.values()] == ODD_NAMES
        assert sorted(row["file_name"] for row in index.imgs.values()) == sorted(names)
        assert all(isinstance(number, int) and len(index.imgToAnns[number]) == 12 for number in index.imgs)

    def test_odd_names_stay_text_and_inside_a_classifiers_set(self):
        classes = [*ODD_NAMES, "soft_labels.csv", "x" * 300]
        names = [f"{i}/=a.png" for i in range(len(classes))]
        predict_files(classifier(classes), pictures(*names), "set", format="folders")
        soft = pd.read_csv("set/soft_labels.csv", keep_default_na=False, dtype={"label": str})
        files = [Path("set", name.removeprefix("'")) for name in soft.file_name]
        assert len({path.parent for path in files}) == len(classes) == len(os.listdir("set")) - 1
        assert all(path.parent.parent == Path("set") and path.is_file() for path in files)
        assert os.listdir("..") == ["work"] and not any(label[0] in "=-" for label in soft.label)
        for path, (_, row) in zip(files, soft.iterrows(), strict=True):
            assert row.iloc[3:].astype(float).idxmax() == f"prob_{classes[int(path.resolve().parent.name)]}"

    def test_fuse_gives_classifiers_the_folders_that_predict_does(self, chosen):
        own = chosen("classification")
        done = predict_files(own.team, own.images, "one", format="folders", precision=1)
        ids = own.scenario.images[:40]
        fuse_files(own.team, own.files, "two", format="yolo", images=own.images, ids=ids, precision=1)
        one, two = ({path.relative_to(top) for path in Path(top).glob("*/*")} for top in ("one", "two"))
        assert one == two and 0 < len(one) == 40 - done.left_out < 40
        with pytest.raises(InputError, match="no file for 200 images"):
            fuse_files(own.team, own.files, "three", format="folders", images=own.images)

    @pytest.mark.parametrize("exif", ["apply", "ignore"])
    def test_an_image_that_a_trainer_would_turn_or_rewrite_is_not_linked(self, exif):
        turned = Image.Exif()
        turned[0x0112] = 6
        pictures("turned.jpg", exif=turned)
        pictures("trailer.jpg", "drawing.gif", "plain.jpg")
        Path("in/trailer.jpg").write_bytes(Path("in/plain.jpg").read_bytes() + b"more")
        predict_files(detector(one_car), "in", "set", format="yolo", exif=exif)
        links = {path.name: path.is_symlink() for path in Path("set/images").iterdir()}
        assert links == {"turned.jpg": False, "trailer.jpg": False, "drawing.png": False, "plain.jpg": True}
        with Image.open("set/images/turned.jpg") as image:
            assert image.size == ((16, 32) if exif == "apply" else (32, 16)) and not image.getexif()
            assert np.loadtxt("set/labels/turned.txt")[3:] * image.size == pytest.approx([10, 8])

    def test_a_folder_that_holds_anything_is_refused(self):
        team = detector(one_car)
        predict_files(team, pictures("a.png"), "set", format="yolo")
        Path("set/labels/a.txt").write_text("corrected")
        for out in ("set", "in", ".", "new/..", "team.json"):
            with pytest.raises(InputError, match="exists already"):
                predict_files(team, "in", out, format="yolo")
        assert Path("set/labels/a.txt").read_text() == "corrected"

    def test_a_failure_leaves_a_whole_data_set_and_doubts(self):
        team = detector(lambda image: one_car(image) if image[0, 0, 0] < 2 else 1 / 0)
        with pytest.raises(InputError, match=r"first 2 images are in set\.json"):
            predict_files(
                team, pictures("a.png", "b.png", "c.png"), "set.json", format="coco-dataset", doubts="d.csv"
            )
        assert len(COCO("set.json").imgs) == len(pd.read_csv("d.csv")) == 2

    def test_fuse_needs_sizes_and_tells_of_images_that_no_file_mentions(self):
        team = detector(one_car)
        Path("m.csv").write_text("image_id,label,score,x1,y1,x2,y2\na,car,0.9,2,2,12,10\n")
        with pytest.raises(InputError, match="size, and that of a is unknown"):
            fuse_files(team, {"m": "m.csv"}, "set", format="yolo")
        with pytest.warns(UserWarning, match="mentions 2 of the 3 images"):
            fuse_files(team, {"m": "m.csv"}, "set", format="yolo", sizes=pictures("a.png", "b.png", "c.png"))
        assert sorted(os.listdir("set/images")) == ["a.png", "b.png", "c.png"]

    @pytest.mark.parametrize("shape", ["boxes", "masks", "rotated"])
    def test_supervision_loads_the_coco_set(self, shape):
        supervision = pytest.importorskip("supervision")
        corners = shapes.corners_of(80, 60, 40, 20, 30)
        given = {"boxes": [9, 9, 50, 40], "masks": shapes.bitmap_of(corners), "rotated": corners}[shape]
        team = detector(lambda image: (np.array([given]), [image[0, 0, 0]], ["car"]), shape=shape)
        predict_files(team, pictures("a.png", "b.png", size=(160, 120)), "set.json", format="coco-dataset")
        (_, _, empty), (_, _, found) = supervision.DetectionDataset.from_coco("in", "set.json")
        assert len(empty) == 0 and np.allclose(found.xyxy, team.predict("in/b.png").boxes)
        assert shape != "masks" or np.array_equal(found.mask[0], given)

    @pytest.mark.slow
    @pytest.mark.parametrize(("out", "form"), [("out.npz", None), ("out.npy", None), ("set", "folders")])
    def test_a_classifiers_probabilities_are_not_held_in_memory(self, out, form):
        team, images = classifier([f"c{i}" for i in range(1000)]), 300
        predict_files(team, pictures("0.png"), f"first-{out}", format=form)
        pictures(*(f"{i}.png" for i in range(images)))
        tracemalloc.start()
        predict_files(team, "in", out, format=form)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < images * 1000 * 4
        if not form:
            probs = np.load(out)["probs"] if out.endswith("z") else np.load(out)
            assert np.allclose(probs, np.vstack([one.probabilities for one in team.predict("in")]))
