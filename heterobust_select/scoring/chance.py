"""Whether one team's lead over another, on images that a choice may see, is more than chance gives."""

from functools import cache

import numpy as np

from .bootstrap import Bootstrap, is_beyond_chance
from .candidate import Candidate
from .scorer import TeamScorer
from .split import Split

#: These give a standard error to about 7%, which is enough for a yes or no.
_RESAMPLES = 100


class Chance:
    """Compares search scores on the images of a mask, by a paired bootstrap over whole groups."""

    def __init__(self, scorer: TeamScorer, split: Split, images: np.ndarray) -> None:
        self._scorer, self._images = scorer, images
        self._bootstrap = Bootstrap.draw(images, split.groups, split.seed, _RESAMPLES)
        self._resampled = cache(self._resample)

    def is_exceeded(self, lead: float, team: Candidate, rival: Candidate, confidence: float) -> bool:
        """By the ``lead`` that the team has over the rival on these images."""
        if lead <= 0:
            return False
        error = float((self._resampled(team) - self._resampled(rival)).std(ddof=1))
        return is_beyond_chance(lead, error, self._bootstrap.groups, confidence)

    def _resample(self, team: Candidate) -> np.ndarray:
        return self._scorer.over_conditions(self._scorer.task.resampled(team, self._images, self._bootstrap))
