"""The fixed fusions of masks or rotated boxes. The shape gives overlaps and merges a group, and no more."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...data.options import STRONGEST
from ...teams.team import Fusion
from ..metrics.known import Pairs, pairs_within
from ..shapes.outlines import Outlines, join_outlines
from ._consensus import join_groups, new_groups
from ._nms import suppress_along
from .gather import Batch, Stack, TeamCells, Trace, gather_by_member, new_batch, row_numbers

#: Overlaps are found from this IoU on, or from a lower one if a fusion asks for that. Tuning never does.
_USUAL_LEAST_IOU = 0.4


class Fused(NamedTuple):
    """A team's N inputs, cell by cell, and the K detections that they became.

    Attributes:
        rows, leader: (N,) each input's row in the stack, and the strongest input of its group.
        kept: (K,) the input in whose place each detection stands.
        offsets: (cells + 1,) where each cell's detections begin.
        merged: The outline of each group, in the order of their leaders. None if leaders keep their own.
    """

    rows: np.ndarray
    leader: np.ndarray
    kept: np.ndarray
    scores: np.ndarray
    offsets: np.ndarray
    merged: Outlines | None


class _Inputs(NamedTuple):
    """A team's N inputs. ``pairs`` are positions among them."""

    batch: Batch
    rows: np.ndarray
    scores: np.ndarray
    pairs: Pairs
    outlines: Outlines

    def voters(self) -> np.ndarray:
        """(N,) how many members know each one's class."""
        return np.repeat(self.batch.voters, np.diff(self.batch.offsets))

    def merged(self, leader: np.ndarray) -> tuple[Outlines, np.ndarray]:
        """Each group's outline, and each input's group."""
        leaders, group = _groups(leader)
        return self.outlines.take(self.rows).merged(group, self.scores, leaders), group


#: Each input's leader, its new score, whether it is kept, and the groups' merged outlines.
_Outcome = tuple[np.ndarray, np.ndarray, np.ndarray, Outlines | None]


class OutlinedStack:
    """A stack with its outlines, whose overlaps are found only once. Safe to share between threads."""

    def __init__(self, stack: Stack, outlines: Outlines) -> None:
        self._stack, self.outlines = stack, outlines
        self._found: tuple[float, Pairs] | None = None  # the least IoU, and the pairs that reach it
        self._row_numbers, counts = row_numbers(stack), np.diff(stack.starts)
        #: (N,) each row's position among the stack's cells.
        self.cell = np.repeat(np.arange(len(counts)) % max(len(stack.labels), 1), counts)

    def pairs(self, least: float) -> Pairs:
        """At least those from this IoU on, in the order in which consensus joins them."""
        if (before := self._found) and least >= before[0]:
            return before[1]
        least, order = min(least, _USUAL_LEAST_IOU), np.argsort(self.cell, kind="stable")
        found = pairs_within(self.outlines.take(order), self.cell[order], least)
        found = found._replace(later=order[found.later], earlier=order[found.earlier])
        found = found.take(np.lexsort((-found.iou, self.cell[found.later])))
        self._found = least, found
        return found

    def fuse(self, fusion: Fusion, scores: np.ndarray, choice: TeamCells) -> Fused:
        """``scores`` take the place of the stack's. The choice's weights are ``class_weights``."""
        batch = new_batch(np.empty(len(scores)), len(choice.cells), len(choice.models))
        gather_by_member(self._stack._replace(boxes=self._row_numbers, scores=scores), choice, batch)
        n = batch.offsets[-1]
        rows = batch.boxes[:n, 0].astype(np.int64)
        place = np.full(len(scores), -1)
        place[rows] = np.arange(n)
        least = fusion.iou or 0.0
        pairs = self.pairs(least)
        pairs = pairs._replace(later=place[pairs.later], earlier=place[pairs.earlier])
        pairs = pairs.take(np.flatnonzero(((pairs.later | pairs.earlier) >= 0) & (pairs.iou >= least)))
        inputs = _Inputs(batch, rows, batch.scores[:n], pairs, self.outlines)
        leader, fused_scores, is_kept, merged = RULES[fusion.name](fusion, inputs)
        kept = np.flatnonzero(is_kept)
        return Fused(rows, leader, kept, fused_scores[kept], np.searchsorted(kept, batch.offsets), merged)

    def trace(self, fusion: Fusion, choice: TeamCells) -> tuple[np.ndarray, Trace, int]:
        """The rows that are fused, where each went, and the number of detections."""
        fused = self.fuse(fusion, self._stack.scores, choice)
        own = np.full(len(fused.rows), -1)
        own[fused.kept] = np.arange(len(fused.kept))
        return fused.rows, Trace(own, own[fused.leader]), len(fused.kept)

    def outlines_of(self, fused: Fused) -> Outlines:
        """Those of its K detections."""
        own = self.outlines.take(fused.rows)
        both = fused.merged and join_outlines([own, fused.merged])
        if not both:
            return own.take(fused.kept)
        leaders, _ = _groups(fused.leader)
        source = np.arange(len(fused.rows))
        source[leaders] = len(source) + np.arange(len(leaders))
        return both.take(source[fused.kept])


def _groups(leader: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leaders, rising, and the position among them of each input's."""
    leads = leader == np.arange(len(leader))
    return np.flatnonzero(leads), (np.cumsum(leads) - 1)[leader]


def _consensus(fusion: Fusion, inputs: _Inputs) -> _Outcome:
    """Groups form as they do of boxes. The leader gets the sum of the scores, and the others fade by their
    IoU with its outline, which is the merged one unless the fusion is ``strongest``."""
    batch, rows, scores, pairs, outlines = inputs
    n, groups = len(rows), new_groups(len(rows))
    join_groups(batch, n, pairs.later << 32 | pairs.earlier, groups)
    leader = groups.group.astype(np.int64)
    follows, fit, merged = leader != np.arange(n), np.zeros(n), None
    if fusion.name == STRONGEST:
        for own, other in (pairs[:2], pairs[1::-1]):
            led = np.flatnonzero(leader[own] == other)
            fit[own[led]] = pairs.iou[led]
        apart = np.flatnonzero(follows & (fit == 0))  # joined by way of a third
        fit[apart] = outlines.ious(rows[apart], outlines, rows[leader[apart]])
    else:
        merged, group = inputs.merged(leader)
        fit[follows] = outlines.ious(rows[follows], merged, group[follows])
    scores = np.where(follows, scores * np.maximum(1 - fit, 0), np.bincount(leader, scores, n))
    if fusion.quorum == 1:
        return leader, scores, np.ones(n, bool), merged
    agreeing = np.bincount(leader, minlength=n)[leader]
    return leader, scores, agreeing >= np.minimum(inputs.voters(), fusion.quorum), merged


def _suppressed(fusion: Fusion, inputs: _Inputs) -> np.ndarray:
    """Each input's leader: among the stronger ones that NMS keeps, that which it overlaps most."""
    later, earlier, _, ious = inputs.pairs.take(np.flatnonzero(inputs.pairs.iou > fusion.iou))
    earlier_wins = inputs.scores[earlier] >= inputs.scores[later]
    strong, weak = np.where(earlier_wins, [earlier, later], [later, earlier])
    order = np.lexsort((strong, -inputs.scores[strong]))
    leader = np.arange(len(inputs.rows))
    suppress_along(strong[order], weak[order], ious[order], np.zeros(len(leader)), leader)
    return leader


def _nms(fusion: Fusion, inputs: _Inputs) -> _Outcome:
    leads = _suppressed(fusion, inputs) == np.arange(len(inputs.rows))
    return np.arange(len(leads)), inputs.scores, leads, None


def _wbf(fusion: Fusion, inputs: _Inputs) -> _Outcome:
    """An input joins a cluster by its overlap with the cluster's strongest, since no running mean is kept."""
    leader, n = _suppressed(fusion, inputs), len(inputs.rows)
    sizes = np.bincount(leader, minlength=n)
    scores = np.bincount(leader, inputs.scores, n) * np.minimum(sizes, inputs.voters()) / np.maximum(sizes, 1)
    return leader, scores, sizes > 0, inputs.merged(leader)[0]


RULES: dict[str, Callable[[Fusion, _Inputs], _Outcome]] = {
    "consensus": _consensus,
    STRONGEST: _consensus,
    "wbf": _wbf,
    "nms": _nms,
}
