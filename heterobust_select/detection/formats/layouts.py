"""What a box's four numbers can mean: their layout, their units, and the resized input that they are in."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError
from ...data.options import BoxFormat
from ..data import from_xywh, from_xyxy

LAYOUT_WORDS = {
    "xywh": "x, y, width, height",
    "xyxy": "corners",
    "cxcywh": "centre and size",
    "yxyx": "corners with y first",
}
#: How files state their layout: by name, as albumentations does, or by Detectron2's ``BoxMode`` numbers.
_STATED: dict[str, BoxFormat] = {
    **dict.fromkeys(("xyxy", "ltrb", "x1y1x2y2", "pascalvoc", "voc", "albumentations", "0", "2"), "xyxy"),
    **dict.fromkeys(("xywh", "ltwh", "coco", "1", "3"), "xywh"),
    **dict.fromkeys(("cxcywh", "yolo"), "cxcywh"),
    "yxyx": "yxyx",
}
#: A box in 0-1 may reach past the image's edge, up to this.
LARGEST_SHARE = 2
UPRIGHT_HULL = (
    "masks, polygons and rotated boxes are read as the upright boxes around them. To score and fuse them as "
    "they are, start a pool with --shape masks or --shape rotated."
)
RESIZING_KINDS = ("stretch", "letterbox", "longest", "shortest")


def looks_normalized(values: np.ndarray) -> bool:
    """Whether coordinates are shares of the image's size: nine boxes in ten are small enough for that."""
    small = np.abs(values).max(axis=1) <= LARGEST_SHARE
    return bool(len(values) and small.mean() >= 0.9 and (values % 1).any())


def to_boxes(
    values: np.ndarray, layout: str, scale: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """``(boxes, sizes)`` in pixels. ``scale`` holds each row's factors for x and y."""
    if layout == "yxyx":
        values = values[:, [1, 0, 3, 2]]
    if scale is not None:
        values = values * np.tile(scale, 2)
    if layout == "cxcywh":
        values = np.hstack([values[:, :2] - values[:, 2:] / 2, values[:, 2:]])
    return from_xywh(values) if layout.endswith("wh") else from_xyxy(values)


def in_stated_layout(
    values: np.ndarray, modes: Sequence[str], default: BoxFormat, location: str
) -> tuple[BoxFormat, np.ndarray]:
    """The layout that the rows state, and their values. Rows that differ in it all become corners."""
    layouts = {}
    for mode in dict.fromkeys(modes):
        key = re.sub(r"^boxmode|(abs|rel)$", "", re.sub(r"[\W_]", "", mode.lower()))
        if key in ("4", "xywha", "xywhr"):
            raise rotated_boxes(location, f"its box mode is {mode}")
        if key and key not in _STATED:
            raise InputError(f"{location}: the box mode '{mode}' is not known. Use xyxy, xywh or cxcywh.")
        layouts[mode] = _STATED.get(key, default)
    if len(set(layouts.values())) <= 1:
        return next(iter(layouts.values()), default), values
    corners = np.empty_like(values)
    stated = np.array([layouts[mode] for mode in modes])
    for layout in set(layouts.values()):
        corners[stated == layout] = to_boxes(values[stated == layout], layout)[0]
    return "xyxy", corners


def rotated_boxes(location: str, evidence: str) -> InputError:
    """Tools differ in an angle's unit, direction and pivot, so none is assumed."""
    return InputError(
        f"{location}: its boxes are rotated ({evidence}), and here upright boxes are scored. Start a pool "
        "with --shape rotated, or give the upright boxes around them."
    )


class Resizing(NamedTuple):
    """How an image became a model's input.

    ``stretch`` fills the input. ``letterbox`` fits the image into it and centres it. ``longest`` and
    ``shortest`` scale that side of the image to the size, and leave it in the top left corner.
    """

    kind: str
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> "Resizing":
        found = re.fullmatch(r"([a-z]+):([1-9][0-9]{0,5})(?:x([1-9][0-9]{0,5}))?", text.strip().lower())
        if not found or found[1] not in RESIZING_KINDS or (found[3] and found[1] in ("longest", "shortest")):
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
        target = np.array([self.width, self.height], float)
        images = np.where(image_sizes > 0, image_sizes, 1)
        gain = target / images
        if self.kind != "stretch":
            gain = (np.max if self.kind == "shortest" else np.min)(gain, axis=1, keepdims=True) * np.ones(2)
        padding = (target - images * gain) / 2 if self.kind == "letterbox" else np.zeros_like(gain)
        frame = images * gain if self.kind == "shortest" else np.broadcast_to(target, gain.shape)
        boxes, sizes = to_boxes(values, layout, frame if normalized else None)
        return (boxes - np.tile(padding, 2)) / np.tile(gain, 2), sizes / gain
