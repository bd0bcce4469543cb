"""``hf:ID``: the image classifiers of the transformers library."""

from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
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
            logits = self.infer(pixel_values=torch.cat(group).to(self.device)).logits.float()
            if logits.shape[1] == 1:  # Its sigmoid is the second class's probability.
                logits = torch.cat([torch.zeros_like(logits), logits], 1)
            return logits.softmax(1)

        return by_shape(items, (pixels.shape for pixels in items), run)


def build(spec: Spec, config: Any, device: str) -> Classifier | None:
    if not (architecture := classifier_class(config)):
        return None
    is_multi_label = config.problem_type == "multi_label_classification" and config.num_labels > 1
    if is_multi_label or config.problem_type == "regression":
        raise InputError(f"{spec.text} is for {config.problem_type}, and gives no one class. Choose another.")
    if spec.size:
        raise InputError(
            f"--size: {spec.text} is a classifier, and keeps its own resizing and crop. Leave it out."
        )
    names = spec.names or []
    if config.num_labels == 1 and len(names) == 2:
        spec = replace(spec, class_names=names[1])
    classifier = Classifier(*load_pretrained(spec, config, architecture), device, spec.half)
    if len(classifier.classes) == 1:
        label = classifier.classes[0]
        classifier.classes = dict(enumerate(names if len(names) == 2 else [f"non-{label}", label]))
    return classifier
