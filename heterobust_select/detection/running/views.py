"""Detections under a view: from what each pass found, to one image's."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from ...data.views import Pass
from ..data import ImageBoxes, is_solid
from ..shapes.outlines import check_size, join_outlines
from ..team.outputs import ModelOutput

Found = TypeVar("Found", ImageBoxes, ModelOutput)
#: A box that ends within this many pixels of a tile's inner border is cut by it. In a larger tile than the
#: usual input the margin grows, since the model places a box no better than a pixel of its input.
_MARGIN, _USUAL_INPUT = 3.0, 640
#: Boxes of one class from two tiles are one object if their IoU is above this.
_REPEAT_IOU = 0.6


def gather(found: Sequence[Found], passes: Sequence[Pass]) -> Found:
    """Each pass's detections where they lie in the image, less those that are cut and the repeats."""
    parts = [_placed(own, one) for own, one in zip(found, passes, strict=True)]
    if len(parts) == 1:
        return parts[0]
    # A pass that found nothing does not say of which type its labels are.
    seen = [i for i, part in enumerate(parts) if len(part.scores)] or [0]
    joined = _joined([parts[i] for i in seen])
    tile = np.repeat(np.arange(len(seen)), [len(parts[i].scores) for i in seen])
    windows = np.array([passes[i].shown for i in seen])
    return _taken(joined, _without_repeats(joined, tile, windows))


def _placed(found: Found, one: Pass) -> Found:
    window_size = np.subtract(one.window[2:], one.window[:2])
    check_size(found.outlines, np.abs(window_size @ one.matrix[:, :2]).tolist(), "The model, under a view")
    placed = _with_placed_boxes(found, one)
    if placed.outlines is None:
        return placed
    outlines = placed.outlines.transformed(one.matrix, one.image_size)
    return placed._replace(boxes=outlines.boxes, outlines=outlines)


def _with_placed_boxes(found: Found, one: Pass) -> Found:
    corners = one.in_image(found.boxes.reshape(-1, 2, 2))
    # A mirrored axis swaps a box's ends. Sorting them would also mend an inverted box, which must stay so.
    is_mirrored = one.matrix[:, :2].sum(axis=1) < 0
    boxes = np.where(is_mirrored, corners[:, ::-1], corners).reshape(-1, 4)
    image = (0, 0, *one.image_size)
    if one.window == image:
        return found._replace(boxes=boxes)
    shown = np.array(one.shown)
    margin = _MARGIN * max(1, *((shown[2:] - shown[:2]) / _USUAL_INPUT))
    gaps = (boxes - shown) * (1, 1, -1, -1)
    is_cut = ((gaps < margin) & (shown != image)).any(axis=1)
    if one.shown != one.window:
        boxes = boxes.clip(0, np.tile(one.image_size, 2))
    return _taken(found._replace(boxes=boxes), np.flatnonzero(~is_cut & is_solid(boxes)))


def _taken(found: Found, rows: np.ndarray) -> Found:
    taken = found._replace(boxes=found.boxes[rows], scores=found.scores[rows], labels=found.labels[rows])
    taken = taken._replace(outlines=found.outlines and found.outlines.take(rows))
    if isinstance(taken, ModelOutput) and taken.names is not None:
        return taken._replace(names=[taken.names[row] for row in rows.tolist()])
    return taken


def _joined(parts: Sequence[Found]) -> Found:
    boxes, scores, labels = (np.concatenate([part[column] for part in parts]) for column in range(3))
    outlines = join_outlines(part.outlines for part in parts)
    joined = parts[0]._replace(boxes=boxes, scores=scores, labels=labels, outlines=outlines)
    if isinstance(joined, ModelOutput) and joined.names is not None:
        return joined._replace(names=[name for part in parts for name in part.names or ()])
    return joined


def _without_repeats(found: Found, tile: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The rows to keep. Strongest first, a box removes its closest match in each other tile.

    Unlike NMS, that never merges two boxes which the model told apart in one picture.
    """
    boxes, scores, labels, outlines = found.boxes, found.scores, found.labels, found.outlines
    rows_of = np.split(np.arange(len(tile)), np.searchsorted(tile, np.arange(1, len(windows))))
    matches: dict[int, list[tuple[float, int]]] = {}
    for i, rows in enumerate(rows_of):
        near = np.flatnonzero(_shared_areas(windows[i : i + 1], windows)[0])
        for others in (rows_of[other] for other in near[near > i]):
            ious = _ious(boxes[rows], boxes[others])
            if outlines:
                first, second = ious.nonzero()
                ious[first, second] = outlines.ious(rows[first], outlines, others[second])
            first, second = np.nonzero((ious > _REPEAT_IOU) & (labels[rows, None] == labels[others]))
            for a, b, iou in zip(
                rows[first].tolist(), others[second].tolist(), ious[first, second], strict=True
            ):
                matches.setdefault(a, []).append((iou, b))
                matches.setdefault(b, []).append((iou, a))
    kept: list[int] = []
    settled: set[int] = set()
    for row in np.argsort(-scores, kind="stable").tolist():
        if row not in settled:
            closest_last: list[int] = [i for _, i in sorted(matches.get(row, ())) if i not in settled]
            settled.update([row, *{tile[other]: other for other in closest_last}.values()])
            kept.append(row)
    return np.array(kept, np.intp)


def _shared_areas(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
    return sides.clip(0).prod(axis=2)


def _ious(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    shared = _shared_areas(boxes, others)
    areas, other_areas = ((own[:, 2:] - own[:, :2]).prod(axis=1) for own in (boxes, others))
    return shared / (areas[:, None] + other_areas - shared)
