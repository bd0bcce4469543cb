"""Views: their geometry, and their way through run, the search, prune and predict."""

import json
import tracemalloc
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from heterobust_select import (
    InputError,
    Pool,
    Team,
    apply_view,
    prune_pool,
    run_models,
    score_team,
    select_team,
)
from heterobust_select.data.views import View, ViewOf, views_among
from heterobust_select.detection.running.runner import DetectorRunner
from heterobust_select.inference import images as image_files
from heterobust_select.inference.devices import OutOfMemoryError
from heterobust_select.pool.stored import StoredPool

pytestmark = pytest.mark.filterwarnings("ignore:Times were unsteady")
#: Each object has a red of its own, above the grey of padding.
PERFECT = """
def find(image):
    boxes = []
    for red in np.unique(image[..., 0][image[..., 0] > 125]):
        y, x = np.nonzero(image[..., 0] == red)
        boxes.append([x.min(), y.min(), x.max() + 1, y.max() + 1])
    return boxes, [0.9] * len(boxes), [0] * len(boxes)

class Perfect:
    classes = ["red"]

    def detect(self, images):
        return list(map(find, images))

def load():
    return Perfect()
"""
exec(PERFECT, perfect := {"np": np})
find = perfect["find"]
STEPS = product(("", "flip"), ("", "turn", "turn+turn"), ("", "zoom:0.7"), ("", "tiles:3", "tiles:64"))
VIEWS = sorted({"+".join(order) for steps in STEPS for order in permutations(filter(None, steps))} - {""})


def scene(width, height):
    """Small objects all over it, and in its corners."""
    image, boxes = np.zeros((height, width, 3), np.uint8), []
    xs, ys = (np.linspace(0, side - small, 4).astype(int) for side, small in ((width, 4), (height, 2)))
    for i, (x, y) in enumerate(product(xs.tolist(), ys.tolist())):
        image[y : y + 2, x : x + 4, 0] = 130 + i
        boxes.append([x, y, x + 4, y + 2])
    return image, boxes


@pytest.mark.parametrize("size", [(131, 77), (61, 53), (59, 203)])
def test_a_perfect_detector_gets_its_boxes_back_through_every_view(size):
    image, boxes = scene(*size)
    for view in VIEWS:
        assert sorted(apply_view(view, find, image)[0].tolist()) == boxes, view


@pytest.mark.parametrize("view", ["tiles:16", "tiles:640", "zoom:0.25+turn"])
def test_an_image_of_one_pixel_takes_one_pass(view):
    assert View.parse(view).count((1, 1)) == 1
    assert apply_view(view, find, np.full((1, 1, 3), 200, np.uint8))[0].tolist() == [[0, 0, 1, 1]]


def test_tiles_drop_what_they_cut_but_keep_close_objects_that_the_model_tells_apart():
    image = np.zeros((100, 100, 3), np.uint8)
    image[5:15, 10:90, 0] = 200  # in no tile whole
    image[44:56, 44:56, 0] = 201  # in all four
    image[45:55, 45:55, 0] = 202
    assert sorted(apply_view("tiles:2", find, image)[0].tolist()) == [[44, 44, 56, 56], [45, 45, 55, 55]]


def test_boxes_end_where_the_padding_begins():
    def on_padding(pixels):
        return [[0, 0, 5, 5], [0, 0, 30, 30]], [0.9, 0.8], ["a", "b"]

    found = apply_view("zoom:0.5", on_padding, np.zeros((40, 40, 3), np.uint8))
    assert (found[0].tolist(), found[2].tolist()) == ([[0, 0, 10, 10]], ["b"])


def test_tiles_are_batched_and_the_batch_shrinks_with_the_memory():
    image, boxes = scene(131, 77)
    sizes = []

    def model(pictures):
        if len(pictures) > 4:
            raise OutOfMemoryError("full")
        sizes.append(len(pictures))
        return list(map(find, pictures))

    assert sorted(apply_view("tiles:3", model, image, batch_size=8)[0].tolist()) == boxes
    assert sizes == [4, 4, 1]


def test_tiles_are_made_one_batch_at_a_time_and_give_any_number_of_boxes():
    image = np.zeros((3000, 3000, 3), np.uint8)
    boxes = np.array([[x, y, x + 5, y + 5] for x, y in product(range(100, 200, 10), repeat=2)])
    tracemalloc.start()
    found = apply_view("tiles:300", lambda _: (boxes, np.ones(100), np.zeros(100)), image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found[0]) == 100 * 13**2 and peak < image.nbytes / 2


def test_a_classifier_is_shown_the_centre_and_no_tiles():
    image = np.arange(8 * 8 * 3, dtype=np.uint8).reshape(8, 8, 3)
    seen = apply_view("zoom:2+flip", lambda pixels: pixels, image, task="classification")
    assert (seen == image[2:6, 2:6][:, ::-1]).all()
    with pytest.raises(InputError, match="does not suit a classifier"):
        apply_view("tiles:2", len, image, task="classification")


@pytest.mark.parametrize(
    ("view", "words"),
    [
        ("tile:2", "Did you mean 'tiles'?"),
        ("tiles", "is no view"),
        ("tiles:2.5", "is no view"),
        ("flip,", "Unknown view"),
        ("tiles:1", "smallest grid"),
        ("zoom:0", "zoom from 0.25"),
        ("zoom:1.5", "use tiles:2"),
        ("flip+flip", "repeats a step"),
        ("tiles:17", "HETEROBUST_MAX_TILES"),
    ],
)
def test_a_wrong_view_is_refused_before_anything_runs(cli, scenes, monkeypatch, view, words):
    monkeypatch.setenv("HETEROBUST_MAX_TILES", "10")
    done = cli(*scenes.run_arguments("a=Cells", "--views", view))
    assert done.code == 2 and words in " ".join(done.err.split()) and not scenes.pool.exists()


def test_a_grid_that_would_be_read_as_tiny_tiles_is_refused():
    with pytest.raises(InputError, match="side in pixels"):
        View.parse("tiles:20").passes((640, 480))
    assert View.parse("tiles:640").count((10_000, 10_000)) == 21**2


@pytest.mark.parametrize(
    ("side", "views"),
    [
        (640, "flip+zoom:0.75 tiles:2 flip+tiles:3"),
        (1920, "flip tiles:2 tiles:640"),
        (10_000, "flip tiles:2560 tiles:640"),
    ],
)
def test_auto_follows_the_size_of_the_images(side, views):
    assert DetectorRunner.auto_views(side, 640) == views.split()


COUNTED = """
def load():
    with open(Path(__file__).with_name("loads"), "a") as file:
        file.write(".")
    model = Shaky()
    model.input_size = 64
    return model
"""


@pytest.fixture
def viewed(cli, scenes, tmp_path, monkeypatch):
    """What ``run --views auto`` said."""
    monkeypatch.chdir(tmp_path)
    return cli(*scenes.run_arguments(f"a={scenes.factory(COUNTED)}", "--views", "auto", "--json"))


def test_views_are_models_of_one_load_and_run_again_as_they_were(cli, scenes, viewed):
    names = [row["name"] for row in viewed.json["models"]]
    assert names == ["a", "a-flip+zoom0.75", "a-tiles2", "a-flip+tiles3"]
    assert "'a' takes 64" in viewed.err and "15 passes an image, and 300 in all" in " ".join(
        viewed.err.split()
    )
    assert Path("loads").read_text() == "."
    cli(*scenes.run_arguments("a-tiles2", "--condition", "again", "--trust-code"))
    assert scenes.rows("a-tiles2", "again") == scenes.rows("a-tiles2") != scenes.rows("a")
    more = cli(*scenes.run_arguments("a", "--views", "turn,tiles:2", "--trust-code", "--json"))
    assert [row["name"] for row in more.json["models"]] == ["a-turn"]
    assert "is the view" in cli(*scenes.run_arguments("a-turn", "--flip", "--trust-code")).err
    assert "stay views of the model" in cli(*scenes.run_arguments("a=Cells", "--replace")).err


def test_predict_gives_what_was_scored_from_one_load(cli, scenes, viewed):
    team = select_team(scenes.pool, require=["a-flip+zoom0.75", "a-tiles2"], max_size=2, cv=0).team
    team.save("team.json")
    assert json.loads(Path("team.json").read_text())["format_version"] == 4
    assert team.views == {"a-flip+zoom0.75": ("a", "flip+zoom:0.75"), "a-tiles2": ("a", "tiles:2")}
    cli(
        "predict", "--team", "team.json", scenes.images, "--out", "out.json", "--threshold", 0, "--trust-code"
    )
    assert Path("loads").read_text() == ".."
    [predicted] = Pool.create(None, scenes.truth).add("out", "out.json").models
    assert predicted.map == pytest.approx(score_team(scenes.pool, "team.json").map, abs=0.01)

    image, _ = scene(80, 48)
    by_hand = team.fuse({name: apply_view(of.view, find, image) for name, of in team.views.items()})
    by_function = Team.load("team.json", models={"a": find}).predict(image, threshold=0)
    assert len(by_hand.boxes) and by_function.boxes.tolist() == by_hand.boxes.tolist()


def test_gains_are_over_the_plain_model_and_a_kept_view_keeps_it(scenes):
    blind = "def load():\n    return Half()\n\n" + (
        "class Half(Perfect):\n    def detect(self, images):\n"
        "        return [find(image * (np.arange(80) >= 40)[:, None]) for image in images]\n"
    )
    objects = []
    for number in range(1, 21):
        image = np.zeros((48, 80, 3), np.uint8)
        image[5:15, number : number + 10, 0] = 200
        Image.fromarray(image).save(scenes.images / f"{number:04}.png")
        objects.append({"id": number, "image_id": number, "category_id": 9, "bbox": [number, 5, 10, 10]})
    scenes.truth.write_text(json.dumps(json.loads(scenes.truth.read_text()) | {"annotations": objects}))
    with pytest.warns(UserWarning):
        spec = scenes.factory(PERFECT + blind)
        run_models(scenes.pool, {"a": spec}, images=scenes.images, truth=scenes.truth, views="flip,turn+turn")
        report = select_team(scenes.pool, require=["a-flip", "a-turn+turn"], max_size=2).details
        pruning = prune_pool(scenes.pool)
    assert [(m.name, m.base, m.view) for m in report.models][:2] == [
        ("a", None, None),
        ("a-flip", "a", "flip"),
    ]
    assert report.baselines["best_single"].members == ["a"]
    assert report.recommended.selection_gain == pytest.approx(100)
    assert "one model, two views" in report.verdict[0] and "one plain model" in report.verdict[0]
    assert "a" in pruning.keep and "a" not in pruning.details.after.members
    assert "whose checkpoint stays" in "".join(pruning.reasons.values())


def test_a_base_is_found_by_its_files_and_never_by_its_name_alone():
    a, b = {"target": "a.pt"}, {"target": "b.pt"}
    runners = {"a": a, "mirror": a | {"flip": True}, "a-turn": b | {"view": "turn"}, "imported": None}
    assert views_among(runners) == {"mirror": ViewOf("a", "flip"), "a-turn": ViewOf("a-turn", "turn")}


def test_run_says_when_the_metric_counts_fewer_boxes_than_an_image_has_objects(cli, scenes):
    truth = json.loads(scenes.truth.read_text())
    truth["annotations"] = [truth["annotations"][0] | {"id": i} for i in range(1, 151)]
    scenes.truth.write_text(json.dumps(truth))
    assert "--max-dets 300" in " ".join(cli(*scenes.run_arguments("a=Cells")).err.split())


@pytest.mark.parametrize("mode", ["RGB", "P", "L"])
def test_a_huge_image_is_decoded_in_strips_to_the_same_pixels(monkeypatch, mode):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (600, 9, 3), np.uint8)).convert(mode)
    whole = image_files.rgb_pixels(image)
    monkeypatch.setattr(image_files, "_HUGE_PIXELS", 10)
    assert (image_files.rgb_pixels(image) == whole).all()


def test_run_scales_its_boxes_to_a_truth_in_shares(cli, scenes, tmp_path):
    labels = tmp_path / "elsewhere/boxes"
    labels.mkdir(parents=True)
    (labels / "classes.txt").write_text("red\ngreen\nblue\n")
    for found in json.loads(scenes.truth.read_text())["annotations"]:
        x, y, w, h = found["bbox"]
        with (labels / f"{found['image_id']:04}.txt").open("a") as file:
            print(9 - found["category_id"], (x + w / 2) / 80, (y + h / 2) / 48, w / 80, h / 48, file=file)
    cli("import", "--pool", scenes.pool, "--truth", labels)
    assert StoredPool.open(scenes.pool).truth.is_normalized
    done = cli(*scenes.run_arguments("a=Cells", "--flip", "--json"))
    assert [row["map"] for row in done.json["models"]] == pytest.approx([100, 100])
    assert "resized" not in done.err
