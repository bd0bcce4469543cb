"""Weighted boxes fusion (Solovyev, Wang and Gabruseva, 2021), with average confidence."""

import numpy as np

from ...kernels.compiling import helper, kernel
from ..metrics.overlap import Box, BoxIndex, box_at, clear, find_overlaps, iou, put, set_box, stored
from .gather import Batch, Trace

#: Columns of a row of running sums, after the four of the score-weighted corners.
SUMMED_SCORE, COUNT, SUMS = 4, 5, 6


@helper
def start_sum(sums: np.ndarray, slot: int, box: Box, score: float) -> None:
    set_box(sums, slot, (score * box[0], score * box[1], score * box[2], score * box[3]))
    sums[np.uint64(slot), SUMMED_SCORE], sums[np.uint64(slot), COUNT] = score, 1.0


@helper
def add_to_sum(sums: np.ndarray, slot: int, box: Box, score: float) -> None:
    s = np.uint64(slot)
    for side in range(4):
        sums[s, side] += score * box[side]
    sums[s, SUMMED_SCORE] += score
    sums[s, COUNT] += 1.0


@helper
def mean_box(sums: np.ndarray, slot: int, fallback: Box) -> Box:
    """The score-weighted mean, or ``fallback`` if all scores are 0."""
    total, (x1, y1, x2, y2) = sums[np.uint64(slot), SUMMED_SCORE], box_at(sums, slot)
    return (x1 / total, y1 / total, x2 / total, y2 / total) if total > 0 else fallback


@kernel
def wbf(batch: Batch, threshold: float, index: BoxIndex, sums: np.ndarray, trace: Trace | None) -> None:
    """Each box, strongest first, joins the cluster whose mean it overlaps most, or starts one."""
    end = written = 0
    for cell in range(len(batch.voters)):
        start, end = end, batch.offsets[cell + 1]
        clear(index, batch.boxes, start, end)
        clusters = 0
        for row in range(start, end):
            box, score = box_at(batch.boxes, row), batch.scores[np.uint64(row)]
            best, most = -1, threshold
            for k in range(find_overlaps(index, clusters, box, threshold)):
                overlap = iou(stored(index, index.found[k]), box)
                best = index.found[k] if overlap > most else best
                most = overlap if overlap > most else most
            if trace is not None:
                trace.averaged[row] = written + (clusters if best < 0 else best)
            if best < 0:
                start_sum(sums, clusters, box, score)
                put(index, clusters, box)
                clusters += 1
            else:
                add_to_sum(sums, best, box, score)
                put(index, best, mean_box(sums, best, stored(index, best)))
        for slot in range(clusters):
            boxes = sums[slot, COUNT]
            set_box(batch.boxes, written, stored(index, slot))
            batch.scores[np.uint64(written)] = sums[slot, SUMMED_SCORE] * (
                min(boxes, batch.voters[cell]) / boxes
            )
            written += 1
        batch.offsets[cell + 1] = written
