"""Fitting a learned fusion, and judging each of its steps by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import sqrt
from operator import call
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from ....kernels.threads import in_parallel
from ...metrics.evaluator import Evaluator
from ...metrics.matches import Matches
from ..apply import CellBoxes
from ._network import Examples
from .cross_validation import CrossValidation, Stopped
from .network import Network, Trainer, Training, chance, fit_line, log_odds, scaled
from .record import LearnedRecord, NetworkRecord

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


class Learned(NamedTuple):
    """
    Attributes:
        record: Fitted on all selection images.
        out_of_fold: Per condition, the matches on the selection images, each fold fused by networks
            that were fitted on the other folds.
    """

    record: LearnedRecord
    out_of_fold: list[Matches]


class _Fit(NamedTuple):
    """The steps kept so far."""

    on_all_folds: dict[Step, Callable[[], NetworkRecord]]  # the jobs that fit the networks to deploy
    without_fold: list[LearnedRecord]  # per fold, fitted on the others
    out_of_fold: list[Matches]  # per condition


def learn(
    conditions: Sequence[Sequence[CellBoxes]],
    weights: np.ndarray,
    floors: np.ndarray,
    evaluator: Evaluator,
    selection: np.ndarray,
    folds: np.ndarray,
    seed: int = 0,
    should_stop: Callable[[], bool] = lambda: False,
) -> Learned | None:
    """Fit one fusion for all conditions.

    Each step is applied at the strength that gives the least loss out of fold, which may be none. It is
    also dropped if, under any condition, it lowers the metric by more than noise. The loss is the steadier
    judge: on a few hundred objects, the metric often fails to show a gain that is real.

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
    validation = CrossValidation(conditions, weights, floors, evaluator, selection, folds, should_stop)
    try:
        return _learn(validation, len(floors), np.random.default_rng(seed))
    except Stopped:
        return None


def _learn(validation: CrossValidation, members: int, random: np.random.Generator) -> Learned:
    unfitted = [LearnedRecord(members=members)] * len(validation.objects)
    fit = _Fit({}, unfitted, validation.matches(unfitted))
    if sum(validation.objects) - max(validation.objects) < FEWEST_OBJECTS:
        return Learned(unfitted[0], fit.out_of_fold)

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
    return Learned(
        msgspec.structs.replace(unfitted[0], slope=slope, bias=bias, **networks),
        [replace(each, scores=chance(slope * log_odds(each.scores) + bias)) for each in fit.out_of_fold],
    )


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
