"""``torchvision:NAME``: its detectors and semantic segmenters."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torchvision import models
from torchvision.models.detection import ssdlite
from torchvision.ops import FrozenBatchNorm2d
from torchvision.transforms.v2 import functional

from ...data.errors import InputError, unknown
from ...data.options import BOXES
from ...inference.networks import (
    MIN_SCORE,
    TorchModel,
    by_shape,
    edges,
    in_32_bits,
    longer_side,
    read_weights,
    refuse_unfilled,
)
from ...inference.spec import Spec
from ..shapes.kinds import plural
from .losses import Attackable, RawPredictions

#: ImageNet's mean and standard deviation per channel, and the shortest edge: the segmenters' own presets.
_MEAN, _STD, _SEGMENTER_EDGE = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], 520
#: With their published COCO_V1 weights, these get an epsilon of 0 in their frozen batch norms.
_ZERO_EPSILON = tuple(
    f"{name}_resnet50_fpn" for name in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet")
)
#: The last convolution of SSDlite's MobileNet. It is twice as wide if training began with ImageNet's weights.
_SSDLITE_TAIL = "backbone.features.1.3.0.weight"


class Detector(TorchModel, Attackable):
    """Faster, Mask and Keypoint R-CNN, RetinaNet, FCOS and SSD."""

    def __init__(
        self, module: Any, names: Mapping[int, str], device: str, half: bool, masks: bool = False
    ) -> None:
        super().__init__(module, names, device, half)
        self._field = "masks" if masks else "boxes"
        self._two_stage = hasattr(module, "roi_heads")
        resize = module.transform
        self.input_size = longer_side(resize.fixed_size, resize.min_size[-1], resize.max_size)
        if self.classes[0] == "__background__":
            self.classes[0] = None
        (module.roi_heads if self._two_stage else module).score_thresh = MIN_SCORE
        if self._two_stage and not masks:  # Masks and keypoints change no box, and would count as cost.
            module.roi_heads.mask_roi_pool = module.roi_heads.keypoint_roi_pool = None
        # Anchors take their type from the features, and boxes from the heads. In 16 bits they lose whole
        # pixels, and the offset that batched_nms adds for each label overflows.
        heads = [module.rpn.head, module.roi_heads.box_predictor] if self._two_stage else [module.head]
        for part in (module.backbone, *heads):
            part.register_forward_hook(lambda _part, _inputs, output: in_32_bits(output))

    def detect(self, images: list[np.ndarray]) -> list[Any]:
        shapes = (self.module.transform.fixed_size or image.shape for image in images)
        found = by_shape([self.pixels(image).to(self.device) / 255 for image in images], shapes, self.infer)
        return [(one[self._field], one["scores"], one["labels"]) for one in found]

    def raw_predictions(self, image: torch.Tensor) -> RawPredictions:
        module = self.module
        batch, _ = module.transform([image])
        height, width = batch.image_sizes[0]
        frame = image.new_tensor([width, height, width, height])
        features = module.backbone(batch.tensors)
        features = {"0": features} if isinstance(features, torch.Tensor) else features
        if self._two_stage:
            return self._second_stage(batch, features, frame)
        levels = list(features.values())
        head = module.head(levels)
        anchors = module.anchor_generator(batch, levels)[0]
        # FCOS's coder has only decode(), which takes what the others' decode_single() does.
        decode = getattr(module.box_coder, "decode_single", module.box_coder.decode)
        boxes = decode(head["bbox_regression"][0], anchors) / frame
        background = 0 if isinstance(module, models.detection.ssd.SSD) else None
        return RawPredictions(boxes.clamp(0, 1), head["cls_logits"][0], background, queries=False)

    def _second_stage(
        self, batch: Any, features: dict[str, torch.Tensor], frame: torch.Tensor
    ) -> RawPredictions:
        rpn, heads = self.module.rpn, self.module.roi_heads
        with _outputs_of(rpn.head, rpn.anchor_generator) as seen:
            proposals, _ = rpn(batch, features)
        objectness, shifts = models.detection.rpn.concat_box_prediction_layers(*seen[rpn.head])
        first = rpn.box_coder.decode_single(shifts, seen[rpn.anchor_generator][0]) / frame
        logits, shifts = heads.box_predictor(
            heads.box_head(heads.box_roi_pool(features, proposals, batch.image_sizes))
        )
        # There is one box per class; that of the likeliest class stands for the proposal.
        rows = torch.arange(len(logits), device=logits.device)
        shifts = shifts.unflatten(1, (-1, 4))[rows, logits[:, 1:].argmax(1) + 1]
        boxes = heads.box_coder.decode_single(shifts, proposals[0]) / frame
        stage_one = RawPredictions(first.clamp(0, 1), objectness, None, queries=False)
        return RawPredictions(boxes.clamp(0, 1), logits, 0, queries=False, proposals=stage_one)


class Segmenter(TorchModel):
    """DeepLabv3, FCN and LR-ASPP, with the resizing and scaling that their published weights expect."""

    def __init__(
        self, module: Any, names: Mapping[int, str], device: str, half: bool, size: tuple[int, int | None]
    ) -> None:
        super().__init__(module, names, device, half)
        self._size = size
        self.input_size = longer_side(None, *size)

    def segment(self, images: list[np.ndarray]) -> list[Any]:
        shortest, longest = self._size
        items = []
        for image in images:
            scale = min(shortest / min(image.shape[:2]), (longest or np.inf) / max(image.shape[:2]))
            # Rounds down as torchvision does, but 519.9999999 is meant to be 520.
            size = [max(1, int(side * scale + 1e-6)) for side in image.shape[:2]]
            pixels = functional.resize(self.pixels(image), size).to(self.device)
            items.append(functional.normalize(pixels / 255, _MEAN, _STD))
        shapes = (item.shape for item in items)
        return by_shape(items, shapes, lambda group: self.infer(torch.stack(group))["out"].float().softmax(1))


@contextmanager
def _outputs_of(*modules: Any) -> Iterator[dict[Any, Any]]:
    seen: dict[Any, Any] = {}
    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_hook(lambda at, _, out: seen.update({at: out})))
        yield seen


def build(spec: Spec, device: str) -> Detector | Segmenter:
    detectors, segmenters = models.list_models(models.detection), models.list_models(models.segmentation)
    if spec.target not in detectors + segmenters:
        raise unknown("torchvision model", spec.target, detectors + segmenters)
    masks = spec.shape == "masks" and spec.target.startswith("maskrcnn")
    if spec.shape != BOXES and not masks:
        raise InputError(
            f"{spec.text} gives no {plural(spec.shape)}, and a pool or team has one shape. Of torchvision's "
            "models, only Mask R-CNN gives masks, and none gives rotated boxes."
        )
    published = models.get_model_weights(spec.target).DEFAULT
    names = spec.names or published.meta["categories"]
    if spec.weights:
        module = with_weights(spec.target, spec.weights, len(names), masks)
    else:
        spec.check_class_count(len(published.meta["categories"]), ", or your own --weights")
        module = models.get_model(spec.target, weights=published, progress=False)
    if spec.target in segmenters:
        module.aux_classifier = None
        size = spec.edges or (_SEGMENTER_EDGE, None)
        return Segmenter(module, dict(enumerate(names)), device, spec.half, size)
    if spec.edges:
        resize = module.transform
        if resize.fixed_size:
            raise InputError(
                f"--size {spec.size}: {spec.text} takes images of one fixed shape. Leave it out."
            )
        shortest, resize.max_size = edges(spec.edges, resize.min_size[-1], resize.max_size)
        resize.min_size = (shortest,)
    return Detector(module, dict(enumerate(names)), device, spec.half, masks)


def with_weights(name: str, path: str, classes: int, masks: bool = False) -> Any:
    state = read_weights(path)
    module = models.get_model(name, weights=None, weights_backbone=None, num_classes=classes)
    if (
        hasattr(module, "roi_heads") and not masks
    ):  # These heads are never run, so their weights need not fit.
        for part in ("mask_head", "mask_predictor", "keypoint_head", "keypoint_predictor"):
            setattr(module.roi_heads, part, None)
    tail = module.state_dict().get(_SSDLITE_TAIL) if name.startswith("ssdlite") else None
    if tail is not None and state.get(_SSDLITE_TAIL, tail).shape != tail.shape:
        _widen_tail(module, classes)
    if name in _ZERO_EPSILON and _began_from_coco(name, state, classes):
        _freeze_norms(module.backbone)

    own = module.state_dict()
    refuse_unfilled(path, (key for key in own if state.get(key, own[key]).shape != own[key].shape))
    # Only load_state_dict knows the key names of older releases, which the published files still have.
    refuse_unfilled(path, module.load_state_dict(state, strict=False).missing_keys)
    return module


def _began_from_coco(name: str, state: dict[str, torch.Tensor], classes: int) -> bool:
    """A state dict holds no epsilon. Published classes or frozen norms point to the published model."""
    frozen = not any(key.endswith("num_batches_tracked") for key in state)
    published = classes == len(models.get_model_weights(name).COCO_V1.meta["categories"])
    divisible = all(bool((value > 0).all()) for key, value in state.items() if key.endswith("running_var"))
    return (frozen or published) and divisible


def _freeze_norms(module: Any) -> None:
    for name, child in module.named_children():
        if isinstance(child, torch.nn.BatchNorm2d):
            setattr(module, name, FrozenBatchNorm2d(child.num_features, eps=0.0))
        else:
            _freeze_norms(child)


def _widen_tail(module: Any, classes: int) -> None:
    """Give SSDlite the whole MobileNet, and a head that fits it."""
    first = next(layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d))
    norm = partial(torch.nn.BatchNorm2d, eps=first.eps)
    layers = models.mobilenet_v3_large(norm_layer=norm).features
    first_output = len(module.backbone.features[0]) - 1
    module.backbone = ssdlite.SSDLiteFeatureExtractorMobileNet(layers, first_output, norm).eval()
    with torch.no_grad():
        levels = module.backbone(torch.zeros(1, 3, *module.transform.fixed_size)).values()
    anchors = module.anchor_generator.num_anchors_per_location()
    module.head = ssdlite.SSDLiteHead([level.shape[1] for level in levels], anchors, classes, norm)
