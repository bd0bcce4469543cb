"""What the search maximises: a team's score on the selection images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..scoring.candidate import Candidate, ModelIndices
from ..scoring.scorer import Score, TeamScorer
from ..scoring.split import Split
from ..teams.team import Fusion
from .journal import Journal


class SelectionScores:
    """Scores candidates on the selection images. None is scored twice, nor one that the journal holds."""

    def __init__(self, scorer: TeamScorer, split: Split, journal: Journal | None = None) -> None:
        self.scorer, self.split, self._journal = scorer, split, journal
        self._values: dict[Candidate, Score] = {}

    def values(self, candidates: Sequence[Candidate]) -> list[float]:
        """The search scores alone."""
        return [score.search for score in self.scores(candidates)]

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
    """A search fuses every team in the same way, with equal weights."""

    scores: SelectionScores
    fusion: Fusion
    calibrated: bool

    def candidate(self, members: ModelIndices) -> Candidate:
        return Candidate(members, self.fusion, self.calibrated and len(members) > 1)

    def values(self, teams: Sequence[ModelIndices]) -> list[float]:
        return self.scores.values([self.candidate(team) for team in teams])

    def metric_values(self, teams: Sequence[ModelIndices]) -> list[float]:
        return [score.metric for score in self.scores.scores([self.candidate(team) for team in teams])]

    def single_values(self) -> np.ndarray:
        """(models,) each model's metric on its own."""
        models = range(len(self.scores.scorer.task.comparison.models))
        return np.array(self.metric_values([(model,) for model in models]))
