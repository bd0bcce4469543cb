"""``run`` and ``predict`` for models of masks and rotated boxes."""

import json

import numpy as np
import pytest
from PIL import Image

from heterobust_select import (
    InputError,
    Pool,
    apply_view,
    fuse_boxes,
    predict_files,
    run_model,
    run_models,
    score_team,
    select_team,
)
from tests.helpers.shapes import HEIGHT, WIDTH, bitmap_of, corners_of, outside_map, write_json, zoo

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
TRUTH = zoo()[0]
TRUTH["annotations"] = [row | {"category_id": 1} for row in TRUTH["annotations"][::3]]

#: Finds the bright pixels. Its rotated box is the one with their moments.
FACTORY = """
import numpy as np

class Model:
    classes = {1: "car"}

    def __init__(self, shape):
        self.shape = shape

    def detect(self, images):
        return list(map(self.one, images))

    def one(self, image):
        mask = image[..., 0] > 200
        if mask.sum() < 9:
            return [], [], []
        points = np.argwhere(mask)[:, ::-1] + 0.5
        variances, axes = np.linalg.eigh(np.cov(points.T))
        signs = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        corners = points.mean(axis=0) + signs * np.sqrt(3 * variances) @ axes.T
        return [{"masks": mask, "rotated": corners, "boxes": [0, 0, 9, 9]}[self.shape]], [0.9], [1]

masks, rotated, boxes = (lambda: Model("masks")), (lambda: Model("rotated")), (lambda: Model("boxes"))
"""


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    for row in TRUTH["annotations"]:
        picture = Image.fromarray(bitmap_of(row["segmentation"]) * np.uint8(255)).convert("RGB")
        picture.save(f"images/{row['image_id']}.png")
    (tmp_path / "model.py").write_text(FACTORY)
    return {"images": "images", "truth": write_json(tmp_path / "truth.json", TRUTH)}


@pytest.mark.parametrize("shape", ["masks", "rotated"])
def test_predict_gives_what_score_says_and_draws_it(scene, tmp_path, shape):
    results = run_models("./pool", [f"m=model.py:{shape}"], shape=shape, views=["turn"], **scene)
    assert [result.map > 85 for result in results] == [True, True] and Pool.open("./pool").shape == shape
    team = select_team("./pool", min_size=2, max_size=2, cv=0, holdout=0).team.with_models(trust_code=True)
    predict_files(team, "images", "out.json", draw="drawn", threshold=0)
    rows = [
        row | {"image_id": int(row["image_id"])} for row in json.loads((tmp_path / "out.json").read_text())
    ]
    assert outside_map(TRUTH, rows, shape) == pytest.approx(score_team("./pool", team).map, abs=1e-6)

    drawn, inside = np.array(Image.open("drawn/1.png")), bitmap_of(TRUTH["annotations"][0]["segmentation"])
    changed = (drawn != np.array(Image.open("images/1.png"))).any(axis=2)
    assert changed[inside].mean() > 0.95 and changed.mean() < 0.2


@pytest.mark.parametrize("view", ["flip", "turn", "zoom:0.75", "tiles:2", "flip+turn+tiles:2"])
@pytest.mark.parametrize("shape", ["masks", "rotated"])
def test_a_view_gives_the_outline_where_it_lies_in_the_image(shape, view):
    factories = {}
    exec(FACTORY, factories)
    bitmap = bitmap_of(corners_of(80, 40, 16, 6, 30))  # in the overlap of two tiles
    image, model = np.dstack([bitmap * np.uint8(255)] * 3), factories[shape]().one
    plain, viewed = (
        fuse_boxes([apply_view(one, model, image, shape=shape)], shape=shape) for one in (None, view)
    )
    assert viewed.boxes == pytest.approx(plain.boxes)
    assert shape == "rotated" or np.array_equal(viewed.masks, [bitmap])


def test_a_mask_of_another_size_than_its_picture_is_refused():
    image, whole = np.zeros((HEIGHT, WIDTH, 3), np.uint8), np.ones((1, HEIGHT, WIDTH))
    with pytest.raises(InputError, match="its mask has 160 x 120 pixels, but its image has 120 x 160"):
        apply_view("turn", lambda _: (whole, [0.9], [1]), image, shape="masks")


@pytest.mark.parametrize("shape", ["masks", "rotated"])
def test_a_model_of_upright_boxes_is_refused(scene, shape):
    with pytest.raises(InputError, match=r"are asked for, and cannot be read: \w+ must be"):
        run_model("./pool", "m", "model.py:boxes", shape=shape, **scene)


@pytest.mark.torch
@pytest.mark.parametrize(("shape", "task", "other"), [("masks", "seg", "obb"), ("rotated", "obb", "seg")])
def test_ultralytics_gives_its_own_outlines(ultralytics, shape, task, other):
    from heterobust_select.detection.running.from_ultralytics import Detector
    from heterobust_select.inference.spec import Spec

    spec = Spec(kind="ultralytics", target="given", size="64", shape=shape)
    yolo = ultralytics.YOLO(f"yolo11n-{task}.yaml")
    for level in yolo.model.model[-1].cv3:
        level[-1].bias.data[0] = 0.0
    for level in yolo.model.model[-1].cv4:
        level[-1].bias.data[:] = 1.0
    if shape == "masks":  # Ultralytics drops a box whose mask is empty.
        yolo.model.model[-1].proto.cv3.bn.bias.data[:] = 1.0
    ((outlines, scores, _),) = Detector(yolo, spec, "cpu").detect([np.zeros((HEIGHT, WIDTH, 3), np.uint8)])
    assert len(scores) and outlines.shape == (len(scores), *((HEIGHT, WIDTH) if shape == "masks" else (4, 2)))
    with pytest.raises(InputError, match="gives no"):
        Detector(ultralytics.YOLO(f"yolo11n-{other}.yaml"), spec, "cpu")


@pytest.mark.torch
def test_mask_rcnn_keeps_its_mask_head(scene, tmp_path):
    import torch
    from torchvision.models import get_model

    torch.manual_seed(0)
    small = {"weights": None, "weights_backbone": None, "num_classes": 2}
    torch.save(get_model("maskrcnn_resnet50_fpn", **small).state_dict(), "weights.pt")
    options = scene | {"shape": "masks", "weights": "weights.pt", "class_names": ["__background__", "car"]}
    result = run_model("./pool", "m", "torchvision:maskrcnn_resnet50_fpn", size="64", limit=1, **options)
    score_team("./pool", ["m"], save="m.json")
    rows = json.loads((tmp_path / "m.json").read_text())
    assert result.detections == len(rows) > 0 and rows[0]["segmentation"]["size"] == [HEIGHT, WIDTH]
    with pytest.raises(InputError, match="only Mask R-CNN gives masks"):
        run_model("./pool", "other", "torchvision:ssd300_vgg16", **options)
