"""The fixed fusions of classifiers: the average of their probabilities, and the plurality vote."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...kernels.compiling import helper, kernel
from ..data import NO_CLASS, ClassOutputs
from .calibration import ClassCalibration

_IN_DISPUTE = -1
# A class with more than half of the probability is the likeliest. The margin is for rounding.
_MAJORITY = 0.51
AVERAGE, VOTE = "average", "vote"
FIXED_FUSIONS = (AVERAGE, VOTE)

# The share of a vote that depends on the voter's confidence. It breaks ties, and can outweigh no whole vote.
_TIE_BREAK = 1e-3
_ROWS_AT_ONCE = 4096


class ProbabilityStack(NamedTuple):
    """M models on N images and C classes, in single precision.

    A model has a whole table of probabilities. Or else it puts ``rest`` on every class, and ``extra`` more
    on its label.
    """

    tables: np.ndarray  # (models with a table, N, C)
    table_of: np.ndarray  # (M,) each model's position in ``tables``, or -1
    label: np.ndarray  # (M, N) int32; negative for none
    extra: np.ndarray  # (M, N)
    rest: np.ndarray  # (M, N)
    truth: np.ndarray  # (N,) int32
    of_truth: np.ndarray  # (M, N) the probability of the true class


@helper
def _likeliest_of_all(
    stack: ProbabilityStack, models: np.ndarray, weights: np.ndarray, i: int, mean: np.ndarray
) -> int:
    for c in range(len(mean)):
        mean[c] = 0
    for k in range(len(models)):
        m, weight = np.uint64(models[k]), weights[k]
        if stack.table_of[m] >= 0:
            row = stack.tables[np.uint64(stack.table_of[m]), np.uint64(i)]
            for c in range(len(mean)):
                mean[c] += weight * row[c]
        else:
            for c in range(len(mean)):
                is_label = np.float32(stack.label[m, i] == c)
                mean[c] += weight * (stack.rest[m, i] + stack.extra[m, i] * is_label)
    best, highest = 0, mean[0]
    for c in range(len(mean)):
        best = c if mean[c] > highest else best
        highest = mean[c] if mean[c] > highest else highest
    return best


@helper
def _mean_at(stack: ProbabilityStack, models: np.ndarray, weights: np.ndarray, i: int, c: int) -> np.float32:
    mean = np.float32(0)
    for k in range(len(models)):
        m = np.uint64(models[k])
        mean += weights[k] * (stack.rest[m, i] + stack.extra[m, i] * np.float32(stack.label[m, i] == c))
    return mean


@helper
def _likeliest_of_labels(stack: ProbabilityStack, models: np.ndarray, weights: np.ndarray, i: int) -> int:
    """Where no member has a table, only the classes that they name differ from the rest."""
    best, highest = 0, _mean_at(stack, models, weights, i, 0)
    for k in range(len(models)):
        c = max(stack.label[models[k], i], 0)
        mean = _mean_at(stack, models, weights, i, c)
        if mean > highest or (mean == highest and c < best):
            best, highest = c, mean
    return best


@kernel
def average(
    stack: ProbabilityStack,
    models: np.ndarray,
    weights: np.ndarray,
    mean: np.ndarray,
    label: np.ndarray,
    of_truth: np.ndarray,
) -> None:
    """Fill the team's ``label`` and ``of_truth`` for the first images. ``mean`` is (C,) scratch.

    On most images the label is known without adding up every class: all members give it, or the true class
    has most of the probability. Elsewhere, the first among equally likely classes wins.
    """
    any_table, first_labels = False, stack.label[models[0]]
    for i in range(len(label)):
        label[i], of_truth[i] = first_labels[i], 0
    for k in range(len(models)):
        own_label, own_of_truth, weight = stack.label[models[k]], stack.of_truth[models[k]], weights[k]
        any_table |= stack.table_of[models[k]] >= 0
        for i in range(len(label)):
            of_truth[i] += weight * own_of_truth[i]
        for i in range(len(label)):
            label[i] = label[i] if label[i] == own_label[i] else _IN_DISPUTE
    truth = stack.truth
    for i in range(len(label)):
        label[i] = truth[i] if of_truth[i] > np.float32(_MAJORITY) else label[i]
    for i in range(len(label)):
        if label[i] < 0 and any_table:
            label[i] = _likeliest_of_all(stack, models, weights, i, mean)
        elif label[i] < 0:
            label[i] = _likeliest_of_labels(stack, models, weights, i)


def stack_probabilities(
    models: Iterable[tuple[ClassOutputs, ClassCalibration | None]],
    has_table: Sequence[bool],
    truth: np.ndarray,
    classes: int,
) -> ProbabilityStack:
    """Each model's probabilities, calibrated if it has a calibration. Models are read one at a time."""
    images = len(truth)
    table_of = np.where(has_table, np.cumsum(has_table) - 1, -1)
    label = np.empty((len(has_table), images), np.int32)
    extra, rest = np.empty((2, len(has_table), images), np.float32)
    tables = np.empty((sum(has_table), images, classes), np.float32)
    for m, (outputs, calibration) in enumerate(models):
        if outputs.probabilities is not None:
            table = tables[table_of[m]]
            for start in range(0, images, _ROWS_AT_ONCE):
                part = outputs.probabilities[start : start + _ROWS_AT_ONCE]
                table[start : start + len(part)] = calibration.of_probabilities(part) if calibration else part
            confidence = table.max(axis=1)
        elif calibration:
            confidence = calibration.of_confidence(outputs)
        else:
            confidence = np.ones(images) if outputs.confidence is None else outputs.confidence
        # A model's label is at least as likely as any other class. Without a label, all are equally likely.
        confidence = np.where(outputs.label == NO_CLASS, 1 / classes, np.maximum(confidence, 1 / classes))
        others = (1 - confidence) / max(classes - 1, 1)
        label[m], extra[m], rest[m] = outputs.label, np.maximum(confidence - others, 0), others
    of_truth = rest + extra * (label == truth)
    of_truth[table_of >= 0] = tables[:, np.arange(images), truth]
    return ProbabilityStack(tables, table_of, label, extra, rest, truth.astype(np.int32), of_truth)


def as_votes(stack: ProbabilityStack) -> ProbabilityStack:
    """Each model puts all but a sliver of its probability on its label."""
    votes = np.where(stack.label == NO_CLASS, 0, 1 - _TIE_BREAK * (1 - stack.extra)).astype(np.float32)
    rest = (1 - votes) / np.float32(stack.tables.shape[2])
    no_tables = stack.tables[:0], np.full_like(stack.table_of, -1)
    of_truth = rest + votes * (stack.label == stack.truth)
    return ProbabilityStack(*no_tables, stack.label, votes, rest, stack.truth, of_truth)


def _shares(members: int, weights: Sequence[float] | None) -> np.ndarray:
    given = weights or [1.0] * members
    total = sum(given)
    return np.array([weight / total for weight in given], np.float32)


def averaged(
    stack: ProbabilityStack, members: Sequence[int], weights: Sequence[float] | None, images: int
) -> tuple[np.ndarray, np.ndarray]:
    """On the first so many images: the team's label, and the probability that it gives the true class."""
    label, of_truth = np.empty(images, np.int32), np.empty(images, np.float32)
    models, mean = np.array(members, np.int64), np.empty(stack.tables.shape[2], np.float32)
    average(stack, models, _shares(len(members), weights), mean, label, of_truth)
    return label, of_truth


def averaged_table(stack: ProbabilityStack, weights: Sequence[float] | None) -> np.ndarray:
    """(N, C) every class's probability, with the whole stack as the team, rounded like ``averaged``."""
    _, images, classes = stack.tables.shape
    mean = np.zeros((images, classes), np.float32)
    for m, share in enumerate(_shares(len(stack.table_of), weights)):
        if stack.table_of[m] >= 0:
            mean += share * stack.tables[stack.table_of[m]]
        else:
            is_label = stack.label[m, :, None] == np.arange(classes)
            mean += share * (stack.rest[m, :, None] + stack.extra[m, :, None] * is_label)
    return mean


def averaged_probability(
    stack: ProbabilityStack,
    members: Sequence[int],
    weights: Sequence[float] | None,
    images: np.ndarray,
    label: np.ndarray,
) -> np.ndarray:
    """The entries of ``averaged_table`` for one class in each of some images, without the rest of it."""
    mean = np.zeros(len(images), np.float32)
    for m, share in zip(members, _shares(len(members), weights), strict=True):
        if stack.table_of[m] >= 0:
            mean += share * stack.tables[stack.table_of[m], images, label]
        else:
            is_label = stack.label[m, images] == label
            mean += share * (stack.rest[m, images] + stack.extra[m, images] * is_label)
    return mean
