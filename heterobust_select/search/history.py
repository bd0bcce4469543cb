"""The teams that a search has scored so far."""

from collections.abc import Iterable, Sequence
from itertools import islice

from ..data.progress import Progress
from ..scoring.candidate import ModelIndices
from .objective import Objective
from .space import SearchSpace
from .stopping import Stop


class SearchHistory:
    """A strategy's only way to score a team.

    Attributes:
        scored: The value of each team that counts towards the budget. The report ranks these.
    """

    def __init__(self, space: SearchSpace, objective: Objective, stop: Stop, progress: Progress) -> None:
        self.space, self.objective, self.stop, self._progress = space, objective, stop, progress
        self.scored: dict[ModelIndices, float] = {}

    def is_finished(self, budget: int) -> bool:
        return len(self.scored) >= budget or self.stop.due()

    def score(self, teams: Iterable[ModelIndices], budget: int) -> None:
        """Score teams in order, until they end, the history holds ``budget``, or the search is stopped."""
        sizes = self.space.constraints.sizes
        batch_size = self.objective.scores.scorer.backend.batch_size
        waiting = (team for team in teams if team not in self.scored and len(team) in sizes)
        while batch := list(islice(waiting, min(batch_size, budget - len(self.scored)))):
            if self.stop.due():
                return
            self._add(batch)

    def all_scored(self) -> list[ModelIndices]:
        """``scored``, and the allowed teams that were scored outside the budget, as for a baseline."""
        return [
            candidate.members
            for candidate in self.objective.scores.asked_for()
            if candidate == self.objective.candidate(candidate.members)
            and self.space.constraints.admits(candidate.members)
        ]

    def add_already_scored(self, budget: int) -> None:
        """After an early stop, count the teams that were scored outside the budget too."""
        teams = [team for team in self.all_scored() if team not in self.scored]
        self._add(teams[: budget - len(self.scored)])

    def _add(self, teams: Sequence[ModelIndices]) -> None:
        before = len(self.scored)
        self.scored.update(zip(teams, self.objective.values(teams), strict=True))
        self._progress.advance(len(self.scored) - before)

    def ranking(self) -> list[ModelIndices]:
        return self.best_first(list(self.scored))

    def best_first(self, teams: Sequence[ModelIndices]) -> list[ModelIndices]:
        """Among equals the smaller comes first, then the cheaper."""
        value, cost = (
            dict(zip(teams, self.objective.values(teams), strict=True)),
            self.space.constraints.cost_or_size,
        )
        return sorted(teams, key=lambda team: (-value[team], len(team), cost(team), team))
