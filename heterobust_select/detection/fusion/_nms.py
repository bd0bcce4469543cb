"""Non-maximum suppression, hard and soft."""

import numpy as np

from ...kernels.compiling import helper, kernel
from ..metrics.overlap import BoxIndex, box_at, clear, find_overlaps, iou, put, set_box, stored
from .gather import Batch, Trace

#: Gaussian soft-NMS (Bodla et al., 2017): its sigma, and the score at which a box is dropped.
SIGMA, FLOOR = 0.5, 0.001


@kernel
def nms(batch: Batch, threshold: float, index: BoxIndex, trace: Trace | None) -> None:
    """Keep each box, strongest first, unless its IoU with a kept one is above the threshold."""
    end = written = 0
    for cell in range(len(batch.voters)):
        start, end = end, batch.offsets[cell + 1]
        clear(index, batch.boxes, start, end)
        kept = 0
        for row in range(start, end):
            box, covered = box_at(batch.boxes, row), False
            for k in range(find_overlaps(index, kept, box, threshold)):
                covered |= iou(stored(index, index.found[k]), box) > threshold
            if not covered:
                put(index, kept, box)
                set_box(batch.boxes, written, box)
                batch.scores[written] = batch.scores[row]
                if trace is not None:
                    trace.own[row] = written
                kept += 1
                written += 1
        batch.offsets[cell + 1] = written


@kernel
def suppress_along(
    strong: np.ndarray, weak: np.ndarray, ious: np.ndarray, best: np.ndarray, leader: np.ndarray
) -> None:
    """NMS on known pairs, sorted by the rank of the stronger. Each row begins as its own ``leader``, with a
    ``best`` IoU of 0, and ends with the kept row that it overlaps most."""
    for pair in range(len(ious)):
        if leader[strong[pair]] == strong[pair] and ious[pair] > best[weak[pair]]:
            leader[weak[pair]], best[weak[pair]] = strong[pair], ious[pair]


@helper
def _sink(keys: np.ndarray, slots: np.ndarray, n: int, key: float, slot: int) -> None:
    """Put an entry in the place of a heap's top. Among equal keys, the lower slot comes first."""
    at, child = 0, 1
    while child < n:
        if child + 1 < n and (keys[child + 1], slots[child]) > (keys[child], slots[child + 1]):
            child += 1
        if (key, slots[child]) > (keys[child], slot):
            break
        keys[at], slots[at] = keys[child], slots[child]
        at, child = child, 2 * child + 1
    keys[at], slots[at] = key, slot


@kernel
def soft_nms(
    batch: Batch, index: BoxIndex, left: np.ndarray, keys: np.ndarray, slots: np.ndarray, trace: Trace | None
) -> None:
    """Keep the strongest box that is left, and scale the others' scores by exp(-IoU² / sigma).

    Scores only fall, so a heap entry is brought up to date only when it reaches the top.
    """
    end = written = 0
    for cell in range(len(batch.voters)):
        start, end = end, batch.offsets[cell + 1]
        waiting = n = end - start
        clear(index, batch.boxes, start, end)
        for slot in range(n):
            put(index, slot, box_at(batch.boxes, start + slot))
            keys[slot] = left[slot] = batch.scores[start + slot]
            slots[slot] = slot
        while waiting and keys[0] > FLOOR:
            best = slots[0]
            if left[best] < keys[0]:
                _sink(keys, slots, waiting, left[best], best)
                continue
            box = stored(index, best)
            set_box(batch.boxes, written, box)
            batch.scores[written], left[best] = left[best], 0.0
            if trace is not None:
                trace.own[start + best] = written
            written += 1
            waiting -= 1
            _sink(keys, slots, waiting, keys[waiting], slots[waiting])
            for k in range(find_overlaps(index, n, box, 0.0)):
                slot = index.found[k]
                if left[slot] > FLOOR:
                    left[slot] *= np.exp(-(iou(stored(index, slot), box) ** 2) / SIGMA)
        batch.offsets[cell + 1] = written
