"""Near-copies: models that find the same objects, and are sure and unsure of the same ones."""

from collections.abc import Sequence
from itertools import combinations

import msgspec
import numpy as np

#: The rank correlation from which two models count as near-copies. docs/method.md says what it rests on.
NEAR_COPY = 0.9
_FEWEST_OBJECTS, _MOST_OBJECTS = 100, 20_000


class NearCopy(msgspec.Struct, frozen=True):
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
