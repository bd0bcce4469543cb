"""Scores as log-odds, and their calibration by a straight line there (Platt, 1999)."""

from collections.abc import Sequence

import numpy as np

from ..metrics.matches import Matches

#: Keeps the log-odds of scores 0 and 1 finite.
_MARGIN = 1e-12
#: The pull towards the line that changes nothing, worth about this many uncertain boxes' evidence.
_PRIOR = 5.0
_MOST_BOXES = 200_000
#: A line outside these bounds says that the scores mean nothing; it would only tie them.
_SLOPES, _BIASES = (0.2, 5.0), (-10.0, 10.0)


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
