"""Kuncheva's measures of a pair of models, from the counts a (both right), b and c (one right) and
d (both wrong). A zero denominator gives None."""

from collections.abc import Callable, Sequence
from itertools import combinations
from math import sqrt

import msgspec
import numpy as np


class Pair(msgspec.Struct, frozen=True):
    """Two models' names, and their measures."""

    a: str
    b: str
    q: float | None
    rho: float | None
    kappa: float | None
    disagreement: float | None
    double_fault: float | None
    error: float | None


def _ratio(top: float, bottom: float) -> float | None:
    return top / bottom if bottom else None


def _q(a: int, b: int, c: int, d: int) -> float | None:
    """Yule's Q, from -1 to 1. Lower is more diverse."""
    return _ratio(a * d - b * c, a * d + b * c)


def _rho(a: int, b: int, c: int, d: int) -> float | None:
    """The correlation of the two 0/1 outputs, from -1 to 1. Lower is more diverse."""
    return _ratio(a * d - b * c, sqrt((a + b) * (c + d) * (a + c) * (b + d)))


def _kappa(a: int, b: int, c: int, d: int) -> float | None:
    """Agreement beyond chance, from -1 to 1. Lower is more diverse."""
    return _ratio(2 * (a * d - b * c), (a + b) * (b + d) + (a + c) * (c + d))


def _disagreement(a: int, b: int, c: int, d: int) -> float | None:
    """The share of objects that exactly one gets right, from 0 to 1. Higher is more diverse."""
    return _ratio(b + c, a + b + c + d)


def _double_fault(a: int, b: int, c: int, d: int) -> float | None:
    """The share of objects that both miss, from 0 to 1. Lower is better."""
    return _ratio(d, a + b + c + d)


def _error(a: int, b: int, c: int, d: int) -> float | None:
    """The mean of the two error rates, from 0 to 1. Lower is better."""
    return _ratio(b + c + 2 * d, 2 * (a + b + c + d))


PAIR_MEASURES: dict[str, Callable[[int, int, int, int], float | None]] = {
    "q": _q,
    "rho": _rho,
    "kappa": _kappa,
    "disagreement": _disagreement,
    "double_fault": _double_fault,
    "error": _error,
}


def pair_measures(correct: np.ndarray, names: Sequence[str]) -> list[Pair]:
    """Every pair of the models whose (models, objects) matrix this is."""
    bits, objects = np.packbits(correct, axis=1), correct.shape[1]
    both = [np.bitwise_count(row & bits).sum(axis=1).tolist() for row in bits]
    rows = []
    for i, j in combinations(range(len(names)), 2):
        a = both[i][j]
        b, c = both[i][i] - a, both[j][j] - a
        values = {name: measure(a, b, c, objects - a - b - c) for name, measure in PAIR_MEASURES.items()}
        rows.append(Pair(names[i], names[j], **values))
    return rows


def kappa_bound(error: np.ndarray) -> np.ndarray:
    """The least kappa that a pair with this mean error can have (Kuncheva, IEEE TKDE 25(3), 2013)."""
    return 1 - 1 / np.maximum(error, 1 - error)
