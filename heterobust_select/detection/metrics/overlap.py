"""Finding the boxes that overlap a given box. Matching and every fusion go through this.

A ``BoxIndex`` holds the boxes of one cell (one image and class). Usually they are simply all compared,
several to an instruction. A crowded cell is cut into strips along each axis, and each strip keeps a
bitset of the boxes that reach into it, so a search looks only at boxes found in both of its strips.
"""

from typing import NamedTuple

import numpy as np

from ...kernels.compiling import helper, scratch, unsigned
from ...kernels.intrinsics import LANES, lowest_bit, overlap_bits

Box = tuple[float, float, float, float]

CROWDED = 512
_STRIPS = 128
# Searches are a little generous, so that rounding here never hides a pair from the exact test.
_SLACK = 1 - 1e-6


class BoxIndex(NamedTuple):
    """Scratch memory for up to N boxes."""

    sides: np.ndarray  # groups of LANES boxes: a row each of x1, y1, x2, y2 and area
    strips: np.ndarray  # (2, strips + 1, N / 64) bitsets; a search works in the last
    frame: np.ndarray  # (5,) origin and strips per pixel on each axis; words per bitset, 0 if not crowded
    found: np.ndarray  # (N + 1,) the result of the last search


def new_box_index(capacity: int) -> BoxIndex:
    return BoxIndex(
        scratch("index.sides", np.float64, 5 * (capacity + LANES)),
        scratch("index.strips", np.int64, 2, _STRIPS + 1, capacity // 64 + 1),
        scratch("index.frame", np.float64, 5),
        scratch("index.found", np.int64, capacity + 1),
    )


@helper
def box_at(boxes: np.ndarray, row: int) -> Box:
    r = unsigned(row)
    return boxes[r, 0], boxes[r, 1], boxes[r, 2], boxes[r, 3]


@helper
def set_box(boxes: np.ndarray, row: int, box: Box) -> None:
    r = unsigned(row)
    boxes[r, 0], boxes[r, 1], boxes[r, 2], boxes[r, 3] = box


@helper
def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


@helper
def low(a: float, b: float) -> float:
    """``min`` in one instruction: it does not look for NaN."""
    return a if a < b else b


@helper
def high(a: float, b: float) -> float:
    return a if a > b else b


@helper
def intersection(a: Box, b: Box) -> float:
    width = low(a[2], b[2]) - high(a[0], b[0])
    height = low(a[3], b[3]) - high(a[1], b[1])
    return high(width, 0.0) * high(height, 0.0)


@helper
def iou(a: Box, b: Box) -> float:
    shared = intersection(a, b)
    return shared / high(area(a) + area(b) - shared, 5e-324)


@helper
def clear(index: BoxIndex, boxes: np.ndarray, start: int, end: int) -> None:
    """Empty the index, and size its strips for ``boxes[start:end]``."""
    words = (end - start + 63) // 64 if end - start > CROWDED else 0
    index.frame[4] = words
    for axis in range(2 if words else 0):
        first, last = np.inf, -np.inf
        for row in range(start, end):
            first, last = low(first, boxes[row, axis]), high(last, boxes[row, axis + 2])
        index.frame[axis] = first
        index.frame[axis + 2] = _STRIPS / high(last - first, 1e-9)
        for strip in range(_STRIPS):
            for word in range(words):
                index.strips[axis, strip, word] = 0


@helper
def _strip(index: BoxIndex, axis: int, at: float) -> int:
    return int(low(high((at - index.frame[axis]) * index.frame[axis + 2], 0.0), _STRIPS - 1.0))


@helper
def _offset(slot: int) -> int:
    """Where a slot's x1 is. The mask tells the compiler that no index counts from the end."""
    slot &= 0xFFFF_FFFF
    return slot // LANES * 5 * LANES + slot % LANES


@helper
def put(index: BoxIndex, slot: int, box: Box) -> None:
    """Store a box, or move the one in this slot. Old strips keep their bit, which only costs a comparison."""
    sides, at = index.sides, _offset(slot)
    sides[at], sides[at + LANES], sides[at + 2 * LANES], sides[at + 3 * LANES] = box
    sides[at + 4 * LANES] = area(box)
    if index.frame[4]:
        for axis in range(2):
            for strip in range(_strip(index, axis, box[axis]), _strip(index, axis, box[axis + 2]) + 1):
                index.strips[axis, strip, slot >> 6] |= 1 << (slot & 63)


@helper
def stored(index: BoxIndex, slot: int) -> Box:
    sides, at = index.sides, _offset(slot)
    return sides[at], sides[at + LANES], sides[at + 2 * LANES], sides[at + 3 * LANES]


@helper
def disregard_area(index: BoxIndex, slot: int) -> None:
    """Let searches find this box however large it is."""
    index.sides[_offset(slot) + 4 * LANES] = 0.0


@helper
def _middle_strips(index: BoxIndex, axis: int, box: Box, threshold: float) -> tuple[int, int]:
    """The strips of the box's middle part, which whatever covers ``threshold`` of its side must touch."""
    margin = low(threshold * _SLACK, 0.5) * (box[axis + 2] - box[axis])
    a, b = _strip(index, axis, box[axis] + margin), _strip(index, axis, box[axis + 2] - margin)
    return min(a, b), max(a, b) + 1


@helper
def _append_found(index: BoxIndex, n: int, word: int, bits: int, slots: int) -> int:
    """Add a word's set bits to the ``n`` slots found so far."""
    bits &= (2 << (min(slots - 64 * word, 64) - 1)) - 1
    while bits:
        index.found[unsigned(n)] = 64 * word + lowest_bit(bits)
        bits &= bits - 1
        n += 1
    return n


@helper
def _share_of_areas(threshold: float) -> float:
    """IoU >= t is intersection >= t / (1 + t) * (sum of the areas): no division per pair."""
    return _SLACK * threshold / (1 + threshold)


@helper
def find_overlaps(index: BoxIndex, slots: int, box: Box, threshold: float) -> int:
    """List in ``index.found``, rising, the first ``slots`` slots whose IoU with ``box`` may reach
    ``threshold``. Returns how many there are."""
    share = _share_of_areas(threshold)
    own, n, words = share * area(box), 0, (slots + 63) >> 6
    if not index.frame[4]:
        for word in range(words):
            bits = 0
            for group in range((min(slots - 64 * word, 64) + LANES - 1) // LANES):
                bits |= overlap_bits(index.sides, 64 // LANES * word + group, box, share, own) << (
                    LANES * group
                )
            n = _append_found(index, n, word, bits, slots)
        return n

    for axis in range(2):
        hints, (first, last) = index.strips[axis, _STRIPS], _middle_strips(index, axis, box, threshold)
        for word in range(words):
            hints[word] = index.strips[axis, unsigned(first), word]
        for strip in range(first + 1, last):
            for word in range(words):
                hints[word] |= index.strips[axis, unsigned(strip), word]
    for word in range(words):
        hinted, bits = index.strips[0, _STRIPS, word] & index.strips[1, _STRIPS, word], 0
        if hinted:
            while hinted:
                lane = lowest_bit(hinted) // LANES * LANES
                bits |= overlap_bits(index.sides, (64 * word + lane) // LANES, box, share, own) << lane
                hinted &= ~((2**LANES - 1) << lane)
            n = _append_found(index, n, word, bits, slots)
    return n


@helper
def may_overlap(index: BoxIndex, slots: int, box: Box, threshold: float) -> bool:
    """True if ``find_overlaps`` would find anything, and always in a crowded cell."""
    if index.frame[4]:
        return True
    share, bits = _share_of_areas(threshold), 0
    for group in range(slots // LANES):
        bits |= overlap_bits(index.sides, group, box, share, share * area(box))
    last = overlap_bits(index.sides, slots // LANES, box, share, share * area(box))
    return (bits | last & (1 << slots % LANES) - 1) != 0
