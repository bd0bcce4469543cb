"""A torchvision model with a user's own weights, built as it was when they were trained.

torchvision's builders give other layers when they load no weights themselves, which is put right here.
"""

from functools import partial
from typing import Any

import torch
from torchvision import models
from torchvision.models.detection import ssdlite
from torchvision.ops import FrozenBatchNorm2d

from .networks import read_weights, refuse_unfilled

#: With their published COCO_V1 weights, these get an epsilon of 0 in their frozen batch norms.
_ZERO_EPSILON = tuple(
    f"{name}_resnet50_fpn" for name in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet")
)
#: The last convolution of SSDlite's MobileNet. It is twice as wide if training began with ImageNet's weights.
_SSDLITE_TAIL = "backbone.features.1.3.0.weight"


def with_weights(name: str, path: str, classes: int) -> Any:
    state = read_weights(path)
    module = models.get_model(name, weights=None, weights_backbone=None, num_classes=classes)
    if hasattr(module, "roi_heads"):  # These heads are never run, so their weights need not fit.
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
