"""Consensus fusion of a batch: list its edges, then join and fuse the groups."""

from collections.abc import Iterator

import numpy as np

from ..data.errors import InputError
from ..data.limits import OVERLAPS
from ..kernels.overlap import new_box_index
from ..kernels.sorting import sorting_room
from ._consensus import drop_small_groups, fuse_groups, new_groups
from ._edges import Edges, find_edges
from ._gather import Batch, Trace

# To begin with there is room for this many edges, or for this many per box of the largest cell.
_USUAL_EDGES, _USUAL_EDGES_PER_BOX = 2**16, 8


class TooManyOverlaps(InputError):
    """One cell has more edges than ``OVERLAPS`` allows."""


def edge_lists(batch: Batch, largest: int, threshold: float) -> Iterator[tuple[int, int, Edges]]:
    """The batch's edges, some cells at a time: the first cell, the one after the last, and their edges, which
    lie in scratch memory. No cell has more than ``largest`` boxes."""
    cell, limit, index = 0, OVERLAPS.value, new_box_index(largest)
    room = max(_USUAL_EDGES_PER_BOX * largest, min(_USUAL_EDGES, limit))
    while cell < len(batch.voters):
        out, first = Edges(*sorting_room(room)), cell
        cell, n, needed = find_edges(batch, first, threshold, index, out)
        if cell > first:
            yield first, cell, Edges(out.iou[:n], out.ends[:n])
        elif needed > limit:
            raise TooManyOverlaps(
                f"{needed:,} pairs of boxes overlap in one image and class, and consensus joins at most "
                f"{limit:,}. Run NMS on the members' output, leave out weak boxes with --floors, "
                f"use --fusion wbf, or raise {OVERLAPS.variable}."
            )
        else:
            # A later cell may need more still. Doubling keeps the number of restarts low.
            room = max(needed + largest, min(2 * room, limit))


def fuse_by_consensus(
    batch: Batch, largest: int, threshold: float, quorum: int | None, trace: Trace | None
) -> None:
    """A ``quorum`` of None asks for the paper's form, in which a group needs half of the members."""
    groups, paper_iou = new_groups(len(batch.scores)), threshold if quorum is None else None
    for first, last, edges in edge_lists(batch, largest, threshold):
        fuse_groups(batch, batch.offsets[first], batch.offsets[last], edges.ends, paper_iou, groups)
    if quorum != 1 or trace is not None:
        quorums = (batch.voters + 1) // 2 if quorum is None else np.minimum(batch.voters, quorum)
        drop_small_groups(batch, groups, quorums, trace)
