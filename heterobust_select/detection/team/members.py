"""One member of a deployed team: turning its output, or those of its folds, into boxes to fuse."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ...data.errors import InputError, some, warn
from ...data.limits import MAX_TEAM_SIZE
from ...data.names import ClassIndex, lookup
from ...data.options import BOXES
from ...teams.team import Fusion
from ..data import Detections, ImageBoxes
from ..fusion.methods import NO_ROW, CellBoxes, box_fusion, class_weights, fuse_columns, trace_columns
from .outputs import ModelOutput, read_folds
from .teamfile import DetectorRecord

#: The class of a label that the member can give, but that the team does not use.
PASSED_OVER = -1

#: How far past 0 and 1 a probability may lie, and by how many times their span other scores may leave the
#: range that was calibrated, before they are taken to be on another scale.
_PROBABILITY_SLACK, _SPANS = 0.05, 2
#: An image has a clear object if a score on it is this far up the model's range. A fold that ran on the same
#: images as the others has no detections at all on this share of those images at most.
_CLEAR, _MOST_MISSED = 0.3, 0.02


class DetectorMember:
    """One member's labels, score scale and calibration.

    Args:
        wanted: A mask of the classes that the team was chosen for.

    Attributes:
        knows: A mask of the classes that it votes on.
        score_range: The lowest and highest scaled score that its calibration can be meant for.
    """

    def __init__(
        self, record: DetectorRecord, class_names: Sequence[str], wanted: np.ndarray, shape: str = BOXES
    ) -> None:
        self._shape = shape
        self.record, self.name, self.weight, self.reading = record, record.name, record.weight, record.reading
        self.floor = -np.inf if record.floor is None else record.floor
        self._calibration = knots = record.calibration
        self.score_range = _score_range(knots.scores[0], knots.scores[-1]) if knots else (-np.inf, np.inf)
        self._class_names, self._index, self._wanted = class_names, ClassIndex(class_names), wanted
        self.knows = np.ones(len(class_names), bool)
        if record.classes is not None:
            self.knows = np.isin(np.arange(len(class_names)), self._index.find_all(record.classes))

        # Every spelling of a label, as a number, as text or as a name, with its class.
        self._classes: dict[object, int] = {name: self.class_of(name) for name in class_names}
        for label, name in (*self.reading.labels.items(), *self.reading.numbered_labels.items()):
            position = PASSED_OVER if name is None else self.class_of(name)
            self._classes.setdefault(label, position)
            if name is not None:
                self._classes.setdefault(name, position)
        # The names that outputs give beside their labels. It grows as new ones are seen.
        own = (*class_names, *self.reading.labels.values())
        self._named = {name: self.class_of(name) for name in own if name is not None}
        self._who, self._warned = f"Member '{self.name}'", False

    def class_of(self, name: str) -> int:
        """A class name's position among the team's classes, or ``PASSED_OVER``."""
        position = self._index.find(name)
        return position if position >= 0 and self._wanted[position] else PASSED_OVER

    def read(self, output: Any) -> list[ImageBoxes]:
        """Check one image's output. Gives each fold's boxes, with positions among the team's classes."""
        folds, parts = read_folds(output, self._who, self._shape), []
        for fold in folds:
            label = self._positions(fold.labels.tolist()) if fold.names is None else self._by_name(fold)
            boxes = fold.boxes
            if self.reading.one_based:
                boxes = np.hstack([np.clip(boxes[:, 2:], boxes[:, :2], boxes[:, :2] + 1), boxes[:, 2:]])
            scale = self.reading.score_scale
            scores = fold.scores if scale == 1 else fold.scores / scale
            parts.append(ImageBoxes(boxes, scores, label, fold.outlines))
        return parts

    def renumbered(self, found: Detections, image_ids: Sequence[str]) -> Detections:
        """On these images and the team's classes, without the labels that are passed over."""
        position = {image_id: i for i, image_id in enumerate(image_ids)}
        image = np.array([position[image_id] for image_id in found.image_ids], np.int32)[found.image]
        label = np.array([self.class_of(name) for name in found.class_names], np.int32)[found.label]
        return found.renamed(label != PASSED_OVER, image_ids, image, self._class_names, label)

    def calibrated(self, raw: np.ndarray) -> np.ndarray:
        return self._calibration(raw) if self._calibration else raw

    def with_calibrated_scores(self, found: CellBoxes) -> CellBoxes:
        raw = found.raw
        if not self._calibration and len(raw) and (raw[raw.argmin()] < 0 or raw[raw.argmax()] > 1):
            raise InputError(
                f"{self._who} has scores from {raw.min():g} to {raw.max():g}. This team is not "
                "calibrated, so it needs them in 0-1. Give scores on the scale they were imported with."
            )
        return CellBoxes(found.cell, found.boxes, raw, self.calibrated(raw), found.outlines)

    def _by_name(self, output: ModelOutput) -> np.ndarray:
        """A model may know more classes than the team has, so other names are passed over."""
        names = output.names or []
        if unseen := [name for name in dict.fromkeys(names) if name not in self._named]:
            self._check_names(unseen, output.classes)
            self._named.update({name: self.class_of(name) for name in unseen})
        return np.fromiter(map(self._named.__getitem__, names), np.int64, len(names))

    def _check_names(self, names: list[str], classes: Mapping[int, str] | None) -> None:
        """Speak up if names that are no class may only be spelt otherwise."""
        foreign = [name for name in names if self._index.find(name) < 0]
        if not foreign or self._warned:
            return
        remedy = "If it only spells them otherwise, give (boxes, scores, labels) with labels as imported."
        if classes is not None:
            given = np.isin(np.arange(len(self._wanted)), self._index.find_all(classes.values()))
            if not given.any():
                raise InputError(
                    f"{self._who}: none of its classes ({some(classes.values(), 4)}) is one of the team's "
                    f"({some(self._class_names, 4)}). Check that it is the right model. {remedy}"
                )
            if given[self.knows & self._wanted].all():
                return
        self._warned = True
        warn(
            f"{self._who}: boxes of classes that the team lacks, such as {foreign[0]!r}, are passed over. "
            f"{remedy}"
        )

    def _positions(self, labels: Sequence[object]) -> np.ndarray:
        try:
            return np.fromiter(map(self._classes.__getitem__, labels), np.int64, len(labels))
        except (KeyError, TypeError):
            return np.array([self._position(label) for label in labels], np.int64)

    def _position(self, label: object) -> int:
        """The slow way, for a class name in another spelling or a label that is refused."""
        if isinstance(label, str | Real) and label in self._classes:
            return self._classes[label]
        if isinstance(label, str) and self._index.find(label) >= 0:
            return self.class_of(label)
        advice = self.reading.label_advice(label, self._class_names)
        raise InputError(f"{self._who} cannot have the label {label!r}. {advice}")


def _score_range(lowest: float, highest: float) -> tuple[float, float]:
    if lowest >= 0 and highest <= 1:
        return -_PROBABILITY_SLACK, 1 + _PROBABILITY_SLACK
    return lowest - _SPANS * (highest - lowest), highest + _SPANS * (highest - lowest)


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
    # fuse_columns takes its weights by a cell's remainder, so the set of voters goes where the class would.
    voters, voters_of_image = np.unique(ran, axis=0, return_inverse=True)
    boxes = CellBoxes.of_detections(found)
    boxes = boxes._replace(cell=boxes.cell * len(voters) + voters_of_image.ravel()[found.image])
    folds = [boxes.take(np.flatnonzero(fold == i)) for i in range(ran.shape[1])]
    fused = fuse_columns(*_wbf_of(folds, voters))
    return fused._replace(cell=fused.cell // len(voters)).as_detections(found.image_ids, found.class_names)


def join_folds(folds: Sequence[ImageBoxes]) -> ImageBoxes:
    """One image's folds, fused as ``fuse_folds`` does it, without the labels that are passed over."""
    if len(folds) == 1:
        return _used(folds[0])
    return fuse_columns(*_wbf_of([CellBoxes.of_image(_used(fold)) for fold in folds])).as_image()


def given_rows(sources: np.ndarray, members: Sequence[Sequence[ImageBoxes]]) -> np.ndarray:
    """From (boxes, members) rows of ``join_folds`` to rows of each member's folds, laid end to end."""
    return np.column_stack(
        [lookup(_rows_behind(folds), rows, NO_ROW) for folds, rows in zip(members, sources.T, strict=True)]
    )


def _rows_behind(folds: Sequence[ImageBoxes]) -> np.ndarray:
    """The strongest input row in each box of ``join_folds``."""
    rows = np.flatnonzero(np.concatenate([fold.labels for fold in folds]) != PASSED_OVER)
    if len(folds) == 1:
        return rows
    used = [CellBoxes.of_image(_used(fold)) for fold in folds]
    scores = [fold.scores for fold in used]
    sources = trace_columns(*_wbf_of(used))
    joined = np.where(sources == NO_ROW, NO_ROW, sources + np.cumsum([0, *map(len, scores[:-1])]))
    strongest = lookup(np.concatenate(scores), joined, -np.inf).argmax(axis=1)
    return rows[joined[np.arange(len(joined)), strongest]]


def _used(found: ImageBoxes) -> ImageBoxes:
    passed_over = found.labels == PASSED_OVER
    return found.take(~passed_over) if np.count_nonzero(passed_over) else found


def _wbf_of(
    folds: list[CellBoxes], voters: np.ndarray | None = None
) -> tuple[Fusion, list[CellBoxes], np.ndarray, np.ndarray]:
    """The arguments of ``fuse_columns``. Without masks of ``voters``, every fold votes in every cell."""
    if any(fold.scores.min(initial=0) < 0 for fold in folds):
        raise InputError("Folds with negative scores cannot be averaged. Turn the scores into probabilities.")
    wbf, n = box_fusion("wbf"), len(folds)
    weights = np.full((1, n), 1 / n) if voters is None else class_weights(wbf, np.ones(n), voters)
    return wbf, folds, weights, np.full(n, -np.inf)
