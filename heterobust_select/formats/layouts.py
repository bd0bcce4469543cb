"""What a box's four numbers can mean."""

import numpy as np

from ..data.boxes import from_xywh, from_xyxy

LAYOUT_WORDS = {
    "xywh": "x, y, width, height",
    "xyxy": "corners",
    "cxcywh": "centre and size",
    "yxyx": "corners with y first",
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
