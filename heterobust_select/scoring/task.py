"""What the search and its analysis ask of a kind of model: ``DetectionTask`` and ``ClassificationTask``."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from ..fusion.methods import Fusion
from ..metrics.bootstrap import Bootstrap
from .candidate import Candidate, ModelIndices
from .comparison import Comparison


class Scorable(Protocol):
    """The models' outputs and the truth, ready for scoring teams. Cluster workers get a pickled copy."""

    @property
    def teams_per_job(self) -> int:
        """How many teams are worth handing to a thread or a worker at once."""

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray, part: int, parts: int) -> np.ndarray:
        """(candidates, 2, conditions, terms) figures such as each class's AP, higher being better.

        The mean of the first set is the score that teams are searched by, and that of the second the metric.
        They differ where the metric is too coarse to search on. Threads share one team by each asking for a
        ``part``. A term of another part, or an undefined one, is NaN.
        """


class Measurement(NamedTuple):
    """A team's metric on some images, higher being better."""

    values: np.ndarray  # (conditions,)
    per_class: np.ndarray  # (conditions, classes)
    cases: np.ndarray  # (classes,) the objects or images of each class
    resampled: np.ndarray | None  # (conditions, resamples) the values under a bootstrap


class OperatingPoint(Struct, frozen=True, kw_only=True):
    """The score from which to keep a team's boxes, and what that gives at this IoU."""

    threshold: float
    holdout_precision: float | None
    holdout_recall: float | None
    precision: float | None
    recall: float | None
    iou: float = 0.5


class Task(Protocol):
    """Every ``images`` argument is a mask of the truth's images."""

    comparison: Comparison
    scorable: Scorable
    #: The fixed rule by which the search fuses every team.
    fusion: Fusion
    weights_can_be_tuned: bool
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
        """One row of ``Scorable.terms``, for a single model, a learned fusion or a cascade."""

    def learn(self, candidate: Candidate, should_stop: Callable[[], bool] = ...) -> Candidate | None:
        """The team with a fusion learned on the selection images. None if it was told to stop."""

    def doubt(self, team: Candidate, images: np.ndarray) -> np.ndarray:
        """(conditions, the truth's images) a first stage's doubt about each image. NaN if not scored."""

    def measure(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap | None) -> Measurement:
        """A closer look than the search needs, for the few teams that a report shows."""

    def operating_point(self, candidate: Candidate, held_out: np.ndarray | None) -> OperatingPoint | None:
        """Chosen on the selection images. None if this kind of output is never cut."""

    def simple_alternative(self, candidate: Candidate) -> Candidate:
        """The same members under the simplest rule, to compare with under attack."""

    def build_team(self, candidate: Candidate, refit: bool = False) -> Any:
        """What fuses inside a deployed ``Team``: fitted on the selection images, or with ``refit`` on all."""

    def score_deployed(self, team: Any, images: np.ndarray, condition: str) -> float:
        """The metric of what ``build_team`` gave, under any condition of the pool."""


def model_names(task: Task, members: ModelIndices) -> list[str]:
    return [task.comparison.models[model] for model in members]


def model_indices(task: Task, names: Iterable[str]) -> ModelIndices:
    return tuple(sorted({task.comparison.models.index(name) for name in names}))
