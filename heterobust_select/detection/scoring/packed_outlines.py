"""A pool of masks or rotated boxes, packed. Overlaps with the truth and among the models are found once."""

from dataclasses import dataclass

import numpy as np

from ...scoring.candidate import Candidate
from ..fusion.gather import TeamCells
from ..fusion.outlined import OutlinedStack
from ..metrics.matches import Matches
from ..shapes.outlines import Outlines
from .packed import CellSubset, PackedDetections


@dataclass(eq=False, kw_only=True)
class PackedOutlines(PackedDetections):
    """A fusion that makes no new outline costs about as much as one of upright boxes."""

    outlines: Outlines

    def __post_init__(self) -> None:
        super().__post_init__()
        self._outlined = OutlinedStack(self.stack, self.outlines)
        self._with_objects = self.evaluator.overlaps(self.outlines, self.spans[self._outlined.cell])

    def _outlines_at(self, rows: np.ndarray) -> Outlines:
        return self.outlines.take(rows)

    def _match(self, candidate: Candidate, subset: CellSubset) -> tuple[Matches, np.ndarray]:
        evaluator, models = self.evaluator, np.array(candidate.members, np.int64)
        choice = TeamCells(models, *self.weights_and_floors(candidate), subset.cells)
        fused = self._outlined.fuse(candidate.fusion, self._stack_of(candidate).scores, choice)
        known, rows = self._with_objects, fused.rows[fused.kept]
        if fused.merged:
            spans = np.repeat(subset.spans, np.diff(fused.offsets), axis=0)
            known, rows = evaluator.overlaps(self._outlined.outlines_of(fused), spans), np.arange(len(rows))
        out = evaluator.match_known(known, rows, fused.scores, fused.offsets, subset.spans)
        columns = (np.empty(0, np.int32), fused.scores, out.hit, out.ignored)
        classes = fused.offsets[subset.classes]
        return Matches(
            evaluator.metric, classes, *columns, subset.object_image, subset.object_label
        ), fused.offsets
