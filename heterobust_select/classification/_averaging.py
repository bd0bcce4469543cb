"""The weighted mean of classifiers' probabilities. Inner loops run over images, so that they vectorise."""

from typing import NamedTuple

import numpy as np

from ..kernels.compiling import helper, kernel

#: Images are worked on in blocks of this many, which stay in the CPU's cache.
BLOCK = 512


class ProbabilityStack(NamedTuple):
    """M models on N images and C classes.

    A model has a whole table of probabilities. Or else it puts ``rest`` on every class, and ``extra`` more
    on its label.
    """

    tables: np.ndarray  # (models with a table, C, N) float32
    table_of: np.ndarray  # (M,) each model's position in ``tables``, or -1
    label: np.ndarray  # (M, N) int32
    extra: np.ndarray  # (M, N) float32
    rest: np.ndarray  # (M, N) float32


class Fused(NamedTuple):
    """A team's output on N images."""

    label: np.ndarray  # int32; among equally likely classes, the first
    confidence: np.ndarray  # the probability of that class
    of_truth: np.ndarray  # the probability of the true class


@helper
def _add_class(
    stack: ProbabilityStack, model: int, weight: float, c: int, start: int, mean: np.ndarray
) -> None:
    end = start + len(mean)
    if stack.table_of[model] >= 0:
        own = stack.tables[stack.table_of[model], c][start:end]
        for i in range(len(mean)):
            mean[i] += weight * own[i]
    else:
        label, extra = stack.label[model][start:end], stack.extra[model][start:end]
        rest = stack.rest[model][start:end]
        for i in range(len(mean)):
            mean[i] += weight * (rest[i] + extra[i] * np.float32(label[i] == c))


@kernel
def average(
    stack: ProbabilityStack,
    models: np.ndarray,
    weights: np.ndarray,
    truth: np.ndarray,
    first: int,
    last: int,
    block: np.ndarray,
    out: Fused,
    table: np.ndarray,
) -> None:
    """Fill ``out`` for images ``first:last``, and the (C, N) ``table`` unless it is empty."""
    for start in range(first, last, BLOCK):
        end = min(start + BLOCK, last)
        mean, right = block[: end - start], truth[start:end]
        label, confidence, of_truth = out.label[start:end], out.confidence[start:end], out.of_truth[start:end]
        for i in range(len(mean)):
            mean[i], label[i], confidence[i], of_truth[i] = 0, 0, 0, 0
        for position in range(stack.tables.shape[1]):
            for k in range(len(models)):
                _add_class(stack, models[k], weights[k], position, start, mean)
            for i in range(len(mean) if len(table) else 0):
                table[position, start + i] = mean[i]
            # Written without branches, and in 32 bits, so that the compiler vectorises it.
            c = np.int32(position)
            for i in range(len(mean)):
                value, highest = mean[i], confidence[i]
                label[i] = max(label[i], c if value > highest else np.int32(0))
                confidence[i] = value if value > highest else highest
                of_truth[i] += value if right[i] == c else np.float32(0)
                mean[i] = 0


@helper
def _mean_at(stack: ProbabilityStack, models: np.ndarray, weights: np.ndarray, c: int, i: int) -> float:
    mean = np.float32(0)
    for k in range(len(models)):
        m = models[k]
        mean += weights[k] * (
            stack.rest[m, i] + (stack.extra[m, i] if stack.label[m, i] == c else np.float32(0))
        )
    return mean  # type: ignore[return-value]


@kernel
def average_of_labels(
    stack: ProbabilityStack,
    models: np.ndarray,
    weights: np.ndarray,
    truth: np.ndarray,
    first: int,
    last: int,
    out: Fused,
) -> None:
    """``average`` for members without a table. Only the classes that they name differ from the rest."""
    for i in range(first, last):
        label, confidence = 0, _mean_at(stack, models, weights, 0, i)
        for k in range(len(models)):
            c = max(stack.label[models[k], i], 0)
            mean = _mean_at(stack, models, weights, c, i)
            if mean > confidence or (mean == confidence and c < label):
                label, confidence = c, mean
        out.label[i], out.confidence[i] = label, confidence
        out.of_truth[i] = _mean_at(stack, models, weights, truth[i], i)
