"""The selection images, fold by fold and block by block."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..fusion.apply import Columns
from ..metrics.evaluator import Evaluator
from ..metrics.matches import Matches
from ._candidate_features import candidate_feature_count
from ._examples import Labeller
from ._network import Examples
from .candidates import Block, image_blocks, take_rows
from .learned import LearnedFusion
from .learned_record import LearnedRecord

#: Examples are sampled down to about this many numbers, which bounds the memory.
_MOST_FEATURES = 10_000_000

#: Makes examples of a block, given its fold and about how many it may make at most.
MakeExamples = Callable[[Block, int, float], Examples]


class Stopped(Exception):
    """The caller asked for an early end."""


class _Part(NamedTuple):
    """A block, before its boxes are gathered."""

    fold: int
    rows: list[np.ndarray]  # per member


class CrossValidation:
    """Takes the arguments of ``learn``. Folds are numbered anew from 0, leaving out empty ones.

    Attributes:
        objects: The number of objects in each fold.
    """

    def __init__(
        self,
        conditions: Sequence[Sequence[Columns]],
        weights: np.ndarray,
        floors: np.ndarray,
        evaluator: Evaluator,
        selection: np.ndarray,
        folds: np.ndarray,
        should_stop: Callable[[], bool],
    ) -> None:
        self._conditions, self._weights, self._floors = conditions, weights, floors
        self._selection, self._should_stop = selection, should_stop
        self.labeller = Labeller(evaluator, selection)
        masks = [selection & (folds == number) for number in np.unique(folds[selection])] or [selection]
        self.objects = [int(np.count_nonzero(mask[evaluator.object_image])) for mask in masks]
        self._parts = [list(_parts_of(members, masks, evaluator.classes)) for members in conditions]

    def stop_if_asked(self) -> None:
        if self._should_stop():
            raise Stopped

    def matches(self, records: Sequence[LearnedRecord]) -> list[Matches]:
        """Per condition: each fold fused with its record, just as a deployed team would, and matched."""
        fusions, result = [LearnedFusion(record) for record in records], []
        for condition in range(len(self._conditions)):
            outputs = (fusions[fold].fuse_block(block) for fold, block in self._blocks(condition))
            parts = [self.labeller.match(fused.cell, fused.boxes, fused.scores) for fused in outputs]
            result.append(_join(parts).on(self._selection))
        return result

    def examples(self, make: MakeExamples) -> tuple[Examples, np.ndarray]:
        """The examples of all conditions, and the fold of each."""
        boxes = sum(len(rows) for parts in self._parts for part in parts for rows in part.rows)
        most_per_box = _MOST_FEATURES / candidate_feature_count(len(self._floors)) / max(boxes, 1)
        made, folds = [], []
        for condition in range(len(self._conditions)):
            for fold, block in self._blocks(condition):
                made.append(make(block, fold, most_per_box * len(block.source)))
                folds.append(np.full(len(made[-1].target), fold))
        examples = Examples(*map(np.concatenate, zip(*made, strict=True)))
        # Conditions show the same objects again, which is no new evidence against the prior.
        return examples._replace(weight=examples.weight / len(self._conditions)), np.concatenate(folds)

    def _blocks(self, condition: int) -> Iterator[tuple[int, Block]]:
        for fold, rows in self._parts[condition]:
            self.stop_if_asked()
            yield fold, Block(take_rows(self._conditions[condition], rows), self._weights, self._floors)


def _parts_of(
    members: Sequence[Columns], folds: Sequence[np.ndarray], counted: np.ndarray
) -> Iterator[_Part]:
    """``folds`` are masks of images, and ``counted`` is a mask of classes."""
    classes = len(counted)
    for fold, images in enumerate(folds):
        wanted = [
            np.flatnonzero(images[own.cell // classes] & counted[own.cell % classes]) for own in members
        ]
        yield from (_Part(fold, rows) for rows in image_blocks(members, classes, wanted))


def _join(parts: Sequence[Matches]) -> Matches:
    """The matches of detections on separate images, as one."""
    classes = np.arange(len(parts[0].offsets) - 1, dtype=np.int32)
    label = np.concatenate([classes.repeat(np.diff(part.offsets)) for part in parts])
    image = np.concatenate([part.image for part in parts])
    order = np.lexsort((image, label))
    return replace(
        parts[0],
        offsets=np.sum([part.offsets for part in parts], axis=0),
        image=image[order],
        scores=np.concatenate([part.scores for part in parts])[order],
        hit=np.concatenate([part.hit for part in parts])[order],
        ignored=np.concatenate([part.ignored for part in parts])[order],
    )
