"""The overlaps of masks or rotated boxes, found once and then looked up.

Kernels work out the overlaps of upright boxes as they go. One that serves both takes ``known``, and for None
is compiled without the code that looks it up.
"""

from typing import NamedTuple

import numpy as np

from ...kernels.compiling import helper, kernel, unsigned
from ..shapes.outlines import Outlines
from .overlap import (
    Box,
    BoxIndex,
    area,
    box_at,
    clear,
    find_overlaps,
    intersection,
    iou,
    low,
    new_box_index,
    put,
)

#: Outlines overlap only where the boxes around them do, however slightly.
_TOUCHING = 1e-12
#: Rounding in a bound must not hide a pair from the exact test.
_SLACK = 1 - 1e-6
_USUAL_PAIRS_PER_ROW = 16


class Known(NamedTuple):
    """Row r of N outlines overlaps ``others[starts[r]:starts[r + 1]]``, which rise. Slight overlaps may be
    left out."""

    starts: np.ndarray
    others: np.ndarray
    shared: np.ndarray  # each pair's intersection
    areas: np.ndarray  # (N,)


class _Extents(NamedTuple):
    boxes: np.ndarray
    areas: np.ndarray


@kernel
def _near_pairs(
    own: _Extents, others: _Extents, crowd: np.ndarray, spans: np.ndarray, least: float, index: BoxIndex,
    out: np.ndarray,
) -> int:  # fmt: skip
    """List, while there is room, the pairs whose boxes and areas allow an IoU of ``least``. Returns how many
    there are. A row's span has the first of its others, their end, and the end of all that are indexed."""
    n, first, last = 0, -1, -1
    for row in range(len(spans)):
        if spans[row, 0] != first or spans[row, 2] != last:
            first, last = spans[row, 0], spans[row, 2]
            clear(index, others.boxes, first, last)
            for other in range(first, last):
                put(index, other - first, box_at(others.boxes, other))
        box, own_area = box_at(own.boxes, row), own.areas[row]
        for k in range(find_overlaps(index, spans[row, 1] - first, box, _TOUCHING)):
            other = unsigned(first + index.found[k])
            most = low(low(own_area, others.areas[other]), intersection(box, box_at(others.boxes, other)))
            union = own_area if crowd[other] else own_area + others.areas[other] - most
            if most > 0 and most >= _SLACK * least * union:
                if n < out.shape[1]:
                    out[0, n], out[1, n] = row, other
                n += 1
    return n


def _pairs(
    own: Outlines, others: Outlines, crowd: np.ndarray, spans: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, other rows and their intersections, sorted in that order."""
    index = new_box_index(int((spans[:, 2] - spans[:, 0]).max(initial=0)))
    extents = _Extents(own.boxes, own.areas), _Extents(others.boxes, others.areas)
    out = np.empty((2, _USUAL_PAIRS_PER_ROW * len(spans)), np.int64)
    while (n := _near_pairs(*extents, crowd, spans, float(least), index, out)) > out.shape[1]:
        out = np.empty((2, n), np.int64)
    rows, other_rows = out[:, :n].copy()
    return rows, other_rows, own.shared_areas(rows, others, other_rows)


def overlaps_with(
    own: Outlines, objects: Outlines, crowd: np.ndarray, spans: np.ndarray, least: float
) -> Known:
    """Each row's overlaps with ``objects[spans[row, 0]:spans[row, 1]]``, from an IoU of ``least`` on."""
    rows, others, shared = _pairs(own, objects, crowd, spans[:, [0, 1, 1]].copy(), least)
    rows, others, shared = (column[shared > 0] for column in (rows, others, shared))
    return Known(np.searchsorted(rows, np.arange(len(spans) + 1)), others, shared, own.areas)


class Pairs(NamedTuple):
    """Overlapping rows of one column of outlines."""

    later: np.ndarray
    earlier: np.ndarray
    shared: np.ndarray
    iou: np.ndarray

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(*(column[rows] for column in self))


def pairs_within(outlines: Outlines, keys: np.ndarray, least: float) -> Pairs:
    """The rows that have one key and an IoU of at least ``least``. ``keys`` rise."""
    firsts, lasts = (np.searchsorted(keys, keys, side) for side in ("left", "right"))
    spans = np.column_stack([firsts, np.arange(len(keys)), lasts])
    later, earlier, shared = _pairs(outlines, outlines, np.zeros(len(keys), bool), spans, least)
    ious = shared / (outlines.areas[later] + outlines.areas[earlier] - shared)
    return Pairs(later, earlier, shared, ious).take(np.flatnonzero(ious >= least))


def overlaps_within(outlines: Outlines, keys: np.ndarray, least: float) -> Known:
    """``pairs_within`` in both directions, and each row with itself."""
    later, earlier, shared, _ = pairs_within(outlines, keys, least)
    own = np.flatnonzero(outlines.areas > 0)
    rows = np.concatenate([later, own, earlier])
    order = np.argsort(rows, kind="stable")
    return Known(
        np.searchsorted(rows[order], np.arange(len(keys) + 1)),
        np.concatenate([earlier, own, later])[order],
        np.concatenate([shared, outlines.areas[own], shared])[order],
        outlines.areas,
    )


@helper
def find_neighbours(
    known: Known | None, row: int, index: BoxIndex, start: int, end: int, box: Box, threshold: float
) -> int:
    """``find_overlaps`` for a row and its box. The index holds rows ``start:end``."""
    if known is None:
        return find_overlaps(index, end - start, box, threshold)
    first = known.starts[row]
    for k in range(known.starts[row + 1] - first):
        index.found[k] = known.others[unsigned(first + k)] - start
    return known.starts[row + 1] - first


@helper
def shared_area(known: Known | None, a: int, b: int, box: Box, other_box: Box) -> float:
    """Of rows a and b, which have these boxes."""
    if known is None:
        return intersection(box, other_box)
    at, end = known.starts[a], known.starts[a + 1]
    last = end
    while at < end:
        middle = (at + end) >> 1
        at, end = (middle + 1, end) if known.others[unsigned(middle)] < b else (at, middle)
    return known.shared[unsigned(at)] if at < last and known.others[unsigned(at)] == b else 0.0


@helper
def own_area(known: Known | None, row: int, box: Box) -> float:
    if known is None:
        return area(box)
    return known.areas[row]


@helper
def iou_of(known: Known | None, a: int, b: int, box: Box, other_box: Box) -> float:
    if known is None:
        return iou(box, other_box)
    shared = shared_area(known, a, b, box, other_box)
    return shared / (known.areas[a] + known.areas[b] - shared) if shared > 0 else 0.0
