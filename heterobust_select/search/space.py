"""The teams that a search may choose from: which are allowed by size, required members and cost, and how
diverse they are. All of it is known before any team is fused."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data.errors import InputError, some
from ..data.options import ConstraintOptions
from ..diversity.focal import NONPAIRWISE, FocalDiversity, all_teams, largest, teams_or_sample
from ..scoring.candidate import Candidate, ModelIndices

# A sum of costs such as 0.1 + 0.2 must fit under a limit of 0.3.
_ROUNDING_ALLOWANCE = 1 + 1e-12
# No strategy looks further down one size's teams than this.
_MOST_RANKED = 100_000


class Constraints:
    """Which teams are allowed: their sizes, required members and cost.

    Args:
        costs: Each model's cost or None, by name, in the order of the models.

    Attributes:
        costs: (models,) with NaN for a model that has none.
        required_of_cascades: The same as ``required``, unless no fixed team can afford those models. Then
            only cascades must have them, and the fixed teams are there to compare with.
    """

    def __init__(self, costs: Mapping[str, float | None], options: ConstraintOptions, seed: int) -> None:
        names = list(costs)
        if options.cascade and all(cost is None for cost in costs.values()):
            costs = dict.fromkeys(names, 1.0)
        self.models = len(names)
        self._seed = seed
        self.costs = np.array(list(costs.values()), np.float64)
        self.without_cost = [name for name in names if costs[name] is None]
        self.total = np.max if options.cost_rule == "max" else np.sum
        self._cost_of: dict[ModelIndices, float | None] = {}
        self.required = tuple(sorted({names.index(name) for name in options.require}))
        self.min_size, self.max_size = options.min_size, options.largest_size(self.models)
        self._ceiling = None if options.max_cost is None else options.max_cost * _ROUNDING_ALLOWANCE

        if len(self.required) > self.max_size:
            raise InputError(f"{len(self.required)} models are required, but --max-size is {self.max_size}.")
        if (self._ceiling is not None or options.cascade) and self.without_cost:
            raise InputError(
                f"{'--cascade' if options.cascade else '--max-cost'} needs every model's cost, and there is "
                f"none for {some(self.without_cost)}. "
                "Give them with --costs FILE, or leave those models out with --exclude."
            )
        self.required_of_cascades = self.required
        if options.cascade and self.required and not self.affordable(self.required):
            self.required = ()
        cheapest = self.required or (int(np.argmin(self.costs)),)
        if not self.meets_cost_and_required(cheapest):
            raise InputError(
                f"Nothing fits under --max-cost {options.max_cost:g}: {some(names[m] for m in cheapest)} "
                f"alone costs {self.cost(cheapest):g}. Raise it."
            )

    @property
    def need_a_cascade(self) -> bool:
        return self.required != self.required_of_cascades

    def at_any_cost(self) -> "Constraints":
        """What a cascade's full team must meet."""
        unlimited = copy.copy(self)
        unlimited._ceiling, unlimited.required = None, self.required_of_cascades
        return unlimited

    @property
    def sizes(self) -> range:
        """The sizes of the teams that are fused."""
        return range(max(self.min_size, 2, len(self.required)), self.max_size + 1)

    def cost(self, members: ModelIndices) -> float | None:
        if members not in self._cost_of:
            total = float(self.total(self.costs[list(members)]))
            self._cost_of[members] = None if np.isnan(total) else total
        return self._cost_of[members]

    def cost_or_size(self, members: ModelIndices) -> float:
        """What teams are compared by: the cost, or the size if some model has no cost."""
        return len(members) if self.without_cost else self.cost(members) or 0.0

    def mean_cost(self, team: Candidate, share: float | None = None) -> float:
        """``cost_or_size`` per image, when ``share`` of the images go on to a cascade's second stage.

        By default that is the share on the selection images.
        """
        if team.first_stage is None:
            return self.cost_or_size(team.members)
        first, second = map(self.cost_or_size, team.stages)
        return first + second * (team.first_stage.share if share is None else share)

    def affordable(self, members: ModelIndices) -> bool:
        return self._ceiling is None or self.within_limit(self.cost_or_size(members))

    def within_limit(self, cost: float) -> bool:
        return self._ceiling is None or cost <= self._ceiling

    def allows_cascade(self, cascade: Candidate) -> bool:
        return self.within_limit(self.mean_cost(cascade))

    def meets_cost_and_required(self, members: ModelIndices) -> bool:
        """Its size is not looked at."""
        return all(model in members for model in self.required) and self.affordable(members)

    def is_valid_team(self, members: ModelIndices) -> bool:
        """Whether it is a team that the search may return: allowed, and of an allowed size."""
        return len(members) in self.sizes and self.meets_cost_and_required(members)

    def can_grow_to_min_size(self, members: ModelIndices) -> bool:
        """Whether it stays affordable when the cheapest other models fill it up to the smallest size."""
        others = [model for model in np.argsort(self.costs).tolist() if model not in members]
        return self.affordable((*members, *others[: max(self.sizes.start - len(members), 0)]))

    def allowed_singles(self) -> list[ModelIndices]:
        return [(model,) for model in range(self.models) if self.meets_cost_and_required((model,))]

    def count(self, size: int) -> int:
        """The teams of this size with the required members, affordable or not."""
        return math.comb(self.models - len(self.required), size - len(self.required))

    def teams(self, size: int, may_sample: bool = True) -> np.ndarray:
        """(teams, size) every allowed team of a size, or a seeded sample if there are too many."""
        free = np.setdiff1d(np.arange(self.models), self.required).astype(np.int16)
        slots = size - len(self.required)
        teams = teams_or_sample(len(free), slots, self._seed) if may_sample else all_teams(len(free), slots)
        if self.required:
            required = np.tile(np.array(self.required, np.int16), (len(teams), 1))
            teams = np.sort(np.hstack([free[teams], required]))
        if self._ceiling is None:
            return teams
        return teams[self.total(self.costs[teams], axis=1) <= self._ceiling]

    def additions(self, members: ModelIndices) -> list[ModelIndices]:
        """The allowed teams with one more member."""
        larger = (tuple(sorted((*members, new))) for new in range(self.models) if new not in members)
        return [team for team in larger if self.meets_cost_and_required(team)]

    def neighbours(self, members: ModelIndices) -> Iterator[ModelIndices]:
        """The allowed teams that differ by one member added, dropped or swapped."""
        smaller = [members[:i] + members[i + 1 :] for i in range(len(members))]
        for base in (members, *smaller):
            if len(base) + 1 in self.sizes:
                yield from self.additions(base)
        yield from filter(self.is_valid_team, smaller)


def rows_as_teams(rows: np.ndarray) -> list[ModelIndices]:
    return [tuple(row) for row in rows.tolist()]


def pareto_front(values: ArrayLike, costs: ArrayLike) -> np.ndarray:
    """True where no other entry has at least the value at no higher cost, and is better in one of them."""
    value, cost = np.asarray(values, float), np.asarray(costs, float)
    front = np.zeros(len(value), bool)
    best_value, cost_of_best = -np.inf, np.nan
    for i in np.lexsort((-value, cost)):
        if value[i] > best_value or (value[i] == best_value and cost[i] == cost_of_best):
            front[i] = True
            best_value, cost_of_best = value[i], cost[i]
    return front


class _Size(NamedTuple):
    teams: int
    most_diverse: np.ndarray  # (teams, size), the most diverse first
    least_diverse: ModelIndices | None


class DiversityRanking:
    """The allowed teams by their normalised non-pairwise focal diversity, with null taken as 0."""

    def __init__(self, constraints: Constraints, measures: FocalDiversity) -> None:
        self._constraints, self.measures = constraints, measures
        self._size = cache(self._rank)

    def of(self, teams: Sequence[ModelIndices]) -> np.ndarray:
        return np.nan_to_num(self.measures.of(teams)[:, NONPAIRWISE])

    def of_rows(self, teams: np.ndarray) -> np.ndarray:
        """For an array of teams of one size."""
        return np.nan_to_num(self.measures.scores(teams)[:, NONPAIRWISE])

    def count(self, size: int) -> int:
        """How many teams of this size are ranked."""
        return self._size(size).teams

    def most_diverse(self, size: int, n: int) -> list[ModelIndices]:
        """Up to ``n`` teams, the most diverse first."""
        return rows_as_teams(self._size(size).most_diverse[:n])

    def extremes(self, size: int) -> list[ModelIndices]:
        """The most and the least diverse team, or nothing if no team of this size is allowed."""
        least = self._size(size).least_diverse
        return [*self.most_diverse(size, 1), least] if least else []

    def _rank(self, size: int) -> _Size:
        teams = self._constraints.teams(size)
        if not len(teams):
            return _Size(0, teams, None)
        scores = self.of_rows(teams)
        least_diverse = tuple(teams[np.argmin(scores)].tolist())
        return _Size(len(teams), teams[largest(scores, _MOST_RANKED)], least_diverse)


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """The allowed teams, and their diversity.

    Attributes:
        correct: (models, objects) which objects each model finds on the selection images.
        focal: The paper's diversity, on ``correct``.
        graded: The same measure with a column for each IoU threshold of the metric.
        second_objective: The one of those two that steers the default search.
    """

    constraints: Constraints
    correct: np.ndarray
    focal: DiversityRanking
    graded: DiversityRanking
    second_objective: DiversityRanking

    def at_any_cost(self) -> "SearchSpace":
        constraints = self.constraints.at_any_cost()
        focal = DiversityRanking(constraints, self.focal.measures)
        graded = focal if self.graded is self.focal else DiversityRanking(constraints, self.graded.measures)
        second_objective = focal if self.second_objective is self.focal else graded
        return SearchSpace(constraints, self.correct, focal, graded, second_objective)
