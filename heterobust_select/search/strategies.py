"""The search strategies. Each scores teams through the history, until it is done or the budget is spent."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, zip_longest

import numpy as np

from ..diversity.teams import MOST_TEAMS, largest
from ..scoring.candidate import ModelIndices
from .baselines import Greedy
from .constraints import rows_as_teams
from .history import SearchHistory
from .optuna_search import optuna_search

#: Takes the history, the greedy baseline to start from, the budget and a seed.
Strategy = Callable[[SearchHistory, Greedy, int, int], None]

#: The share of each size's teams that hierarchical pruning cuts.
CUT_SHARE = 0.1


def _in_turn(lists: Iterable[list[ModelIndices]]) -> Iterator[ModelIndices]:
    """The first team of each list, then the second of each, and so on."""
    return filter(None, chain.from_iterable(zip_longest(*lists)))


def exhaustive(history: SearchHistory, _greedy: Greedy, budget: int, _seed: int) -> None:
    """Every allowed team, the smallest first."""
    constraints = history.space.constraints
    for size in constraints.sizes:
        teams = constraints.teams(size, may_sample=constraints.count(size) > MOST_TEAMS)
        history.score((tuple(row.tolist()) for row in teams), budget)
        if len(history.scored) >= budget or history.stop.reason:
            return


def greedy_search(history: SearchHistory, greedy: Greedy, budget: int, _seed: int) -> None:
    history.score(greedy.tried, budget)


def diversity_search(history: SearchHistory, _greedy: Greedy, budget: int, _seed: int) -> None:
    """The most diverse teams, of each size in turn."""
    sizes = history.stop.until_due(reversed(history.space.constraints.sizes))
    history.score(_in_turn([history.space.focal.most_diverse(size, budget) for size in sizes]), budget)


def hierarchical(history: SearchHistory, _greedy: Greedy, budget: int, _seed: int) -> None:
    """From size 2 up, drop teams that contain a cut team, then cut the least diverse tenth of the rest.
    The teams that are left are scored, the most diverse first."""
    constraints = history.space.constraints
    # A team's key is the sum of its members' random 64-bit keys, so a subteam's key is one subtraction.
    model_keys = np.random.default_rng(0).integers(0, 2**64, constraints.models, np.uint64)
    cut_keys, left = np.empty(0, np.uint64), []
    for size in history.stop.until_due(range(max(2, len(constraints.required)), constraints.max_size + 1)):
        teams = constraints.teams(size)
        keys = model_keys[teams].sum(axis=1, dtype=np.uint64)
        holds_cut_team = np.any([np.isin(keys - model_keys[column], cut_keys) for column in teams.T], axis=0)
        rest = np.flatnonzero(~holds_cut_team)
        diversity = history.space.focal.of_rows(teams[rest])
        kept = rest[largest(diversity, len(rest) - int(CUT_SHARE * len(rest)))]
        cut_keys = np.delete(keys, kept)
        if size in constraints.sizes:
            left.append(rows_as_teams(teams[kept[:budget]]))
    history.score(_in_turn(reversed(left)), budget)


STRATEGIES: dict[str, Strategy] = {
    "optuna": optuna_search,
    "exhaustive": exhaustive,
    "greedy": greedy_search,
    "diversity": diversity_search,
    "hierarchical": hierarchical,
}
