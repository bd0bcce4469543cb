"""The TOG attacks on one image: signed-gradient steps towards false targets, within epsilon."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.arrays import as_array
from ...data.errors import InputError, unknown
from ...data.options import ATTACK_EPSILON, ATTACK_STEP_SIZE, ATTACK_STEPS, ATTACK_TARGET
from ...inference.devices import reproducible, reraising, without_tf32
from ...inference.model import Model

ATTACK_KINDS = ("vanishing", "mislabeling")
TARGETS = ("least-likely", "runner-up")
#: Mislabeling aims at the victim's clean detections from this score up.
TARGET_SCORE = 0.3


@dataclass(frozen=True)
class Tog:
    """One attack. ``epsilon`` and ``step_size`` are in 8-bit levels. Mislabeling aims for ``target``."""

    kind: str
    epsilon: int = ATTACK_EPSILON
    steps: int = ATTACK_STEPS
    step_size: float = ATTACK_STEP_SIZE
    target: str = ATTACK_TARGET

    def __post_init__(self) -> None:
        if self.kind not in ATTACK_KINDS:
            raise unknown("attack", self.kind, ATTACK_KINDS)
        if self.target not in TARGETS:
            raise unknown("target", self.target, TARGETS)
        if not 1 <= self.epsilon <= 255:
            raise InputError(f"--epsilon is {self.epsilon}. Give a whole number of levels from 1 to 255.")
        if not 0 < self.step_size <= 255:
            raise InputError(f"--step-size is {self.step_size}. Give a number of levels above 0, up to 255.")

    def attack(
        self,
        victim: Model,
        image: np.ndarray,
        location: str,
        random: np.random.Generator,
        allowed: Sequence[int],
    ) -> np.ndarray:
        """The attacked image, (H, W, 3) uint8. Mislabeling aims for one of the ``allowed`` labels."""
        clean = image.astype(np.float32)
        low, high = np.maximum(clean - self.epsilon, 0), np.minimum(clean + self.epsilon, 255)
        current = np.clip(clean + random.uniform(-self.epsilon, self.epsilon, image.shape), low, high)
        boxes, labels = np.empty((0, 4)), np.empty(0, np.int64)
        if self.kind == "mislabeling":
            boxes, labels = self._false_targets(victim, image, location, random, np.asarray(allowed))
        for _ in range(self.steps):
            direction = np.sign(gradient(victim, current, location, boxes, labels))
            current = np.clip(current - self.step_size * direction, low, high)
        # The bounds are whole levels, so rounding stays within them.
        return np.rint(current).astype(np.uint8)

    def _false_targets(
        self,
        victim: Model,
        image: np.ndarray,
        location: str,
        random: np.random.Generator,
        allowed: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        import torch

        boxes, scores, labels = victim.predict([image], [location])[0]
        boxes, labels = boxes[scores >= TARGET_SCORE], labels[scores >= TARGET_SCORE]
        if len(boxes) and victim.offers("class_scores"):
            with torch.no_grad():
                table = victim.call("class_scores", location, _tensor(victim, image), _floats(victim, boxes))
            with reraising(
                f"{victim.source}: class_scores() on {location}", "Give a row per box, a column per label."
            ):
                preference = as_array(table).astype(np.float64).reshape(len(boxes), -1)[:, allowed]
            preference = preference if self.target == "runner-up" else -preference
        else:
            preference = random.random((len(boxes), len(allowed)))
        return boxes, allowed[np.where(allowed == labels[:, None], -np.inf, preference).argmax(1)]


def check_attackable(model: Model, name: str) -> None:
    if model.kind != "detection":
        raise InputError(f"'{name}' is a segmenter, and only detectors have a loss here. Choose a detector.")
    if not model.offers("loss"):
        raise InputError(
            f"'{name}' ({model.source}) has no loss(image, boxes, labels), so it has no gradient. "
            "Add that method as docs/models.md shows, or choose another model."
        )


def gradient(
    model: Model, image: np.ndarray, location: str, boxes: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """The (H, W, 3) gradient of the model's loss for these objects, in the image scaled to 0-1."""
    import torch

    pixels = _tensor(model, image).requires_grad_()
    hook = torch.nn.modules.module.register_module_forward_hook(_plain_strides)
    with hook, torch.enable_grad(), without_tf32(model.device), reproducible(model.device):
        loss = model.call(
            "loss", location, pixels, _floats(model, boxes), torch.tensor(labels, device=model.device)
        )
        remedy = "It must be one number, computed from the image with torch and without no_grad()."
        with reraising(f"{model.source}: its loss on {location} has no gradient", remedy):
            result = as_array(torch.autograd.grad(loss, pixels)[0])
    if not np.isfinite(result).all():
        raise InputError(f"{model.source}: the gradient on {location} holds NaN or infinity. Mend its loss.")
    return result.transpose(1, 2, 0)


def _plain_strides(module: Any, _inputs: Any, output: Any) -> None:
    """For a batch of one, torch 2.14's BatchNorm2d on the CPU misreads a gradient that arrives transposed."""
    import torch

    if isinstance(module, torch.nn.BatchNorm2d) and output.requires_grad:
        output.register_hook(torch.Tensor.contiguous)


def _floats(model: Model, values: np.ndarray) -> Any:
    import torch

    return torch.tensor(np.ascontiguousarray(values, np.float32), device=model.device)


def _tensor(model: Model, image: np.ndarray) -> Any:
    return _floats(model, image.transpose(2, 0, 1) / 255)
