"""Thinning a zoo: the fewest models that still make a team close to the best.

A set of models can make a team only if it holds all its members, so the smallest such set is the smallest
team within the tolerance. Teams are judged and chosen just as the search does it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..data.limits import MAX_TEAM_SIZE
from ..scoring.candidate import Candidate, ModelIndices
from .history import SearchHistory
from .run import UNLIMITED, Search, SearchOutcome
from .strategies import Strategy, exhaustive, optuna_search


class PruningOutcome(NamedTuple):
    search: SearchOutcome
    values: dict[Candidate, float]  # the metric of the shortlisted teams and allowed models, best first
    by_size: list[Candidate]  # the choice within each size, the smallest first
    team: Candidate  # the team that the kept models make
    keep: ModelIndices  # its members, and those of the teams that the user keeps
    tolerance: float
    #: Per dropped model, what it would add to the kept team, where the constraints forbid that team.
    forbidden_gains: dict[int, float]
    within_budget: bool  # whether the budget was enough for every team


def find_smallest_team(
    search: Search, tolerance: float, kept_teams: Sequence[ModelIndices] = ()
) -> PruningOutcome:
    """Screen every team if the budget reaches. Otherwise half of it goes to finding the best team, and the
    rest to the smallest teams. The members of ``kept_teams`` stay, whatever they add."""
    constraints, budget = search.space.constraints, search.settings.search.budget
    within_budget = sum(map(constraints.count, constraints.sizes)) <= budget
    in_halves: list[tuple[Strategy, int]] = [(optuna_search, (budget + 1) // 2), (exhaustive, budget)]

    def also_judged(history: SearchHistory) -> list[ModelIndices]:
        """The kept teams, and the best team of each size and with each model."""
        worst_first = history.best_first(history.all_scored())[::-1]
        of_size = {len(team): team for team in worst_first}
        with_model = {model: team for team in worst_first for model in team}
        return [*filter(constraints.is_valid_team, kept_teams), *of_size.values(), *with_model.values()]

    outcome = search.run([(exhaustive, UNLIMITED)] if within_budget else in_halves, also_judged)
    shortlist, scores = outcome.shortlist, outcome.objective.scores
    teams = shortlist.candidates()
    values = dict(zip(teams, scores.metric_values(teams), strict=True))

    # Only each size's choice is held against the tolerance. Among many teams, one would pass by luck.
    sizes = sorted({len(team.members) for team in teams})
    by_size = list(
        dict.fromkeys(shortlist.best([t for t in teams if len(t.members) <= size]) for size in sizes)
    )
    enough = values[outcome.recommended] - tolerance * outcome.metric.point
    staying = {model for team in kept_teams for model in team}
    close = [t for t in teams if values[t] >= enough and (t in by_size or t.members in kept_teams)]

    def upkeep(team: Candidate) -> tuple[int, int]:
        """A view needs no checkpoint of its own."""
        models = staying.union(team.members)
        return len(outcome.comparison.checkpoints(models)), len(models)

    team = min(close, key=upkeep)
    keep = tuple(sorted(staying.union(team.members)))

    larger = {m: tuple(sorted({*team.members, m})) for m in range(constraints.models) if m not in keep}
    forbidden = {
        m: t for m, t in larger.items() if len(t) <= MAX_TEAM_SIZE and not constraints.is_valid_team(t)
    }
    gains = {}
    if not outcome.stopped:
        judged = scores.metric_values(shortlist.forms.of(list(forbidden.values()), "Judging larger teams"))
        gains = {model: value - values[team] for model, value in zip(forbidden, judged, strict=True)}
    return PruningOutcome(outcome, values, by_size, team, keep, tolerance, gains, within_budget)
