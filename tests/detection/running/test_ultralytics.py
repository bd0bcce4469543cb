"""``ultralytics:FILE``, against the library itself: an untrained checkpoint, and real exports."""

import json
import shutil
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

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def checkpoint(ultralytics, tmp_path_factory):
    """YOLO11n, as if trained at 96 pixels."""
    from tests.helpers import tiny

    torch.manual_seed(0)
    network = pytest.importorskip("ultralytics.nn.tasks").DetectionModel("yolo11n.yaml", nc=3, verbose=False)
    network.names = dict(enumerate(CLASSES))
    for layer in network.model[-1].cv3:  # Untrained, it would score nothing above the cut.
        layer[-1].bias.data.fill_(-3)
    path = str(tmp_path_factory.mktemp("yolo") / "best.pt")
    torch.save({"model": tiny.settle(network, torch.rand(2, 3, 96, 96)), "train_args": {"imgsz": 96}}, path)
    return path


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
    boxes, scores, _ = model.predict([IMAGE, IMAGE.transpose(1, 0, 2)], ["wide", "high"])[0]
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
