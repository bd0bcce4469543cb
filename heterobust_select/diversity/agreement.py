"""How far models agree: Kuncheva's measures of a pair, a team's majority vote, and near-copies."""

from collections.abc import Sequence
from itertools import combinations
from math import sqrt

import msgspec
import numpy as np

#: The rank correlation from which two models count as near-copies. docs/method.md says what it rests on.
NEAR_COPY = 0.9
_FEWEST_OBJECTS, _MOST_OBJECTS = 100, 20_000


class PairMeasures(msgspec.Struct, frozen=True):
    """Two models' names, and Kuncheva's measures of them. A zero denominator gives None."""

    a: str
    b: str
    q: float | None  # Yule's Q, from -1 to 1. Lower is more diverse.
    rho: float | None  # The correlation of the two 0/1 outputs, from -1 to 1. Lower is more diverse.
    kappa: float | None  # Agreement beyond chance, from -1 to 1. Lower is more diverse.
    disagreement: float | None  # The share of objects that exactly one gets right. Higher is more diverse.
    double_fault: float | None  # The share of objects that both miss. Lower is better.
    error: float | None  # The mean of the two error rates. Lower is better.


def _ratio(top: float, bottom: float) -> float | None:
    return top / bottom if bottom else None


def pair_measures(correct: np.ndarray, names: Sequence[str]) -> list[PairMeasures]:
    """Every pair of the models whose (models, objects) matrix this is."""
    objects = correct.shape[1]
    bits = np.packbits(correct, axis=1)
    both = [np.bitwise_count(row & bits).sum(axis=1).tolist() for row in bits]
    pairs = []
    for i, j in combinations(range(len(names)), 2):
        # Kuncheva's counts: a has both right, b and c one, and d neither.
        a = both[i][j]
        b, c = both[i][i] - a, both[j][j] - a
        d = objects - a - b - c
        pair = PairMeasures(
            a=names[i],
            b=names[j],
            q=_ratio(a * d - b * c, a * d + b * c),
            rho=_ratio(a * d - b * c, sqrt((a + b) * (c + d) * (a + c) * (b + d))),
            kappa=_ratio(2 * (a * d - b * c), (a + b) * (b + d) + (a + c) * (c + d)),
            disagreement=_ratio(b + c, objects),
            double_fault=_ratio(d, objects),
            error=_ratio(b + c + 2 * d, 2 * objects),
        )
        pairs.append(pair)
    return pairs


def kappa_bound(error: np.ndarray) -> np.ndarray:
    """The least kappa that a pair with this mean error can have (Kuncheva, IEEE TKDE 25(3), 2013)."""
    return 1 - 1 / np.maximum(error, 1 - error)


class VoteMeasures(msgspec.Struct, frozen=True, kw_only=True):
    """The majority vote's error, split into good and bad diversity (Brown and Kuncheva, MCS 2010)."""

    majority_error: float | None
    mean_error: float | None
    good: float | None
    bad: float | None
    margin: float | None
    abs_margin: float | None
    sq_margin: float | None
    oracle_recall: float | None


def vote_shares(correct: np.ndarray) -> np.ndarray:
    """(members + 1,) the share of objects that exactly 0, 1, ... of the members get right."""
    counts = np.bincount(correct.sum(axis=0, dtype=np.int16), minlength=len(correct) + 1)
    return counts / max(correct.shape[1], 1)


def vote_measures(correct: np.ndarray) -> dict[str, float | None]:
    """The fields of ``VoteMeasures`` for the team with this (members, objects) matrix. None without objects.

    ``majority_error = mean_error - good + bad``, and a tied vote is wrong. The margin runs from -1
    (all wrong) to 1 (all right). The oracle is right wherever any member is.
    """
    if not correct.shape[1]:
        return dict.fromkeys(VoteMeasures.__struct_fields__)
    right = np.arange(len(correct) + 1) / len(correct)
    wins = right > 0.5
    margin = 2 * right - 1
    per_object = {
        "majority_error": ~wins,
        "mean_error": 1 - right,
        "good": wins * (1 - right),
        "bad": ~wins * right,
        "margin": margin,
        "abs_margin": abs(margin),
        "sq_margin": margin**2,
        "oracle_recall": right > 0,
    }
    means = np.array(list(per_object.values())) @ vote_shares(correct)
    return dict(zip(per_object, means.tolist(), strict=True))


class NearCopy(msgspec.Struct, frozen=True):
    """Two models that find the same objects, and are sure and unsure of the same ones."""

    a: str
    b: str
    correlation: float


def _ranks(levels: np.ndarray) -> np.ndarray:
    """Ranks of whole numbers; equal ones share the mean rank."""
    counts = np.bincount(levels)
    return (np.cumsum(counts) - (counts - 1) / 2)[levels]


def _spearman(a: np.ndarray, b: np.ndarray) -> float | None:
    if len(a) < 3 or a.min() == a.max() or b.min() == b.max():
        return None
    return float(np.corrcoef(_ranks(a), _ranks(b))[0, 1])


def rank_correlation(a: Sequence[float], b: Sequence[float]) -> float | None:
    """Spearman's, from -1 to 1. None for fewer than three values, or if one side does not vary."""
    return _spearman(*(np.unique(values, return_inverse=True)[1] for values in (a, b)))


def near_copies(scores: np.ndarray, names: Sequence[str]) -> list[NearCopy]:
    """Most alike first. ``scores`` is (models, objects): the score of the matching detection, or NaN.

    Objects that both miss are left out: they would make any two weak models look alike.
    """
    scores = scores[:, :: max(1, -(-scores.shape[1] // _MOST_OBJECTS))]
    found = ~np.isnan(scores)
    levels = [np.unique(row, return_inverse=True)[1] for row in np.where(found, scores, -np.inf)]
    pairs = []
    for i, j in combinations(range(len(names)), 2):
        either = np.flatnonzero(found[i] | found[j])
        if len(either) >= _FEWEST_OBJECTS:
            correlation = _spearman(levels[i][either], levels[j][either])
            if correlation is not None and correlation >= NEAR_COPY:
                pairs.append(NearCopy(names[i], names[j], correlation))
    return sorted(pairs, key=lambda pair: -pair.correlation)
