"""Thinning a zoo: the fewest models that still make a team close to the best.

A set of models can make a team only if it holds all its members, so the smallest such set is the smallest
team within the tolerance.
"""

from typing import NamedTuple

from ..data.limits import MAX_TEAM_SIZE
from ..scoring.candidate import ModelIndices
from .optuna_search import optuna_search
from .outcome import SearchOutcome
from .run import UNLIMITED, Search
from .strategies import exhaustive


class PruningOutcome(NamedTuple):
    search: SearchOutcome
    values: dict[ModelIndices, float]  # of the scored teams and the allowed single models, best first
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
    outcome = search.run(
        [(exhaustive, UNLIMITED)]
        if within_budget
        else [(optuna_search, (budget + 1) // 2), (exhaustive, budget)]
    )
    teams = [*outcome.ranking, *constraints.allowed_singles(), outcome.recommended.members]
    scored = zip(teams, outcome.objective.values(teams), strict=True)
    values = dict(sorted(scored, key=lambda entry: (-entry[1], len(entry[0]))))
    enough = max(values.values()) - tolerance
    keep = min((team for team, value in values.items() if value >= enough), key=len)
    larger = {
        model: tuple(sorted((*keep, model))) for model in range(constraints.models) if model not in keep
    }
    forbidden_gains = {
        model: outcome.objective.values([team])[0] - values[keep]
        for model, team in larger.items()
        if not (constraints.admits(team) or len(team) > MAX_TEAM_SIZE or outcome.stopped)
    }
    return PruningOutcome(outcome, values, keep, tolerance, forbidden_gains, within_budget)
