"""Fitting one learned fusion for all teams of a pool, and judging each of its steps by cross-validation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from ....kernels.threads import in_parallel
from ....scoring.bootstrap import gains_are_beyond_chance
from ...data import Detections, from_xyxy
from ...metrics.evaluator import Evaluator
from ...metrics.matches import Matches
from ...metrics.metric import get_metric
from ...shapes.outlines import Outlines
from ..methods import CellBoxes
from ._features import COMMON, EDGE_COMMON, candidate_feature_count
from ._groups import LOWEST_SCORE
from ._network import Examples, Parameters
from .apply import SHIFT_UNIT, Block, LearnedFusion
from .network import Network, TeamExamples, Trainer, Training, fit_line, hit_shares, log_odds
from .record import LearnedRecord

#: Wrong candidates with a lower starting score are many and alike, so only a sample is learned from.
_THINNED_BELOW = 0.2
#: Added to a class's number of objects, so that a class with one or two does not outweigh the rest.
_FEW_OBJECTS = 5
_OUTWARDS = np.array([-1.0, -1.0, 1.0, 1.0])
#: Examples are sampled down to about this many numbers, which bounds the memory.
_MOST_FEATURES = 20_000_000

#: The number of folds that ``learn`` is meant for.
FOLDS = 4
REFINEMENT = Training(EDGE_COMMON, logistic=False, units=16, most_steps=1500, prior=30.0)
RESCORING = Training(COMMON, logistic=True, units=32, most_steps=2500, prior=15.0)
#: Nothing is learned unless this many objects are left whichever fold is taken away.
FEWEST_OBJECTS = 20
#: A step's output is multiplied by whichever of these gives the least loss out of fold.
_STRENGTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
#: The final calibration has two numbers, and is fitted on about this many samples.
_SAMPLES_TO_CALIBRATE = 8

Step = Literal["refinement", "rescoring"]


class Labelled(NamedTuple):
    examples: Examples
    image: np.ndarray  # each example's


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
        return self._evaluator.match(
            self._detections(image, label, fused.boxes, fused.scores, fused.outlines)
        )[0]

    def edge_examples(self, block: Block, most: float, random: np.random.Generator) -> Labelled:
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
        examples = Examples(block.edge_features(chosen), np.zeros(len(target)), target, weight.repeat(4))
        return Labelled(examples, truth.image[objects].repeat(4))

    def score_examples(
        self, block: Block, refinement: Network | None, most: float, random: np.random.Generator
    ) -> Labelled:
        """About ``most`` candidates at most. The target is the share of the metric's IoU thresholds at
        which each is a true positive when candidates rank by their starting scores."""
        candidates = block.candidates(refinement)
        strong = np.flatnonzero(candidates.scores >= LOWEST_SCORE)
        label, scores = candidates.label[strong], candidates.scores[strong]
        outlines = block.outlines_of(candidates)
        detections = self._detections(
            candidates.image[strong],
            label,
            candidates.boxes[strong],
            scores,
            outlines and outlines.take(strong),
        )
        ranked = self._evaluator.rank(detections)
        target, counted = np.zeros((2, len(strong)))
        target[ranked.rows], counted[ranked.rows] = hit_shares(self._evaluator.match(detections, ranked)[0])

        rate = np.where(target > 0, 1.0, np.sqrt(np.minimum(scores / _THINNED_BELOW, 1.0)))
        rate *= min(most / max(rate.sum(), 1.0), 1.0)
        kept = (random.random(len(rate)) < rate) & (counted > 0)
        weight = counted * self._class_weights[label] / rate
        features = block.candidate_features(candidates, strong[kept])
        examples = Examples(features, log_odds(scores[kept]), target[kept], weight[kept])
        return Labelled(examples, candidates.image[strong[kept]])

    def _detections(
        self,
        image: np.ndarray,
        label: np.ndarray,
        boxes: np.ndarray,
        scores: np.ndarray,
        outlines: Outlines | None = None,
    ) -> Detections:
        present, position = np.unique(image, return_inverse=True)
        image_ids = [self._truth.image_ids[i] for i in present.tolist()]
        return Detections(
            image_ids, self._truth.class_names, position, label, *from_xyxy(boxes), scores, outlines
        )


class Stopped(Exception):
    """The caller asked for an early end."""


class Sample(NamedTuple):
    """One team's boxes on some images of one fold, under one condition."""

    slots: np.ndarray  # (members,) each member's place among the models that the networks know
    fold: int
    block: Block


#: Makes examples of a sample, given about how many it may make at most.
MakeExamples = Callable[[Sample, float, np.random.Generator], Labelled]


class SharedFit(NamedTuple):
    """The fusion of the team of all the models. ``of_members`` gives any other team's."""

    record: LearnedRecord
    without_fold: list[LearnedRecord]  # per fold, fitted on the others


class Learning(NamedTuple):
    """One fit, for all teams and conditions.

    Attributes:
        samples: On the selection images. No other image's objects have any effect.
        slots: How many models the networks know.
        groups: Each image's group.
        repeats: How many samples show an object, on average.
        should_stop: Asked several times a second. If it says so, ``Stopped`` is raised.
    """

    samples: Sequence[Sample]
    slots: int
    labeller: Labeller
    groups: np.ndarray
    repeats: float
    seed: int
    should_stop: Callable[[], bool]

    def fit(self) -> SharedFit:
        """Each step is applied at the strength that gives the least loss out of fold, and only if that loss
        falls by more than chance. The loss is a steadier judge than the metric, which on a few hundred
        objects often fails to show a gain that is real."""
        fit = unfitted(self.slots)
        if not self.samples[0].block.outlines:  # Only an upright box has four edges to move.
            fit = self._with_step(fit, "refinement", REFINEMENT, self._edge_examples)
        fit = self._with_step(fit, "rescoring", RESCORING, partial(self._score_examples, fit))

        def matched(sample: Sample) -> Matches:
            fusion = LearnedFusion(fit.without_fold[sample.fold].of_members(sample.slots.tolist()))
            return self.labeller.match(fusion.fuse_block(sample.block))

        stride = max(len(self.samples) // _SAMPLES_TO_CALIBRATE, 1)
        slope, bias = fit_line(in_parallel(matched, self.samples[::stride]))
        record, *without_fold = (
            replace(each, slope=slope, bias=bias) for each in (fit.record, *fit.without_fold)
        )
        return SharedFit(record, without_fold)

    def _edge_examples(self, sample: Sample, most: float, random: np.random.Generator) -> Labelled:
        return self.labeller.edge_examples(sample.block, most, random)

    def _score_examples(
        self, fit: SharedFit, sample: Sample, most: float, random: np.random.Generator
    ) -> Labelled:
        """A fold's boxes are refined without its own objects, so they are as good as on new images."""
        record = fit.without_fold[sample.fold].of_members(sample.slots.tolist()).refinement
        return self.labeller.score_examples(sample.block, Network(record) if record else None, most, random)

    def _with_step(self, fit: SharedFit, step: Step, training: Training, make: MakeExamples) -> SharedFit:
        """``fit`` with the step's networks added, or as it was."""
        trainer, fold, image = self._trainer(training, make)
        if len(np.unique(fold)) < 2:
            return fit

        def train(job: Callable[[], Parameters]) -> Parameters:
            self._stop_if_asked()
            return job()

        jobs = [trainer.prepare(np.flatnonzero(fold != number)) for number in range(FOLDS)]
        *networks, on_all_folds = in_parallel(train, [*jobs, trainer.prepare(np.arange(len(fold)))])
        outputs = np.zeros(len(fold))
        for number, network in enumerate(networks):
            outputs[fold == number] = trainer.outputs(network, np.flatnonzero(fold == number))
        strength = min(_STRENGTHS, key=lambda strength: trainer.losses(strength * outputs).sum())
        gains = trainer.losses(np.zeros_like(outputs)) - trainer.losses(strength * outputs)
        if not gains_are_beyond_chance(gains, self.groups[image]):
            return fit

        def with_network(record: LearnedRecord, network: Parameters) -> LearnedRecord:
            return replace(record, **{step: trainer.record(network, strength)})

        without_fold = list(map(with_network, fit.without_fold, networks))
        return SharedFit(with_network(fit.record, on_all_folds), without_fold)

    def _trainer(self, training: Training, make: MakeExamples) -> tuple[Trainer, np.ndarray, np.ndarray]:
        """Also each example's fold and image."""
        boxes = sum(len(sample.block.source) for sample in self.samples)
        most_per_box = _MOST_FEATURES / candidate_feature_count(self.slots) / max(boxes, 1)
        random = np.random.default_rng([self.seed, training.common])

        def label(job: tuple[Sample, np.random.Generator]) -> Labelled:
            self._stop_if_asked()
            sample, own_random = job
            return make(sample, most_per_box * len(sample.block.source), own_random)

        made = in_parallel(label, zip(self.samples, random.spawn(len(self.samples)), strict=True))
        # Other teams and conditions show the same objects again, which is little new evidence.
        discount = max(self.repeats, 1) ** 0.5
        teams = [
            TeamExamples(sample.slots, examples._replace(weight=examples.weight / discount))
            for sample, (examples, _) in zip(self.samples, made, strict=True)
        ]
        fold = np.repeat([sample.fold for sample in self.samples], [len(one.image) for one in made])
        image = np.concatenate([one.image for one in made])
        return Trainer(teams, self.slots, training, random), fold, image

    def _stop_if_asked(self) -> None:
        if self.should_stop():
            raise Stopped


def unfitted(slots: int) -> SharedFit:
    record = LearnedRecord(members=slots)
    return SharedFit(record, [record] * FOLDS)
