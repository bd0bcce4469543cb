"""Picks the unscored teams that are most worth fusing.

Diversity and the members' own values cost nothing, and with the teams scored so far they predict a team's
fused value well. The prediction only orders the teams: every reported figure is measured.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from ..diversity.focal import largest
from ..scoring.candidate import ModelIndices
from .history import SearchHistory
from .space import pareto_front, rows_as_teams

# The surrogate chooses among a sample of this many teams of each size, the most diverse teams, and the
# neighbours of this many leaders and of the cost front.
_SAMPLE_PER_SIZE, _LEADERS = 5000, 3
# The regression is fitted on the best teams only, which bounds its time.
_MOST_TO_FIT = 400
# The prior standard deviations of the coefficients, in points. That of a standardised feature is 1. A
# model's own effect has less, since features explain most of it. The intercept is all but free.
_MODEL_PRIOR, _INTERCEPT_PRIOR = 0.3, 10.0
# The variance of the noise, rising with rank: the fit matters most among the best teams.
_NOISE_OF_BEST, _NOISE_OF_WORST = 0.001, 0.01


class RidgeSurrogate:
    """A ridge regression of a team's value on its features and on who is in it."""

    def __init__(self, history: SearchHistory, budget: int) -> None:
        self._history, self._constraints = history, history.constraints
        self._teams: list[ModelIndices] = []
        self._row_of: dict[ModelIndices, int] = {}
        self._neighbours_added: set[ModelIndices] = set()
        # One row per team. Members are padded with a position past the last model.
        self._members, self._features, self._costs = self._describe([])
        random = np.random.default_rng([history.settings.search.seed, 1])
        for size in history.stop.until_due(self._constraints.sizes):
            if len(teams := self._constraints.teams(size)):
                sample = np.sort(random.choice(len(teams), min(len(teams), _SAMPLE_PER_SIZE), replace=False))
                diverse = history.space.second_objective.most_diverse(size, budget)
                self._add([*diverse, *rows_as_teams(teams[sample])])

    def propose(self, for_best: int, for_front: int) -> list[ModelIndices]:
        """The teams most likely to be the best of all, and those most likely to be the best at their cost."""
        constraints, ranking = self._constraints, self._history.ranking()
        known = [*ranking, *constraints.allowed_singles()]
        values = np.array(self._history.objective.values(known))
        costs = np.array([constraints.cost_or_size(team) for team in known])
        front = np.flatnonzero(pareto_front(values, costs))
        front = front[np.argsort(costs[front], kind="stable")]
        leading = [*ranking[:_LEADERS], *(known[i] for i in front)]
        leading = [team for team in leading if team not in self._neighbours_added]
        self._neighbours_added.update(leading)
        self._add([*ranking, *(near for team in leading for near in constraints.neighbours(team))])

        unscored = np.setdiff1d(np.arange(len(self._teams)), [self._row_of[team] for team in ranking])
        if not ranking or not len(unscored):
            return [self._teams[row] for row in unscored[: for_best + for_front]]
        predicted = self.predict(ranking[:_MOST_TO_FIT])[unscored]
        cheaper_on_front = np.searchsorted(costs[front], self._costs[unscored], "right")
        lead_over_front = predicted - np.append(values.min(), values[front])[cheaper_on_front]
        best = largest(predicted, for_best)
        lead_over_front[best] = -np.inf
        picks = dict.fromkeys([*best, *largest(lead_over_front, for_front)])
        return [self._teams[unscored[i]] for i in picks]

    def predict(self, scored: Sequence[ModelIndices]) -> np.ndarray:
        """The predicted value of every team that the surrogate knows. ``scored`` are best first."""
        models = self._constraints.models
        rows = [self._row_of[team] for team in scored]
        values = np.array([self._history.scored[team] for team in scored])
        features = (self._features - self._features[rows].mean(axis=0)) / (self._features.std(axis=0) + 1e-9)
        is_member = np.zeros((len(rows), models + 1))
        np.put_along_axis(is_member, self._members[rows], 1.0, axis=1)

        # Scaling each column by its prior makes the penalty the identity matrix.
        intercepts = np.full((len(rows), 1), _INTERCEPT_PRIOR)
        design = np.hstack([features[rows], _MODEL_PRIOR * is_member[:, :models], intercepts])
        weighted = design.T / np.linspace(_NOISE_OF_BEST, _NOISE_OF_WORST, len(rows), endpoint=False)
        penalty = np.eye(design.shape[1])
        fitted = np.linalg.solve(weighted @ design + penalty, weighted @ (values - values.mean()))
        slopes, model_effects, (intercept,) = np.split(fitted, [features.shape[1], -1])
        member_effects = np.append(_MODEL_PRIOR * model_effects, 0.0)[self._members].sum(axis=1)
        return values.mean() + _INTERCEPT_PRIOR * intercept + features @ slopes + member_effects

    def _add(self, teams: Iterable[ModelIndices]) -> None:
        new = [team for team in dict.fromkeys(teams) if team not in self._row_of]
        self._row_of.update({team: len(self._teams) + i for i, team in enumerate(new)})
        self._teams += new
        tables = zip((self._members, self._features, self._costs), self._describe(new), strict=True)
        self._members, self._features, self._costs = map(np.concatenate, tables)

    def _describe(self, teams: Sequence[ModelIndices]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each team's padded members, features and cost."""
        constraints = self._constraints
        rows = np.arange(len(teams))
        members = np.full((len(teams), max(constraints.max_size, 2)), constraints.models)
        for row, team in enumerate(teams):
            members[row, : len(team)] = team
        size = (members < constraints.models).sum(axis=1)
        rising = np.sort(np.append(self._history.objective.single_values(), np.nan)[members], axis=1)
        best, second = rising[rows, size - 1], rising[rows, size - 2]
        mean, worst = np.nanmean(rising, 1), rising[:, 0]
        measures = self._history.space.second_objective.measures.of(teams)
        diversity = np.nan_to_num(measures)[:, 1:]  # all but normalised pairwise
        features = np.column_stack([best, second, mean, worst, 1 / size, diversity])
        return members, features, np.array([constraints.cost_or_size(team) for team in teams])
