"""``hf:ID``: the image classifiers of the transformers library."""

from typing import Any

import numpy as np
import torch
from PIL import Image

from ...data.errors import InputError
from ...inference.from_transformers import WithProcessor, classifier_class, load_pretrained
from ...inference.networks import by_shape
from ...inference.spec import Spec


class Classifier(WithProcessor):
    def classify(self, images: list[np.ndarray]) -> list[Any]:
        items = [
            self.processor(images=Image.fromarray(image), return_tensors="pt")["pixel_values"]
            for image in images
        ]

        def run(group: list[Any]) -> torch.Tensor:
            return self.infer(pixel_values=torch.cat(group).to(self.device)).logits.float().softmax(1)

        return by_shape(items, (pixels.shape for pixels in items), run)


def build(spec: Spec, config: Any, device: str) -> Classifier | None:
    if not (architecture := classifier_class(config)):
        return None
    if config.problem_type in ("multi_label_classification", "regression"):
        raise InputError(f"{spec.text} is for {config.problem_type}, and gives no one class. Choose another.")
    if spec.size:
        raise InputError(
            f"--size: {spec.text} is a classifier, and keeps its own resizing and crop. Leave it out."
        )
    return Classifier(*load_pretrained(spec, config, architecture), device, spec.half)
