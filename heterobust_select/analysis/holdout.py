"""Measuring chosen teams on the held-out images, and the 95% interval of a difference between two."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..data.errors import count, some
from ..data.progress import Progress
from ..scoring.bootstrap import Bootstrap, interval
from ..scoring.candidate import Candidate
from ..scoring.deployed import deployed_class
from ..scoring.scorer import TeamScorer
from ..scoring.split import Split
from ..scoring.task import Measurement, OperatingPoint
from ..search.run import SearchOutcome
from ..teams.team import BaseTeam

#: With fewer images or groups than this, resampling says nothing about new ones.
FEWEST_TO_RESAMPLE = 5
_CROSS_VALIDATE = "To get one from all of them, search with --cv 5 --holdout 0."


class Figures(NamedTuple):
    """One team, with the conditions taken together."""

    value: float
    per_class: np.ndarray  # the mean over conditions
    cases: np.ndarray
    resampled: np.ndarray | None


class Difference(NamedTuple):
    value: float | None
    low: float | None
    high: float | None

    def fields(self, name: str) -> dict[str, Any]:
        """As the records of a report hold it: ``lead``, ``lead_low`` and ``lead_high``, for example."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def difference(team: Figures | None, other: Figures | None) -> Difference:
    """How far ``team`` is ahead of ``other``. Both are resampled alike, so the interval is a paired one."""
    if team is None or other is None:
        return Difference(None, None, None)
    value = team.value - other.value
    if team.resampled is None or other.resampled is None:
        return Difference(value, None, None)
    return Difference(value, *interval(value, team.resampled - other.resampled))


def figures_of(scorer: TeamScorer, measured: Measurement) -> Figures:
    reduce = scorer.over_conditions
    resampled = None if measured.resampled is None else reduce(measured.resampled)
    return Figures(float(reduce(measured.values)), measured.per_class.mean(axis=0), measured.cases, resampled)


def _too_few(split: Split) -> str:
    images = count(int(split.holdout.sum()), "held-out image")
    if split.group_names is None:
        return (
            f"An interval needs {FEWEST_TO_RESAMPLE} held-out images, and there are {split.holdout.sum()}. "
            f"{_CROSS_VALIDATE}"
        )
    names = [split.group_names[group] for group in np.unique(split.groups[split.holdout])]
    return (
        f"An interval needs {FEWEST_TO_RESAMPLE} held-out groups, and the {images} form only "
        f"{count(len(names), 'group')} ({some(names)}). {_CROSS_VALIDATE}"
    )


class HoldoutEvaluator:
    """Measures teams on the held-out images, all with the same resamples.

    Attributes:
        exists: Whether the held-out images hold anything to score.
        images: The held-out images, or else the selection images: where breakdowns are shown from.
        figures: Of each team that was ``add``ed. It stays empty unless ``exists``.
        why_no_interval: A sentence, if the held-out images are too few to resample.
    """

    def __init__(self, outcome: SearchOutcome, progress: Progress) -> None:
        split = outcome.split
        self._outcome, self._progress = outcome, progress
        self.figures: dict[Candidate, Figures] = {}
        self.exists = outcome.task.can_score(split.holdout)
        self.images = split.holdout if self.exists else split.selection
        bootstrap = Bootstrap.draw(split.holdout, split.groups, split.seed)
        self._bootstrap = bootstrap if self.exists and bootstrap.groups >= FEWEST_TO_RESAMPLE else None
        self.why_no_interval = _too_few(split) if self.exists and not self._bootstrap else None
        self.warnings = []
        if split.holdout.any() and not self.exists:
            self.warnings.append(
                "The held-out images hold nothing to score, so there are no held-out figures."
            )

    def add(self, teams: Iterable[Candidate], resample: bool = True) -> None:
        if self.exists:
            self.figures |= self.measure([team for team in teams if team not in self.figures], resample)

    def lead(self, team: Candidate, other: Candidate) -> Difference:
        return difference(self.figures.get(team), self.figures.get(other))

    def operating_point(self, team: Candidate) -> OperatingPoint | None:
        return self._outcome.task.operating_point(team, self.images if self.exists else None)

    def measure(self, teams: Iterable[Candidate], resample: bool = True) -> dict[Candidate, Figures]:
        """The teams on ``images``."""
        scorer = self._outcome.scorer
        bootstrap = self._bootstrap if resample else None
        distinct = list(dict.fromkeys(teams))

        def measure_one(team: Candidate) -> Figures:
            known = self.figures.get(team)
            if known and (known.resampled is not None or bootstrap is None):
                return known
            return figures_of(scorer, scorer.task.measure(team, self.images, bootstrap))

        self._progress.start("Measuring the leading teams", len(distinct))
        result = {}
        for team, figures in zip(distinct, scorer.executor.map(measure_one, distinct), strict=True):
            result[team] = figures
            self._progress.advance()
        return result

    def measure_deployed(self, team: BaseTeam) -> tuple[float, Figures | None, OperatingPoint | None]:
        """A team from a file: its value on the selection images, on held-out ones, and at its threshold."""
        self._progress.start("Measuring the team in use")
        comparison, selection = self._outcome.comparison, self._outcome.split.selection
        deployed = deployed_class(comparison.pool)(team, comparison, selection)
        value = figures_of(self._outcome.scorer, deployed.measure(selection)).value
        if not self.exists:
            return value, None, deployed.operating_point(None)
        held_out = figures_of(self._outcome.scorer, deployed.measure(self.images, self._bootstrap))
        return value, held_out, deployed.operating_point(self.images)
