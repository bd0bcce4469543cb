"""The selection images, fold by fold and block by block."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ..fusion.apply import Columns
from ..kernels.threads import in_parallel
from ..metrics.evaluator import Evaluator
from ..metrics.matches import Matches, join_matches
from ._candidate_features import candidate_feature_count
from ._examples import Labeller
from ._network import Examples
from .candidates import Block, image_blocks, take_rows
from .learned import LearnedFusion
from .learned_record import LearnedRecord

#: Examples are sampled down to about this many numbers, which bounds the memory.
_MOST_FEATURES = 10_000_000
#: With up to this many boxes, blocks are kept between passes. Each box then takes about 150 bytes.
_MOST_BOXES_KEPT = 400_000

#: Makes examples of a block, given its fold and about how many it may make at most.
MakeExamples = Callable[[Block, int, float], Examples]


class Stopped(Exception):
    """The caller asked for an early end."""


@dataclass
class _Part:
    """The rows of one block."""

    members: Sequence[Columns]
    fold: int
    rows: list[np.ndarray]  # per member
    block: Block | None = None  # once it is made, if there is room to keep it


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
        self._weights, self._floors = weights, floors
        self._selection, self._should_stop = selection, should_stop
        self.labeller = Labeller(evaluator, selection)
        masks = [selection & (folds == number) for number in np.unique(folds[selection])] or [selection]
        self.objects = [int(np.count_nonzero(mask[evaluator.object_image])) for mask in masks]
        self._parts = [list(_parts_of(members, masks, evaluator.classes)) for members in conditions]
        self._boxes = sum(len(rows) for parts in self._parts for part in parts for rows in part.rows)

    def stop_if_asked(self) -> None:
        if self._should_stop():
            raise Stopped

    def matches(self, records: Sequence[LearnedRecord]) -> list[Matches]:
        """Per condition: each fold fused with its record, just as a deployed team would, and matched."""
        fusions = [LearnedFusion(record) for record in records]

        def match(part: _Part) -> Matches:
            fused = fusions[part.fold].fuse_block(self._block(part))
            return self.labeller.match(fused.cell, fused.boxes, fused.scores)

        return [join_matches(in_parallel(match, parts)).on(self._selection) for parts in self._parts]

    def examples(self, make: MakeExamples) -> tuple[Examples, np.ndarray]:
        """The examples of all conditions, and the fold of each."""
        most_per_box = _MOST_FEATURES / candidate_feature_count(len(self._floors)) / max(self._boxes, 1)
        made, folds = [], []
        for part in chain.from_iterable(self._parts):
            block = self._block(part)
            made.append(make(block, part.fold, most_per_box * len(block.source)))
            folds.append(np.full(len(made[-1].target), part.fold))
        examples = Examples(*map(np.concatenate, zip(*made, strict=True)))
        # Conditions show the same objects again, which is no new evidence against the prior.
        return examples._replace(weight=examples.weight / len(self._parts)), np.concatenate(folds)

    def _block(self, part: _Part) -> Block:
        self.stop_if_asked()
        block = part.block or Block(take_rows(part.members, part.rows), self._weights, self._floors)
        if self._boxes <= _MOST_BOXES_KEPT:
            part.block = block
        return block


def _parts_of(
    members: Sequence[Columns], folds: Sequence[np.ndarray], counted: np.ndarray
) -> Iterator[_Part]:
    """``folds`` are masks of images, and ``counted`` is a mask of classes."""
    classes = len(counted)
    for fold, images in enumerate(folds):
        wanted = [
            np.flatnonzero(images[own.cell // classes] & counted[own.cell % classes]) for own in members
        ]
        yield from (_Part(members, fold, rows) for rows in image_blocks(members, classes, wanted))
