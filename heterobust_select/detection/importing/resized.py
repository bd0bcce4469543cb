"""Whether a file's boxes fit the truth better as pixels of the model's resized input."""

from functools import cache
from typing import get_args

import numpy as np

from ...data.options import BoxFormat
from ..data import BoxTruth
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


def better_resizing(read: BoxReading, truth: BoxTruth) -> Resizing | None:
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
    as_read = max(unresized, key=np.count_nonzero)

    def undone(layout: str, resizing: Resizing) -> np.ndarray:
        return resizing.undo(values, layout, read.normalized, sizes)[0]

    @cache
    def total_iou(entry: tuple[str, Resizing]) -> float:
        return float(sample.best_ious(undone(*entry), pairs).sum())

    extents = {layout: np.quantile(to_boxes(values, layout)[0][:, 2:], 0.99, axis=0) for layout in layouts}
    tried = ((layout, way) for layout in layouts for way in _candidates(extents[layout], read.normalized))
    layout, best = max(tried, key=total_iou)
    if not sign_test([as_read, hits(undone(layout, best))], 1, _FLOOR).chosen:
        return None
    # Boxes seldom reach the input's very edge, so the right size may be some strides away.
    while not read.normalized:
        closest = max([best, *_neighbours(best)], key=lambda way: total_iou((layout, way)))
        if closest == best:
            break
        best = closest
    return best


def _neighbours(resizing: Resizing) -> list[Resizing]:
    kind, width, height = resizing
    steps = [(1, 1), (1, 0), (0, 1)] if width != height else [(1, 1)]
    sides = [(width + sign * _STRIDE * x, height + sign * _STRIDE * y) for x, y in steps for sign in (1, -1)]
    return [Resizing(kind, w, h) for w, h in sides if min(w, h) > 0]
