"""Making a classifier's confidence mean the chance that it is right."""

from typing import Annotated

import msgspec
import numpy as np

from ..data import NO_CLASS, ClassOutputs

#: Probabilities are kept this far from 0 and 1, so that one sure mistake has a finite cost.
SMALLEST_PROBABILITY = 1e-7
_LARGEST_COEFFICIENT = 100.0
_FLATTEST = 0.01
# A temperature is fitted on evenly spaced images with about this many probabilities in all.
_MOST_TO_FIT = 2_000_000
_MOST_STEPS, _SMALLEST_GAIN = 50, 1e-6


class ClassCalibration(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One classifier's calibration. The defaults change nothing.

    Probabilities are raised to the power ``slope``, which is one over a temperature, and normalised. A top-1
    confidence has its log-odds put through the line. Labels alone count as log-odds of 0.
    """

    slope: Annotated[float, msgspec.Meta(gt=0, le=_LARGEST_COEFFICIENT)] = 1.0
    bias: Annotated[float, msgspec.Meta(ge=-_LARGEST_COEFFICIENT, le=_LARGEST_COEFFICIENT)] = 0.0

    def of_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """(N, C) in single precision."""
        logs = log_of(probabilities.astype(np.float32, copy=False))
        logs -= logs.max(axis=1, keepdims=True)
        powers = np.exp(np.multiply(logs, np.float32(self.slope), out=logs), out=logs)
        return np.divide(powers, powers.sum(axis=1, keepdims=True), out=powers)

    def of_confidence(self, outputs: ClassOutputs) -> np.ndarray:
        """(N,) for a classifier that gives only its likeliest class."""
        return 0.5 + 0.5 * np.tanh(0.5 * (self.slope * _log_odds(outputs) + self.bias))

    @classmethod
    def fit(cls, outputs: ClassOutputs, truth: np.ndarray) -> "ClassCalibration":
        """By maximum likelihood. ``truth`` holds each row's class."""
        rows = np.flatnonzero(outputs.label != NO_CLASS)
        if outputs.probabilities is not None:
            rows = rows[:: len(rows) * outputs.probabilities.shape[1] // _MOST_TO_FIT + 1]
            logs = log_of(outputs.probabilities[rows].astype(np.float64))
            slope = fit_coefficients(logs[None], truth[rows], prior=np.ones(1))[0]
            bias = 0.0
        else:
            # A logistic regression: column 1 stands for "right", and column 0 has the logit 0.
            features = np.zeros((2, len(rows), 2))
            features[0, :, 1], features[1, :, 1] = _log_odds(outputs)[rows], 1
            right = (outputs.label == truth)[rows].astype(int)
            slope, bias = fit_coefficients(features, right, prior=np.array([1.0, 0.0]))
        limit = _LARGEST_COEFFICIENT
        return cls(float(np.clip(slope, _FLATTEST, limit)), float(np.clip(bias, -limit, limit)))


def log_of(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, SMALLEST_PROBABILITY**2))


def _log_odds(outputs: ClassOutputs) -> np.ndarray:
    if outputs.confidence is None:
        return np.zeros(len(outputs.label))
    confidence = outputs.confidence.astype(np.float64).clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
    return np.log(confidence / (1 - confidence))


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def fit_coefficients(
    features: np.ndarray,
    target: np.ndarray,
    prior: np.ndarray,
    offsets: np.ndarray | float = 0.0,
    row_weights: np.ndarray | float = 1.0,
    stiffness: float = 1.0,
) -> np.ndarray:
    """The (K,) coefficients under which ``softmax(coefficients . features + offsets)`` makes the targets
    likeliest.

    Args:
        features: (K, N, J) for N rows with J choices each.
        target: (N,) each row's right choice.
        prior: Where the coefficients stay without evidence. ``stiffness`` is how hard they are pulled there.
    """
    rows = np.arange(len(target))
    weights = np.broadcast_to(row_weights, target.shape)
    observed = np.einsum("kn,n->k", features[:, rows, target], weights)

    def loss_and_chances(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        chances = softmax(np.einsum("k,knj->nj", coefficients, features) + offsets)
        surprise = -np.log(np.maximum(chances[rows, target], np.finfo(float).tiny))
        return (weights * surprise).sum() + stiffness / 2 * np.square(coefficients - prior).sum(), chances

    coefficients = prior
    loss, chances = loss_and_chances(prior)
    for _ in range(_MOST_STEPS):
        weighed = features * chances
        expected = weighed.sum(axis=2)
        gradient = np.einsum("kn,n->k", expected, weights) - observed + stiffness * (coefficients - prior)
        second_moments = np.einsum("knj,lnj->kln", weighed, features)
        curvature = np.einsum("kln,n->kl", second_moments - expected[:, None] * expected, weights)
        step = np.linalg.solve(curvature + stiffness * np.eye(len(prior)), gradient)
        # A full step can overshoot far from the optimum, so it is halved until the loss falls.
        while gradient @ step > _SMALLEST_GAIN and (trial := loss_and_chances(coefficients - step))[0] > loss:
            step /= 2
        if gradient @ step <= _SMALLEST_GAIN:
            break
        coefficients = coefficients - step
        loss, chances = trial
    return coefficients
