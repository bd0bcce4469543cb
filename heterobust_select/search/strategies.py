"""The search strategies. Each lists teams in the ledger until it is done or the budget is spent."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, zip_longest

import numpy as np

from ..diversity.focal import NONPAIRWISE
from ..diversity.teams import largest
from .baselines import Greedy
from .field import Members
from .ledger import Ledger
from .rules import rows_as_teams
from .study import optuna_search

#: The share of each size's teams that hierarchical pruning cuts.
CUT_SHARE = 0.1


def _in_turn(lists: Iterable[list[Members]]) -> Iterator[Members]:
    return filter(None, chain.from_iterable(zip_longest(*lists)))


def exhaustive(ledger: Ledger, *_: object) -> None:
    for size in ledger.rules.sizes:
        ledger.score(tuple(row.tolist()) for row in ledger.rules.teams(size))


def greedy_search(ledger: Ledger, greedy: Greedy, _seed: int) -> None:
    ledger.score(greedy.tried)


def diversity_search(ledger: Ledger, _greedy: Greedy, _seed: int) -> None:
    """The most diverse teams, of each size in turn."""
    ledger.score(_in_turn(extremes.most for extremes in reversed(ledger.extremes.values())))


def hierarchical(ledger: Ledger, _greedy: Greedy, _seed: int) -> None:
    """From size 2 up, drop teams that contain a cut team, then cut the least diverse tenth of the rest.
    The survivors are scored, the most diverse first."""
    rules = ledger.rules
    # A team's key is the sum of its members' random 64-bit keys, so a subteam's key is one subtraction.
    keys = np.random.default_rng(0).integers(0, 2**64, rules.models, np.uint64)
    dead, survivors = np.empty(0, np.uint64), []
    for size in range(max(2, len(rules.required)), rules.max_size + 1):
        teams = rules.teams(size)
        key = keys[teams].sum(axis=1, dtype=np.uint64)
        tainted = np.any([np.isin(key - keys[column], dead) for column in teams.T], axis=0)
        rest = np.flatnonzero(~tainted)
        scores = np.nan_to_num(ledger.diversity.scores(teams[rest])[:, NONPAIRWISE])
        kept = rest[largest(scores, len(rest) - int(CUT_SHARE * len(rest)))]
        dead = np.delete(key, kept)
        if size in rules.sizes:
            survivors.append(rows_as_teams(teams[kept[: ledger.budget]]))
    ledger.score(_in_turn(reversed(survivors)))


STRATEGIES: dict[str, Callable[[Ledger, Greedy, int], None]] = {
    "optuna": optuna_search,
    "exhaustive": exhaustive,
    "greedy": greedy_search,
    "diversity": diversity_search,
    "hierarchical": hierarchical,
}
