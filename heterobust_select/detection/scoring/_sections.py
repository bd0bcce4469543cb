"""Fusing and matching a team in one call, so that its boxes stay in the processor's cache between the two,
and threads need not take turns at the interpreter."""

import numpy as np

from ...kernels.compiling import kernel
from ..fusion.gather import Batch, Stack, TeamCells
from ..fusion.pair_cache import SECTION, PairEdges, SectionRoom, fuse_section
from ..metrics.matching import Matcher, Outcome, match_cells


@kernel
def fuse_and_match(
    stack: Stack, choice: TeamCells, edges: PairEdges, spans: np.ndarray, room: SectionRoom, matcher: Matcher,
    no_sizes: np.ndarray, scores: np.ndarray, offsets: np.ndarray, out: Outcome,
) -> None:  # fmt: skip
    """Cell c's fused boxes become rows ``offsets[c]:offsets[c + 1]`` of ``scores`` and ``out``."""
    cells, (boxes, _, member, firsts, own_offsets, voters) = choice.cells, room.batch
    offsets[0] = end = 0
    while end < len(cells):
        start, row = end, offsets[end]
        while end < len(cells) and cells[end] // SECTION == cells[start] // SECTION:
            end += 1
        section = TeamCells(choice.models, choice.weights, choice.floors, cells[start:end])
        batch = Batch(boxes, scores[row:], member, firsts, own_offsets, voters)
        fuse_section(stack, section, edges, room.lists, room.groups, batch)
        outcome = Outcome(out.hit[row:], out.ignored[row:], out.found_by, out.found_iou)
        match_cells(batch.boxes, no_sizes, batch.scores, batch.offsets, spans[start:end], matcher, outcome)
        for c in range(start, end):
            offsets[c + 1] = row + batch.offsets[c + 1 - start]
