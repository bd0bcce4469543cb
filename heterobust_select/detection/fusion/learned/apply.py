"""Learned fusion, by blocks of images: group the members' boxes, refine each group's box, and re-score.

docs/method.md defines it, and ``fitting.learn`` fits it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ....data.arrays import LARGEST_COORDINATE
from ....kernels.sorting import by_group_then_falling
from ...data import is_solid
from ...metrics.known import Known, overlaps_within
from ...metrics.overlap import new_box_index
from ...shapes.outlines import Outlines, join_outlines
from ..methods import NO_ROW, CellBoxes
from ._features import (
    NEIGHBOUR_IOU,
    candidate_feature_count,
    candidate_features,
    edge_feature_count,
    edge_features,
)
from ._groups import (
    GROUP_IOU,
    LOWEST_SCORE,
    Candidates,
    Groups,
    Inputs,
    group_boxes,
    list_candidates,
    move_edges,
)
from .network import Network, chance, log_odds
from .record import LearnedRecord

#: Images are worked on in blocks of about this many boxes, which bounds the memory.
BLOCK_BOXES = 50_000
#: The refinement's unit, as a share of the box's side: about the size of an edge's error.
SHIFT_UNIT = 0.05
#: Features are computed about this many numbers at a time.
FEATURES_AT_ONCE = 2**21


def image_blocks(
    members: Sequence[CellBoxes], classes: int, wanted: Sequence[np.ndarray]
) -> Iterator[list[np.ndarray]]:
    """Share out each member's ``wanted`` rows among one or more blocks of whole images, by rising image."""
    images = [columns.cell[rows] // classes for columns, rows in zip(members, wanted, strict=True)]
    firsts = np.unique(np.sort(np.concatenate(images))[::BLOCK_BOXES])
    parts = []
    for rows, image in zip(wanted, images, strict=True):
        order = np.argsort(image, kind="stable")
        parts.append(np.split(rows[order], np.searchsorted(image[order], firsts[1:])))
    del images
    yield from map(list, zip(*parts, strict=True))


def _in_parts(chosen: np.ndarray, features_each: int) -> list[np.ndarray]:
    size = FEATURES_AT_ONCE // features_each
    return [chosen[start : start + size] for start in range(0, len(chosen), size)]


class Block:
    """The grouped boxes of some whole images. The arguments are those of ``LearnedFusion.fuse``.

    Attributes:
        source: Each input's row among the members' columns, put end to end.
        outlines: Those of the inputs, followed by those of the groups. None for upright boxes.
    """

    def __init__(self, members: Sequence[CellBoxes], weights: np.ndarray, floors: np.ndarray) -> None:
        cell, boxes, raw, scores, outlines = CellBoxes.join(members)
        member = np.arange(len(members)).repeat([len(columns.raw) for columns in members])
        image, label = np.divmod(cell, len(weights), dtype=np.int64)
        weight = weights[label, member]
        boxes = np.minimum(np.maximum(boxes, -LARGEST_COORDINATE), LARGEST_COORDINATE)
        used = (weight > 0) & (raw >= floors[member]) & is_solid(boxes)
        order = by_group_then_falling(cell, weight * scores)
        self.source = order = order[used[order]]
        self.inputs = Inputs(
            *(values.take(order, axis=0) for values in (image, label, member, boxes, raw, scores, weight))
        )

        self._members, self.classes = len(members), len(weights)
        n = len(order)
        workspace = Groups(
            np.empty(n, np.int64), np.empty((n, len(members)), np.int32), np.empty((n, 4)), np.empty(n)
        )
        outlines = outlines and outlines.take(order)
        known = overlaps_within(outlines, cell[order], GROUP_IOU) if outlines else None
        groups = group_boxes(self.inputs, known, new_box_index(n), np.ones(n, bool), workspace)
        self.groups = Groups(*(values[:groups] for values in workspace))
        self.outlines: Outlines | None = None
        self._fits: np.ndarray | None = None
        if outlines:
            self._merge(outlines)

    def _merge(self, own: Outlines) -> None:
        """Make the groups' outlines, and find each input's IoU with that of its group."""
        own.check_images(self.inputs.image)
        rows, group = np.arange(len(self.source)), np.empty(len(self.source), np.int64)
        filled = self.groups.rows != NO_ROW
        group[self.groups.rows[filled]] = filled.nonzero()[0]
        merged = own.merged(group, self.inputs.weight * self.inputs.scores, self.groups.leader)
        self.groups.boxes[:] = merged.boxes
        self.outlines, self._fits = join_outlines([own, merged]), own.ious(rows, merged, group)

    def outlines_of(self, candidates: Candidates) -> Outlines | None:
        if self.outlines is None:
            return None
        is_fused = candidates.row == NO_ROW
        return self.outlines.take(np.where(is_fused, len(self.source) + candidates.group, candidates.row))

    def _overlaps(self, candidates: Candidates) -> Known | None:
        outlines = self.outlines_of(candidates)
        return overlaps_within(outlines, candidates.image, NEIGHBOUR_IOU) if outlines else None

    def edge_features(self, chosen: np.ndarray) -> np.ndarray:
        """(4 chosen, features) for the left, top, right and bottom edge of some groups, in rising order."""
        features = edge_feature_count(self._members)
        out = np.zeros((len(chosen), 4, features), np.float32)
        edge_features(self.inputs, self.groups, chosen, np.empty(self._members), np.empty(self._members), out)
        return out.reshape(-1, features)

    def candidates(self, refinement: Network | None) -> Candidates:
        """The fused boxes, refined if there is a refinement, and the members' own, with starting scores."""
        groups = self.groups
        if refinement is not None:
            groups = groups._replace(boxes=groups.boxes.copy())
            strong = np.flatnonzero(groups.scores >= LOWEST_SCORE)
            for chosen in _in_parts(strong, 4 * edge_feature_count(self._members)):
                shifts = SHIFT_UNIT * refinement(self.edge_features(chosen)).reshape(-1, 4)
                move_edges(groups.boxes, chosen, shifts)
        n = len(self.source) + len(groups.scores)
        group, row, image, label = np.empty((4, n), np.int64)
        out = Candidates(group, row, image, label, np.empty((n, 4)), np.empty(n))
        listed = list_candidates(self.inputs, groups, self._fits, out)
        return Candidates(*(values[:listed] for values in out))

    def candidate_features(self, candidates: Candidates, chosen: np.ndarray) -> np.ndarray:
        """(chosen, features) for some candidates, in rising order."""
        return self._features(candidates, self._overlaps(candidates), chosen)

    def _features(self, candidates: Candidates, known: Known | None, chosen: np.ndarray) -> np.ndarray:
        out = np.zeros((len(chosen), candidate_feature_count(self._members)), np.float32)
        index = new_box_index(len(candidates.row))
        candidate_features(self.inputs, self.groups, candidates, known, chosen, index, out)
        return out

    def score_changes(self, candidates: Candidates, rescoring: Network) -> np.ndarray:
        """What the re-scoring adds to each candidate's log-odds."""
        changes, known = np.zeros(len(candidates.row)), self._overlaps(candidates)
        strong = np.flatnonzero(candidates.scores >= LOWEST_SCORE)
        for chosen in _in_parts(strong, candidate_feature_count(self._members)):
            changes[chosen] = rescoring(self._features(candidates, known, chosen))
        return changes


class LearnedFusion:
    """Applies a ``LearnedRecord``. Safe to share between threads."""

    def __init__(self, record: LearnedRecord) -> None:
        self.record = record
        self._refinement = Network(record.refinement) if record.refinement else None
        self._rescoring = Network(record.rescoring) if record.rescoring else None

    def fuse(self, members: Sequence[CellBoxes], weights: np.ndarray, floors: np.ndarray) -> CellBoxes:
        """An image's result does not depend on the others.

        Args:
            members: In the order they were learned in, with ``scores`` in 0-1.
            weights: (classes, members) the ``class_weights`` of consensus fusion, as in learning.
            floors: (members,) boxes with a lower raw score are left out.
        """
        self.record.check(len(members))
        if sum(len(columns.raw) for columns in members) <= BLOCK_BOXES:
            return self.fuse_block(Block(members, weights, floors))
        return CellBoxes.join([self.fuse_block(block) for _, block in _blocks(members, weights, floors)])

    def sources(self, members: Sequence[CellBoxes], weights: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """(boxes, members) for each box that ``fuse`` returns, the row of each member's columns that it
        was made from, or -1."""
        self.record.check(len(members))
        parts = []
        for rows, block in _blocks(members, weights, floors):
            candidates = block.candidates(self._refinement)
            kept = _in_output(candidates)
            inputs, own = block.groups.rows[candidates.group[kept]], candidates.row[kept, None]
            behind = (inputs != NO_ROW) & ((own == NO_ROW) | (own == inputs))
            parts.append(np.where(behind, np.concatenate(rows)[block.source[inputs]], NO_ROW))
        return np.concatenate(parts)

    def fuse_block(self, block: Block) -> CellBoxes:
        candidates = block.candidates(self._refinement)
        odds = log_odds(candidates.scores)
        if self._rescoring is not None:
            odds += block.score_changes(candidates, self._rescoring)
        scores = chance(self.record.slope * odds + self.record.bias)
        cell = candidates.image * block.classes + candidates.label
        outlines = block.outlines_of(candidates)
        return CellBoxes(cell, candidates.boxes, scores, scores, outlines).take(_in_output(candidates))


def _in_output(candidates: Candidates) -> np.ndarray:
    """The positions of the fused boxes, and of the members' own that are strong enough."""
    return np.flatnonzero((candidates.row == NO_ROW) | (candidates.scores >= LOWEST_SCORE))


def _blocks(
    members: Sequence[CellBoxes], weights: np.ndarray, floors: np.ndarray
) -> Iterator[tuple[list[np.ndarray], Block]]:
    """Each block, after the rows of each member that went into it."""
    for rows in image_blocks(members, len(weights), [np.arange(len(columns.raw)) for columns in members]):
        yield rows, Block(list(map(CellBoxes.take, members, rows)), weights, floors)
