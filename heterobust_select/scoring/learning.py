"""Learning a team's fusion from the packed boxes, and matching what it gives."""

from collections.abc import Callable, Sequence

import numpy as np

from ..fusion.apply import as_detections
from ..learning.fitting import FOLDS, learn
from ..learning.learned import LearnedFusion
from ..metrics.matches import Matches, join_matches
from .candidate import Candidate, LearnedFit
from .packed import PackedDetections
from .split import Split, deal_folds

# Fusing and matching takes several hundred bytes a box, so many images are taken in parts.
_BOXES_AT_ONCE = 300_000


def learn_fusion(
    candidate: Candidate,
    conditions: Sequence[PackedDetections],
    split: Split,
    should_stop: Callable[[], bool],
) -> LearnedFit | None:
    """One fit for all the conditions, on the selection images. None if it was told to stop."""
    first = conditions[0]
    learned = learn(
        [packed.columns(candidate, split.selection) for packed in conditions],
        *first.weights_and_floors(candidate),
        first.evaluator,
        split.selection,
        deal_folds(split, FOLDS),
        split.seed,
        should_stop,
    )
    if learned is None:
        return None
    return LearnedFit(learned.record, split.selection, learned.out_of_fold)


def match_learned(
    candidate: Candidate, fit: LearnedFit, packed: PackedDetections, condition: int, images: np.ndarray
) -> Matches:
    """Out of fold on images that it was fitted on. On others, as the deployed team would fuse them."""
    if not (images & ~fit.images).any():
        return fit.out_of_fold[condition].on(images)
    fusion, settings, truth = (
        LearnedFusion(fit.record),
        packed.weights_and_floors(candidate),
        packed.evaluator.truth,
    )

    def match(positions: np.ndarray) -> Matches:
        fused = fusion.fuse(packed.columns(candidate, np.isin(np.arange(len(images)), positions)), *settings)
        return packed.evaluator.match(as_detections(truth.image_ids, truth.class_names, *fused))[0]

    parts = 1 + int(packed.boxes_of(candidate.members) * images.mean()) // _BOXES_AT_ONCE
    return join_matches([match(part) for part in np.array_split(np.flatnonzero(images), parts)]).on(images)
