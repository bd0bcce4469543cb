"""The teams that one would pick without a search. All but the whole pool obey the constraints.

Where no team at all is allowed, they fall back on the best single model.
"""

from typing import NamedTuple

import numpy as np

from ..data.limits import MAX_TEAM_SIZE
from ..diversity.focal import largest
from ..scoring.candidate import ModelIndices
from .history import Objective, Stop
from .space import Constraints, SearchSpace

# Unless greedy is the strategy itself, the greedy baseline may score one team for this many of the budget.
_BUDGET_PER_GREEDY_TEAM = 3


class Greedy(NamedTuple):
    team: ModelIndices  # the best team on the path
    tried: list[ModelIndices]  # the teams on the path, then every other team that was scored


def _best_first(objective: Objective) -> list[int]:
    return np.argsort(-objective.single_values(), kind="stable").tolist()


def best_single(constraints: Constraints, objective: Objective) -> ModelIndices:
    """With several required members no single model is allowed, and this is the best affordable one."""
    singles = [(model,) for model in _best_first(objective) if constraints.affordable((model,))]
    return next(filter(constraints.meets_cost_and_required, singles), singles[0])


def best_plain(constraints: Constraints, objective: Objective) -> ModelIndices:
    """The best single model as it is run without this package, which is never through a view."""
    views = objective.scores.task.comparison.views
    plain = [(m,) for m in _best_first(objective) if m not in views and constraints.affordable((m,))]
    allowed = filter(constraints.meets_cost_and_required, plain)
    return next(allowed, plain[0]) if plain else best_single(constraints, objective)


def top_k(constraints: Constraints, objective: Objective, k: int = MAX_TEAM_SIZE) -> ModelIndices:
    """The best single models, as many as fit but at most ``k``. A model is passed over if the team could then
    not be filled."""
    team = constraints.required
    for model in _best_first(objective):
        larger = tuple(sorted({*team, model}))
        if len(larger) <= min(k, constraints.max_size) and constraints.can_grow_to_min_size(larger):
            team = larger
    return team or best_single(constraints, objective)


def most_diverse(space: SearchSpace, objective: Objective) -> ModelIndices:
    """Of the largest size that has an allowed team: normalised diversity compares within a size only."""
    teams = (team for size in reversed(space.constraints.sizes) for team in space.focal.most_diverse(size, 1))
    return next(teams, None) or best_single(space.constraints, objective)


def whole_pool(objective: Objective) -> ModelIndices:
    """Every model, whatever that costs; in a larger pool, as many of the best as a team can hold."""
    return tuple(sorted(_best_first(objective)[:MAX_TEAM_SIZE]))


def greedy_share(budget: int) -> int:
    return budget // _BUDGET_PER_GREEDY_TEAM


def greedy(space: SearchSpace, objective: Objective, budget: int, stop: Stop) -> Greedy:
    """From the best single model, keep adding the member that gives the best fused team.

    If ``budget`` teams are too few to try every addition, each step tries those that rank highest by the
    members' own values or by the team's diversity.
    """
    constraints, singles = space.constraints, objective.single_values()
    starts = [(model,) for model in _best_first(objective) if constraints.can_grow_to_min_size((model,))]
    team = constraints.required or (starts[0] if starts else best_single(constraints, objective))
    per_step = max(2, budget // max(constraints.max_size - len(team), 1))
    path, tried = [team], []
    while len(team) < constraints.max_size:
        options = list(filter(constraints.can_grow_to_min_size, constraints.additions(team)))
        if not options or stop.due():
            break
        if len(options) > per_step:
            strength = np.array([singles[list(option)].sum() for option in options])
            better_rank = np.maximum(_ranks(strength), _ranks(space.second_objective.of(options)))
            options = [options[i] for i in largest(better_rank, per_step)]
        team = options[int(np.argmax(objective.values(options)))]
        path.append(team)
        tried += options
    ends = list(filter(constraints.is_valid_team, path)) or [top_k(constraints, objective)]
    return Greedy(ends[int(np.argmax(objective.values(ends)))], path + tried)


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(values))
