"""A network with one hidden layer: its output, and its training.

The matrix products are written out, because BLAS sums in an order that depends on the size of the
batch and the number of threads, and a box must get the same score however it is fused.
"""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np

from ..kernels.compiling import helper, kernel
from ..kernels.overlap import high, low

#: Rows that go through the network together, in training and in prediction.
BATCH = 256
#: Standardised features are clipped to this, so that an unusual box cannot give a wild output.
FEATURE_LIMIT = 6.0
#: The absolute loss is rounded off within this distance of the target (Huber's loss).
HUBER = 0.5
# Adam (Kingma and Ba, 2015): how fast its two running means move, and the least it divides by.
_MEAN_RATE, _SQUARE_RATE, _EPSILON = 0.1, 0.01, 1e-6


class Parameters(NamedTuple):
    """F features and U units. Unit 0 is linear, and the others are rectified."""

    centre: np.ndarray  # (F,) subtracted from the features
    scale: np.ndarray  # (F,) which are then multiplied by this
    weights: np.ndarray  # (U, F + 2) per unit: one per feature, its bias, and its weight in the output


class Activations(NamedTuple):
    """Scratch memory for one batch, which lies along the rows."""

    features: np.ndarray  # (F + 1, BATCH) standardised, and a row of ones for the biases
    units: np.ndarray  # (U, BATCH)
    output: np.ndarray  # (BATCH,)


class Examples(NamedTuple):
    """What a network is fitted to."""

    features: np.ndarray  # (N, F)
    start: np.ndarray  # (N,) what the network's output is added to
    target: np.ndarray  # (N,)
    weight: np.ndarray  # (N,)


class Gradients(NamedTuple):
    """Scratch memory for training."""

    units: np.ndarray  # (BATCH, U) of the loss, by each unit's input
    weights: np.ndarray  # (F + 2, U)
    mean: np.ndarray  # (F + 2, U) Adam's running mean of those; zeros to begin with
    square: np.ndarray  # (F + 2, U) the same of their squares


@kernel
def _multiply(a: np.ndarray, b: np.ndarray, columns: int, out: np.ndarray) -> None:
    """The first ``columns`` columns of ``a[:, :len(b)] @ b``. Four terms at a time keep stores rare."""
    fours = len(b) - len(b) % 4
    for i in range(len(a)):
        sums = out[i]
        for j in range(columns):
            sums[j] = 0.0
        for k in range(0, fours, 4):
            a0, a1, a2, a3 = a[i, k], a[i, k + 1], a[i, k + 2], a[i, k + 3]
            b0, b1, b2, b3 = b[k], b[k + 1], b[k + 2], b[k + 3]
            for j in range(columns):
                sums[j] += (a0 * b0[j] + a1 * b1[j]) + (a2 * b2[j] + a3 * b3[j])
        for k in range(fours, len(b)):
            a0, b0 = a[i, k], b[k]
            for j in range(columns):
                sums[j] += a0 * b0[j]


@kernel
def _forward(network: Parameters, features: np.ndarray, rows: np.ndarray, room: Activations) -> None:
    """Fill ``room`` for at most ``BATCH`` rows of the features."""
    n, count = len(rows), features.shape[1]
    limit = np.float32(FEATURE_LIMIT)
    for j in range(n):
        row = features[rows[j]]
        for f in range(count):
            room.features[f, j] = row[f]
        room.features[count, j], room.output[j] = 1.0, 0.0
    for f in range(count):
        values, centre, scale = room.features[f], network.centre[f], network.scale[f]
        for j in range(n):
            value = (values[j] - centre) * scale
            value = value if value > -limit else -limit  # NaN too
            values[j] = value if value < limit else limit
    _multiply(network.weights, room.features, n, room.units)
    for unit in range(len(room.units)):
        values, weight = room.units[unit], network.weights[unit, count + 1]
        least = np.float32(0.0 if unit > 0 else -np.inf)
        for j in range(n):
            values[j] = values[j] if values[j] > least else least
            room.output[j] += weight * values[j]


@kernel
def predict(
    network: Parameters, features: np.ndarray, rows: np.ndarray, room: Activations, out: np.ndarray
) -> None:
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        _forward(network, features, batch, room)
        for j in range(len(batch)):
            out[start + j] = room.output[j]


@helper
def _loss_slope(value: float, target: float, logistic: bool) -> float:
    if logistic:
        return 1 / (1 + exp(-value)) - target
    return low(high((value - target) / HUBER, -1.0), 1.0)


@helper
def _backward(
    network: Parameters, examples: Examples, rows: np.ndarray, logistic: bool, room: Activations,
    gradients: Gradients,
) -> None:  # fmt: skip
    """The gradient of the batch's mean loss, after ``_forward``."""
    units, last = len(room.units), len(gradients.weights) - 1
    for unit in range(units):
        gradients.weights[last, unit] = 0.0
    for j in range(BATCH):
        row = rows[j]
        value, target = examples.start[row] + room.output[j], examples.target[row]
        slope = _loss_slope(value, target, logistic)
        error = np.float32(slope * examples.weight[row] / BATCH)
        gradients.units[j, 0] = error
        for unit in range(1, units):
            active = room.units[unit, j]
            passed = error * network.weights[unit, last]
            gradients.units[j, unit] = passed if active > 0 else np.float32(0.0)
            gradients.weights[last, unit] += error * active
    _multiply(room.features, gradients.units, units, gradients.weights)


@kernel
def train(
    network: Parameters, examples: Examples, batches: np.ndarray, rates: np.ndarray, logistic: bool,
    decay: float, room: Activations, gradients: Gradients,
) -> None:  # fmt: skip
    """One step of Adam per row of ``batches``, on cross-entropy if ``logistic`` and otherwise on Huber's
    loss, plus ``decay / 2`` times the squared weights. The linear unit's output weight stays 1."""
    weights, unseen = network.weights, 1.0
    for step in range(len(batches)):
        _forward(network, examples.features, batches[step], room)
        _backward(network, examples, batches[step], logistic, room, gradients)
        unseen *= 1 - _SQUARE_RATE
        rate = rates[step] * sqrt(1 - unseen)
        for f in range(weights.shape[1]):
            for unit in range(len(weights)):
                gradient = gradients.weights[f, unit] + decay * weights[unit, f]
                gradients.mean[f, unit] += _MEAN_RATE * (gradient - gradients.mean[f, unit])
                gradients.square[f, unit] += _SQUARE_RATE * (gradient * gradient - gradients.square[f, unit])
                moved = weights[unit, f] - rate * gradients.mean[f, unit] / (
                    sqrt(gradients.square[f, unit]) + _EPSILON
                )
                # An unused weight decays towards numbers so small that arithmetic on them is slow.
                weights[unit, f] = moved if abs(moved) > 1e-9 else 0.0
        weights[0, -1] = 1.0
