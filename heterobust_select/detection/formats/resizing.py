"""The ways in which an image becomes a model's input, and undoing them for its boxes."""

import re
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError
from .layouts import to_boxes

KINDS = ("stretch", "letterbox", "longest", "shortest")


class Resizing(NamedTuple):
    """``stretch`` fills the input. ``letterbox`` fits the image into it and centres it. ``longest`` and
    ``shortest`` scale that side of the image to the size, and leave it in the top left corner."""

    kind: str
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> "Resizing":
        found = re.fullmatch(r"([a-z]+):([1-9][0-9]{0,5})(?:x([1-9][0-9]{0,5}))?", text.strip().lower())
        if not found or found[1] not in KINDS or (found[3] and found[1] in ("longest", "shortest")):
            raise InputError(
                f"--resized is '{text}'. Give stretch:640, letterbox:640, longest:640 or shortest:800 with "
                "the model's own size. The first two also take WIDTHxHEIGHT."
            )
        return cls(found[1], int(found[2]), int(found[3] or found[2]))

    def __str__(self) -> str:
        return f"{self.kind}:{self.width}" + ("" if self.width == self.height else f"x{self.height}")

    def undo(
        self, values: np.ndarray, layout: str, normalized: bool, image_sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """``(boxes, sizes)`` in the image's pixels. ``image_sizes`` has a row for each box, 0 if unknown.

        Args:
            normalized: The values are shares of the input, not its pixels.
        """
        target, images = np.array([self.width, self.height], float), np.where(image_sizes > 0, image_sizes, 1)
        gain = target / images
        if self.kind != "stretch":
            gain = (np.max if self.kind == "shortest" else np.min)(gain, axis=1, keepdims=True) * np.ones(2)
        padding = (target - images * gain) / 2 if self.kind == "letterbox" else np.zeros_like(gain)
        frame = images * gain if self.kind == "shortest" else np.broadcast_to(target, gain.shape)
        boxes, sizes = to_boxes(values, layout, frame if normalized else None)
        return (boxes - np.tile(padding, 2)) / np.tile(gain, 2), sizes / gain
