"""``hf:ID``: detectors, semantic segmenters and image classifiers of the transformers library."""

from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torchvision.ops import box_convert
from transformers.models.auto import modeling_auto

from ..data.errors import InputError
from .devices import require_recent
from .losses import Attackable, RawPredictions
from .model import MIN_SCORE
from .networks import Network, by_shape, edges, read_weights, refuse_unfilled
from .spec import Spec


class _WithoutDetach(torch.overrides.TorchFunctionMode):
    """Undoes ``detach``. RT-DETR and similar models call it for training, which blocks an attack."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if func is torch.Tensor.detach else func(*args, **(kwargs or {}))


class _WithProcessor(Network):
    def __init__(self, module: Any, processor: Any, device: str = "cpu", half: bool = False) -> None:
        super().__init__(module, module.config.id2label, device, half)
        self.processor = processor

    def inputs(self, pixels: torch.Tensor) -> tuple[dict[str, torch.Tensor], tuple[float, float]]:
        """The inputs for (3, H, W) in 0-255, and their height and width as multiples of the unpadded."""
        processed = self.processor(images=[pixels], return_tensors="pt", input_data_format="channels_first")
        inputs = {
            key: processed[key].to(self.device) for key in ("pixel_values", "pixel_mask") if key in processed
        }
        if "pixel_mask" not in inputs:
            return inputs, (1.0, 1.0)
        # With a fixed pad_size, the processor states a model's training boxes within the padded frame.
        mask = inputs["pixel_mask"][0]
        return inputs, (mask.shape[0] / int(mask[:, 0].sum()), mask.shape[1] / int(mask[0].sum()))

    def outputs(self, inputs: list[dict[str, torch.Tensor]]) -> Any:
        return self.infer(**{key: torch.cat([one[key] for one in inputs]) for key in inputs[0]})


class Detector(_WithProcessor, Attackable):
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
        logits, boxes = outputs.logits[0], box_convert(outputs.pred_boxes[0], "cxcywh", "xyxy")
        # A softmax head has one column more than there are classes.
        background = len(self.classes) if logits.shape[1] > len(self.classes) else None
        return RawPredictions(
            boxes * boxes.new_tensor([wide, high, wide, high]), logits, background, queries=True
        )


class Segmenter(_WithProcessor):
    def segment(self, images: list[np.ndarray]) -> list[Any]:
        def run(group: list[Any]) -> torch.Tensor:
            logits = self.outputs(group).logits.float()
            # Logits come at a fraction of the input's size, where small objects would be too few pixels.
            size = group[0]["pixel_values"].shape[-2:]
            return torch.nn.functional.interpolate(logits, size, mode="bilinear").softmax(1)

        items = [self.inputs(self.pixels(image))[0] for image in images]
        return by_shape(items, (inputs["pixel_values"].shape for inputs in items), run)


class Classifier(_WithProcessor):
    def classify(self, images: list[np.ndarray]) -> list[Any]:
        items = [
            self.processor(images=Image.fromarray(image), return_tensors="pt")["pixel_values"]
            for image in images
        ]

        def run(group: list[Any]) -> torch.Tensor:
            return self.infer(pixel_values=torch.cat(group).to(self.device)).logits.float().softmax(1)

        return by_shape(items, (pixels.shape for pixels in items), run)


def _classifier_class(config: Any) -> Any:
    """The checkpoint's class, if it is a classifier. Some architectures also serve as segmenters."""
    offered = modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING.get(type(config), ())
    classes = offered if isinstance(offered, tuple | list) else [offered]
    named = [kind for kind in classes if kind.__name__ in (config.architectures or ())]
    has_no_other_use = type(config) not in modeling_auto.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING
    return next(iter(named or (classes if has_no_other_use else ())), None)


def build(spec: Spec, device: str) -> Detector | Segmenter | Classifier:
    require_recent(spec.text, "torch")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.from_pretrained(spec.target, trust_remote_code=False)
    adapter: type[Detector | Segmenter | Classifier]
    if architecture := modeling_auto.MODEL_FOR_OBJECT_DETECTION_MAPPING.get(type(config), None):
        adapter = Detector
    elif architecture := _classifier_class(config):
        adapter = Classifier
        if config.problem_type in ("multi_label_classification", "regression"):
            raise InputError(
                f"{spec.text} is for {config.problem_type}, and gives no one class. Choose another."
            )
    elif architecture := modeling_auto.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING.get(type(config), None):
        adapter = Segmenter
    else:
        raise InputError(
            f"{spec.text} is a '{config.model_type}' model, which transformers offers neither as an object "
            "detector, nor as a semantic segmenter or a classifier. Choose another, or wrap it in a factory."
        )
    if spec.names:
        if len(spec.names) != config.num_labels and not spec.weights:
            raise InputError(
                f"--class-names lists {len(spec.names)} classes, but {spec.text} has {config.num_labels}. "
                "Give one line per label number."
            )
        config.id2label = dict(enumerate(spec.names))
    # Own weights go through from_pretrained too: only it converts the key names that save_pretrained writes.
    module, report = architecture.from_pretrained(
        None if spec.weights else spec.target,
        state_dict=read_weights(spec.weights) if spec.weights else None,
        config=config,
        dtype=torch.float32,
        weights_only=True,
        ignore_mismatched_sizes=bool(spec.weights),
        output_loading_info=True,
    )
    if spec.weights:
        mismatched = (key for key, *_shapes in report["mismatched_keys"])
        refuse_unfilled(spec.weights, sorted({*report["missing_keys"], *mismatched}))
    elif untrained := sorted(set(report["missing_keys"]) & dict(module.named_parameters()).keys()):
        raise InputError(
            f"{spec.text} has no weights for {untrained[0]}, so its output would be random. "
            "Choose a checkpoint that was trained for detection, semantic segmentation or classification."
        )
    return adapter(module, _processor(spec, adapter is Classifier), device, spec.half)


def _processor(spec: Spec, is_classifier: bool) -> Any:
    processor = transformers.AutoImageProcessor.from_pretrained(spec.target, trust_remote_code=False)
    if is_classifier and spec.size:
        raise InputError(
            f"--size: {spec.text} is a classifier, and keeps its own resizing and crop. Leave it out."
        )
    if is_classifier:
        return processor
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
