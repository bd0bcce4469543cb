"""Measuring chosen teams on the held-out images. Nothing here feeds back into a choice."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..metrics.bootstrap import Bootstrap, interval
from .contest import Contest
from .field import Recipe

#: With fewer images or groups than this, resampling says nothing about new ones.
FEWEST_TO_RESAMPLE = 5


class Difference(NamedTuple):
    value: float | None
    low: float | None
    high: float | None


class Holdout:
    """Without held-out objects, every figure is None."""

    def __init__(self, contest: Contest) -> None:
        self._arena, self._scorer, split = contest.arena, contest.ledger.scorer, contest.split
        self._progress = contest.ledger.progress
        self.exists = self._arena.has_objects(split.holdout)
        #: Where to show figures from: the held-out images if there are any, else the selection images.
        self.images = split.holdout if self.exists else split.selection
        self.bootstrap = Bootstrap(split.holdout, split.groups, split.seed)
        self._maps: dict[Recipe, float] = {}
        self._resampled: dict[Recipe, np.ndarray] = {}

    def measure(self, recipes: Iterable[Recipe], resample: bool = True) -> None:
        resample = resample and self.bootstrap.groups >= FEWEST_TO_RESAMPLE
        new = [r for r in dict.fromkeys(recipes) if r not in (self._resampled if resample else self._maps)]
        if not (self.exists and new):
            return

        def work(recipe: Recipe) -> tuple[float, np.ndarray | None]:
            arena, combine = self._arena, self._scorer.combine
            matches = [arena.match(recipe, self.images, condition) for condition in arena.conditions]
            maps = [m.map() or 0.0 for m in matches]
            if not resample:
                return float(combine(maps)), None
            resampled = [value + self.bootstrap.errors(m) for value, m in zip(maps, matches, strict=True)]
            return float(combine(maps)), combine(resampled, axis=0)

        self._progress.start("Scoring on held-out images", len(new))
        for recipe, (value, resampled) in zip(new, self._scorer.executor.map(work, new), strict=True):
            self._maps[recipe] = value
            if resampled is not None:
                self._resampled[recipe] = resampled
            self._progress.advance()

    def map(self, recipe: Recipe) -> float | None:
        return self._maps.get(recipe)

    def difference(self, recipe: Recipe, other: Recipe) -> Difference:
        """How far ``recipe`` is ahead of ``other``, with a paired 95% interval."""
        if recipe not in self._maps or other not in self._maps:
            return Difference(None, None, None)
        value = self._maps[recipe] - self._maps[other]
        if recipe not in self._resampled or other not in self._resampled:
            return Difference(value, None, None)
        return Difference(value, *interval(value, self._resampled[recipe] - self._resampled[other]))
