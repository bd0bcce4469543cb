"""What a box's four numbers can mean."""

import re
from collections.abc import Sequence

import numpy as np

from ...data.errors import InputError
from ...data.options import BoxFormat
from ...files.notes import rotated_boxes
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
    for mode in set(modes):
        key = re.sub(r"^boxmode|(abs|rel)$", "", re.sub(r"[\W_]", "", mode.lower()))
        if key in ("4", "xywha", "xywhr"):
            raise rotated_boxes(location, f"its box mode is {mode}")
        if key and key not in _STATED:
            raise InputError(f"{location}: the box mode '{mode}' is not known. Use xyxy, xywh or cxcywh.")
        layouts[mode] = _STATED.get(key, default)
    if len(set(layouts.values())) <= 1:
        return next(iter(layouts.values()), default), values
    corners, stated = np.empty_like(values), np.array([layouts[mode] for mode in modes])
    for layout in set(layouts.values()):
        corners[stated == layout] = to_boxes(values[stated == layout], layout)[0]
    return "xyxy", corners
