"""Choosing from the shortlist: the team to recommend, and the cheaper ones to offer beside it.

The best of hundreds of teams on few images is mostly the luckiest. So the k best single models are the
default, and any other team must beat them by more than chance. All of it goes by the selection images alone.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations

from ..scoring.bootstrap import BEST_OF_MANY, ONE_TRY
from ..scoring.candidate import Candidate, ModelIndices
from ..scoring.chance import Chance
from .forms import Forms
from .history import SearchHistory
from .shortlist import CostFront, best_singles_together

#: How many teams are offered, besides one model.
MOST_OFFERED = 3
#: A larger team is not judged without each of its members: that would take too long.
MOST_MEMBERS_TO_LEAVE_OUT = 8


class Shortlist:
    """The allowed models, and the teams and cascades that are judged as they would be deployed."""

    def __init__(self, history: SearchHistory, forms: Forms, teams: Iterable[ModelIndices]) -> None:
        self._history, self.forms = history, forms
        self._constraints, self._scores = history.constraints, history.scores
        self._costs = CostFront(history.constraints, history.scores)
        self._chance = Chance(history.scores.scorer, history.scores.split, history.scores.split.selection)
        self._defaults = best_singles_together(history)
        allowed = [*history.constraints.allowed_singles(), *teams]
        self._teams = list(dict.fromkeys(allowed or [history.constraints.required]))
        self._cascades: list[Candidate] = []
        self._settle()

    def _settle(self) -> None:
        """Tune the choices, and judge the recommendation less each member, until neither changes it."""
        settled = set()
        while not self._history.stop.reason and (leader := self.best(self.candidates())) not in settled:
            settled.add(leader)
            if len(leader.members) <= MOST_MEMBERS_TO_LEAVE_OUT:
                smaller = combinations(leader.members, len(leader.members) - 1)
                valid = filter(self._constraints.is_valid_team, smaller)
                self._teams += [team for team in valid if team not in self._teams]
            self.forms.tune([leader, *self.offered(leader)])

    def add_cascades(self, cascades: Iterable[Candidate], fixed: Candidate) -> None:
        """``fixed`` is the team that they are compared with."""
        self._cascades += [cascade for cascade in cascades if self._constraints.allows_cascade(cascade)]
        if fixed.members not in self._teams:
            self._teams.append(fixed.members)

    def candidates(self) -> list[Candidate]:
        """Best first. Among equals the smaller comes first, then the cheaper."""
        teams = [*self.forms.of(self._teams), *self._cascades]
        teams.sort(key=lambda team: (len(team.members), self._constraints.mean_cost(team), team.members))
        return self._scores.best_first(list(dict.fromkeys(teams)))

    def best(self, teams: Sequence[Candidate]) -> Candidate:
        """Of some ``candidates``, in their order: the first that has earned its place."""
        default = self._default(teams)
        return next(team for team in teams if self._has_earned(team, default))

    def front(self, recommended: Candidate) -> list[Candidate]:
        """The candidates that nothing as cheap beats, best first. A searched team that leads the one model on
        offer must have earned its place, against that model and against the default of its own cost."""
        teams, single = self.candidates(), self._one_model(recommended)
        cost, value = self._constraints.mean_cost, self._scores.value

        def is_lucky(team: Candidate) -> bool:
            if team == recommended or self._is_default(team) or (single and value(team) <= value(single)):
                return False
            default = self._default([other for other in teams if cost(other) <= cost(team)])
            return not (self._has_earned(team, single) and self._has_earned(team, default))

        while lucky := list(filter(is_lucky, front := self._costs.front_of(teams))):
            teams = [team for team in teams if team not in lucky]
        return front

    def offered(self, recommended: Candidate, preferred: Sequence[Candidate] = ()) -> list[Candidate]:
        """The cheaper teams to offer: costliest first, and then one model.

        Those of ``preferred`` are offered if they are on the front.
        """
        single, value = self._one_model(recommended), self._scores.value
        front = [
            team
            for team in self.front(recommended)
            if team.is_fused
            and self._costs.is_cheaper(team, recommended)
            and (not single or value(team) > value(single))
        ]
        certain = [team for team in front if team in preferred]
        worst = single or [recommended, *front][-1]
        picks = self._costs.most_useful(recommended, worst, front, certain, MOST_OFFERED)
        return [*sorted(picks, key=self._constraints.mean_cost, reverse=True), *([single] if single else [])]

    def _one_model(self, recommended: Candidate) -> Candidate | None:
        """The best model by the metric, among those that are cheaper than the recommendation. A view must
        have earned its place against the best plain model."""
        singles = [t for t in self.candidates() if not t.is_fused and self._costs.is_cheaper(t, recommended)]
        singles.sort(key=lambda team: self._scores.metric_values([team]), reverse=True)
        views = self._scores.task.comparison.views
        plain = next((team for team in singles if team.members[0] not in views), None)
        return next((team for team in singles if team == plain or self._has_earned(team, plain)), None)

    def _is_default(self, team: Candidate) -> bool:
        return team.members in self._defaults and not team.first_stage

    def _default(self, teams: Sequence[Candidate]) -> Candidate | None:
        """Of some ``candidates``: the largest team of the best single models, or else the best model."""
        singles = (team for team in teams if not team.is_fused)
        return max(filter(self._is_default, teams), key=lambda t: len(t.members), default=next(singles, None))

    def _has_earned(self, team: Candidate, default: Candidate | None) -> bool:
        """An exact tie counts, since the cheaper of two equals comes first. The paper takes any lead."""
        if default is None or self._history.settings.search.paper:
            return True
        lead = self._scores.value(team) - self._scores.value(default)
        confidence = BEST_OF_MANY if team.is_fused else ONE_TRY
        return lead == 0 or self._chance.is_exceeded(lead, team, default, confidence)
