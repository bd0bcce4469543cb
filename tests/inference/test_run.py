import json
import os
import signal

import numpy as np
import pytest

from heterobust_select import Team
from heterobust_select.detection.team.teamfile import DetectorRecord, DetectorTeamRecord
from heterobust_select.inference.devices import TORCH_PACKAGES
from heterobust_select.inference.spec import parse_spec, split_name
from heterobust_select.pool.stored import StoredPool
from heterobust_select.teams.teamfile import ClassRecord


def test_a_run_starts_a_pool_and_matches_classes_by_name(cli, scenes):
    [row] = cli(*scenes.run_arguments("cells=plain", "--json")).json["models"]
    assert (row["name"], row["detections"], row["images"]) == ("cells", 60, 20)
    assert row["map"] == pytest.approx(100)
    pool = StoredPool.open(scenes.pool)
    record = pool.record("cells")
    assert record.cost == row["cost"] > 0
    assert record.classes == ["red", "green", "blue"]
    assert pool.predictions_record("cells").exact
    assert pool.predictions_record("cells").reading.labels == {"0": "red", "1": "green", "2": "blue"}
    assert pool.coverage("cells") == [str(number) for number in range(1, 21)]
    assert not (scenes.pool / ".unfinished").exists()


@pytest.mark.slow
def test_a_team_takes_the_labels_that_its_members_give(cli, scenes):
    assert cli(*scenes.run_arguments("a=plain")).code == cli(*scenes.run_arguments("b=attackable")).code == 0
    pool = StoredPool.open(scenes.pool)
    members = [
        DetectorRecord(name=name, reading=pool.predictions_record(name).reading) for name in pool.models
    ]
    classes = list(map(ClassRecord, pool.truth.class_ids.tolist(), pool.truth.class_names))
    team = Team(DetectorTeamRecord(fusion="nms", members=members, classes=classes))
    _, _, labels = team.fuse(dict.fromkeys(team.members, ([[0, 0, 16, 16]], [0.9], [2])))
    assert set(labels.tolist()) == {7}


def test_a_segmenter_is_aligned(cli, scenes):
    [row] = cli(*scenes.run_arguments("maps=segmenter", "--min-pixels", 64, "--json")).json["models"]
    assert (row["detections"], row["map"]) == (60, pytest.approx(100))
    pool = StoredPool.open(scenes.pool)
    reading = pool.predictions_record("maps").reading
    assert (pool.record("maps").kind, reading.background, reading.min_pixels) == (
        "segmentation",
        "Background",
        64,
    )
    assert cli(*scenes.run_arguments("large=segmenter", "--json")).json["models"][0]["detections"] == 0
    assert cli(*scenes.run_arguments("rest=segmenter", "--min-pixels", 1, "--background", "red")).code == 0
    assert {row[1] for row in scenes.rows("rest")} == {"Background", "green", "blue"}


def test_images_without_truth_are_kept_and_come_last(cli, scenes):
    whole = scenes.truth.read_text()
    part = json.loads(whole)
    part["images"] = part["images"][5:]
    part["annotations"] = [one for one in part["annotations"] if one["image_id"] > 5]
    scenes.truth.write_text(json.dumps(part))
    result = cli(*scenes.run_arguments("all=plain", "--json"))
    assert result.json["models"][0]["images"] == 15
    assert "The truth lacks 5 images" in result.err
    scenes.truth.write_text(whole)
    assert cli(*scenes.run_arguments("few=plain", "--limit", 2)).code == 0
    assert StoredPool.open(scenes.pool).coverage("few") == ["6", "7"]
    assert cli(*scenes.run_arguments("new=plain", "--limit", 1, "--truth", scenes.truth)).code == 0
    pool = StoredPool.open(scenes.pool)
    assert pool.covered(["all"]).all()
    assert pool.predictions_record("all").derived.map == pytest.approx(100)


def test_class_names_can_be_given(cli, scenes, tmp_path):
    spec = scenes.factory(
        "def load():\n    model = Cells()\n    model.classes = list('abc')\n    return model"
    )
    result = cli(*scenes.run_arguments(spec))
    assert result.code == 2 and "--class-names" in result.err
    (tmp_path / "names.json").write_text('{"0": "red", "2": "mauve"}')
    result = cli(*scenes.run_arguments(spec, "--class-names", "names.json"))
    assert "does not know 2 of the truth's classes" in result.err and "that the truth lacks" in result.err
    assert {row[1] for row in scenes.rows("mine")} == {"red", "mauve"}
    assert StoredPool.open(scenes.pool).predictions_record("mine").reading.labels == {
        "0": "red",
        "1": None,
        "2": "mauve",
    }


def test_a_taken_name_needs_replace(cli, scenes):
    cli(*scenes.run_arguments("a=plain", "--limit", 3))
    assert "--replace" in cli(*scenes.run_arguments("a=plain")).err
    assert len(scenes.rows("a")) == 9
    assert cli(*scenes.run_arguments("a=plain", "--replace")).code == 0
    assert len(scenes.rows("a")) == 60


def test_stored_code_runs_only_when_named_or_trusted(cli, scenes, log):
    cli(*scenes.run_arguments("a=watched"))
    log.unlink()
    result = cli(*scenes.run_arguments("a", "--corrupt", "blur:1"))
    assert result.code == 2 and "--trust-code" in result.err and str(scenes.code) in result.err
    assert not log.exists()
    assert cli(*scenes.run_arguments("a", "--corrupt", "blur:1", "--trust-code")).code == 0
    assert cli(*scenes.run_arguments("a=watched", "--corrupt", "blur:2")).code == 0
    assert StoredPool.open(scenes.pool).conditions == ["clean", "blur-1", "blur-2"]


@pytest.mark.slow
def test_a_condition_reuses_the_weights_and_notices_new_ones(cli, scenes, log, tmp_path):
    (tmp_path / "w.txt").write_text("red blue green")
    cli(*scenes.run_arguments("a=watched", "--weights", "w.txt"))
    assert "differs" not in cli(*scenes.run_arguments("a=watched", "--condition", "again")).err
    assert scenes.rows("a", "again") == scenes.rows("a")
    (tmp_path / "w.txt").write_text("red green blue")
    assert "files' content" in cli(*scenes.run_arguments("a=watched", "--condition", "other")).err


@pytest.mark.parametrize(
    "error",
    [
        "RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')",
        "RuntimeError('Invalid buffer size: 18.00 GB')",
        "RuntimeError('CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`')",
        "RuntimeError('cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED')",
        "ValueError('The forward pass failed') from RuntimeError('std::bad_alloc')",
    ],
)
def test_the_batch_is_halved_until_it_fits(cli, scenes, error):
    spec = scenes.factory(f"""
        class Hungry(Cells):
            def detect(self, images):
                if len(images) > 2:
                    raise {error}
                return super().detect(images)
        load = Hungry
    """)
    result = cli(*scenes.run_arguments(spec, "--batch-size", 16, "--json"))
    assert result.json["models"][0]["map"] == pytest.approx(100)
    assert "went down to 2" in result.err


def test_a_pool_records_the_name_of_its_truth_and_not_where_it_was(cli, scenes):
    assert cli(*scenes.run_arguments("a=plain")).code == 0
    assert StoredPool.open(scenes.pool).manifest.truth.source == "truth.json"


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
@pytest.mark.parametrize("change", [None, "image", "code"])
def test_a_killed_run_resumes_unless_something_changed(cli, process, scenes, log, monkeypatch, change):
    monkeypatch.setenv("CELLS_KILL", "19")
    assert process(*scenes.run_arguments("a=watched")).returncode == -signal.SIGKILL
    assert not scenes.pool.exists()
    if change == "image":
        (scenes.images / "0009.png").write_bytes((scenes.images / "0001.png").read_bytes())
    if change == "code":
        scenes.code.write_text(scenes.code.read_text() + "\n# Another model.\n")
    log.unlink()
    assert cli(*scenes.run_arguments("a=watched")).code == 0
    # Two chunks of eight were done. One more call warms the model up.
    assert len(log.read_text().split()) == 1 + {None: 4, "image": 12, "code": 20}[change]
    assert cli(*scenes.run_arguments("b=plain")).code == 0
    assert scenes.rows("a") == scenes.rows("b")
    assert not os.listdir(os.environ["HETEROBUST_CACHE"])


def test_a_new_pool_needs_no_writable_home(cli, scenes, monkeypatch):
    monkeypatch.setenv("HETEROBUST_CACHE", str(scenes.truth / "folder"))
    result = cli(*scenes.run_arguments("a=plain"))
    assert result.code == 0 and result.err.count("cannot be resumed") == 1


@pytest.mark.slow
def test_without_torch(process, scenes):
    result = process(*scenes.run_arguments("a=plain", "--json"), without=TORCH_PACKAGES)
    assert json.loads(result.stdout)["models"][0]["map"] == pytest.approx(100)
    for arguments in (
        scenes.run_arguments("hf:facebook/detr-resnet-50"),
        scenes.run_arguments(scenes.factory("import torch")),
        scenes.attack_arguments("a", "vanishing"),
        ["vulnerability", "--pool", scenes.pool, "--team", "a,b", "--images", scenes.images],
    ):
        result = process(*arguments, without=TORCH_PACKAGES)
        assert result.returncode == 2 and 'pip install ".[torch]"' in result.stderr
    assert "--victim" in process("attack", "--help", without=TORCH_PACKAGES).stdout


def answering(result):
    return f"class load(Cells):\n    def detect(self, images):\n        return {result}"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def load(:", "SyntaxError"),
        ("def lode(): pass", "Did you mean 'lode'"),
        ("import nowhere_to_be_found", "No module named"),
        ("def load(): raise SystemExit(3)", "SystemExit"),
        ("def load(weights): pass", "needs --weights"),
        ("def load(): return 1", "either detect() or segment()"),
        ("class load:\n    def detect(self, images): pass", "'classes' must be"),
        (answering("1 / 0"), "mine.py, line"),
        (answering("None"), "list of results"),
        (answering("[]"), "0 results for 1 image"),
        (answering("[{'boxes': [], 'scores': [], 'labels': []}]"), "the tuple (boxes, scores, labels)"),
        (answering("[([[0, 0, 1]], [1], [0])]"), "shape (1, 3)"),
        (answering("[([[0, 0, 1, 1]], [np.nan], [0])]"), "0001.png: scores, row 1: NaN"),
        (answering("[([[0, 0, 1, 1]], [1], [3])]"), "label 3 is not among"),
        (answering("bytearray(2**62)"), "out of memory"),
        ("class load(Maps):\n    def segment(self, images): return [np.ones((2, 4, 4))]", "one channel per"),
        ("class load(Maps):\n    def segment(self, images): return [-np.ones((4, 4, 4))]", "softmax"),
    ],
)
def test_a_broken_factory_is_explained(cli, scenes, source, words):
    result = cli(*scenes.run_arguments(scenes.factory(source)))
    assert result.code == 2 and words in result.err
    assert not scenes.pool.exists()


def test_a_model_that_finds_nothing_still_covers_its_images(cli, scenes):
    [row] = cli(*scenes.run_arguments(scenes.factory(answering("[([], [], [])]")), "--json")).json["models"]
    assert (row["detections"], row["images"], row["map"]) == (0, 20, 0)


@pytest.mark.parametrize(
    ("model", "more", "words"),
    [
        ("resnet", [], "hf:ID"),
        ("gone.py:load", [], "does not exist"),
        ("=plain", [], "cannot name a model"),
        ("a=watched", ["--weights", "gone.pt"], "gone.pt"),
        ("a=plain", ["--half"], "no parameter 'half'"),
        ("a=plain", ["--size", "800:480"], "480:800"),
        ("a=plain", ["--images", "nowhere"], "not a folder"),
        ("a=plain", ["--pool", "./images"], "is not a pool"),
        ("a=plain", ["--exif", "maybe"], "auto, apply, ignore"),
        ("a=plain", ["--metric", "best"], "Unknown metric"),
        ("a=plain", ["--save-images", "out"], "--corrupt"),
        ("a=plain", ["--corrupt", "blur:1", "--condition", "clean"], "not clean"),
        ("a=segmenter", ["--background", "sky"], "Unknown --background"),
    ],
)
def test_bad_usage_is_explained(cli, scenes, model, more, words):
    result = cli(*scenes.run_arguments(model, *more))
    assert result.code == 2 and words in result.err
    assert not scenes.pool.exists()


def test_names_and_specs_are_told_apart(tmp_path):
    odd = tmp_path / "lr=0.1" / "my model.py"
    odd.parent.mkdir()
    odd.touch()
    for text, name, default in [
        ("hf:facebook/detr-resnet-50", None, "detr-resnet-50"),
        ("a b=torchvision:fcos_resnet50_fpn", "a b", "fcos_resnet50_fpn"),
        (f"{odd}:load", None, "my model"),
        (f"x/<y>={odd}:load", "x/<y>", "my model"),
    ]:
        found, spec = split_name(text)
        assert (found, parse_spec(spec).default_name) == (name, default)


@pytest.mark.slow
def test_the_onnx_example(cli, scenes, tmp_path):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    from tests.helpers.paths import ROOT

    # The 80 x 48 scene is doubled and lies 32 pixels down. The second anchor repeats the first, more weakly.
    anchors = [[48, 48, 32, 32, 0, 0.9, 0.2], [49, 48, 32, 32, 0, 0.8, 0], [150, 100, 40, 8, 0.5, 0, 0.001]]
    value = onnx.numpy_helper.from_array(np.float32(anchors).T[None])
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Constant", [], ["rows"], value=value)],
        "yolo",
        [onnx.helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, 160, 160])],
        [onnx.helper.make_tensor_value_info("rows", onnx.TensorProto.FLOAT, [1, 7, 3])],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    onnx.helper.set_model_props(model, {"names": "{0: 'red', 1: 'green', 2: 'blue'}"})
    onnx.save(model, tmp_path / "tiny.onnx")
    spec = f"{ROOT / 'examples' / 'onnx_factory.py'}:load"
    assert cli(*scenes.run_arguments(spec, "--weights", "tiny.onnx", "--limit", 1)).code == 0
    assert scenes.rows("tiny") == [
        ("1", "green", [16, 0, 32, 16], pytest.approx(0.9)),
        ("1", "red", [65, 32, 80, 36], 0.5),
        ("1", "blue", [16, 0, 32, 16], pytest.approx(0.2)),
    ]
