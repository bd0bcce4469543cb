"""Weights as torchvision and transformers save them, 16 bits, and what can be seen of a GPU without one."""

import json
import subprocess
import sys
import tomllib
from importlib import metadata

import numpy as np
import pytest

from heterobust_select.inference.model import as_model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
torchvision = pytest.importorskip("torchvision")

from heterobust_select import InputError  # noqa: E402
from heterobust_select.detection.robustness.attack import gradient  # noqa: E402
from heterobust_select.detection.running import from_torchvision  # noqa: E402
from heterobust_select.inference import devices  # noqa: E402
from heterobust_select.inference.model import load_model  # noqa: E402
from heterobust_select.inference.spec import Spec  # noqa: E402
from tests.helpers import cells, tiny  # noqa: E402
from tests.helpers.paths import ROOT  # noqa: E402

models = torchvision.models
IMAGE = np.random.default_rng(0).integers(0, 256, (48, 80, 3), np.uint8)
PIXELS = torch.tensor(IMAGE).permute(2, 0, 1) / 255
NOTHING = np.empty((0, 4)), np.empty(0, np.int64)

pytestmark = pytest.mark.torch


def detect(model, image=IMAGE):
    return model.predict([image], ["an image"])[0]


def loaded(name, state, folder, **more):
    torch.save(state, folder / "weights.pt")
    return load_model(
        Spec(kind="torchvision", target=name, weights=str(folder / "weights.pt"), **more), "cpu"
    )


@pytest.mark.parametrize("kind", ["RetinaNet", "FCOS", "FasterRCNN"])
def test_nms_works_in_16_bits_for_a_high_label(kind):
    backbone = torch.nn.Sequential(torch.nn.AvgPool2d(128), torch.nn.Conv2d(3, 32, 1))
    backbone.out_channels = 32
    anchors = models.detection.anchor_utils.AnchorGenerator(((900,),), ((1.0,),))
    own = {"rpn_anchor_generator" if kind == "FasterRCNN" else "anchor_generator": anchors}
    if kind == "FasterRCNN":
        own["box_head"] = models.detection.faster_rcnn.TwoMLPHead(32 * 49, 1024)
    module = getattr(models.detection, kind)(backbone, num_classes=91, min_size=384, max_size=1333, **own)
    with torch.no_grad():  # Every anchor then is a sure box of label 90, so that NMS has much to remove.
        for name, parameter in module.named_parameters():
            parameter.zero_()
            if name.endswith(("cls_logits.bias", "cls_score.bias")) and len(parameter) == 91:
                parameter[:90], parameter[90] = -20, 5
            elif kind == "FCOS" and name.endswith("bbox_reg.bias"):
                parameter.fill_(0.5)
    names, image = {label: str(label) for label in range(91)}, np.zeros((384, 1280, 3), np.uint8)
    full, half = (
        detect(as_model(from_torchvision.Detector(module, names, "cpu", half), kind), image)
        for half in (False, True)
    )
    assert 0 < len(full[1]) < 10 and set(full[2]) == {90}
    np.testing.assert_allclose(half[0], full[0], atol=0.01)


@pytest.mark.parametrize("name", ["detr", "rt_detr", "yolos", "segformer"])
def test_a_transformers_model_takes_its_weights_under_old_and_new_key_names(name, tmp_path):
    spec = tiny.saved(f"hf:{name}", tmp_path / "base")
    trained = load_model(Spec(**spec), "cpu")
    before = detect(trained)[1]
    for parameter in trained.inner.module.parameters():
        parameter *= 1.05
    trained.inner.module.save_pretrained(tmp_path / "trained")
    torch.save({f"module.{k}": v for k, v in trained.inner.module.state_dict().items()}, tmp_path / "w.pt")
    assert not np.array_equal(detect(trained)[1], before)
    for weights in ("trained/model.safetensors", "w.pt"):
        model = load_model(Spec(**spec, weights=str(tmp_path / weights)), "cpu")
        np.testing.assert_allclose(detect(model)[1], detect(trained)[1], atol=1e-6)
    with pytest.raises(InputError, match="does not fit"):
        load_model(Spec(**spec, weights=str(tmp_path / "w.pt"), class_names="a\nb"), "cpu")
    torch.save(dict(list(trained.inner.module.state_dict().items())[3:]), tmp_path / "w.pt")
    with pytest.raises(InputError, match="does not fit"):
        load_model(Spec(**spec, weights=str(tmp_path / "w.pt")), "cpu")


def test_ssdlite_that_was_trained_from_the_default_backbone(tmp_path, monkeypatch):
    name, imagenet = "ssdlite320_mobilenet_v3_large", models.mobilenet_v3_large().state_dict()
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: imagenet)
    theirs = tiny.settle(models.get_model(name, num_classes=4, score_thresh=0.01), torch.rand(2, 3, 96, 96))
    model = loaded(name, theirs.state_dict(), tmp_path, class_names="\n".join(tiny.NAMES))
    np.testing.assert_allclose(detect(model)[1], theirs([PIXELS])[0]["scores"].detach(), atol=1e-6)


@pytest.mark.parametrize("name", ["fasterrcnn_resnet50_fpn", "retinanet_resnet50_fpn"])
def test_the_published_weights_give_the_same_from_a_file(name, tmp_path, monkeypatch):
    scratch = models.get_model(name, weights_backbone=None, min_size=64, max_size=64)
    state = tiny.settle(scratch, torch.rand(2, 3, 64, 64)).state_dict()
    # As published: with frozen norms, and with the key names from before torchvision 0.13.
    state = {
        key.replace("blocks.0.0.", "blocks.0."): value for key, value in state.items() if "tracked" not in key
    }
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: state)
    published = load_model(Spec(kind="torchvision", target=name, size="64"), "cpu")
    ours, theirs = (
        model.inner.raw_predictions(PIXELS) for model in (loaded(name, state, tmp_path, size="64"), published)
    )
    assert torch.equal(ours.logits, theirs.logits) and torch.equal(ours.boxes, theirs.boxes)


def test_old_releases_are_refused_where_they_would_fail_or_be_unsafe(tmp_path, monkeypatch):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    floors = {f"{name}>={'.'.join(map(str, oldest))}" for name, oldest in devices.OLDEST.items()}
    assert floors <= {*extras["torch"], *extras["video"]}
    spec, version = tiny.saved("hf:detr", tmp_path), metadata.version
    old = {"transformers": "5.0.0"}
    monkeypatch.setattr(metadata, "version", lambda name: old.get(name) or version(name))
    with pytest.raises(InputError, match=r"--size .* needs transformers 5\.4 or later, and 5\.0\.0"):
        load_model(Spec(**spec, size="64"), "cpu")
    old["torch"] = "2.5.1+cu121"
    with pytest.raises(InputError, match=r"safely needs torch 2\.6"):
        loaded("ssdlite320_mobilenet_v3_large", {}, tmp_path)


class OnMps(torch.Tensor):
    """Stands in for a tensor on MPS, where antialiased resizing has no gradient."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if (kwargs or {}).get("antialias"):
            raise NotImplementedError("aten::_upsample_bilinear2d_aa_backward")
        result = super().__torch_function__(function, types, args, kwargs)
        return result.as_subclass(torch.Tensor) if function is torch.Tensor.cpu else result


def test_an_attack_resizes_on_the_cpu(tmp_path):
    adapter = load_model(Spec(**tiny.saved("hf:detr", tmp_path)), "cpu").inner
    with pytest.raises(NotImplementedError):
        adapter.inputs(PIXELS.as_subclass(OnMps))
    assert torch.equal(*(adapter.raw_predictions(x).logits for x in (PIXELS, PIXELS.as_subclass(OnMps))))


def test_cuda_runs_in_32_bits_and_its_gradients_deterministically(monkeypatch):
    def settings():
        return torch.backends.cudnn.allow_tf32, torch.are_deterministic_algorithms_enabled()

    class Watching(cells.WithLoss):
        def logits(self, image):
            seen.append(settings())
            if isinstance(image, torch.Tensor):
                image.register_hook(lambda _: seen.append(settings()))
            return super().logits(image)

    seen, model, tensor = [], as_model(Watching(), "a model", "cuda:0"), torch.tensor
    monkeypatch.setattr(torch, "tensor", lambda values, device: tensor(values))
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    detect(model)
    gradient(model, IMAGE, "an image", *NOTHING)
    assert seen == [(False, False), (False, True), (False, True)]
    assert settings() == (True, False)


def test_tf32_is_off_whichever_of_torchs_switches_were_set():
    """Each case has a process of its own, since torch cannot go back to its first settings."""
    script = """
import os, torch
from torch.backends import cudnn, cuda
from heterobust_select.inference.devices import without_tf32

def uses_tf32():
    return [switch.fp32_precision == "tf32" for switch in (cudnn.conv, cudnn.rnn, cuda.matmul)]

for setting in (
    "torch.backends.fp32_precision = 'ieee'",
    "torch.backends.fp32_precision = 'tf32'",
    "cudnn.fp32_precision = 'tf32'",
    "cudnn.conv.fp32_precision = 'ieee'",
    "cuda.matmul.fp32_precision = 'tf32'",
    "torch.set_float32_matmul_precision('high')",
):
    if os.fork() == 0:
        exec(setting)
        before = uses_tf32()
        with without_tf32("cuda:0"), without_tf32("cuda:0"):
            during = uses_tf32()
        print(not any(during) and uses_tf32() == before, flush=True)
        os._exit(0)
    os.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert done.stdout.split() == ["True"] * 6, done.stderr


@pytest.mark.parametrize(
    "asked",
    [
        {"attn_implementation": "someone/kernel"},
        {"attn_implementation": {"": "eager", "backbone_config": "someone/kernel"}},
        {"attn_implementation": "flash_attention_2"},
        {"_attn_implementation_internal": "someone/kernel"},
        {"experts_implementation": "sonicmoe"},
    ],
)
def test_a_config_cannot_ask_the_hub_for_kernels(tmp_path, monkeypatch, asked):
    spec = Spec(**tiny.saved("hf:detr", tmp_path))
    expected = detect(load_model(spec, "cpu"))[1]
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | asked))
    fetched = []
    monkeypatch.setattr(
        "transformers.modeling_utils.lazy_import_flash_attention", lambda name, **_: fetched.append(name)
    )
    model = load_model(spec, "cpu")
    assert not fetched and not model.inner.module.use_kernels
    np.testing.assert_array_equal(detect(model)[1], expected)


def test_a_quantized_checkpoint_is_refused_since_it_may_fetch_kernels(tmp_path):
    spec = Spec(**tiny.saved("hf:detr", tmp_path))
    config = tmp_path / "config.json"
    quantized = {"quantization_config": {"quant_method": "eetq"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | quantized))
    with pytest.raises(InputError, match=r"is quantized.*factory"):
        load_model(spec, "cpu")
