"""``hf:ID``: the detectors and semantic segmenters of the transformers library."""

from typing import Any

import numpy as np
import torch
from torchvision.ops import box_convert
from transformers.models.auto import modeling_auto

from ...data.errors import InputError
from ...inference.devices import require_recent
from ...inference.from_transformers import WithProcessor, classifier_class, load_pretrained
from ...inference.networks import MIN_SCORE, by_shape, edges
from ...inference.spec import Spec
from .losses import Attackable, RawPredictions


class _WithoutDetach(torch.overrides.TorchFunctionMode):
    """Undoes ``detach``. RT-DETR and similar models call it for training, which blocks an attack."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if func is torch.Tensor.detach else func(*args, **(kwargs or {}))


class Detector(WithProcessor, Attackable):
    def detect(self, images: list[np.ndarray]) -> list[Any]:
        def run(group: list[Any]) -> list[Any]:
            outputs = self.outputs([inputs for inputs, _ in group])
            outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
            found = self.processor.post_process_object_detection(
                outputs, threshold=MIN_SCORE, target_sizes=torch.tensor([frame for _, frame in group])
            )
            return [(one["boxes"], one["scores"], one["labels"]) for one in found]

        items = []
        for image in images:
            inputs, (high, wide) = self.inputs(self.pixels(image))
            items.append((inputs, (image.shape[0] * high, image.shape[1] * wide)))
        return by_shape(items, (inputs["pixel_values"].shape for inputs, _ in items), run)

    def raw_predictions(self, image: torch.Tensor) -> RawPredictions:
        # Antialiased resizing has no gradient on MPS, and no reproducible one on CUDA.
        inputs, (high, wide) = self.inputs(image.cpu() * 255)
        with _WithoutDetach():
            outputs = self.module(**inputs)
        logits = outputs.logits[0]
        boxes = box_convert(outputs.pred_boxes[0], "cxcywh", "xyxy")
        # A softmax head has one column more than there are classes.
        background = len(self.classes) if logits.shape[1] > len(self.classes) else None
        return RawPredictions(
            boxes * boxes.new_tensor([wide, high, wide, high]), logits, background, queries=True
        )


class Segmenter(WithProcessor):
    def segment(self, images: list[np.ndarray]) -> list[Any]:
        def run(group: list[Any]) -> torch.Tensor:
            logits = self.outputs(group).logits.float()
            # Logits come at a fraction of the input's size, where small objects would be too few pixels.
            size = group[0]["pixel_values"].shape[-2:]
            return torch.nn.functional.interpolate(logits, size, mode="bilinear").softmax(1)

        items = [self.inputs(self.pixels(image))[0] for image in images]
        return by_shape(items, (inputs["pixel_values"].shape for inputs in items), run)


def build(spec: Spec, config: Any, device: str) -> Detector | Segmenter | None:
    detector = modeling_auto.MODEL_FOR_OBJECT_DETECTION_MAPPING.get(type(config), None)
    segmenter = modeling_auto.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING.get(type(config), None)
    if not detector and (not segmenter or classifier_class(config)):
        return None
    module, processor = load_pretrained(spec, config, detector or segmenter)
    return (Detector if detector else Segmenter)(module, _uncropped(processor, spec), device, spec.half)


def _uncropped(processor: Any, spec: Spec) -> Any:
    # A crop would hide the objects near the edges, and shift all the others.
    processor.do_center_crop = False
    if size := spec.edges:
        require_recent(f"--size for {spec.text}", "transformers")
        from transformers.image_utils import SizeDict

        own = processor.size
        if own.shortest_edge and (own.longest_edge or size[1]):
            shortest, longest = edges(size, own.shortest_edge, own.longest_edge)
            processor.size = SizeDict(shortest_edge=shortest, longest_edge=longest)
        elif own.shortest_edge:
            processor.size = SizeDict(shortest_edge=size[0])
        elif own.height and not size[1] and not getattr(processor, "pad_size", None):
            processor.size = SizeDict(height=size[0], width=size[0])
        else:
            remedy = "Give one number." if own.height and size[1] else "Leave it out."
            raise InputError(f"--size {spec.size}: {spec.text} takes images of one fixed shape. {remedy}")
    return processor
