"""The edges of consensus fusion: pairs of boxes of different members that overlap enough.

A batch's edges are listed cell by cell, and by falling IoU within a cell. Among equal IoUs, the edge with the
smaller ``ends`` comes first.
"""

from typing import NamedTuple

import numpy as np

from ..kernels.compiling import kernel, signed, unsigned
from ..kernels.overlap import BoxIndex, box_at, clear, find_overlaps, iou, put, stored
from ..kernels.sorting import SORT_ROOM, sort_falling
from ._gather import Batch


class Edges(NamedTuple):
    iou: np.ndarray
    ends: np.ndarray  # the later box's row in the upper 32 bits, and the earlier one's in the lower


@kernel
def find_edges(
    batch: Batch, cell: int, threshold: float, index: BoxIndex, out: Edges
) -> tuple[int, int, int]:
    """List the edges from ``cell`` on, until ``out`` is full. Returns the first cell that is not listed, the
    number of edges that are, and the number in that cell."""
    listed = 0
    while cell < len(batch.voters):
        start, end, n = batch.offsets[cell], batch.offsets[cell + 1], 0
        if end - start > 1 and batch.member[start] != batch.member[end - 1]:
            clear(index, batch.boxes, start, end)
            others = 0  # the boxes of earlier members
            for slot in range(end - start):
                box, member = box_at(batch.boxes, start + slot), batch.member[unsigned(start + slot)]
                others = others if member == batch.member[unsigned(start + others)] else slot
                near = find_overlaps(index, others, box, threshold)
                put(index, slot, box)
                if listed + SORT_ROOM * (n + near) > len(out.ends):
                    n += near
                    continue
                for k in range(near):
                    overlap, at = iou(stored(index, index.found[k]), box), unsigned(listed + n)
                    if overlap >= threshold:
                        out.iou[at], out.ends[at] = overlap, (start + slot) << 32 | (start + index.found[k])
                        n += 1
            if listed + SORT_ROOM * n > len(out.ends):
                return cell, listed, n
            sort_falling(out.iou[listed:], out.ends[listed:], signed(n))
        cell, listed = cell + 1, listed + n
    return cell, listed, 0
