"""The teams that one would pick without a search. All obey the search's constraints."""

from typing import NamedTuple

import numpy as np

from ..data.limits import MAX_TEAM_SIZE
from ..diversity.teams import largest
from .field import Members
from .ledger import Ledger


class Greedy(NamedTuple):
    team: Members  # the best on the path
    tried: list[Members]  # the path itself first


def _by_map(ledger: Ledger) -> list[int]:
    return np.argsort(-ledger.singles, kind="stable").tolist()


def best_single(ledger: Ledger) -> Members:
    """With several required members no single model is allowed, and this is the best affordable one."""
    singles = [(model,) for model in _by_map(ledger) if ledger.rules.affordable((model,))]
    return next(filter(ledger.rules.allows, singles), singles[0])


def top_k(ledger: Ledger) -> Members:
    team = ledger.rules.required
    for model in _by_map(ledger):
        larger = tuple(sorted({*team, model}))
        if len(larger) <= ledger.rules.max_size and ledger.rules.affordable(larger):
            team = larger
    return team


def most_diverse(ledger: Ledger) -> Members:
    """Of the largest size that has an allowed team: normalised diversity compares within a size only."""
    return ledger.extremes[max(ledger.extremes)].most[0] if ledger.extremes else best_single(ledger)


def whole_pool(ledger: Ledger) -> Members:
    """Every model, whatever that costs; in a larger pool, as many of the best as a team can hold."""
    return tuple(sorted(_by_map(ledger)[:MAX_TEAM_SIZE]))


def greedy(ledger: Ledger, scorings: int) -> Greedy:
    """From the best single model, keep adding the member that gives the highest fused mAP.

    If ``scorings`` do not reach for every addition, each step tries the most promising ones: by the new
    member's own mAP and by the team's diversity.
    """
    rules = ledger.rules
    team = rules.required or best_single(ledger)
    width = max(2, scorings // max(rules.max_size - len(team), 1))
    path, tried = [team], []
    while len(team) < rules.max_size and (options := rules.additions(team)) and not ledger.stop.due():
        if len(options) > width:
            own = [ledger.singles[list(option)].sum() for option in options]
            promise = np.maximum(np.argsort(np.argsort(own)), np.argsort(np.argsort(ledger.diverse(options))))
            options = [options[i] for i in largest(promise, width)]
        team = options[int(np.argmax(ledger.maps(options)))]
        path.append(team)
        tried += options
    ends = [team for team in path if len(team) in rules.sizes] or path[-1:]
    return Greedy(ends[int(np.argmax(ledger.maps(ends)))], path + tried)
