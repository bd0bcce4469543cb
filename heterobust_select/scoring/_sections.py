"""Fusing and matching a team in one call, so that its boxes stay in the processor's cache between the two,
and threads need not take turns at the interpreter."""

import numpy as np

from ..fusion.methods import Batch, Choice, Stack
from ..fusion.pair_cache import SECTION, PairEdges, SectionRoom, fuse_section
from ..kernels.compiling import kernel
from ..metrics.evaluator import Matcher, Outcome, match_cells


@kernel
def fuse_and_match(
    stack: Stack, choice: Choice, edges: PairEdges, spans: np.ndarray, room: SectionRoom, matcher: Matcher,
    no_sizes: np.ndarray, scores: np.ndarray, offsets: np.ndarray, out: Outcome,
) -> None:  # fmt: skip
    """Cell c's fused boxes become rows ``offsets[c]:offsets[c + 1]`` of ``scores`` and ``out``."""
    cells, (boxes, _, member, firsts, own_offsets, voters) = choice.cells, room.batch
    offsets[0] = end = 0
    while end < len(cells):
        start, row = end, offsets[end]
        while end < len(cells) and cells[end] // SECTION == cells[start] // SECTION:
            end += 1
        section = Choice(choice.models, choice.weights, choice.floors, cells[start:end])
        batch = Batch(boxes, scores[row:], member, firsts, own_offsets, voters)
        fuse_section(stack, section, edges, room.lists, room.groups, batch)
        outcome = Outcome(out.hit[row:], out.ignored[row:], out.found_by, out.found_iou)
        match_cells(batch.boxes, no_sizes, batch.scores, batch.offsets, spans[start:end], matcher, outcome)
        for c in range(start, end):
            offsets[c + 1] = row + batch.offsets[c + 1 - start]
