"""Focal diversity (Eq. 15-17) of any team from one table of joint misses."""

import numpy as np

from ..kernels.compiling import helper, kernel
from ..kernels.intrinsics import popcount

#: A focal model whose scores differ by less than this over all teams tells them apart by rounding only.
FLAT = 1e-12


@helper
def _table_index(a: int, b: int, c: int) -> int:
    """Where the table holds the objects that models a <= b <= c all miss."""
    return np.uint64(c * (c + 1) * (c + 2) // 6 + (b * (b + 1) >> 1) + a)  # type: ignore[return-value]


@kernel
def count_joint_misses(
    misses: np.ndarray, first: int, step: int, both: np.ndarray, table: np.ndarray
) -> None:
    """Fill the table for c = first, first + step, ... ``misses`` holds one bitset per model."""
    for c in range(first, len(misses), step):
        for b in range(c + 1):
            for word in range(len(both)):
                both[word] = misses[b, word] & misses[c, word]
            for a in range(b + 1):
                total = 0
                for word in range(len(both)):
                    total += popcount(both[word] & misses[a, word])
                table[_table_index(a, b, c)] = total


@helper
def _focal_scores(table: np.ndarray, team: np.ndarray, out: np.ndarray) -> None:
    """``out[i]`` = the pairwise and non-pairwise score of focal member i. NaN if it misses nothing."""
    n = len(team)
    for i in range(n):
        out[i, 0] = out[i, 1] = 0.0
    # On the objects that i misses: column 0 counts misses of the others, column 1 of pairs of the others.
    for k in range(n):
        for j in range(k):
            pair = table[_table_index(team[j], team[j], team[k])]
            out[j, 0] += pair
            out[k, 0] += pair
            for i in range(j):
                triple = table[_table_index(team[i], team[j], team[k])]
                out[i, 1] += triple
                out[j, 1] += triple
                out[k, 1] += triple
    for i in range(n):
        own = float(table[_table_index(team[i], team[i], team[i])])
        p1 = (own + out[i, 0]) / (n * own)
        p2 = (out[i, 0] + out[i, 1]) / (n * (n - 1) // 2 * own)
        out[i, 0], out[i, 1] = 2 * (p1 - p2), 1 - p2 / p1


@kernel
def widen_bounds(table: np.ndarray, teams: np.ndarray, focal: np.ndarray, bounds: np.ndarray) -> None:
    """Widen ``bounds[model, measure]`` = (least, greatest) to hold its scores in these teams."""
    for row in range(len(teams)):
        team = teams[row]
        _focal_scores(table, team, focal)
        for i in range(len(team)):
            for measure in range(2):
                if focal[i, measure] < bounds[team[i], measure, 0]:
                    bounds[team[i], measure, 0] = focal[i, measure]
                if focal[i, measure] > bounds[team[i], measure, 1]:
                    bounds[team[i], measure, 1] = focal[i, measure]


@kernel
def score_teams(
    table: np.ndarray,
    teams: np.ndarray,
    bounds: np.ndarray,
    accuracy: np.ndarray,
    focal: np.ndarray,
    out: np.ndarray,
) -> None:
    """``out[row]`` = normalised pairwise and non-pairwise, then raw pairwise and non-pairwise.

    A focal model's weight is the rank of its ``accuracy`` in the team; equal accuracies share a rank.
    """
    for row in range(len(teams)):
        team = teams[row]
        _focal_scores(table, team, focal)
        for i in range(len(team)):
            focal[i, 2] = 0.5
            for j in range(len(team)):
                own, other = accuracy[team[i]], accuracy[team[j]]
                focal[i, 2] += (other < own) + 0.5 * (other == own)
        for measure in range(2):
            raw = raw_weight = scaled = scaled_weight = 0.0
            for i in range(len(team)):
                score, weight = focal[i, measure], focal[i, 2]
                if score == score:
                    raw += weight * score
                    raw_weight += weight
                    least, greatest = bounds[team[i], measure, 0], bounds[team[i], measure, 1]
                    if greatest - least > FLAT:
                        scaled += weight * min(max((score - least) / (greatest - least), 0.0), 1.0)
                        scaled_weight += weight
            out[row, measure], out[row, measure + 2] = scaled / scaled_weight, raw / raw_weight
