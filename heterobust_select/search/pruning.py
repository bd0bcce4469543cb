"""Thinning a zoo: the fewest models that still make a team close to the best.

A set of models can make a team only if it holds all its members, so the smallest such set is the smallest
team within the tolerance.
"""

from typing import NamedTuple

from ..data.limits import MAX_TEAM_SIZE
from ..scoring.candidate import ModelIndices
from .run import UNLIMITED, Search, SearchOutcome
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
    best_by_size = {len(team): team for team in reversed(teams)}.values()
    enough = values[teams[0]] - tolerance * outcome.metric.point
    keep = min((team for team in best_by_size if values[team] >= enough), key=len)
    larger = {
        model: tuple(sorted((*keep, model))) for model in range(constraints.models) if model not in keep
    }
    forbidden_gains = {
        model: outcome.objective.metric_values([team])[0] - values[keep]
        for model, team in larger.items()
        if not (constraints.is_valid_team(team) or len(team) > MAX_TEAM_SIZE or outcome.stopped)
    }
    return PruningOutcome(outcome, values, keep, tolerance, forbidden_gains, within_budget)
