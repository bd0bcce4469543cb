"""Learned fusion: group the members' boxes, refine each group's box, and re-score. docs/method.md
defines it, and ``fitting.learn`` fits it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..apply import NO_ROW, CellBoxes, FusedCells
from ._groups import LOWEST_SCORE
from .candidates import BLOCK_BOXES, Block, image_blocks, take_rows
from .network import Network, chance, log_odds
from .record import LearnedRecord


class FusedBlock(NamedTuple):
    """N output boxes of a block, by cell."""

    cell: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    group: np.ndarray  # among the block's groups
    row: np.ndarray  # among the block's inputs; NO_ROW for a fused box


class LearnedFusion:
    """Applies a ``LearnedRecord``. Safe to share between threads."""

    def __init__(self, record: LearnedRecord) -> None:
        self.record = record
        self._refinement = Network(record.refinement) if record.refinement else None
        self._rescoring = Network(record.rescoring) if record.rescoring else None

    def __reduce__(self) -> tuple[type, tuple[LearnedRecord]]:
        return LearnedFusion, (self.record,)

    def fuse(self, members: Sequence[CellBoxes], weights: np.ndarray, floors: np.ndarray) -> FusedCells:
        """An image's result does not depend on the others.

        Args:
            members: In the order they were learned in, with ``scores`` in 0-1.
            weights: (classes, members) the ``class_weights`` of consensus fusion, as in learning.
            floors: (members,) boxes with a lower raw score are left out.
        """
        self.record.check(len(members))
        if sum(len(columns.raw) for columns in members) <= BLOCK_BOXES:
            return FusedCells(*self.fuse_block(Block(members, weights, floors))[:3])
        parts = [self.fuse_block(block)[:3] for _, block in _blocks(members, weights, floors)]
        return FusedCells(*map(np.concatenate, zip(*parts, strict=True)))

    def sources(self, members: Sequence[CellBoxes], weights: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """(boxes, members) for each box that ``fuse`` returns, the row of each member's columns that it
        was made from, or -1."""
        self.record.check(len(members))
        parts = []
        for rows, block in _blocks(members, weights, floors):
            fused = self.fuse_block(block)
            inputs, own = block.groups.rows[fused.group], fused.row[:, None]
            behind = (inputs != NO_ROW) & ((own == NO_ROW) | (own == inputs))
            parts.append(np.where(behind, np.concatenate(rows)[block.source[inputs]], NO_ROW))
        return np.concatenate(parts)

    def fuse_block(self, block: Block) -> FusedBlock:
        candidates = block.candidates(self._refinement)
        odds = log_odds(candidates.scores)
        if self._rescoring is not None:
            odds += block.score_changes(candidates, self._rescoring)
        scores = chance(self.record.slope * odds + self.record.bias)
        kept = np.flatnonzero((candidates.row == NO_ROW) | (candidates.scores >= LOWEST_SCORE))
        cell = candidates.image * block.classes + candidates.label
        columns = (cell, candidates.boxes, scores, candidates.group, candidates.row)
        return FusedBlock(*(values.take(kept, axis=0) for values in columns))


def _blocks(
    members: Sequence[CellBoxes], weights: np.ndarray, floors: np.ndarray
) -> Iterator[tuple[list[np.ndarray], Block]]:
    """Each block, after the rows of each member that went into it."""
    for rows in image_blocks(members, len(weights), [np.arange(len(columns.raw)) for columns in members]):
        yield rows, Block(take_rows(members, rows), weights, floors)
