"""Thinning a zoo: the fewest models that still make a team close to the best.

A set of models can make a team only if it holds all its members, so the smallest such set is the smallest
team within the tolerance.
"""

from typing import NamedTuple

from ..data.limits import MAX_TEAM_SIZE
from ..scoring.candidate import ModelIndices
from .run import UNLIMITED, Search, SearchOutcome, best_of_each_size
from .strategies import Strategy, exhaustive, optuna_search


class PruningOutcome(NamedTuple):
    search: SearchOutcome
    values: dict[ModelIndices, float]  # the metric of the scored teams and allowed models, best first
    keep: ModelIndices
    tolerance: float
    #: Per dropped model, what it would add to the kept team, where the constraints forbid that team.
    forbidden_gains: dict[int, float]
    within_budget: bool  # whether the budget was enough for every team


def find_smallest_team(search: Search, tolerance: float) -> PruningOutcome:
    """Score every team if the budget reaches. Otherwise half of it goes to finding the best team, and the
    rest to the smallest teams."""
    constraints, budget = search.space.constraints, search.settings.search.budget
    within_budget = sum(map(constraints.count, constraints.sizes)) <= budget
    in_halves: list[tuple[Strategy, int]] = [(optuna_search, (budget + 1) // 2), (exhaustive, budget)]
    outcome = search.run([(exhaustive, UNLIMITED)] if within_budget else in_halves)
    teams = [*outcome.ranking, *constraints.allowed_singles(), outcome.recommended.members]
    by_search_score = dict(zip(teams, outcome.objective.values(teams), strict=True))
    teams = sorted(by_search_score, key=lambda team: (-by_search_score[team], len(team)))
    values = dict(zip(teams, outcome.objective.metric_values(teams), strict=True))
    # Only the best of each size is held against the tolerance. Among many teams, one would pass by luck.
    enough = values[teams[0]] - tolerance * outcome.metric.point
    keep = next(team for team in best_of_each_size(teams) if values[team] >= enough)
    forbidden_gains = {}
    for model in range(constraints.models):
        larger = tuple(sorted({*keep, model}))
        may_be_scored = model not in keep and len(larger) <= MAX_TEAM_SIZE and not outcome.stopped
        if may_be_scored and not constraints.is_valid_team(larger):
            forbidden_gains[model] = outcome.objective.metric_values([larger])[0] - values[keep]
    return PruningOutcome(outcome, values, keep, tolerance, forbidden_gains, within_budget)
