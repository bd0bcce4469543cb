"""The small network behind both steps of learned fusion, and the log-odds that it works in."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ....kernels.compiling import aligned, scratch
from ....kernels.intrinsics import TILE
from ...metrics.matches import Matches
from ._network import BATCH, HUBER, Activations, Examples, Gradients, Parameters, predict, train
from .record import LARGEST_FEATURE, NetworkRecord

#: Keeps the log-odds of scores 0 and 1 finite.
_MARGIN = 1e-12
#: The pull towards the line that changes nothing, worth about this many uncertain boxes' evidence.
_PRIOR = 5.0
_MOST_BOXES = 200_000
#: A line outside these bounds says that the scores mean nothing; it would only tie them.
_SLOPES, _BIASES = (0.2, 5.0), (-10.0, 10.0)
_LEARNING_RATE, _WARM_UP_STEPS = 0.005, 20
#: Training passes over its examples this often, but takes no fewer steps than this.
_EPOCHS, _FEWEST_STEPS = 20, 200
#: A feature that varies less than this is not magnified any further.
_LEAST_DEVIATION = 1e-3
#: Weights are stored to this many decimals, which keeps the team file short.
_DECIMALS = 4


def log_odds(scores: np.ndarray) -> np.ndarray:
    return np.log((scores + _MARGIN) / (1 - scores + _MARGIN))


def chance(odds: np.ndarray) -> np.ndarray:
    """The inverse of ``log_odds``."""
    return 1 / (1 + np.exp(np.minimum(-odds, 700.0)))  # exp overflows soon after 700


def cross_entropy(odds: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Of log-odds against the chances that they should give."""
    return np.logaddexp(0, odds) - target * odds


def hit_shares(matches: Matches) -> tuple[np.ndarray, np.ndarray]:
    """Per detection: among the IoU thresholds at which it is not ignored, the share at which it is a true
    positive; and the share of all thresholds that those are."""
    thresholds = len(matches.metric.thresholds)
    counted = thresholds - np.bitwise_count(matches.ignored)
    return np.bitwise_count(matches.hit & ~matches.ignored) / np.maximum(counted, 1), counted / thresholds


def fit_line(conditions: Sequence[Matches]) -> tuple[float, float]:
    """The slope and bias in log-odds with which the scores best predict ``hit_shares``."""
    from scipy.optimize import minimize

    stride = 1 + sum(len(matches.scores) for matches in conditions) // _MOST_BOXES
    parts = [[x[::stride].copy() for x in (each.scores, *hit_shares(each))] for each in conditions]
    scores, target, weight = np.concatenate(parts, axis=1)
    odds = log_odds(scores)

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        value, away = line[0] * odds + line[1], line - (1.0, 0.0)
        loss = (weight * cross_entropy(value, target)).sum() + _PRIOR * (away**2).sum() / 2
        error = weight * (chance(value) - target)
        return loss, np.array([(error * odds).sum(), error.sum()]) + _PRIOR * away

    fit = minimize(loss_and_gradient, (1.0, 0.0), jac=True, method="L-BFGS-B", bounds=(_SLOPES, _BIASES))
    return round(float(fit.x[0]), 4), round(float(fit.x[1]), 4)


class Training(NamedTuple):
    """How one step's network is trained.

    Attributes:
        logistic: Targets are chances and outputs are log-odds. Otherwise outputs aim at the median target.
        prior: The strength of the pull of every weight to 0, against the summed loss of the examples.
            The fewer examples, the less the network changes.
    """

    logistic: bool
    units: int
    most_steps: int
    prior: float


def _parameters(centre: ArrayLike, scale: ArrayLike, units: ArrayLike) -> Parameters:
    """``units`` has a row of weights for each unit."""
    centre, scale, units = (np.array(values, np.float32) for values in (centre, scale, units))
    weights = aligned(np.float32, len(centre) + 2, len(units) + -len(units) % TILE)
    weights[:, : len(units)], weights[:, len(units) :] = units.T, 0.0
    return Parameters(centre, scale, weights)


def _activations(network: Parameters) -> Activations:
    return Activations(
        scratch("network.features", np.float32, BATCH, len(network.centre) + 1),
        scratch("network.units", np.float32, BATCH, network.weights.shape[1]),
        scratch("network.output", np.float32, BATCH),
    )


class Network:
    def __init__(self, record: NetworkRecord) -> None:
        self._parameters = _parameters(record.centre, record.scale, record.units)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(N,) outputs for (N, F) features in single precision."""
        out = np.empty(len(features))
        predict(self._parameters, features, np.arange(len(features)), _activations(self._parameters), out)
        return out


class Trainer:
    """Fits networks to parts of one set of examples."""

    def __init__(self, examples: Examples, training: Training, random: np.random.Generator) -> None:
        self._examples, self._training, self._random = examples, training, random
        largest = LARGEST_FEATURE / 2
        columns = (np.nan_to_num(column).clip(-largest, largest) for column in examples.features.T)
        mean, deviation = np.array([(x.mean(dtype=np.float64), x.std(dtype=np.float64)) for x in columns]).T
        self._centre, self._scale = np.array([mean, 1 / (deviation + _LEAST_DEVIATION)], np.float32)

    def prepare(self, rows: np.ndarray) -> Callable[[], NetworkRecord]:
        """A job that fits a network to some of the examples, at least one, starting from a network whose
        output is 0. All that is random is drawn now, so jobs may run in any order and on any thread."""
        training, random = self._training, self._random
        features, units = len(self._centre), training.units
        weights = np.zeros((units, features + 2), np.float32)
        weights[1:, :features] = random.normal(0, features**-0.5, (units - 1, features))
        weights[0, -1] = 1.0
        steps = min(max(_EPOCHS * len(rows) // BATCH, _FEWEST_STEPS), training.most_steps)
        batches = random.permutation(np.resize(random.permutation(rows), steps * BATCH)).reshape(steps, BATCH)
        return partial(self._fit, _parameters(self._centre, self._scale, weights), batches, len(rows))

    def _fit(self, network: Parameters, batches: np.ndarray, examples: int) -> NetworkRecord:
        training, step = self._training, np.arange(len(batches))
        rates = _LEARNING_RATE * np.minimum((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / len(batches))
        workspace, decay = _activations(network), training.prior / examples
        by_unit = scratch("network.gradients", np.float32, *workspace.units.shape)
        gradients = Gradients(by_unit, *np.zeros((3, *network.weights.shape), np.float32))
        train(network, self._examples, batches, rates, training.logistic, decay, workspace, gradients)
        return _record_of(network)

    def loss(self, outputs: np.ndarray) -> float:
        """What training lowers, summed over all examples, given an output for each."""
        value, target = self._examples.start + outputs, self._examples.target
        if self._training.logistic:
            losses = cross_entropy(value, target)
        else:
            distance = np.abs(value - target)
            losses = np.where(distance < HUBER, distance**2 / (2 * HUBER), distance - HUBER / 2)
        return float((self._examples.weight * losses).sum())


def scaled(record: NetworkRecord, factor: float) -> NetworkRecord:
    """The network whose output is ``factor`` times this one's."""
    units = tuple((*unit[:-1], round(factor * unit[-1], _DECIMALS)) for unit in record.units)
    return NetworkRecord(centre=record.centre, scale=record.scale, units=units)


def _record_of(network: Parameters) -> NetworkRecord:
    """In few digits, and without the units that have no effect."""
    # Printing and reading back gives the shortest decimals that single precision tells apart.
    centre, scale = (tuple(float(str(x)) for x in values) for values in (network.centre, network.scale))
    units = network.weights.T.astype(np.float64).round(_DECIMALS).tolist()
    return NetworkRecord(centre=centre, scale=scale, units=tuple(tuple(unit) for unit in units if unit[-1]))
