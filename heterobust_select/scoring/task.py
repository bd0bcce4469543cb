"""What the search asks of a kind of model. ``DetectionTask`` is the one for boxes."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

from ..fusion.team import DetectorTeam
from ..metrics.bootstrap import Bootstrap
from .candidate import Candidate, ModelIndices
from .comparison import Comparison


class Scorable(Protocol):
    """The models' outputs and the truth, ready for scoring teams. Cluster workers get a pickled copy."""

    def terms(self, candidate: Candidate, images: np.ndarray, part: int, parts: int) -> np.ndarray:
        """(conditions, terms) the figures whose mean is the metric, such as each class's AP.

        Threads share one team by each asking for a ``part``. A term of another part, or undefined, is NaN.
        """


class Measurement(NamedTuple):
    """A team on some images, with one row per condition."""

    values: np.ndarray  # (conditions,)
    per_class: np.ndarray  # (conditions, classes); NaN for a class without objects
    resampled: np.ndarray | None  # (conditions, resamples) the values under a bootstrap


class Task(Protocol):
    """Every ``images`` argument is a mask of the truth's images."""

    comparison: Comparison
    scorable: Scorable
    #: The models that cannot be fused unless they are calibrated.
    need_calibration: list[str]

    def fingerprint(self) -> object:
        """A value whose ``repr`` changes with anything that a candidate's score depends on."""

    def can_score(self, images: np.ndarray) -> bool:
        """Whether the metric is defined on these images."""

    def correctness(self, images: np.ndarray, min_score: float, graded: bool = False) -> np.ndarray:
        """(models, cases) True where a model is right. Diversity is measured on it.

        If ``graded``, each case has a column for every degree of being right that the metric tells apart.
        """

    def terms(self, candidate: Candidate, images: np.ndarray) -> np.ndarray:
        """``Scorable.terms`` for what no backend scores: a single model, or a learned fusion."""

    def learn(self, candidate: Candidate, should_stop: Callable[[], bool] = ...) -> Candidate | None:
        """The team with a fusion learned on the selection images. None if it was told to stop."""

    def measure(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap | None) -> Measurement:
        """A closer look than the search needs, for the few teams that a report shows."""

    def operating_threshold(self, candidate: Candidate) -> float:
        """The score from which to act on the team's output, chosen on the selection images."""

    def precision_recall(
        self, candidate: Candidate, images: np.ndarray, threshold: float
    ) -> tuple[float | None, float | None]:
        """Each is None where it is undefined."""

    def build_team(self, candidate: Candidate, refit: bool = False) -> DetectorTeam:
        """The candidate in deployable form: fitted on the selection images, or with ``refit`` on all."""

    def score_deployed(self, team: DetectorTeam, images: np.ndarray, condition: str) -> float:
        """The metric under any condition of the pool, through the code that a deployed team runs."""


def model_names(task: Task, members: ModelIndices) -> list[str]:
    return [task.comparison.models[model] for model in members]


def model_indices(task: Task, names: Iterable[str]) -> ModelIndices:
    return tuple(sorted({task.comparison.models.index(name) for name in names}))
