"""Making a classifier's confidence mean the chance that it is right."""

from typing import Annotated

import msgspec
import numpy as np

from ..data.class_outputs import NO_CLASS, ClassOutputs
from .softmax import fit_coefficients

#: Probabilities are kept this far from 0 and 1, so that one sure mistake has a finite cost.
SMALLEST_PROBABILITY = 1e-7
_LARGEST_COEFFICIENT = 100.0
_FLATTEST = 0.01
# A temperature is fitted on evenly spaced images with about this many probabilities in all.
_MOST_TO_FIT = 2_000_000


class ClassCalibration(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults change nothing.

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
            slope, bias = fit_coefficients(logs[None], truth[rows], prior=np.ones(1))[0], 0.0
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
    confidence = np.clip(
        outputs.confidence.astype(np.float64), SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY
    )
    return np.log(confidence / (1 - confidence))
