"""Several files or outputs of one model as one member."""

from collections.abc import Callable, Sequence

import numpy as np

from ..data.detections import Detections
from ..data.errors import InputError
from ..data.limits import MAX_TEAM_SIZE
from ..data.names import lookup
from ..fusion.apply import NO_ROW, Columns, Part, as_detections, fuse_columns, trace_columns
from ..fusion.methods import Fusion
from .member import PASSED_OVER

#: An image has a clear object if a score on it is this far up the model's range. A fold that ran on the same
#: images as the others has no detections at all on this share of those images at most.
_CLEAR, _MOST_MISSED = 0.3, 0.02


def fuse_folds(folds: Sequence[Detections], notice: Callable[[str], None] | None = None) -> Detections:
    """One model's folds as one member, on the score scale of a single fold.

    On each image, the folds that ran on it are fused by WBF with equal weights, which leaves one box per
    object. A fold that ran there and found nothing lowers the score. An image of one fold stays as it is.
    """
    joined = Detections.join(folds)
    fold = np.repeat(np.arange(len(folds)), [len(part) for part in folds])
    ran = np.zeros((len(joined.image_ids), len(folds)), bool)
    ran[joined.image, fold] = True
    used = ran.any(axis=1)
    if ran.sum(axis=1).max(initial=0) <= 1:
        return joined
    if len(folds) > MAX_TEAM_SIZE:
        raise InputError(
            f"{len(folds)} folds were given to one member. At most {MAX_TEAM_SIZE} can be fused."
        )
    # A file need not mention the images without detections, so a fold that lacks only faint ones ran on all.
    lowest, highest = joined.scores.min(), joined.scores.max()
    clear = np.unique(joined.image[joined.scores >= lowest + _CLEAR * (highest - lowest)])
    ran[np.ix_(used, (~ran[clear]).mean(axis=0) <= _MOST_MISSED)] = True
    shared = ran.sum(axis=1) > 1
    if notice and not ran[used].all():
        notice(
            f"its folds ran on different images, and overlap on {shared.sum():,} of {used.sum():,}. "
            "Each image is averaged over the folds that have detections on it."
        )
    rows = shared[joined.image]
    return Detections.join([joined.take(~rows), _averaged(joined.take(rows), fold[rows], ran)])


def _averaged(found: Detections, fold: np.ndarray, ran: np.ndarray) -> Detections:
    """``fold`` holds each row's fold, and ``ran`` (images, folds) which folds have a vote on an image."""
    _refuse_negative(found.scores)
    # fuse_columns takes its weights by a cell's remainder, so the set of voters goes where the class would.
    voters, voters_of_image = np.unique(ran, axis=0, return_inverse=True)
    cell = found.image.astype(np.int64) * len(found.class_names) + found.label
    cell = cell * len(voters) + voters_of_image.ravel()[found.image]
    columns = (cell, found.boxes, found.scores, found.scores)
    members = [Columns(*(column[fold == i] for column in columns)) for i in range(ran.shape[1])]
    fusion = Fusion.of("wbf")
    weights = fusion.class_weights(np.ones(len(members)), voters)
    cell, boxes, scores = fuse_columns(fusion, members, weights, np.full(len(members), -np.inf))
    return as_detections(found.image_ids, found.class_names, cell // len(voters), boxes, scores)


def join_folds(folds: Sequence[Part]) -> Part:
    """One image's folds, fused as ``fuse_folds`` does it, without the labels that are passed over."""
    used = [_used(fold) for fold in folds]
    return used[0] if len(used) == 1 else fuse_columns(*_wbf_of(used))


def given_rows(sources: np.ndarray, members: Sequence[Sequence[Part]]) -> np.ndarray:
    """From (boxes, members) rows of ``join_folds`` to rows of each member's folds, laid end to end."""
    return np.column_stack(
        [lookup(_rows_behind(folds), rows, NO_ROW) for folds, rows in zip(members, sources.T, strict=True)]
    )


def _rows_behind(folds: Sequence[Part]) -> np.ndarray:
    """The strongest input row in each box of ``join_folds``."""
    rows = np.flatnonzero(np.concatenate([label for label, _, _ in folds]) != PASSED_OVER)
    if len(folds) == 1:
        return rows
    used = [_used(fold) for fold in folds]
    scores = [scores for _, _, scores in used]
    sources = trace_columns(*_wbf_of(used))
    joined = np.where(sources == NO_ROW, NO_ROW, sources + np.cumsum([0, *map(len, scores[:-1])]))
    strongest = lookup(np.concatenate(scores), joined, -np.inf).argmax(axis=1)
    return rows[joined[np.arange(len(joined)), strongest]]


def _used(part: Part) -> Part:
    label, boxes, scores = part
    if not np.count_nonzero(label == PASSED_OVER):
        return part
    used = label != PASSED_OVER
    return label[used], boxes[used], scores[used]


def _wbf_of(folds: Sequence[Part]) -> tuple[Fusion, list[Columns], np.ndarray, np.ndarray]:
    """The arguments of ``fuse_columns``. One row of weights serves every class."""
    for _, _, scores in folds:
        _refuse_negative(scores)
    columns = [Columns(label, boxes, scores, scores) for label, boxes, scores in folds]
    return Fusion.of("wbf"), columns, np.full((1, len(folds)), 1 / len(folds)), np.full(len(folds), -np.inf)


def _refuse_negative(scores: np.ndarray) -> None:
    if scores.min(initial=0) < 0:
        raise InputError("Folds with negative scores cannot be averaged. Turn the scores into probabilities.")
