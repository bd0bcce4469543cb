"""Untrained, tiny models of the real classes, as the arguments that ``Spec`` takes."""

import torch
import transformers as hf
from torchvision import models
from torchvision.models import detection

NAMES = ["__background__", "red", "green", "blue"]
_LABELS = {"id2label": dict(enumerate(["N/A", *NAMES[1:]]))}
_SIZE = {"shortest_edge": 64, "longest_edge": 128}


def _resnet(stages):
    return hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8, 16], depths=[1, 1, 1], out_features=stages)


def _detr_options():
    return {
        **_LABELS,
        **{
            f"{part}_{key}": n
            for part in ("encoder", "decoder")
            for key, n in (("layers", 1), ("ffn_dim", 32))
        },
        "backbone_config": _resnet(["stage3"]),
        "d_model": 32,
        "init_std": 0.2,
    }


def _transformers(name):
    if name == "detr":
        return hf.DetrForObjectDetection(
            hf.DetrConfig(num_queries=8, **_detr_options())
        ), hf.DetrImageProcessor(size=_SIZE)
    if name == "conditional_detr":
        config = hf.ConditionalDetrConfig(num_queries=8, **_detr_options())
        return hf.ConditionalDetrForObjectDetection(config), hf.ConditionalDetrImageProcessor(size=_SIZE)
    if name == "yolos":
        widths = {
            "hidden_size": 24,
            "intermediate_size": 24,
            "num_hidden_layers": 2,
            "initializer_range": 0.2,
        }
        config = hf.YolosConfig(image_size=[64, 128], num_detection_tokens=8, **widths, **_LABELS)
        return hf.YolosForObjectDetection(config), hf.YolosImageProcessor(size=_SIZE)
    if name == "rt_detr":
        config = hf.RTDetrConfig(
            backbone_config=hf.RTDetrResNetConfig(
                embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[2, 3, 4]
            ),
            encoder_in_channels=[8] * 3,
            decoder_in_channels=[32] * 3,
            encoder_hidden_dim=32,
            d_model=32,
            encoder_ffn_dim=32,
            decoder_ffn_dim=32,
            decoder_layers=1,
            num_queries=84,
            num_denoising=0,
            **_LABELS,
        )
        return hf.RTDetrForObjectDetection(config), hf.RTDetrImageProcessor(size={"height": 64, "width": 64})
    widths = {
        "hidden_sizes": [8, 8, 10, 8],
        "depths": [1] * 4,
        "decoder_hidden_size": 8,
        "initializer_range": 0.2,
    }
    config = hf.SegformerConfig(id2label=dict(enumerate(NAMES)), **widths)
    return hf.SegformerForSemanticSegmentation(config), hf.SegformerImageProcessor(
        size={"height": 64, "width": 64}
    )


def settle(module, images):
    """Untrained batch norms let the image fade out on its way through the layers."""
    module.eval()
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        module(images)
    return module.eval()


def saved(name, folder):
    """Save a model as a user would have it, and give the fields of its spec."""
    torch.manual_seed(0)
    if name.startswith("hf:"):
        module, processor = _transformers(name[3:])
        settle(module, torch.randn(4, 3, 64, 64)).save_pretrained(folder)
        processor.save_pretrained(folder)
        return {"kind": "hf", "target": str(folder)}
    module = models.get_model(name, weights=None, weights_backbone=None, num_classes=len(NAMES))
    torch.save(settle(module, torch.rand(2, 3, 96, 96)).state_dict(), folder / "weights.pt")
    size = None if name.startswith("ssd") else "64"
    files = {"weights": str(folder / "weights.pt"), "class_names": "\n".join(NAMES)}
    return {"kind": "torchvision", "target": name, "size": size, **files}


def one_level(name):
    """torchvision's other detectors come on a ResNet-50 only, so these get a two-layer backbone."""
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 32, 4, 4), torch.nn.ReLU(), torch.nn.Conv2d(32, 32, 2, 2)
    backbone = torch.nn.Sequential(*layers)
    backbone.out_channels = 32
    anchors = detection.anchor_utils.AnchorGenerator(((16,),), ((1.0,),))
    options = {"num_classes": len(NAMES), "min_size": 64, "max_size": 128}
    if name == "MaskRCNN":
        return detection.MaskRCNN(backbone, rpn_anchor_generator=anchors, **options)
    return getattr(detection, name)(backbone, anchor_generator=anchors, **options)
