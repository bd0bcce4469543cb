"""The few cheaper teams that are worth offering beside the recommendation, by the selection images alone."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ..scoring.candidate import Candidate
from .constraints import Constraints, pareto_front
from .objective import SelectionScores

#: How many teams are tuned and learned only so that they can be offered.
MOST_FITTED_TO_OFFER = 2
#: How many teams are offered, besides one model.
MOST_OFFERED = 3
# A team with no fewer members is worth a mention only if it saves this share of the cost.
_LEAST_SAVING = 0.05


class Alternatives(NamedTuple):
    """Picks among candidates by their cost and their search score."""

    constraints: Constraints
    scores: SelectionScores

    def worth_fitting(self, teams: Sequence[Candidate], fitted: Sequence[Candidate]) -> list[Candidate]:
        """Of all the teams and models, as the search fused them. Those of ``fitted`` are fitted anyway."""
        best = max(teams, key=self._value)
        single = self._one_model(best, teams)
        front = self._cheaper_front(best, teams, single)
        free = [team for team in front if team in fitted]
        picks = self._most_useful(best, single, front, free, len(free) + MOST_FITTED_TO_OFFER)
        return [team for team in picks if team not in free]

    def to_offer(
        self, recommended: Candidate, teams: Sequence[Candidate], preferred: Sequence[Candidate]
    ) -> list[Candidate]:
        """Costliest first, and then one model. ``teams`` are in their final forms, with the single models.

        Those of ``preferred`` are offered if nothing as cheap beats them.
        """
        single = self._one_model(recommended, teams)
        front = self._cheaper_front(recommended, [*preferred, *teams], single)
        certain = [team for team in front if team in preferred]
        picks = self._most_useful(recommended, single, front, certain, MOST_OFFERED)
        return [*sorted(picks, key=self._cost, reverse=True), *([single] if single else [])]

    def _one_model(self, best: Candidate, teams: Sequence[Candidate]) -> Candidate | None:
        """The best model by the metric, among those that are cheaper than ``best``."""
        singles = [team for team in teams if not team.is_fused and self._is_cheaper(team, best)]
        return max(singles, key=lambda team: self.scores.scores([team])[0].metric, default=None)

    def _cheaper_front(
        self, best: Candidate, teams: Sequence[Candidate], single: Candidate | None
    ) -> list[Candidate]:
        """The teams that are cheaper than ``best`` and better than ``single``, and that no other beats."""
        teams = [team for team in dict.fromkeys(teams) if team.is_fused and self._is_cheaper(team, best)]
        teams = [team for team in teams if single is None or self._value(team) > self._value(single)]
        on_front = pareto_front(self.scores.values(teams), list(map(self._cost, teams)))
        return [team for team, is_on in zip(teams, on_front, strict=True) if is_on]

    def _most_useful(
        self,
        best: Candidate,
        single: Candidate | None,
        front: Sequence[Candidate],
        picks: Sequence[Candidate],
        most: int,
    ) -> list[Candidate]:
        """Add to ``picks``, each time the team that most raises the score that a budget can buy, on average
        over all budgets up to the cost of ``best``. That favours the bends of the front."""
        floor = self._value(single or min(front, key=self._value, default=best))

        def area(teams: Sequence[Candidate]) -> float:
            steps = pairwise([*sorted(teams, key=self._cost), best])
            return sum((self._cost(b) - self._cost(a)) * (self._value(a) - floor) for a, b in steps)

        picks = list(picks)
        while len(picks) < most:
            distinct = [
                team
                for team in front
                if all(self._is_cheaper(team, pick) or self._is_cheaper(pick, team) for pick in picks)
            ]
            if not distinct:
                break
            picks.append(max(distinct, key=lambda team: area([*picks, team])))
        return picks

    def _is_cheaper(self, team: Candidate, other: Candidate) -> bool:
        if len(team.members) < len(other.members):
            return self._cost(team) <= self._cost(other)
        return self._cost(team) < (1 - _LEAST_SAVING) * self._cost(other)

    def _cost(self, team: Candidate) -> float:
        return self.constraints.mean_cost(team)

    def _value(self, team: Candidate) -> float:
        return self.scores.values([team])[0]
