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
from .record import DECIMALS, LARGEST_FEATURE, NetworkRecord, as_weights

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
#: About this many rows are enough for a feature's mean and deviation.
_ROWS_FOR_SPREAD = 10_000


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
        common: How many features are no member's. The rest follow once per member.
        logistic: Targets are chances and outputs are log-odds. Otherwise outputs aim at the median target.
        prior: The strength of the pull of every weight to 0, against the summed loss of the examples.
            The fewer examples, the less the network changes.
    """

    common: int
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


class TeamExamples(NamedTuple):
    """Examples from one team."""

    slots: np.ndarray  # (members,) each member's place among the models that the network knows
    examples: Examples


def _spread(parts: Sequence[np.ndarray], features: int) -> np.ndarray:
    """(2, features) the centre and scale that standardise the parts' columns. Zeros if there is no row."""
    stride = 1 + sum(map(len, parts)) // _ROWS_FOR_SPREAD
    rows = np.concatenate([np.empty((0, features)), *(part[::stride] for part in parts)])
    if not len(rows):
        return np.zeros((2, features))
    rows = np.nan_to_num(rows).clip(-LARGEST_FEATURE / 2, LARGEST_FEATURE / 2)
    return np.array([rows.mean(axis=0), 1 / (rows.std(axis=0) + _LEAST_DEVIATION)])


class Trainer:
    """Fits networks to parts of the examples of many teams.

    Every model has its own inputs, and a flag for being in the team. An absent model's inputs are at their
    centres, so they have no effect, and a team's own network need not hold them.
    """

    def __init__(
        self, teams: Sequence[TeamExamples], slots: int, training: Training, random: np.random.Generator
    ) -> None:
        self._slots, self._training, self._random = slots, training, random
        common = training.common
        each = (teams[0].examples.features.shape[1] - common) // len(teams[0].slots)
        of_slot: list[list[np.ndarray]] = [[] for _ in range(slots)]
        for team in teams:
            for slot, own in zip(
                team.slots, np.hsplit(team.examples.features[:, common:], len(team.slots)), strict=True
            ):
                of_slot[slot].append(own)
        spreads = [_spread([team.examples.features[:, :common] for team in teams], common)]
        spreads += [_spread(own, each) for own in of_slot]
        flags = np.array([np.zeros(slots), list(map(bool, of_slot))])
        self._centre, self._scale = np.hstack([*spreads, flags]).astype(np.float32)

        sizes = [len(team.examples.target) for team in teams]
        features = np.tile(self._centre, (sum(sizes), 1))
        for team, rows in zip(teams, np.split(features, np.cumsum(sizes)[:-1]), strict=True):
            rows[:, :common] = team.examples.features[:, :common]
            for member, slot in enumerate(team.slots.tolist()):
                own = team.examples.features[:, common + each * member :][:, :each]
                rows[:, common + each * slot :][:, :each] = own
            rows[:, team.slots - slots] = 1.0
        columns = zip(*(team.examples[1:] for team in teams), strict=True)
        self._examples = Examples(features, *map(np.concatenate, columns))

    def prepare(self, rows: np.ndarray) -> Callable[[], Parameters]:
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

    def _fit(self, network: Parameters, batches: np.ndarray, examples: int) -> Parameters:
        training, step = self._training, np.arange(len(batches))
        rates = _LEARNING_RATE * np.minimum((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / len(batches))
        workspace, decay = _activations(network), training.prior / examples
        by_unit = scratch("network.gradients", np.float32, *workspace.units.shape)
        gradients = Gradients(by_unit, *np.zeros((3, *network.weights.shape), np.float32))
        train(network, self._examples, batches, rates, training.logistic, decay, workspace, gradients)
        return network

    def outputs(self, network: Parameters, rows: np.ndarray) -> np.ndarray:
        out = np.empty(len(rows))
        predict(network, self._examples.features, rows, _activations(network), out)
        return out

    def losses(self, outputs: np.ndarray) -> np.ndarray:
        """What training lowers, for each example, given an output for each."""
        value, target = self._examples.start + outputs, self._examples.target
        if self._training.logistic:
            return self._examples.weight * cross_entropy(value, target)
        distance = np.abs(value - target)
        huber = np.where(distance < HUBER, distance**2 / (2 * HUBER), distance - HUBER / 2)
        return self._examples.weight * huber

    def record(self, network: Parameters, strength: float) -> NetworkRecord:
        """For the team of all models, with its output times ``strength``. It has few digits, and no unit
        without an effect."""
        features = len(self._centre) - self._slots
        units = network.weights.T.astype(np.float64)
        units[:, -1] *= strength
        units = units[np.round(units[:, -1], DECIMALS) != 0]
        flags = units[:, features:-2] * self._scale[features:]
        units[:, -2] += flags.sum(axis=1)
        # Printing and reading back gives the shortest decimals that single precision tells apart.
        centre, scale = (tuple(float(str(x)) for x in row[:features]) for row in (self._centre, self._scale))
        weights = as_weights(np.delete(units, np.s_[features:-2], axis=1))
        return NetworkRecord(centre=centre, scale=scale, units=weights, absent=as_weights(-flags.T))
