"""Fitting a learned fusion, and judging each of its steps by cross-validation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from ..metrics.evaluator import Evaluator
from ..metrics.matches import Matches
from ._candidate_features import candidate_feature_count
from ._examples import Labeller
from ._network import Examples
from .apply import Columns
from .candidates import Block, image_blocks
from .learned import LearnedFusion
from .learned_record import LearnedRecord
from .log_odds import chance, fit_line, log_odds
from .network import Network, Training, fit_network, standardisation

#: The number of folds that ``learn`` is meant for.
FOLDS = 4
REFINEMENT = Training(logistic=False, units=8, most_steps=400, prior=60.0)
RESCORING = Training(logistic=True, units=32, most_steps=1000, prior=10.0)
#: Nothing is learned unless this many objects are left whichever fold is taken away.
FEWEST_OBJECTS = 30
#: A step keeps about this many numbers of its examples at most, which bounds the memory.
_MOST_FEATURES = 10_000_000


class Learned(NamedTuple):
    """
    Attributes:
        record: Fitted on all selection images.
        out_of_fold: Per condition, the matches on the selection images, each fold fused by networks
            that were fitted on the other folds.
    """

    record: LearnedRecord
    out_of_fold: list[Matches]


class _Stopped(Exception):
    pass


def _never() -> bool:
    return False


def learn(
    conditions: Sequence[Sequence[Columns]],
    weights: np.ndarray,
    floors: np.ndarray,
    evaluator: Evaluator,
    selection: np.ndarray,
    folds: np.ndarray,
    seed: int = 0,
    should_stop: Callable[[], bool] = _never,
) -> Learned | None:
    """Fit one fusion for all conditions. A step is kept only if, out of fold, it raises the metric under
    some condition and lowers it under none.

    Args:
        conditions: Per condition, each member's columns, with cells over the truth's images and classes.
            Rows on other images than the selection, or of classes that do not count, are passed over.
        weights, floors: As for ``LearnedFusion.fuse``, which must then be given the same.
        selection: A mask of the truth's images. No other image's objects have any effect.
        folds: Each image's fold, a whole number. Only those of the selection images are read.
        should_stop: Asked several times a second.

    Returns:
        None if ``should_stop`` said so.
    """
    validation = _CrossValidation(conditions, weights, floors, evaluator, selection, folds, should_stop)
    try:
        return _learn(validation, np.random.default_rng(seed))
    except _Stopped:
        return None


class _Fit(NamedTuple):
    """The record fitted without each fold, and what those give on their folds under each condition."""

    records: list[LearnedRecord]
    matches: list[Matches]


def _learn(validation: "_CrossValidation", random: np.random.Generator) -> Learned:
    final = LearnedRecord(members=validation.members)
    best = validation.judge([final] * validation.folds)
    if validation.fewest_objects < FEWEST_OBJECTS:
        return Learned(final, best.matches)

    for step, training in (("refinement", REFINEMENT), ("rescoring", RESCORING)):
        examples, fold = validation.examples(training, best.records, random)
        if len(np.unique(fold)) < 2:
            continue
        standard = standardisation(examples.features)

        records = []
        for number, record in enumerate(best.records):
            validation.heed_stop()
            network = fit_network(examples, np.flatnonzero(fold != number), standard, training, random)
            records.append(msgspec.structs.replace(record, **{step: network}))
        trial = validation.judge(records)
        if _improves(trial.matches, best.matches):
            network = fit_network(examples, np.arange(len(fold)), standard, training, random)
            best, final = trial, msgspec.structs.replace(final, **{step: network})

    slope, bias = fit_line(best.matches)
    calibrated = [replace(each, scores=chance(slope * log_odds(each.scores) + bias)) for each in best.matches]
    return Learned(msgspec.structs.replace(final, slope=slope, bias=bias), calibrated)


def _improves(after: Sequence[Matches], before: Sequence[Matches]) -> bool:
    new, old = np.array([[matches.value() for matches in side] for side in (after, before)], np.float64)
    return bool((new >= old).all() and (new > old).any())


class _CrossValidation:
    """The selection images, fold by fold and block by block."""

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
        self._labeller = Labeller(evaluator, selection)
        masks = [selection & (folds == number) for number in np.unique(folds[selection])] or [selection]
        self.members, self.folds = len(floors), len(masks)
        objects = [np.count_nonzero(mask[evaluator.object_image]) for mask in masks]
        self.fewest_objects = sum(objects) - max(objects)

        #: Per condition, its blocks: the fold, and the rows of each member.
        self._plan: list[list[tuple[int, list[np.ndarray]]]] = []
        classes = len(weights)
        for members in conditions:
            self._plan.append([])
            for number, mask in enumerate(masks):
                wanted = [
                    np.flatnonzero(mask[columns.cell // classes] & evaluator.classes[columns.cell % classes])
                    for columns in members
                ]
                self._plan[-1] += [(number, rows) for rows in image_blocks(members, classes, wanted)]

    def heed_stop(self) -> None:
        if self._should_stop():
            raise _Stopped

    def _blocks(self, condition: int) -> Iterator[tuple[int, Block]]:
        for fold, rows in self._plan[condition]:
            self.heed_stop()
            yield fold, Block(self._conditions[condition], rows, self._weights, self._floors)

    def judge(self, records: list[LearnedRecord]) -> _Fit:
        """Fuse each fold with its record, just as a deployed team would, and match the result."""
        fusions, matches = [LearnedFusion(record) for record in records], []
        for condition in range(len(self._conditions)):
            fused = (fusions[fold].fuse_block(block) for fold, block in self._blocks(condition))
            parts = [self._labeller.match(part.cell, part.boxes, part.scores) for part in fused]
            matches.append(_join(parts).on(self._selection))
        return _Fit(records, matches)

    def examples(
        self, training: Training, records: list[LearnedRecord], random: np.random.Generator
    ) -> tuple[Examples, np.ndarray]:
        """The examples of all conditions, and the fold of each."""
        boxes = sum(len(own) for blocks in self._plan for _, rows in blocks for own in rows)
        most_per_box = _MOST_FEATURES / candidate_feature_count(self.members) / max(boxes, 1)
        refinements = [Network(record.refinement) if record.refinement else None for record in records]
        parts, folds = [], []
        for condition in range(len(self._conditions)):
            for fold, block in self._blocks(condition):
                most = most_per_box * len(block.source)
                if training.logistic:
                    parts.append(self._labeller.score_examples(block, refinements[fold], most, random))
                else:
                    parts.append(self._labeller.edge_examples(block, most, random))
                folds.append(np.full(len(parts[-1].target), fold))
        examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
        # Conditions show the same objects again, which is no new evidence against the prior.
        return examples._replace(weight=examples.weight / len(self._conditions)), np.concatenate(folds)


def _join(parts: Sequence[Matches]) -> Matches:
    """The matches of detections on separate images, as one."""
    classes = np.arange(len(parts[0].offsets))
    label = np.concatenate([classes[:-1].repeat(np.diff(part.offsets)) for part in parts])
    order = np.lexsort((np.concatenate([part.image for part in parts]), label))
    return replace(
        parts[0],
        offsets=np.sum([part.offsets for part in parts], axis=0),
        image=np.concatenate([part.image for part in parts])[order],
        scores=np.concatenate([part.scores for part in parts])[order],
        hit=np.concatenate([part.hit for part in parts])[order],
        ignored=np.concatenate([part.ignored for part in parts])[order],
    )
