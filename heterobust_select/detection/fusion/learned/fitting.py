"""Fitting a learned fusion, and judging each of its steps by cross-validation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import sqrt
from operator import call
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from ....kernels.threads import in_parallel
from ....scoring.candidate import LearnedFit
from ...data import Detections, from_xyxy
from ...metrics.evaluator import Evaluator
from ...metrics.matches import Matches, join_matches
from ...metrics.metric import get_metric
from ..methods import CellBoxes
from ._features import candidate_feature_count
from ._groups import LOWEST_SCORE
from ._network import Examples
from .apply import SHIFT_UNIT, Block, LearnedFusion, image_blocks
from .network import Network, Trainer, Training, chance, fit_line, hit_shares, log_odds, scaled
from .record import LearnedRecord, NetworkRecord

#: Wrong candidates with a lower starting score are many and alike, so only a sample is learned from.
_THINNED_BELOW = 0.2
#: Added to a class's number of objects, so that a class with one or two does not outweigh the rest.
_FEW_OBJECTS = 5
_OUTWARDS = np.array([-1.0, -1.0, 1.0, 1.0])
#: Examples are sampled down to about this many numbers, which bounds the memory.
_MOST_FEATURES = 10_000_000
#: With up to this many boxes, blocks are kept between passes. Each box then takes about 150 bytes.
_MOST_BOXES_KEPT = 400_000

#: Makes examples of a block, given its fold and about how many it may make at most.
MakeExamples = Callable[[Block, int, float], Examples]
#: The number of folds that ``learn`` is meant for.
FOLDS = 4
REFINEMENT = Training(logistic=False, units=16, most_steps=1500, prior=50.0)
RESCORING = Training(logistic=True, units=32, most_steps=2000, prior=15.0)
#: Nothing is learned unless this many objects are left whichever fold is taken away.
FEWEST_OBJECTS = 20
#: A step's output is multiplied by whichever of these gives the least loss out of fold.
_STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
#: Chance alone moves the difference between two fusions by about this many points, divided by the
#: square root of the number of objects.
_NOISE = 10.0

Step = Literal["refinement", "rescoring"]


class Labeller:
    """Compares boxes on the ``selection`` images with the truth."""

    def __init__(self, evaluator: Evaluator, selection: np.ndarray) -> None:
        self._evaluator, self._truth = evaluator, evaluator.truth
        # A box shows where an object's edges are even if the metric asks for a closer fit.
        self._loose = Evaluator(evaluator.truth, get_metric("ap50"), evaluator.classes)
        labels = evaluator.object_label[selection[evaluator.object_image]]
        # mAP is a mean over classes, so the objects of a rare class count for more.
        weights = (np.bincount(labels, minlength=len(evaluator.classes)) + _FEW_OBJECTS) ** -0.5
        self._class_weights = weights / weights[labels].mean() if len(labels) else weights

    def match(self, fused: CellBoxes) -> Matches:
        image, label = np.divmod(fused.cell, len(self._truth.class_names))
        return self._evaluator.match(self._detections(image, label, fused.boxes, fused.scores))[0]

    def edge_examples(self, block: Block, most: float, random: np.random.Generator) -> Examples:
        """About ``most`` edges at most, of fused boxes that match an object. The target is how far the
        object's edge lies outside."""
        groups, truth = block.groups, self._truth
        ranking = np.argsort(-groups.scores, kind="stable")[: np.count_nonzero(groups.scores >= LOWEST_SCORE)]
        leaders = groups.leader[ranking]
        # Matching tells each object the score of its box. With minus the rank as score, that names the box.
        ranked = self._detections(
            block.inputs.image[leaders], block.inputs.label[leaders], groups.boxes[ranking],
            -np.arange(len(ranking), dtype=np.float64),
        )  # fmt: skip
        minus_rank = self._loose.match(ranked)[1].score
        objects = np.flatnonzero(~np.isnan(minus_rank) & truth.counted)
        rate = min(most / max(4 * len(objects), 1), 1.0)
        objects = objects[random.random(len(objects)) < rate]
        chosen = ranking[-minus_rank[objects].astype(np.int64)]
        objects, chosen = objects[np.argsort(chosen)], np.sort(chosen)

        boxes = groups.boxes[chosen]
        sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        target = ((truth.boxes[objects] - boxes) * _OUTWARDS / sides).ravel() / SHIFT_UNIT
        weight = np.sqrt(groups.scores[chosen]) * self._class_weights[truth.label[objects]] / rate
        return Examples(block.edge_features(chosen), np.zeros(len(target)), target, weight.repeat(4))

    def score_examples(
        self, block: Block, refinement: Network | None, most: float, random: np.random.Generator
    ) -> Examples:
        """About ``most`` candidates at most. The target is the share of the metric's IoU thresholds at
        which each is a true positive when candidates rank by their starting scores."""
        candidates = block.candidates(refinement)
        strong = np.flatnonzero(candidates.scores >= LOWEST_SCORE)
        label, scores = candidates.label[strong], candidates.scores[strong]
        detections = self._detections(candidates.image[strong], label, candidates.boxes[strong], scores)
        ranked = self._evaluator.rank(detections)
        target, counted = np.zeros((2, len(strong)))
        target[ranked.rows], counted[ranked.rows] = hit_shares(self._evaluator.match(detections, ranked)[0])

        rate = np.where(target > 0, 1.0, np.sqrt(np.minimum(scores / _THINNED_BELOW, 1.0)))
        rate *= min(most / max(rate.sum(), 1.0), 1.0)
        kept = (random.random(len(rate)) < rate) & (counted > 0)
        weight = counted * self._class_weights[label] / rate
        features = block.candidate_features(candidates, strong[kept])
        return Examples(features, log_odds(scores[kept]), target[kept], weight[kept])

    def _detections(
        self, image: np.ndarray, label: np.ndarray, boxes: np.ndarray, scores: np.ndarray
    ) -> Detections:
        present, position = np.unique(image, return_inverse=True)
        image_ids = [self._truth.image_ids[i] for i in present.tolist()]
        return Detections(image_ids, self._truth.class_names, position, label, *from_xyxy(boxes), scores)


class Stopped(Exception):
    """The caller asked for an early end."""


@dataclass
class _Part:
    """The rows of one block."""

    members: Sequence[CellBoxes]
    fold: int
    rows: list[np.ndarray]  # per member
    block: Block | None = None  # once it is made, if there is room to keep it


class CrossValidation:
    """A team's boxes on the selection images, in folds. Those are numbered anew, leaving out empty ones.

    Args:
        conditions: Per condition, each member's columns, with cells over the truth's images and classes.
            Rows on other images than the selection, or of classes that do not count, are passed over.
        weights, floors: As for ``LearnedFusion.fuse``, which must then be given the same.
        selection: A mask of the truth's images. No other image's objects have any effect.
        folds: Each image's fold, a whole number. Only those of the selection images are read.
        should_stop: Asked several times a second. If it says so, ``Stopped`` is raised.

    Attributes:
        objects: The number of objects in each fold.
    """

    def __init__(
        self,
        conditions: Sequence[Sequence[CellBoxes]],
        weights: np.ndarray,
        floors: np.ndarray,
        evaluator: Evaluator,
        selection: np.ndarray,
        folds: np.ndarray,
        should_stop: Callable[[], bool],
    ) -> None:
        self._weights, self._floors = weights, floors
        self.members = len(floors)
        self.selection, self._should_stop = selection, should_stop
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
            return self.labeller.match(fusions[part.fold].fuse_block(self._block(part)))

        return [join_matches(in_parallel(match, parts)).on(self.selection) for parts in self._parts]

    def examples(self, make: MakeExamples) -> tuple[Examples, np.ndarray]:
        """The examples of all conditions, and the fold of each."""
        most_per_box = _MOST_FEATURES / candidate_feature_count(self.members) / max(self._boxes, 1)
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
        if part.block:
            return part.block
        block = Block(list(map(CellBoxes.take, part.members, part.rows)), self._weights, self._floors)
        if self._boxes <= _MOST_BOXES_KEPT:
            part.block = block
        return block


def _parts_of(
    members: Sequence[CellBoxes], folds: Sequence[np.ndarray], counted: np.ndarray
) -> Iterator[_Part]:
    """``folds`` are masks of images, and ``counted`` is a mask of classes."""
    classes = len(counted)
    for fold, images in enumerate(folds):
        wanted = [
            np.flatnonzero(images[own.cell // classes] & counted[own.cell % classes]) for own in members
        ]
        yield from (_Part(members, fold, rows) for rows in image_blocks(members, classes, wanted))


class _Fit(NamedTuple):
    """The steps kept so far."""

    on_all_folds: dict[Step, Callable[[], NetworkRecord]]  # the jobs that fit the networks to deploy
    without_fold: list[LearnedRecord]  # per fold, fitted on the others
    out_of_fold: list[Matches]  # per condition


def learn(validation: CrossValidation, seed: int) -> LearnedFit:
    """Fit one fusion for all conditions, on all the selection images.

    Each step is applied at the strength that gives the least loss out of fold, which may be none. It is
    also dropped if, under any condition, it lowers the metric by more than noise. The loss is the steadier
    judge: on a few hundred objects, the metric often fails to show a gain that is real.
    """
    random = np.random.default_rng(seed)
    unfitted = [LearnedRecord(members=validation.members)] * len(validation.objects)
    fit = _Fit({}, unfitted, validation.matches(unfitted))
    if sum(validation.objects) - max(validation.objects) < FEWEST_OBJECTS:
        return LearnedFit(unfitted[0], validation.selection, fit.out_of_fold)

    labeller = validation.labeller
    edges = validation.examples(lambda block, _, most: labeller.edge_examples(block, most, random))
    fit = _add_if_better(fit, "refinement", REFINEMENT, *edges, validation, random)
    # Each fold's boxes are refined without its own objects, so they are as good as on new images.
    refinements = [Network(each.refinement) if each.refinement else None for each in fit.without_fold]
    boxes = validation.examples(
        lambda block, fold, most: labeller.score_examples(block, refinements[fold], most, random)
    )
    fit = _add_if_better(fit, "rescoring", RESCORING, *boxes, validation, random)

    validation.stop_if_asked()
    networks = dict(zip(fit.on_all_folds, in_parallel(call, fit.on_all_folds.values()), strict=True))
    slope, bias = fit_line(fit.out_of_fold)
    record = msgspec.structs.replace(unfitted[0], slope=slope, bias=bias, **networks)
    matches = [replace(each, scores=chance(slope * log_odds(each.scores) + bias)) for each in fit.out_of_fold]
    return LearnedFit(record, validation.selection, matches)


def _add_if_better(
    fit: _Fit,
    step: Step,
    training: Training,
    examples: Examples,
    fold: np.ndarray,
    validation: CrossValidation,
    random: np.random.Generator,
) -> _Fit:
    """``fit`` with the step's networks added, or as it was. ``fold`` is that of each example."""
    if len(np.unique(fold)) < 2:
        return fit
    trainer, outputs = Trainer(examples, training, random), np.zeros(len(fold))
    jobs = [trainer.prepare(np.flatnonzero(fold != number)) for number in range(len(fit.without_fold))]

    def fit_without(number: int) -> NetworkRecord:
        validation.stop_if_asked()
        network = jobs[number]()
        outputs[fold == number] = Network(network)(examples.features[fold == number])
        return network

    networks = in_parallel(fit_without, range(len(jobs)))
    strength = min(_STRENGTHS, key=lambda strength: trainer.loss(strength * outputs))
    if strength == 0:
        return fit

    def with_step(record: LearnedRecord, network: NetworkRecord) -> LearnedRecord:
        return msgspec.structs.replace(record, **{step: scaled(network, strength)})

    without_fold = list(map(with_step, fit.without_fold, networks))
    out_of_fold = validation.matches(without_fold)
    after, before = np.array([[each.value() for each in side] for side in (out_of_fold, fit.out_of_fold)])
    if (after < before - _NOISE / sqrt(sum(validation.objects))).any():
        return fit
    last_job = trainer.prepare(np.arange(len(fold)))
    return _Fit(fit.on_all_folds | {step: lambda: scaled(last_job(), strength)}, without_fold, out_of_fold)
