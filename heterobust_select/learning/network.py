"""The small network behind both steps of learned fusion."""

from typing import NamedTuple

import numpy as np

from ..kernels.compiling import scratch
from ._network import BATCH, HUBER, Activations, Examples, Gradients, Parameters, predict, train
from .learned_record import LARGEST_FEATURE, NetworkRecord
from .log_odds import cross_entropy

_LEARNING_RATE, _WARM_UP_STEPS = 0.005, 20
#: Training passes over its examples this often, but takes no fewer steps than this.
_EPOCHS, _FEWEST_STEPS = 20, 200
#: A feature that varies less than this is not magnified any further.
_LEAST_DEVIATION = 1e-3
#: Weights are stored to this many decimals, which keeps the team file short.
_DECIMALS = 4


class Training(NamedTuple):
    """
    Attributes:
        logistic: Targets are chances and outputs are log-odds. Otherwise outputs aim at the median target.
        prior: The strength of the pull of every weight to 0, against the summed loss of the examples.
            The fewer examples, the less the network changes.
    """

    logistic: bool
    units: int
    most_steps: int
    prior: float


def _activations(network: Parameters) -> Activations:
    return Activations(
        scratch("network.features", np.float32, len(network.centre) + 1, BATCH),
        scratch("network.units", np.float32, len(network.weights), BATCH),
        scratch("network.output", np.float32, BATCH),
    )


class Network:
    def __init__(self, record: NetworkRecord) -> None:
        self._parameters = Parameters(
            *(np.array(values, np.float32) for values in (record.centre, record.scale, record.units))
        )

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

    def fit(self, rows: np.ndarray) -> NetworkRecord:
        """Fit to some of the examples, at least one. It starts from a network whose output is 0."""
        training, random = self._training, self._random
        features, units = len(self._centre), training.units
        weights = np.zeros((units, features + 2), np.float32)
        weights[1:, :features] = random.normal(0, features**-0.5, (units - 1, features))
        weights[0, -1] = 1.0
        network = Parameters(self._centre, self._scale, weights)

        steps = min(max(_EPOCHS * len(rows) // BATCH, _FEWEST_STEPS), training.most_steps)
        batches = random.permutation(np.resize(random.permutation(rows), steps * BATCH)).reshape(steps, BATCH)
        step = np.arange(steps)
        rates = _LEARNING_RATE * np.minimum((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / steps)
        gradients = Gradients(
            np.empty((BATCH, units), np.float32), *np.zeros((3, features + 2, units), np.float32)
        )
        decay, room = training.prior / len(rows), _activations(network)
        train(network, self._examples, batches, rates, training.logistic, decay, room, gradients)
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
    units = network.weights.astype(np.float64).round(_DECIMALS).tolist()
    return NetworkRecord(centre=centre, scale=scale, units=tuple(tuple(unit) for unit in units if unit[-1]))
