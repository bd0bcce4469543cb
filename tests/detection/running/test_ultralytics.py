"""``ultralytics:FILE``, against the library itself: an untrained checkpoint, and real exports."""

import json
import logging
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from heterobust_select import InputError, Team, run_models, select_team
from heterobust_select.detection.robustness.attack import gradient
from heterobust_select.inference.model import load_model
from heterobust_select.inference.spec import Spec, parse_spec
from tests.helpers import naive
from tests.helpers.cells import CLASSES
from tests.helpers.detector_teams import assert_same
from tests.helpers.paths import ROOT
from tests.helpers.running import predict, written

torch = pytest.importorskip("torch")

IMAGE = np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)
NOTHING = np.empty((0, 4)), np.empty(0, np.int64)

pytestmark = pytest.mark.torch


def saved(path, config="yolo11n.yaml", kind="DetectionModel", bias=-3):
    """A checkpoint, as if trained at 96 pixels."""
    from ultralytics.nn import tasks

    from tests.helpers import tiny

    torch.manual_seed(0)
    network = getattr(tasks, kind)(config, nc=3, verbose=False)
    network.names = dict(enumerate(CLASSES))
    if kind == "YOLOEModel":
        network.pe = torch.randn(1, 3, 512)  # the classes' embeddings
    for layer in getattr(network.model[-1], "cv3", ()):  # Untrained, it would score nothing above the cut.
        layer[-1].bias.data.fill_(bias)
    torch.save({"model": tiny.settle(network, torch.rand(2, 3, 96, 96)), "train_args": {"imgsz": 96}}, path)
    return str(path)


def loaded(path, **options):
    return load_model(Spec(kind="ultralytics", target=str(path), **options), "cpu")


def detect(model, image=IMAGE):
    return model.predict([image], ["an image"])[0]


@pytest.fixture(scope="module")
def checkpoint(ultralytics, tmp_path_factory):
    return saved(tmp_path_factory.mktemp("yolo") / "best.pt")


@pytest.fixture(scope="module")
def rt_detr(ultralytics, tmp_path_factory):
    """RT-DETR's head on three convolutions."""
    layers = [[-1, 1, "Conv", [16, 8, 8, 0]], [-1, 1, "Conv", [16, 3, 2]], [-1, 1, "Conv", [16, 3, 2]]]
    config = {
        "backbone": layers,
        "head": [[[0, 1, 2], 1, "RTDETRDecoder", ["nc", 32, 20, 4, 4, 1, 32]]],
        "nc": 3,
    }
    return saved(tmp_path_factory.mktemp("rt_detr") / "best.pt", config, "RTDETRDetectionModel")


@pytest.fixture(scope="module")
def exports(ultralytics, checkpoint, tmp_path_factory):
    """ONNX files that were made at 96 pixels."""
    pytest.importorskip("onnxruntime")
    folder, threads = tmp_path_factory.mktemp("exports"), torch.get_num_threads()
    for name in ("static", "dynamic"):
        yolo = ultralytics.YOLO(shutil.copy(checkpoint, folder / f"{name}.pt"))
        yolo.export(format="onnx", dynamic=name == "dynamic", simplify=False, device="cpu")
    torch.set_num_threads(threads)
    return folder


@pytest.fixture(autouse=True)
def no_download(ultralytics, monkeypatch):
    """Stands in for the two functions with which Ultralytics asks GitHub for weights."""
    for name in ("safe_download", "get_github_assets"):
        monkeypatch.setattr(ultralytics.utils.downloads, name, lambda *_, **__: pytest.fail("It downloads."))


@pytest.mark.parametrize("as_example", [False, True])
def test_it_gives_the_librarys_boxes_in_any_batch_and_has_a_gradient(ultralytics, checkpoint, as_example):
    example = Spec(
        kind="factory",
        target=str(ROOT / "examples/ultralytics_factory.py"),
        function="load",
        weights=checkpoint,
    )
    threads, opener = torch.get_num_threads(), Image.open
    model = load_model(example if as_example else parse_spec(f"ultralytics:{checkpoint}"), "cpu")
    assert (torch.get_num_threads(), Image.open) == (threads, opener)
    limits = {} if as_example else {"iou": 0.6, "max_det": 100}
    theirs = ultralytics.YOLO(checkpoint).predict(
        Image.fromarray(IMAGE), conf=0.01, imgsz=96, verbose=False, **limits
    )
    torch.set_num_threads(threads)
    boxes, scores, _ = model.predict([IMAGE, IMAGE.transpose(1, 0, 2)], ["wide", "high"])[0][:3]
    assert len(scores) > 0
    np.testing.assert_allclose(np.column_stack([boxes, scores]), theirs[0].boxes.data[:, :5], atol=1e-4)
    assert np.abs(gradient(model, IMAGE, "an image", np.empty((0, 4)), np.empty(0, np.int64))).max() > 0


def test_a_crowd_is_not_cut_at_100_boxes(ultralytics):
    from heterobust_select.detection.running.from_ultralytics import Limits

    rows = torch.zeros(300, 6)
    for confident, kept in ((5, 100), (170, 170)):
        rows[:, 4] = torch.where(torch.arange(300) < confident, 0.5, 0.1)
        assert len(Limits().applied(ultralytics.engine.results.Boxes(rows, (9, 9)))[1]) == kept


def test_a_stored_checkpoint_is_unpickled_only_with_consent(cli, scenes, ultralytics, checkpoint):
    shutil.copy(checkpoint, "a.pt")
    run_models("p", "ultralytics:a.pt", images=scenes.images, truth=scenes.truth, flip=True, limit=6, size=64)
    select_team("p", require=["a", "a-flip"], tune=False).team.save("team.json")
    image = scenes.images / "0001.png"
    expected = Team.load("team.json", trust_code=True).predict(image, threshold=0)
    assert len(expected.scores) > 0
    for model in ("ultralytics:a.pt", ultralytics.YOLO("a.pt")):
        assert_same(Team.load("team.json", models={"a": model}).predict(image, threshold=0), expected)

    class Touching:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    torch.save({"model": Touching()}, "a.pt")
    assert "--trust-code" in predict(cli, image).err
    assert (
        "--trust-code"
        in cli("run", "--pool", "p", "--model", "a", "--images", scenes.images, "--replace").err
    )
    assert not Path("unpickled").exists()
    trusted = predict(cli, image, "--trust-code")
    assert "a.pt is not what the team was chosen with" in trusted.err and "Cannot load" in trusted.err
    assert Path("unpickled").exists()


def test_options_that_do_not_fit_are_refused(checkpoint):
    with pytest.raises(InputError, match=r"lists 2 classes.*has 3"):
        load_model(Spec(kind="ultralytics", target=checkpoint, class_names="a\nb"), "cpu")
    with pytest.raises(InputError, match="Leave out --weights"):
        load_model(Spec(kind="ultralytics", target=checkpoint, weights=checkpoint), "cpu")


@pytest.mark.parametrize("version", ["8.3.250", "8.4.0", "8.4.92", "8.4.173"])
def test_releases_that_break_our_promises_are_refused(ultralytics, checkpoint, monkeypatch, version):
    from heterobust_select.detection.running.from_ultralytics import Detector

    yolo, message = ultralytics.YOLO(checkpoint), rf"needs ultralytics 8\.4\.174 or later, and {version}"
    monkeypatch.setattr(metadata, "version", lambda _: version)
    monkeypatch.setattr(ultralytics, "__version__", version)
    monkeypatch.setattr(ultralytics, "YOLO", None)
    with pytest.raises(InputError, match=message):
        loaded(checkpoint)
    with pytest.raises(InputError, match=message):
        Detector(yolo, parse_spec("ultralytics:given"), "cpu")


def test_a_file_that_needs_no_consent_is_never_loaded_as_code(exports, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.jit, "load", lambda *_, **__: pytest.fail("It runs as TorchScript."))
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("It is unpickled."))
    for name in ("best.torchscript.onnx", "best.pt.onnx", "Bob's yolov5s.engine.onnx"):
        spec = parse_spec(f"ultralytics:{shutil.copy(exports / 'static.onnx', tmp_path / name)}")
        assert not spec.runs_code and load_model(spec, "cpu").inner.yolo.predictor.model.format == "onnx"


def test_it_sends_and_installs_nothing_even_if_it_was_imported_before(ultralytics, checkpoint, monkeypatch):
    from ultralytics.utils import checks
    from ultralytics.utils.events import events

    sent = []
    monkeypatch.setattr(type(events), "__call__", lambda self, *_: sent.append(self.enabled))
    monkeypatch.setattr(events, "enabled", True)
    monkeypatch.setattr(checks, "AUTOINSTALL", True)
    monkeypatch.delenv("YOLO_OFFLINE")
    monkeypatch.delenv("YOLO_AUTOINSTALL")
    detect(loaded(checkpoint))
    assert sent == [False, False] and not checks.AUTOINSTALL


@pytest.mark.parametrize(
    ("name", "mistaken_for"),
    [
        ("Bob's/yolo11n.pt", None),
        ("Bob's/best.pt", "Bobs/best.pt"),
        ("it's.PT", "its.PT"),
        ("yolov5s.pt", None),
        ("yolov3-tiny.pt", "yolov3-tinyu.pt"),
    ],
)
def test_just_the_named_weights_are_loaded(checkpoint, tmp_path, monkeypatch, name, mistaken_for):
    monkeypatch.chdir(tmp_path)
    # Ultralytics renames only a path without the letter u, which every temporary folder may have.
    checks = pytest.importorskip("ultralytics.utils.checks")
    rename = checks.check_yolov5u_filename
    monkeypatch.setattr(
        checks, "check_yolov5u_filename", lambda file: str(Path(file).with_name(rename(Path(file).name)))
    )
    for path in filter(None, (name, mistaken_for)):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_bytes(Path(checkpoint).read_bytes() if path == name else b"other weights")
    model, expected = loaded(name), loaded(checkpoint)
    assert_same(detect(model), detect(expected))
    np.testing.assert_array_equal(*(gradient(one, IMAGE, "", *NOTHING) for one in (model, expected)))


def test_a_name_that_would_stand_for_other_weights_is_refused(checkpoint, tmp_path, monkeypatch):
    from heterobust_select.detection.running.from_ultralytics import build

    monkeypatch.chdir(tmp_path)
    Path("o'clock").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "o'clock"))
    for name, cause in {
        "yolo11n.yaml": "would be random",
        "yolo11n.YML": "would be random",
        "yolo11n": "cannot tell the format",
        "yolo11n.pt ": "cannot tell the format",
        "o'clock/yolo11n.pt": "misreads the path",
    }.items():
        with pytest.raises(InputError, match=cause):
            loaded(shutil.copy(checkpoint, name))
    with pytest.raises(InputError, match="does not exist"):
        build(Spec(kind="ultralytics", target="yolo11n.pt"), "cpu")


@pytest.mark.parametrize("config", ["yolo11n.yaml", "yolo26n.yaml"])
def test_every_confident_box_of_a_crowd_is_kept(ultralytics, tmp_path, config):
    path = saved(tmp_path / "best.pt", config, bias=3)
    image = np.random.default_rng(0).integers(0, 256, (320, 320, 3), np.uint8)
    theirs = ultralytics.YOLO(path).predict(Image.fromarray(image), imgsz=320, iou=0.6, max_det=9999)
    assert len(detect(loaded(path, size="320"), image).scores) == len(theirs[0].boxes) > 300


@pytest.mark.parametrize(("size", "shape"), [(None, (64, 96)), ("192", (128, 192))])
def test_a_dynamic_export_runs_at_its_own_size_by_default(exports, size, shape):
    model = loaded(exports / "dynamic.onnx", size=size)
    assert len(detect(model).scores) > 0
    assert model.inner.yolo.predictor.preprocess([IMAGE]).shape[2:] == shape


def test_options_without_effect_are_told(cli, scenes, checkpoint, exports):
    def notices(path, *options):
        arguments = scenes.run_arguments(
            f"a=ultralytics:{path}", "--limit", 1, "--replace", "--device", "cpu"
        )
        done = cli(*arguments, *options)
        assert done.code == 0
        return " ".join(done.err.split())

    told = notices(exports / "static.onnx", "--size", 192, "--half")
    assert "--size has no effect: it runs at the 96 x 96" in told and "an export keeps its own" in told
    assert "needs a GPU" in notices(checkpoint, "--half")
    assert "no effect" not in notices(exports / "static.onnx", "--size", 96)
    assert "no effect" not in notices(exports / "dynamic.onnx", "--size", 100)


def test_a_size_between_strides_is_rounded_once(checkpoint, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("ultralytics"), "handlers", [caplog.handler])
    model = loaded(checkpoint, size="100")
    assert_same(detect(model), detect(loaded(checkpoint, size="128")))
    assert caplog.text.count("updating to [128]") == 1


@pytest.mark.parametrize("name", ["checkpoint", "rt_detr"])
def test_boxes_are_decoded_in_32_bits(ultralytics, request, monkeypatch, name):
    """The CPU stands in for a GPU, where alone Ultralytics would compute in 16 bits."""
    backend = pytest.importorskip("ultralytics.nn.backends.pytorch").PyTorchBackend
    load = backend.load_model
    monkeypatch.setattr(
        backend, "load_model", lambda self, *given: setattr(self, "fp16", True) or load(self, *given)
    )
    model = loaded(request.getfixturevalue(name), half=True)
    layers, outputs = model.inner.yolo.predictor.model.model.model, []
    for layer in (layers[0], layers[-1]):
        layer.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output[0].dtype))
    assert len(detect(model, IMAGE[:, :60]).scores) > 0
    assert [*outputs, layers[-1].anchors.dtype] == [torch.float16, torch.float32, torch.float32]


@pytest.mark.parametrize(
    ("config", "kind"), [("yolov8n-worldv2.yaml", "WorldModel"), ("yoloe-11n.yaml", "YOLOEModel")]
)
def test_a_model_with_a_vocabulary_can_be_attacked(tmp_path, config, kind):
    model = loaded(saved(tmp_path / "best.pt", config, kind))
    box = np.array([[10.0, 10, 50, 40]])
    assert np.abs(gradient(model, IMAGE, "an image", box, np.array([1]))).max() > 0


def test_rt_detr_is_attacked_as_it_predicts_and_without_box_terms(rt_detr):
    model, pixels = loaded(rt_detr), torch.tensor(IMAGE).permute(2, 0, 1) / 255
    boxes, scores, labels = detect(model)[:3]
    raw = model.inner.raw_predictions(pixels)
    assert float(raw.logits.sigmoid().max()) == pytest.approx(scores[0], rel=0.02)
    assert raw.boxes[raw.logits.amax(1).argmax()].numpy() * [90, 60, 90, 60] == pytest.approx(
        boxes[0], abs=0.5
    )
    on_target, beside = (gradient(model, IMAGE, "", boxes[:1] + shift, labels[:1]) for shift in (0, 0.2))
    assert np.abs(on_target).max() > 0 and np.array_equal(on_target, beside)


def test_three_commands_with_real_exports(cli, data, ultralytics):
    pytest.importorskip("ai_edge_litert")
    weights = {name: data.parent / f"zoo/weights/{name}.tflite" for name in ("yolo11n", "yolov8n", "yolo26n")}
    if not all(path.exists() for path in weights.values()):
        pytest.skip("needs the weights in zoo/weights, beside the real data")
    Path("val").mkdir()
    files = [shutil.copy(path, "val") for path in sorted((data / "coco/images").iterdir())[:4]]
    truth, ids = json.loads((data / "coco/truth-1000.json").read_text()), [int(Path(f).stem) for f in files]
    models = [part for path in weights.values() for part in ("--model", f"ultralytics:{path}")]
    ran = cli(
        "run", "--pool", "p", "--truth", data / "coco/truth-1000.json", "--images", "val", *models, "--json"
    )
    for row in ran.json["models"]:
        yolo, rows = ultralytics.YOLO(weights[row["name"]]), []
        for file, image in zip(files, ids, strict=True):
            found = yolo.predict(file, conf=0.01, iou=0.6, max_det=100, verbose=False)[0].boxes.data.tolist()
            rows += [
                {
                    "image_id": image,
                    "category_id": truth["categories"][int(c)]["id"],
                    "bbox": [x, y, x2 - x, y2 - y],
                    "score": s,
                }
                for x, y, x2, y2, s, c in found
            ]
        assert 20 < row["map"] == pytest.approx(naive.coco_map(naive.pycocotools(truth, rows, ids)), abs=0.01)

    assert cli("--pool", "p", "--require", "yolo11n,yolo26n", "--no-tune", "--out", "report").code == 0
    # These files hold no code, so they need no consent.
    assert predict(cli, "val", "--threshold", 0, team="report/team.json").code == 0
    expected = cli("score", "--pool", "p", "--team", "report/team.json", "--json").json["map"]
    assert naive.coco_map(naive.pycocotools(truth, written(), ids)) == pytest.approx(expected, abs=0.01)
