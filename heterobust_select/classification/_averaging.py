"""The weighted mean of classifiers' probabilities, as far as a metric needs it."""

from typing import NamedTuple

import numpy as np

from ..kernels.compiling import helper, kernel

_IN_DISPUTE = -1
# A class with more than half of the probability is the likeliest. The margin is for rounding.
_MAJORITY = 0.51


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
                mean[c] += weight * (
                    stack.rest[m, i] + stack.extra[m, i] * np.float32(stack.label[m, i] == c)
                )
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
        if label[i] < 0:
            label[i] = (
                _likeliest_of_all(stack, models, weights, i, mean)
                if any_table
                else _likeliest_of_labels(stack, models, weights, i)
            )
