"""From the teams that the fixed rule has screened to the few that are judged as they would be deployed."""

from collections.abc import Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from ..scoring.candidate import Candidate, ModelIndices
from .baselines import top_k
from .history import SearchHistory, SelectionScores
from .space import Constraints, pareto_front

#: A shortlist has at least this many teams, where the pool has them.
FEWEST_SHORTLISTED = 16
#: It has the best so many teams of all, and so many more that bring in another model.
_LEADERS, _WITH_ANOTHER_MODEL = 4, 2
#: It has the best so many of each size, at up to so many sizes; and so many of the cost front.
_PER_SIZE, _MOST_SIZES, _OF_THE_FRONT = 2, 5, 6
# A team with no fewer members is worth a mention only if it saves this share of the cost.
_LEAST_SAVING = 0.05


def sizes_to_judge(constraints: Constraints) -> list[int]:
    """Evenly spaced, if there are many."""
    sizes = constraints.sizes
    if len(sizes) <= _MOST_SIZES:
        return list(sizes)
    return np.linspace(sizes[0], sizes[-1], _MOST_SIZES).round().astype(int).tolist()


def best_singles_together(history: SearchHistory) -> list[ModelIndices]:
    """The k best single models that the constraints allow, for each k. The largest team comes last."""
    constraints = history.constraints
    teams = (top_k(constraints, history.objective, size) for size in sizes_to_judge(constraints))
    return list(filter(constraints.is_valid_team, dict.fromkeys(teams)))


def screened(history: SearchHistory) -> list[ModelIndices]:
    """The teams to judge. The fixed rule may undervalue a larger team, or a weak but different member, so
    they are not just its leaders."""
    constraints, objective = history.constraints, history.objective
    teams = best_singles_together(history)
    objective.values(teams)
    ranking = history.best_first(history.all_scored())
    teams += varied(ranking)
    for size in sizes_to_judge(constraints):
        teams += [team for team in ranking if len(team) == size][:_PER_SIZE]
    if ranking:
        costs = CostFront(constraints, history.scores)
        front = costs.front_of(list(map(objective.candidate, [*constraints.allowed_singles(), *ranking])))
        bends = costs.most_useful(
            front[0], front[-1], [team for team in front if team.is_fused], [], _OF_THE_FRONT
        )
        teams += [team.members for team in bends]
    return list(dict.fromkeys([*teams, *ranking]))[: max(len(set(teams)), FEWEST_SHORTLISTED)]


def varied(ranking: Sequence[ModelIndices]) -> list[ModelIndices]:
    """The best teams, and then each time the best that has a model which none of those before it has."""
    picks = list(ranking[:_LEADERS])
    for team in ranking:
        if len(picks) < _LEADERS + _WITH_ANOTHER_MODEL and not set().union(*picks).issuperset(team):
            picks.append(team)
    return picks


class CostFront(NamedTuple):
    """Picks among candidates by their cost and their search score."""

    constraints: Constraints
    scores: SelectionScores

    def front_of(self, teams: Sequence[Candidate]) -> list[Candidate]:
        """Those that nothing as cheap beats, best first."""
        on_front = pareto_front(self.scores.values(teams), list(map(self.constraints.mean_cost, teams)))
        return self.scores.best_first(list(compress(teams, on_front)))

    def most_useful(
        self,
        best: Candidate,
        worst: Candidate,
        front: Sequence[Candidate],
        picks: Sequence[Candidate],
        most: int,
    ) -> list[Candidate]:
        """Add to ``picks``, each time the team that most raises the score that a budget can buy, on average
        over all budgets up to the cost of ``best``. That favours the bends of the front."""
        cost, value = self.constraints.mean_cost, self.scores.value

        def area(teams: Sequence[Candidate]) -> float:
            steps = pairwise([*sorted(teams, key=cost), best])
            return sum((cost(b) - cost(a)) * (value(a) - value(worst)) for a, b in steps)

        def is_distinct(team: Candidate) -> bool:
            return all(self.is_cheaper(team, pick) or self.is_cheaper(pick, team) for pick in picks)

        picks = list(picks)
        while len(picks) < most and (distinct := list(filter(is_distinct, front))):
            picks.append(max(distinct, key=lambda team: area([*picks, team])))
        return picks

    def is_cheaper(self, team: Candidate, other: Candidate) -> bool:
        cost = self.constraints.mean_cost
        if len(team.members) < len(other.members):
            return cost(team) <= cost(other)
        return cost(team) < (1 - _LEAST_SAVING) * cost(other)
