"""Non-maximum suppression, hard and soft."""

import numpy as np

from ..data.kernels import kernel
from ..metrics._overlap import Shelf, box_at, clear, iou, put, search, set_box, stored
from ._gather import Batch

#: Gaussian soft-NMS (Bodla et al., 2017): its sigma, and the score at which a box is dropped.
SIGMA, FLOOR = 0.5, 0.001


@kernel
def nms(batch: Batch, threshold: float, shelf: Shelf) -> None:
    """Keep each box, strongest first, unless its IoU with a kept one is above the threshold."""
    end = written = 0
    for cell in range(len(batch.voters)):
        start, end = end, batch.offsets[cell + 1]
        clear(shelf, batch.boxes, start, end)
        kept = 0
        for row in range(start, end):
            box, covered = box_at(batch.boxes, row), False
            for k in range(search(shelf, kept, box, threshold)):
                covered |= iou(stored(shelf, shelf.found[k]), box) > threshold
            if not covered:
                put(shelf, kept, box)
                set_box(batch.boxes, written, box)
                batch.scores[written] = batch.scores[row]
                kept += 1
                written += 1
        batch.offsets[cell + 1] = written


@kernel
def soft_nms(batch: Batch, shelf: Shelf, left: np.ndarray) -> None:
    """Keep the strongest box that is left, and scale the others' scores by exp(-IoU² / sigma)."""
    end = written = 0
    for cell in range(len(batch.voters)):
        start, end = end, batch.offsets[cell + 1]
        n = end - start
        clear(shelf, batch.boxes, start, end)
        for slot in range(n):
            put(shelf, slot, box_at(batch.boxes, start + slot))
            left[slot] = batch.scores[start + slot]
        for _ in range(n):
            best, top = -1, FLOOR
            for slot in range(n):
                if left[slot] > top:
                    best, top = slot, left[slot]
            if best < 0:
                break
            box, left[best] = stored(shelf, best), 0.0
            set_box(batch.boxes, written, box)
            batch.scores[written] = top
            written += 1
            for k in range(search(shelf, n, box, 0.0)):
                slot = shelf.found[k]
                if left[slot] > FLOOR:
                    left[slot] *= np.exp(-(iou(stored(shelf, slot), box) ** 2) / SIGMA)
        batch.offsets[cell + 1] = written
