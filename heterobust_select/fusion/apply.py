"""Fusing boxes that are given as arrays, outside any pool."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.boxes import from_xyxy, is_solid
from ..data.detections import Detections
from ..data.errors import InputError
from ..data.limits import MAX_TEAM_SIZE
from ._gather import Stack
from .methods import Fusion


class Columns(NamedTuple):
    """Boxes with their cell: ``image * classes + class``."""

    cell: np.ndarray
    boxes: np.ndarray
    raw: np.ndarray
    scores: np.ndarray


def fuse_columns(
    fusion: Fusion, members: Sequence[Columns], weights: np.ndarray, floors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fused ``(cell, boxes, scores)``, by cell. ``weights`` are the fusion's ``class_weights``."""
    cell, boxes, raw, scores = (np.concatenate(column) for column in zip(*members, strict=True))
    member = np.repeat(np.arange(len(members)), [len(columns.raw) for columns in members])
    cells, place = np.unique(cell, return_inverse=True)
    place += member * len(cells)
    order = np.lexsort((-raw, place))
    order = order[is_solid(boxes)[order]]
    starts = np.searchsorted(place[order], np.arange(len(members) * len(cells) + 1))
    stack = Stack(boxes.take(order, axis=0), raw[order], scores[order], starts, cells % len(weights))
    batch, _ = fusion.fuse(
        stack, np.arange(len(members)), weights, floors, np.arange(len(cells)), np.empty(len(order))
    )
    n = batch.offsets[-1]
    return np.repeat(cells, batch.offsets[1:] - batch.offsets[:-1]), batch.boxes[:n].copy(), batch.scores[:n]


def as_detections(
    image_ids: Sequence[str],
    class_names: Sequence[str],
    cell: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
) -> Detections:
    """Fused columns as detections: image by image, strongest first."""
    image, label = np.divmod(cell, max(len(class_names), 1))
    order = np.lexsort((-scores, image))
    return Detections(
        image_ids, class_names, image[order], label[order], *from_xyxy(boxes[order]), scores[order]
    )


def fuse_folds(folds: Sequence[Detections]) -> Detections:
    """One model's folds as one member, on the score scale of a single fold.

    Folds that share no image are joined. Otherwise they are fused by WBF with equal weights, which
    leaves one box per object; a fold that found nothing there lowers the score.
    """
    joined = Detections.join(folds)
    parts = np.split(np.arange(len(joined)), np.cumsum([len(fold) for fold in folds])[:-1])
    if sum(len(np.unique(joined.image[rows])) for rows in parts) == len(np.unique(joined.image)):
        return joined
    if len(folds) > MAX_TEAM_SIZE:
        raise InputError(
            f"{len(folds)} folds were given to one member. At most {MAX_TEAM_SIZE} can be fused."
        )
    if joined.scores.min() < 0:
        raise InputError("Folds with negative scores cannot be averaged. Turn the scores into probabilities.")
    cell = joined.image.astype(np.int64) * len(joined.class_names) + joined.label
    members = [Columns(cell[r], joined.boxes[r], joined.scores[r], joined.scores[r]) for r in parts]
    fusion = Fusion.of("wbf")
    weights = fusion.class_weights(np.ones(len(folds)), np.ones((len(joined.class_names), len(folds)), bool))
    fused = fuse_columns(fusion, members, weights, np.full(len(folds), -np.inf))
    return as_detections(joined.image_ids, joined.class_names, *fused)
