"""``hf:ID``: loading a model of the transformers library. Each task has the adapters for its own."""

from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from ..data.errors import InputError
from ..tasks import of_every_task
from .devices import require_recent
from .networks import TorchModel, longer_side, read_weights, refuse_unfilled
from .spec import Spec


class WithProcessor(TorchModel):
    """A module, with the image processor that makes its inputs."""

    def __init__(self, module: Any, processor: Any, device: str, half: bool) -> None:
        super().__init__(module, module.config.id2label, device, half)
        self.processor = processor

    @property
    def input_size(self) -> int | None:
        size = self.processor.size
        fixed = [side for key in ("height", "width") if (side := size.get(key))]
        return longer_side(fixed, size.get("shortest_edge"), size.get("longest_edge"))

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


def classifier_class(config: Any) -> Any:
    """The checkpoint's class, if it is a classifier. Some architectures also serve as segmenters."""
    offered = modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING.get(type(config), ())
    classes = offered if isinstance(offered, tuple | list) else [offered]
    named = [kind for kind in classes if kind.__name__ in (config.architectures or ())]
    has_no_other_use = type(config) not in modeling_auto.MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING
    return next(iter(named or (classes if has_no_other_use else ())), None)


def for_any_task(spec: Spec, device: str) -> WithProcessor:
    """The adapter of the first task that has one for the checkpoint."""
    require_recent(spec.text, "torch")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.from_pretrained(spec.target, trust_remote_code=False)
    for adapters in of_every_task("hf"):
        if adapter := adapters.build(spec, config, device):
            return adapter
    raise InputError(
        f"{spec.text} is a '{config.model_type}' model, which transformers offers neither as an object "
        "detector, nor as a semantic segmenter or a classifier. Choose another, or wrap it in a factory."
    )


def load_pretrained(spec: Spec, config: Any, architecture: Any) -> tuple[Any, Any]:
    """The torch module, and its image processor."""
    if getattr(config, "quantization_config", None):
        raise InputError(
            f"{spec.text} is quantized, and transformers may fetch and run code from the hub for that. "
            "Choose the plain checkpoint, or load this one in a factory."
        )
    if spec.names:
        if not spec.weights:
            spec.check_class_count(config.num_labels)
        config.id2label = dict(enumerate(spec.names))
    # Own weights go through from_pretrained too: only it converts the key names that save_pretrained writes.
    module, report = architecture.from_pretrained(
        None if spec.weights else spec.target,
        state_dict=read_weights(spec.weights) if spec.weights else None,
        config=config,
        dtype=torch.float32,
        weights_only=True,
        # Otherwise config.json, or the library itself, may choose code that is fetched from the hub.
        attn_implementation=None,
        experts_implementation=None,
        use_kernels=False,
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
    return module, transformers.AutoImageProcessor.from_pretrained(spec.target, trust_remote_code=False)
