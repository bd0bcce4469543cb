"""Searching two-stage cascades, once the best fixed team is known."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, islice
from typing import NamedTuple

import numpy as np

from ..diversity.focal import largest
from ..scoring.candidate import Candidate, ModelIndices
from ..scoring.routing import cascade_of
from .history import SearchHistory
from .recommendation import Shortlist
from .space import Constraints

#: Of more scored teams than this, only those on and near the cost front are paired.
_MOST_TEAMS = 1000
#: Until a cascade is scored: half way between random routing (1) and a perfect one (towards 0).
_FIRST_POWER = 0.5
#: The part of the gain that a cascade got is kept within these bounds, so that its logarithm is of use.
_LEAST_PART, _MOST_PART = 0.01, 0.99
#: At the allowed cost, cascades are scored in so many rounds of so many. The best few are judged.
_ROUNDS, _PER_ROUND, _FINALISTS = 4, 8, 3
#: For the cost front, so many cascades are scored at each of so many lower costs.
_PER_FRONT_COST, _FRONT_COSTS = 3, 7
_MOST_SCORED = _ROUNDS * _PER_ROUND + _FRONT_COSTS * _PER_FRONT_COST
#: For the full teams of so many pairs, up to so many of their parts are scored as possible first stages.
_PAIRS_TO_TAKE_APART, _MOST_PARTS = 16, 30
#: Where the best team is affordable, the cascade is searched at the first of these shares of that team's cost
#: at which there is one. Half of a pair's cost may only just pay for the first stage.
_SHARES_OF_BEST_TEAMS_COST = (0.5, 0.75)


class StagePair(NamedTuple):
    first: ModelIndices
    full: ModelIndices
    share: float  # of the images that can go on


class CascadePairs:
    """Which pairs of scored teams are most worth trying as a cascade's first stage and full team.

    If a share s of the images goes on, a cascade gets about s to some power of what the full team gains over
    the first stage. The power is learned from the cascades scored so far. It only orders the pairs: every
    reported figure is measured.

    Args:
        values: The search score of every team and single model that is scored.
        constraints: Those of a full team, but for its cost.
    """

    def __init__(self, values: Mapping[ModelIndices, float], constraints: Constraints) -> None:
        self._values = values
        self._powers: list[float] = []
        self._teams = teams = _near_the_front(values, constraints)
        has = np.zeros((len(teams), constraints.models), np.float32)
        for row, team in zip(has, teams, strict=True):
            row[list(team)] = 1
        size = has.sum(axis=1)
        value = np.array([values[team] for team in teams])
        is_part = (has @ has.T == size[:, None]) & (size[:, None] < size)
        may_be_full = np.array(list(map(constraints.is_valid_team, teams)))
        self._first, self._full = np.nonzero(is_part & may_be_full & (value[:, None] < value))
        self._start = value[self._first]
        self._gain = value[self._full] - self._start
        self._first_cost = np.array(list(map(constraints.cost_or_size, teams)))[self._first]
        added = (has[self._full] - has[self._first]) * constraints.costs
        self._second_cost = constraints.total(added, axis=1)

    def most_promising(self, mean_cost: float, n: int) -> list[StagePair]:
        """Up to ``n`` pairs whose first stage costs less than this, and whose two stages cost more."""
        spare = mean_cost - self._first_cost
        rows = np.flatnonzero((spare > 0) & (spare < self._second_cost))
        share = spare[rows] / self._second_cost[rows]
        power = float(np.median(self._powers)) if self._powers else _FIRST_POWER
        best = largest(self._start[rows] + self._gain[rows] * share**power, n)
        return [
            StagePair(self._teams[self._first[rows[i]]], self._teams[self._full[rows[i]]], float(share[i]))
            for i in best
        ]

    def learn_from(self, pair: StagePair, value: float) -> None:
        """Take note of the search score that a pair had as a cascade."""
        start, end = self._values[pair.first], self._values[pair.full]
        part = min(max((value - start) / (end - start), _LEAST_PART), _MOST_PART)
        self._powers.append(math.log(part) / math.log(pair.share))


def _near_the_front(values: Mapping[ModelIndices, float], constraints: Constraints) -> list[ModelIndices]:
    """Every single model, and the teams with the least shortfall against the best at their cost."""
    teams = sorted(values, key=constraints.cost_or_size)
    value = np.array([values[team] for team in teams])
    shortfall = np.maximum.accumulate(value) - value
    shortfall[[len(team) == 1 for team in teams]] = 0
    return [teams[i] for i in np.sort(largest(-shortfall, _MOST_TEAMS))]


def why_no_cascade(stopped: str | None) -> str:
    if stopped:
        return "The search stopped before it came to cascades."
    return (
        "A cascade needs a first stage that costs less than the limit, that more members improve, and whose "
        "confidence differs between images."
    )


def _sends_images_on(cascade: Candidate) -> bool:
    """Where doubts are tied, as with labels alone, it may be that no image can go on."""
    return cascade.first_stage is not None and cascade.first_stage.share > 0


@dataclass(frozen=True)
class Cascades:
    """What the search for cascades found.

    Attributes:
        best: The best cascade, as it would be deployed. It may not be the recommendation.
        fixed: The choice among the fixed teams that are allowed the same cost.
        front: The best cascades at several costs, with their stages fused as the search screens teams.
        deployed: Those as they would be deployed, ``best`` among them.
    """

    best: Candidate
    fixed: Candidate
    front: tuple[Candidate, ...]
    deployed: tuple[Candidate, ...]


@dataclass(frozen=True)
class CascadeSearch:
    """Scores the most promising pairs as cascades, then judges the best as they would be deployed.

    Attributes:
        history: Of a search for teams at any cost.
        shortlist: That of the fixed teams.
    """

    history: SearchHistory
    shortlist: Shortlist

    def run(self, best_fixed: Candidate) -> Cascades | None:
        """None if no cascade fits the cost, or the search was stopped before one was scored."""
        constraints, scores = self.history.constraints, self.history.scores
        limit = self.history.settings.constraints.max_cost
        best_teams = self.history.best_first(self.history.all_scored())[:1]
        is_limited = limit is not None and any(constraints.cost_or_size(team) > limit for team in best_teams)
        highest = limit if limit and is_limited else constraints.mean_cost(best_fixed)
        self.history.progress.start("Scoring cascades", _MOST_SCORED)
        for share in (1.0,) if is_limited else _SHARES_OF_BEST_TEAMS_COST:
            cost = share * highest
            if (pairs := self._pairs(cost)).most_promising(cost, 1):
                break
        scored: dict[StagePair, Candidate] = {}
        for done in self.history.stop.until_due(range(0, _ROUNDS * _PER_ROUND, _PER_ROUND)):
            new = [pair for pair in pairs.most_promising(cost, done + _PER_ROUND) if pair not in scored]
            scored |= self._score(pairs, new[:_PER_ROUND])
        usable = [pair for pair in scored if _sends_images_on(scored[pair])]
        if not usable:
            return None
        leaders = sorted(usable, key=lambda pair: -scores.value(scored[pair]))[:_FINALISTS]
        cheaper = dict(self._cheaper(pairs, highest))

        deployed = self._as_deployed([*leaders, *cheaper])
        best = max(leaders, key=lambda pair: scores.value(deployed[pair]))
        front = dict.fromkeys([scored[leaders[0]], scored[best], *cheaper.values()])
        fixed = best_fixed if is_limited else self._best_team_within(cost)
        shown = [deployed[best], *filter(_sends_images_on, map(deployed.__getitem__, cheaper))]
        return Cascades(deployed[best], fixed, tuple(front), tuple(shown))

    def _cascade(self, first: Candidate, full: Candidate, share: float) -> Candidate:
        scores = self.history.scores
        return cascade_of(scores.task, first, full, share, scores.split.selection)

    def _pairs(self, cost: float) -> CascadePairs:
        """A good first stage may be no good team, so the parts of promising full teams are scored first."""
        objective, constraints = self.history.objective, self.history.constraints

        def of_teams(teams: list[ModelIndices]) -> CascadePairs:
            return CascadePairs(dict(zip(teams, objective.values(teams), strict=True)), constraints)

        known = [*((model,) for model in range(constraints.models)), *self.history.all_scored()]
        for pair in self.history.stop.until_due(of_teams(known).most_promising(cost, _PAIRS_TO_TAKE_APART)):
            parts = chain.from_iterable(combinations(pair.full, size) for size in range(2, len(pair.full)))
            known += [part for part in islice(parts, _MOST_PARTS) if constraints.cost_or_size(part) < cost]
        return of_teams(known)

    def _score(self, pairs: CascadePairs, chosen: Sequence[StagePair]) -> dict[StagePair, Candidate]:
        """The pairs as cascades, with both stages fused as the search fuses teams."""
        objective = self.history.objective

        def as_cascade(pair: StagePair) -> Candidate:
            return self._cascade(objective.candidate(pair.first), objective.candidate(pair.full), pair.share)

        cascades = list(objective.scores.scorer.executor.map(as_cascade, chosen))
        for pair, value in zip(chosen, objective.scores.values(cascades), strict=True):
            pairs.learn_from(pair, value)
        self.history.progress.advance(len(chosen))
        return dict(zip(chosen, cascades, strict=True))

    def _cheaper(self, pairs: CascadePairs, cost: float) -> Iterator[tuple[StagePair, Candidate]]:
        """The best cascade at each of some evenly spaced lower costs."""
        for lower in self.history.stop.until_due(np.linspace(cost, 0, _FRONT_COSTS + 2)[1:-1].tolist()):
            scored = self._score(pairs, pairs.most_promising(lower, _PER_FRONT_COST))
            if usable := [(pair, cascade) for pair, cascade in scored.items() if _sends_images_on(cascade)]:
                yield max(usable, key=lambda entry: self.history.scores.value(entry[1]))

    def _best_team_within(self, cost: float) -> Candidate:
        """Or the cheapest, if none is. The best that was screened is judged too."""
        history, cost_of = self.history, self.history.constraints.cost_or_size
        screened = history.best_first([*history.all_scored(), *history.constraints.allowed_singles()])
        leader = min(screened, key=lambda team: max(cost_of(team), cost))
        within = [team for team in self.shortlist.candidates() if cost_of(team.members) <= cost]
        return self.shortlist.best(history.scores.best_first([*within, *self.shortlist.forms.of([leader])]))

    def _as_deployed(self, pairs: Sequence[StagePair]) -> dict[StagePair, Candidate]:
        scores = self.history.scores
        teams = [team for pair in pairs for team in (pair.first, pair.full)]
        forms = dict(zip(teams, self.shortlist.forms.of(teams, "Judging the stages"), strict=True))

        def as_cascade(pair: StagePair) -> Candidate:
            return self._cascade(forms[pair.first], forms[pair.full], pair.share)

        cascades = list(scores.scorer.executor.map(as_cascade, pairs))
        scores.values(cascades)
        return dict(zip(pairs, cascades, strict=True))
