"""Which pairs of scored teams are most worth trying as a cascade's first stage and full team.

If a share s of the images goes on, a cascade gets about s to some power of what the full team gains over the
first stage. The power is learned from the cascades scored so far. It only orders the pairs: every reported
figure is measured.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..diversity.teams import largest
from ..scoring.candidate import ModelIndices
from .constraints import Constraints

#: Of more scored teams than this, only those on and near the cost front are paired.
_MOST_TEAMS = 1000
#: Until a cascade is scored: half way between random routing (1) and a perfect one (towards 0).
_FIRST_POWER = 0.5
#: The part of the gain that a cascade got is kept within these bounds, so that its logarithm is of use.
_LEAST_PART, _MOST_PART = 0.01, 0.99


class Pair(NamedTuple):
    first: ModelIndices
    full: ModelIndices
    share: float  # of the images that can go on


class CascadePairs:
    """
    Args:
        values: The search score of every team and single model that is scored.
        constraints: Those of a full team, but for its cost.
    """

    def __init__(self, values: Mapping[ModelIndices, float], constraints: Constraints) -> None:
        self._values, self._powers = values, list[float]()
        self._teams = teams = _near_the_front(values, constraints)
        has = np.zeros((len(teams), constraints.models), np.float32)
        for row, team in zip(has, teams, strict=True):
            row[list(team)] = 1
        size, value = has.sum(axis=1), np.array([values[team] for team in teams])
        is_part = (has @ has.T == size[:, None]) & (size[:, None] < size)
        may_be_full = np.array(list(map(constraints.admits, teams)))
        self._first, self._full = np.nonzero(is_part & may_be_full & (value[:, None] < value))
        self._start, self._gain = value[self._first], value[self._full] - value[self._first]
        self._first_cost = np.array(list(map(constraints.cost_or_size, teams)))[self._first]
        added = (has[self._full] - has[self._first]) * constraints.costs
        self._second_cost = constraints.total(added, axis=1)

    def most_promising(self, mean_cost: float, n: int) -> list[Pair]:
        """Up to ``n`` pairs whose first stage costs less than this, and whose two stages cost more."""
        spare = mean_cost - self._first_cost
        rows = np.flatnonzero((spare > 0) & (spare < self._second_cost))
        share = spare[rows] / self._second_cost[rows]
        power = float(np.median(self._powers)) if self._powers else _FIRST_POWER
        best = largest(self._start[rows] + self._gain[rows] * share**power, n)
        return [
            Pair(self._teams[self._first[rows[i]]], self._teams[self._full[rows[i]]], float(share[i]))
            for i in best
        ]

    def learn_from(self, pair: Pair, value: float) -> None:
        """Take note of the search score that a pair had as a cascade."""
        start, end = self._values[pair.first], self._values[pair.full]
        part = min(max((value - start) / (end - start), _LEAST_PART), _MOST_PART)
        self._powers.append(math.log(part) / math.log(pair.share))


def _near_the_front(values: Mapping[ModelIndices, float], constraints: Constraints) -> list[ModelIndices]:
    """Every single model, and the teams with the least shortfall against the best at their cost."""
    teams = sorted(values, key=constraints.cost_or_size)
    value = np.array([values[team] for team in teams])
    shortfall = np.maximum.accumulate(value) - value
    shortfall[[len(team) == 1 for team in teams]] = 0
    return [teams[i] for i in np.sort(largest(-shortfall, _MOST_TEAMS))]
