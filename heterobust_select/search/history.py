"""A search under way: whether it must stop, what it maximises, and the teams that it has scored so far."""

import signal
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import TypeVar

import numpy as np

from ..data.options import Settings
from ..data.progress import Progress
from ..scoring.candidate import Candidate, ModelIndices
from ..scoring.scorer import Score, TeamScorer
from ..scoring.split import Split
from ..teams.team import Fusion
from .journal import Journal
from .space import SearchSpace

T = TypeVar("T")


class Stop:
    """Ends a search early, to report the best so far. ``reason`` is then ``timeout`` or ``interrupt``."""

    def __init__(self, timeout: float | None) -> None:
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._interrupted = False
        self.reason: str | None = None

    def due(self) -> bool:
        """Ask only when there is work left to skip, since a yes is reported as an early stop."""
        if self._interrupted:
            self.reason = "interrupt"
        elif self._deadline is not None and time.monotonic() >= self._deadline:
            self.reason = "timeout"
        return self.reason is not None

    def until_due(self, items: Iterable[T]) -> Iterator[T]:
        """The items, for as long as the search may go on."""
        return takewhile(lambda _: not self.due(), items)

    @contextmanager
    def on_interrupt(self) -> Iterator[None]:
        """Within the block, a first Ctrl-C asks to stop, and a second one raises as usual."""
        ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not ours or threading.current_thread() is not threading.main_thread():
            yield
            return

        def handle(*_: object) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


class SelectionScores:
    """Scores candidates on the selection images. None is scored twice, nor one that the journal holds."""

    def __init__(self, scorer: TeamScorer, split: Split, journal: Journal | None = None) -> None:
        self.scorer, self.task = scorer, scorer.task
        self.split, self._journal = split, journal
        self._values: dict[Candidate, Score] = {}

    def values(self, candidates: Sequence[Candidate]) -> list[float]:
        """The search scores alone."""
        return [score.search for score in self.scores(candidates)]

    def metric_values(self, candidates: Sequence[Candidate]) -> list[float]:
        return [score.metric for score in self.scores(candidates)]

    def value(self, candidate: Candidate) -> float:
        """For one that is scored already. Ask for new ones together, so that all threads have work."""
        return self.values([candidate])[0]

    def best(self, candidates: Sequence[Candidate]) -> Candidate:
        """The first, among equals."""
        return candidates[int(np.argmax(self.values(candidates)))]

    def best_first(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return [candidates[i] for i in np.argsort(np.negative(self.values(candidates)), kind="stable")]

    def scores(self, candidates: Sequence[Candidate]) -> list[Score]:
        if new := [c for c in candidates if c not in self._values]:
            self._add(list(dict.fromkeys(new)))
        return [self._values[candidate] for candidate in candidates]

    def _add(self, new: list[Candidate]) -> None:
        recalled = self._journal.recalled if self._journal else {}
        unscored = [c for c in new if c not in recalled]
        scored = dict(zip(unscored, self.scorer.scores(unscored, self.split.selection), strict=True))
        if self._journal:
            self._journal.record(scored)
        self._values.update({c: scored.get(c) or recalled[c] for c in new})

    def asked_for(self) -> list[Candidate]:
        """Every candidate whose value has been asked for, in that order."""
        return list(self._values)


@dataclass(frozen=True)
class Objective:
    """What a search maximises: a team's score when all are fused in the same way, with equal weights."""

    scores: SelectionScores
    fusion: Fusion
    calibrated: bool

    def candidate(self, members: ModelIndices) -> Candidate:
        return Candidate(members, self.fusion, self.calibrated and len(members) > 1)

    def values(self, teams: Sequence[ModelIndices]) -> list[float]:
        return self.scores.values([self.candidate(team) for team in teams])

    def metric_values(self, teams: Sequence[ModelIndices]) -> list[float]:
        return self.scores.metric_values([self.candidate(team) for team in teams])

    def single_values(self) -> np.ndarray:
        """(models,) each model's metric on its own."""
        models = range(len(self.scores.task.comparison.models))
        return np.array(self.metric_values([(model,) for model in models]))


class SearchHistory:
    """A strategy's only way to score a team.

    Attributes:
        scored: The value of each team that counts towards the budget. The report ranks these.
    """

    def __init__(
        self, settings: Settings, space: SearchSpace, objective: Objective, stop: Stop, progress: Progress
    ) -> None:
        self.settings, self.stop, self.progress = settings, stop, progress
        self.space, self.constraints = space, space.constraints
        self.objective, self.scores = objective, objective.scores
        self.scored: dict[ModelIndices, float] = {}

    def is_finished(self, budget: int) -> bool:
        return len(self.scored) >= budget or self.stop.due()

    def score(self, teams: Iterable[ModelIndices], budget: int) -> None:
        """Score teams in order, until they end, the history holds ``budget``, or the search is stopped."""
        sizes = self.constraints.sizes
        batch_size = self.scores.scorer.backend.batch_size
        waiting = (team for team in teams if team not in self.scored and len(team) in sizes)
        while batch := list(islice(waiting, min(batch_size, budget - len(self.scored)))):
            if self.stop.due():
                return
            self._add(batch)

    def all_scored(self) -> list[ModelIndices]:
        """``scored``, and the allowed teams that were scored outside the budget, as for a baseline."""
        return [
            candidate.members
            for candidate in self.scores.asked_for()
            if candidate == self.objective.candidate(candidate.members)
            and self.constraints.is_valid_team(candidate.members)
        ]

    def add_already_scored(self, budget: int) -> None:
        """After an early stop, count the teams that were scored outside the budget too."""
        teams = [team for team in self.all_scored() if team not in self.scored]
        self._add(teams[: budget - len(self.scored)])

    def _add(self, teams: Sequence[ModelIndices]) -> None:
        before = len(self.scored)
        self.scored.update(zip(teams, self.objective.values(teams), strict=True))
        self.progress.advance(len(self.scored) - before)

    def ranking(self) -> list[ModelIndices]:
        return self.best_first(list(self.scored))

    def best_first(self, teams: Sequence[ModelIndices]) -> list[ModelIndices]:
        """Among equals the smaller comes first, then the cheaper."""
        value = dict(zip(teams, self.objective.values(teams), strict=True))
        cost = self.constraints.cost_or_size
        return sorted(teams, key=lambda team: (-value[team], len(team), cost(team), team))
