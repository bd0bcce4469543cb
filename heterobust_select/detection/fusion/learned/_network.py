"""A network with one hidden layer: its output, and its training."""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np

from ....kernels.compiling import helper, kernel, unsigned
from ....kernels.intrinsics import multiply
from ...metrics.overlap import high, low

#: Rows that go through the network together, in training and in prediction.
BATCH = 256
#: Standardised features are clipped to this, so that an unusual box cannot give a wild output.
FEATURE_LIMIT = 6.0
#: The absolute loss is rounded off within this distance of the target (Huber's loss).
HUBER = 0.5
# Adam (Kingma and Ba, 2015): how fast its two running means move, and the least it divides by.
_MEAN_RATE, _SQUARE_RATE, _EPSILON = 0.1, 0.01, 1e-6


class Parameters(NamedTuple):
    """F features and U units. Unit 0 is linear, and the others are rectified. Units without weights make U a
    multiple of ``TILE``."""

    centre: np.ndarray  # (F,) subtracted from the features
    scale: np.ndarray  # (F,) which are then multiplied by this
    weights: np.ndarray  # (F + 2, U) per unit: one per feature, its bias, and its weight in the output


class Activations(NamedTuple):
    """Scratch memory for one batch."""

    features: np.ndarray  # (BATCH, F + 1) standardised, and a column of ones for the biases
    units: np.ndarray  # (BATCH, U)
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
def _forward(network: Parameters, features: np.ndarray, rows: np.ndarray, workspace: Activations) -> None:
    """Fill ``workspace`` for at most ``BATCH`` rows of the features."""
    count, limit, zero = features.shape[1], np.float32(FEATURE_LIMIT), np.float32(0.0)
    for j in range(len(rows)):
        row = unsigned(rows[j])
        for f in range(count):
            value = (features[row, f] - network.centre[f]) * network.scale[f]
            value = value if value > -limit else -limit  # NaN too
            workspace.features[j, f] = value if value < limit else limit
        workspace.features[j, count] = 1.0
    multiply(workspace.features, network.weights[: count + 1], len(rows), workspace.units)
    for j in range(len(rows)):
        linear = workspace.units[j, 0]
        for unit in range(workspace.units.shape[1]):
            workspace.units[j, unit] = workspace.units[j, unit] if workspace.units[j, unit] > zero else zero
        workspace.units[j, 0] = linear
    for j in range(len(rows)):
        output = zero
        for unit in range(workspace.units.shape[1]):
            output += network.weights[count + 1, unit] * workspace.units[j, unit]
        workspace.output[j] = output


@kernel
def predict(
    network: Parameters, features: np.ndarray, rows: np.ndarray, workspace: Activations, out: np.ndarray
) -> None:
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        _forward(network, features, batch, workspace)
        for j in range(len(batch)):
            out[start + j] = workspace.output[j]


@helper
def _loss_slope(value: float, target: float, logistic: bool) -> float:
    if logistic:
        return 1 / (1 + exp(-value)) - target
    return low(high((value - target) / HUBER, -1.0), 1.0)


@helper
def _backward(
    network: Parameters, examples: Examples, rows: np.ndarray, logistic: bool, workspace: Activations,
    gradients: Gradients,
) -> None:  # fmt: skip
    """The gradient of the batch's mean loss, after ``_forward``."""
    units, last = workspace.units.shape[1], unsigned(len(gradients.weights) - 1)
    for unit in range(units):
        gradients.weights[last, unit] = 0.0
    errors = workspace.output
    for j in range(BATCH):
        row = unsigned(rows[j])
        slope = _loss_slope(examples.start[row] + workspace.output[j], examples.target[row], logistic)
        errors[j] = slope * examples.weight[row] / BATCH
    for j in range(BATCH):
        error = errors[j]
        for unit in range(units):
            active, passed = workspace.units[j, unit], error * network.weights[last, unit]
            gradients.units[j, unit] = passed if active > 0 else np.float32(0.0)
            gradients.weights[last, unit] += error * active
        gradients.units[j, 0] = error
    multiply(workspace.features.T, gradients.units, workspace.features.shape[1], gradients.weights)


@kernel
def train(
    network: Parameters, examples: Examples, batches: np.ndarray, rates: np.ndarray, logistic: bool,
    decay: float, workspace: Activations, gradients: Gradients,
) -> None:  # fmt: skip
    """One step of Adam per row of ``batches``, on cross-entropy if ``logistic`` and otherwise on Huber's
    loss, plus ``decay / 2`` times the squared weights. The linear unit's output weight stays 1."""
    weights, unseen = network.weights, 1.0
    for step in range(len(batches)):
        _forward(network, examples.features, batches[step], workspace)
        _backward(network, examples, batches[step], logistic, workspace, gradients)
        unseen *= 1 - _SQUARE_RATE
        rate = rates[step] * sqrt(1 - unseen)
        for f in range(len(weights)):
            for unit in range(weights.shape[1]):
                gradient = gradients.weights[f, unit] + decay * weights[f, unit]
                gradients.mean[f, unit] += _MEAN_RATE * (gradient - gradients.mean[f, unit])
                gradients.square[f, unit] += _SQUARE_RATE * (gradient * gradient - gradients.square[f, unit])
                moved = weights[f, unit] - rate * gradients.mean[f, unit] / (
                    sqrt(gradients.square[f, unit]) + _EPSILON
                )
                # An unused weight decays towards numbers so small that arithmetic on them is slow.
                weights[f, unit] = moved if abs(moved) > 1e-9 else 0.0
        weights[-1, 0] = 1.0
