"""One contract that every adapter passes, on tiny models of the real classes."""

import gzip
import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from heterobust_select.inference.model import as_model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
torchvision = pytest.importorskip("torchvision")

from msgspec.structs import replace  # noqa: E402

from heterobust_select import InputError  # noqa: E402
from heterobust_select.detection.robustness.attack import Tog, gradient  # noqa: E402
from heterobust_select.detection.running import from_torchvision  # noqa: E402
from heterobust_select.inference.model import load_model  # noqa: E402
from heterobust_select.inference.spec import Spec  # noqa: E402
from heterobust_select.pool.stored import StoredPool  # noqa: E402
from tests.helpers import cells, tiny  # noqa: E402

RCNN, SSD, LRASPP = (
    "fasterrcnn_mobilenet_v3_large_320_fpn",
    "ssdlite320_mobilenet_v3_large",
    "lraspp_mobilenet_v3_large",
)
ONE_LEVEL = ["RetinaNet", "FCOS", "MaskRCNN"]
DETECTORS = ["hf:detr", "hf:conditional_detr", "hf:yolos", "hf:rt_detr", RCNN, SSD, *ONE_LEVEL]
SEGMENTERS = ["hf:segformer", LRASPP]
IMAGES = [
    np.random.default_rng(i).integers(0, 256, shape, np.uint8)
    for i, shape in enumerate([(48, 80, 3), (90, 60, 3), (48, 80, 3)])
]

pytestmark = pytest.mark.torch


class Zoo:
    def __init__(self, folders):
        self.folders, self.specs, self.models = folders, {}, {}

    def spec(self, name):
        if name not in self.specs:
            self.specs[name] = Spec(**tiny.saved(name, self.folders.mktemp("model")))
        return self.specs[name]

    def model(self, name):
        if name in self.models:
            return self.models[name]
        if name in ONE_LEVEL:
            model = as_model(
                from_torchvision.Detector(tiny.one_level(name), dict(enumerate(tiny.NAMES)), "cpu", False),
                name,
            )
        elif name.startswith("factory:"):
            model = load_model(Spec(kind="factory", target=cells.__file__, function=name[8:]))
        else:
            model = load_model(self.spec(name), "cpu")
        return self.models.setdefault(name, model)


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    return Zoo(tmp_path_factory)


def tensor(image):
    return torch.tensor(image).permute(2, 0, 1) / 255


def predict(model, *images):
    outputs = model.predict(images, ["an image"] * len(images))
    return outputs if model.kind == "segmentation" else [found[:3] for found in outputs]


@pytest.mark.parametrize("name", [*DETECTORS, *SEGMENTERS, "factory:attackable", "factory:segmenter"])
def test_an_images_result_does_not_depend_on_its_batch(zoo, name):
    model = zoo.model(name)
    assert {"red", "green", "blue"} <= set(model.classes.values())
    together = predict(model, *IMAGES)
    for image, batched in zip(IMAGES, together, strict=True):
        [alone] = predict(model, image)
        if model.kind == "segmentation":
            assert np.abs(alone - batched).mean() < 1e-4
        else:
            assert len(alone[1]) > 0
            assert np.allclose(np.sort(alone[1])[-5:], np.sort(batched[1])[-5:], atol=1e-3)
    first, third = (found if model.kind == "segmentation" else found[1] for found in together[::2])
    assert not np.array_equal(first, third)


@pytest.mark.parametrize("name", DETECTORS)
def test_the_loss_sees_the_boxes_and_scores_that_detect_gives(zoo, name):
    model, image = zoo.model(name), IMAGES[1]
    [(boxes, scores, labels)] = predict(model, image)
    found, best = model.inner.raw_predictions(tensor(image)), scores.argmax()
    chances = found.logits.sigmoid() if found.background is None else found.logits.softmax(1)
    distance = np.abs(found.boxes.numpy() * [60, 90, 60, 90] - boxes[best]).max(axis=1)
    assert distance.min() < 0.5
    if name != "FCOS":  # Its score also holds a centreness.
        assert np.abs(chances[distance < 0.5, labels[best]].numpy() - scores[best]).min() < 0.02


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("kind", ["vanishing", "mislabeling"])
def test_an_attack_beats_noise_and_stays_within_epsilon(zoo, name, kind, monkeypatch):
    monkeypatch.setattr("heterobust_select.detection.robustness.attack.TARGET_SCORE", 0)
    model, image = zoo.model(name), IMAGES[0]
    targets = []
    loss = model.inner.loss
    monkeypatch.setattr(model.inner, "loss", lambda *given: targets.append(given[1:]) or loss(*given))
    attacked, noisy = (
        Tog(kind, 8, steps, 2.0, "least-likely").attack(
            model, image, "an image", np.random.default_rng(0), [1, 2, 3]
        )
        for steps in (3, 0)
    )
    assert attacked.dtype == np.uint8 and np.abs(attacked.astype(int) - image).max() == 8
    assert (len(targets[0][1]) > 0) == (kind == "mislabeling")
    assert loss(tensor(attacked), *targets[0]) < loss(tensor(noisy), *targets[0])
    if kind == "vanishing":
        after, before = (scores.sum() for _, scores, _ in predict(model, attacked, noisy))
        assert after < before


@pytest.mark.parametrize("name", ["hf:detr", "hf:conditional_detr", "hf:yolos", "hf:rt_detr", "FCOS", SSD])
def test_the_gradient_is_the_slope_of_the_loss(zoo, name):
    model, image = zoo.model(name), IMAGES[0]
    boxes, labels = np.float32([[10, 5, 40, 30]]), np.array([2])
    slope = gradient(model, image, "an image", boxes, labels)
    step = 1e-4 * torch.tensor(np.sign(slope)).permute(2, 0, 1)
    up, down = (
        model.inner.loss(tensor(image) + sign * step, torch.tensor(boxes), torch.tensor(labels))
        for sign in (1, -1)
    )
    assert float(up - down) / 2e-4 == pytest.approx(np.abs(slope).sum(), rel=0.05)


@pytest.mark.parametrize("name", ["hf:detr", "hf:yolos", "hf:rt_detr"])
def test_transformers_own_pipeline_agrees(zoo, name):
    pipeline = transformers.pipeline("object-detection", zoo.spec(name).target, device="cpu")
    theirs = pipeline(Image.fromarray(IMAGES[1]), threshold=0.01)
    model = zoo.model(name)
    [(boxes, scores, labels)] = predict(model, IMAGES[1])
    assert np.allclose(scores, [one["score"] for one in theirs], atol=1e-5)
    assert np.allclose(boxes, [list(one["box"].values()) for one in theirs], atol=1)
    assert [model.classes[label] or "N/A" for label in labels] == [one["label"] for one in theirs]


def test_torchvisions_own_preprocessing_agrees(zoo):
    model = load_model(replace(zoo.spec(LRASPP), size=None), "cpu")
    preset = torchvision.models.get_model_weights(LRASPP).DEFAULT.transforms()
    theirs = model.inner.module(preset(torch.tensor(IMAGES[0]).permute(2, 0, 1))[None])["out"][0].softmax(0)
    assert np.abs(predict(model, IMAGES[0])[0] - theirs.numpy()).mean() < 0.01


@pytest.mark.parametrize("name", ["hf:detr", "MaskRCNN"])
def test_half_precision_stays_close(zoo, name, monkeypatch):
    model = zoo.model(name)
    [(_, full, _)] = predict(model, IMAGES[0])
    monkeypatch.setattr(model.inner, "_half", True)
    [(_, half, _)] = predict(model, IMAGES[0])
    assert 0 < abs(half.max() - full.max()) < 0.02


def test_the_commands_rerun_stored_models_without_trusting_code(cli, scenes, zoo, tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(tiny.NAMES))
    own = ["--weights", zoo.spec(RCNN).weights, "--class-names", "names.txt", "--size", "64:96"]
    for model, more in [
        (f"detr=hf:{zoo.spec('hf:detr').target}", ["--size", 48]),
        (f"maps=hf:{zoo.spec('hf:segformer').target}", ["--min-pixels", 5]),
        (f"rcnn=torchvision:{RCNN}", own),
    ]:
        [row] = cli(*scenes.run_arguments(model, *more, "--limit", 2, "--json")).json["models"]
        assert row["detections"] > 0
    assert cli(*scenes.run_arguments("rcnn", "--condition", "again", "--limit", 2)).code == 0
    assert scenes.rows("rcnn", "again") == scenes.rows("rcnn")
    result = cli(*scenes.attack_arguments("rcnn", "vanishing", "--steps", 1, "--json")).json
    assert [model["name"] for model in result["models"]] == ["detr", "maps", "rcnn"]
    arguments = ["vulnerability", "--pool", scenes.pool, "--images", scenes.images, "--limit", 2, "--json"]
    one, copies, mixed = (
        cli(*arguments, "--team", team).json for team in ("detr", "detr,detr,detr", "detr,rcnn")
    )
    assert (copies["predicted"], copies["measured"]) == pytest.approx((one["measured"],) * 2)
    assert abs(mixed["correlation"][0][1]) < 0.5 and mixed["predicted"] < mixed["sigma"]


def test_published_weights_bring_their_class_names(monkeypatch):
    state = torchvision.models.get_model(SSD, weights=None, weights_backbone=None).state_dict()
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: state)
    model = load_model(Spec(kind="torchvision", target=SSD), "cpu")
    assert [model.classes[label] for label in (0, 1, 12, 90)] == [None, "person", None, "toothbrush"]
    assert all(torch.equal(value, state[key]) for key, value in model.inner.module.state_dict().items())


def test_boxes_come_back_from_a_padded_frame_as_the_processor_puts_them_in(zoo, monkeypatch):
    model = zoo.model("hf:detr")
    frame = {"size": {"max_height": 96, "max_width": 96}, "pad_size": {"height": 96, "width": 96}}
    processor = transformers.DetrImageProcessor(**frame)
    objects = {"image_id": 1, "annotations": [{"bbox": [10, 20, 30, 25], "category_id": 1, "area": 750}]}
    [target] = processor(images=IMAGES[0], annotations=objects, return_tensors="pt")["labels"]
    perfect = SimpleNamespace(logits=torch.zeros(1, 1, 5), pred_boxes=target["boxes"][None])
    monkeypatch.setattr(model.inner, "processor", processor)
    monkeypatch.setattr(model.inner, "outputs", lambda _: perfect)
    assert np.allclose(predict(model, IMAGES[0])[0][0], [[10, 20, 40, 45]], atol=0.1)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_weights_run_no_code(zoo, tmp_path):
    torch.save({"model": Trap(tmp_path / "sprung")}, tmp_path / "new.pt")
    (tmp_path / "old.pt").write_bytes(pickle.dumps(Trap(tmp_path / "sprung"), 2))
    for name in ("new.pt", "old.pt"):
        with pytest.raises(InputError, match="more than tensors"):
            load_model(replace(zoo.spec(SSD), weights=str(tmp_path / name)))
    assert not (tmp_path / "sprung").exists()


def test_a_checkpoint_cannot_bring_its_own_code(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.C"}})
    )
    with pytest.raises(InputError, match="custom code"):
        load_model(Spec(kind="hf", target=str(tmp_path)))
    assert not (tmp_path / "sprung").exists()


def test_a_model_that_no_task_can_run_is_named_by_its_type(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(InputError, match="is a 'bert' model, which transformers offers neither"):
        load_model(Spec(kind="hf", target=str(tmp_path)))


def test_a_backbone_without_a_trained_head_is_refused(zoo, tmp_path):
    zoo.model("hf:segformer").inner.module.segformer.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="would be random"):
        load_model(Spec(kind="hf", target=str(tmp_path)))


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        (SSD, {"target": "fcos_resnet50_fp"}, "Did you mean 'fcos_resnet50_fpn'"),
        (SSD, {"class_names": None}, "does not fit"),
        (SSD, {"size": "200"}, "one fixed shape"),
        (SSD, {"weights": None}, "has 91"),
        ("hf:rt_detr", {"size": "64:96"}, "Give one number"),
        ("hf:detr", {"class_names": "a\nb"}, "has 4"),
    ],
)
def test_options_that_do_not_fit_are_explained(zoo, name, change, words):
    with pytest.raises(InputError, match=words):
        load_model(replace(zoo.spec(name), **change))


def test_an_unknown_device_is_explained(zoo):
    for device in ("gpu", "cuda:99"):
        with pytest.raises(InputError, match="cannot be used"):
            load_model(zoo.spec("hf:detr"), device)


def test_the_real_detr_gives_the_published_detections(cli, data, tmp_path):
    try:
        transformers.AutoConfig.from_pretrained("facebook/detr-resnet-50")
    except OSError as error:
        pytest.skip(f"cannot download facebook/detr-resnet-50: {error}")
    arguments = ["--pool", "real", "--truth", data / "coco/truth-1000.json", "--images", data / "coco/images"]
    result = cli(
        "run", *arguments, "--model", "hf:facebook/detr-resnet-50", "--size", "480:800", "--limit", 2
    )
    assert result.code == 0, result.err
    pool = StoredPool.open("real")
    ours, covered = pool.detections("detr-resnet-50"), pool.coverage("detr-resnet-50")
    published = json.loads(gzip.decompress((data / "coco/zoo/detr_r50.json.gz").read_bytes()))
    confident = [one for one in published if str(one["image_id"]) in covered and one["score"] > 0.9]
    image, label = pool.truth.locate(ours)
    assert len(confident) > 5
    for one in confident:
        rows = (image == pool.truth.images.find(str(one["image_id"]))) & (
            pool.truth.class_ids[label] == one["category_id"]
        )
        near = np.abs(np.hstack([ours.boxes[:, :2], ours.sizes]) - one["bbox"]).max(axis=1) < 1
        assert np.abs(ours.scores[rows & near] - one["score"]).min() < 0.02
