"""Whether a file's boxes fit the truth better as pixels of the model's resized input."""

from typing import get_args

import numpy as np

from ..data.reading import BoxFormat
from ..data.truth import Truth
from ..formats.layouts import to_boxes
from ..formats.resizing import KINDS, Resizing
from .agreement import TruthSample, sign_test
from .infer_boxes import BoxReading

#: Input sizes in common use. The file's own largest coordinates are tried too.
_SIDES = (
    224,
    256,
    300,
    320,
    384,
    416,
    448,
    480,
    512,
    576,
    608,
    640,
    672,
    768,
    800,
    896,
    960,
    1024,
    1280,
    1536,
)
#: Networks take inputs whose sides are multiples of this.
_STRIDE = 32
_BOXES = 300
#: A small change of scale leaves boxes on their objects at the first IoU, so a stricter one is tested too.
_IOUS = (0.5, 0.8)
#: The share of tests that a reading must pass to be believed.
_FLOOR = 0.2


def _candidates(extent: np.ndarray, normalized: bool) -> list[Resizing]:
    """The resizings under which boxes that reach to ``extent``, in x and y, would roughly fill the input."""
    if normalized:  # only the padding matters, not the size
        return [Resizing(kind, 640, 640) for kind in ("letterbox", "longest")]
    reach = extent.max()
    width, height = (max(_STRIDE, _STRIDE * round(side / _STRIDE)) for side in extent.tolist())
    sides = {max(width, height), *(side for side in _SIDES if 0.85 * reach <= side <= 1.3 * reach)}
    return [
        *(Resizing(kind, side, side) for side in sorted(sides) for kind in KINDS if kind != "shortest"),
        *(Resizing("shortest", side, side) for side in _SIDES if 0.5 * reach <= side <= reach),
        *(Resizing(kind, width, height) for kind in ("stretch", "letterbox")),
    ]


def better_resizing(read: BoxReading, truth: Truth) -> Resizing | None:
    """A resizing whose undoing puts clearly more of the top-scored boxes on objects, if there is one."""
    rows, sample = read.rows, TruthSample(truth)
    image = np.where(read.sizes.all(axis=1), read.found, -1)[rows.image]
    top = sample.sample(rows.scores, image)[:_BOXES]
    if rows.from_masks or truth.is_normalized or not len(top):
        return None
    values, sizes, pairs = rows.values[top], read.sizes[rows.image[top]], sample.pairs(image[top])

    def hits(boxes: np.ndarray) -> np.ndarray:
        return (sample.best_ious(boxes, pairs)[:, None] >= _IOUS).ravel()

    as_read = hits(read.boxes(top))
    # Where hardly a box fits, the layout could not be judged either.
    layouts = get_args(BoxFormat) if as_read.mean() < _FLOOR else (read.layout,)
    unresized = (hits(read._replace(layout=layout).boxes(top)) for layout in layouts)
    as_read, tried = max(unresized, key=np.count_nonzero), []
    for layout in layouts:
        extent = np.quantile(to_boxes(values, layout)[0][:, 2:], 0.99, axis=0)
        for resizing in _candidates(extent, read.normalized):
            tried.append((resizing, resizing.undo(values, layout, read.normalized, sizes)[0]))
    # The highest total IoU tells the right size from its neighbours.
    resizing, boxes = max(tried, key=lambda entry: sample.best_ious(entry[1], pairs).sum())
    return resizing if sign_test([as_read, hits(boxes)], 1, _FLOOR).chosen else None
