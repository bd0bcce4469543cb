"""What a box's four numbers can mean."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..data.boxes import from_xywh, from_xyxy
from ..data.names import ImageIndex
from .rows import Size

LAYOUT_WORDS = {
    "xywh": "x, y, width, height",
    "xyxy": "corners",
    "cxcywh": "centre and size",
    "yxyx": "corners with y first",
}


def looks_normalized(values: np.ndarray) -> bool:
    """Whether coordinates are shares of the image's size. A few boxes may reach far past its edge."""
    return len(values) > 0 and bool(values.any()) and float(np.mean(np.abs(values).max(axis=1) <= 2)) >= 0.9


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


def sizes_of(images: Sequence[str], *tables: Mapping[str, Size]) -> np.ndarray:
    """(images, 2) width and height from the first table that has the image; 0 where none has."""
    sizes = np.zeros((len(images), 2))
    for table in filter(None, reversed(tables)):
        found = ImageIndex(list(table), list(table)).find_all(images)
        sizes[found >= 0] = np.array(list(table.values()), float)[found[found >= 0]]
    return sizes
