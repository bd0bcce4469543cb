"""What the search and its analysis ask of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from ..data.options import FusionOptions
from ..data.progress import SILENT, Progress
from ..pool.stored import StoredPool
from ..teams.precision import Outcomes, PrecisionCurve
from ..teams.team import BaseTeam, Fusion
from .bootstrap import Bootstrap
from .candidate import Candidate, ModelIndices
from .comparison import Comparison
from .learning import Learner
from .split import Split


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


class Task(ABC):
    """The models of a comparison, in memory. Whatever it fits, it fits on the split's selection images.

    Every ``images`` argument is a mask of the truth's images.
    """

    scorable: Scorable
    #: The fixed rule by which the search fuses every team.
    fusion: Fusion
    weights_can_be_tuned = True
    #: The models that cannot be fused unless they are calibrated.
    need_calibration: list[str]

    def __init__(
        self,
        comparison: Comparison,
        split: Split,
        options: FusionOptions,
        threads: int = 1,
        progress: Progress = SILENT,
    ) -> None:
        self.comparison, self.split, self.options = comparison, split, options
        self.pool = comparison.pool
        progress.start("Loading models", len(comparison.models) * len(comparison.conditions))
        self.load(threads, progress)

    @staticmethod
    def large_jobs(comparison: Comparison, max_size: int) -> int | None:
        """How many teams memory allows to be fitted or measured at a time. None if they are small."""
        return None

    @staticmethod
    def stored_correctness(
        comparison: Comparison, calibrate: bool, min_score: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """``correctness`` on all images, plain and graded, without loading the models for fusing."""
        pool, objects = comparison.pool, comparison.objects_on(comparison.images)
        scores = [
            np.hstack([pool.matched(name, condition).score[objects] for condition in comparison.conditions])
            for name in comparison.models
        ]
        return ~np.isnan(scores), ~np.isnan(scores)

    @abstractmethod
    def load(self, threads: int, progress: Progress) -> None:
        """Read and calibrate the models, and set the attributes above. Each model and condition is a step."""

    def on_split(self, split: Split, threads: int) -> "Task":
        """The same models, fitted on other selection images."""
        return type(self)(self.comparison, split, self.options, threads)

    @property
    def full_rule(self) -> Fusion:
        """The rule that ``fusion`` stands in for, where a quicker one screens. The shortlist tries both."""
        return self.fusion

    def fingerprint(self) -> tuple[object, ...]:
        """Its ``repr`` changes with any data or setting that a candidate's score depends on."""
        comparison = self.comparison
        compared = (self.pool.fingerprint, comparison.models, comparison.conditions, comparison.metric.name)
        masks = (comparison.classes.tobytes(), self.split.selection.tobytes())
        return (*compared, *masks, self.options.calibrate is not False)

    @abstractmethod
    def can_score(self, images: np.ndarray) -> bool:
        """Whether the metric is defined on these images."""

    @abstractmethod
    def correctness(self, images: np.ndarray, min_score: float, graded: bool = False) -> np.ndarray:
        """(models, cases) True where a model is right. Diversity is measured on it.

        If ``graded``, each case has a column for every degree of being right that the metric tells apart.
        """

    @abstractmethod
    def terms(self, candidate: Candidate, images: np.ndarray) -> np.ndarray:
        """One row of ``Scorable.terms``, for a single model, a learned fusion or a cascade."""

    @abstractmethod
    def learner(self, teams: Sequence[Candidate], should_stop: Callable[[], bool] = lambda: False) -> Learner:
        """Learns on the selection images. What all fusions share, if anything, is learned now from ``teams``.

        If it is told to stop, it gives no team a fusion.
        """

    @abstractmethod
    def resampled(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
        """(conditions, resamples) the search score under a bootstrap of these images."""

    @abstractmethod
    def doubt(self, team: Candidate, images: np.ndarray) -> np.ndarray:
        """(conditions, the truth's images) a first stage's doubt about each image. NaN if not scored."""

    @abstractmethod
    def measure(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap | None) -> Measurement:
        """A closer look than the search needs, for the few teams that a report shows."""

    @abstractmethod
    def results_on_one_scale(self, candidate: Candidate, images: np.ndarray) -> Any:
        """Its results on some images, such that they can be put beside another team's on other images."""

    @abstractmethod
    def measure_together(self, results: Sequence[Any], bootstrap: Bootstrap | None) -> Measurement:
        """Several ``results_on_one_scale`` as one team's. They may come from tasks with other splits."""

    def operating_point(self, candidate: Candidate, held_out: np.ndarray | None) -> OperatingPoint | None:
        """Chosen on the selection images. None if this kind of output is never cut."""
        return None

    @abstractmethod
    def outcomes(self, candidate: Candidate, images: np.ndarray) -> Outcomes | None:
        """Under the first condition, with the scores of the deployed team. None if it gives no scores."""

    def precision_curve(self, candidate: Candidate) -> PrecisionCurve | None:
        return PrecisionCurve.of(self.outcomes(candidate, self.split.selection))

    @abstractmethod
    def simple_alternative(self, candidate: Candidate) -> Candidate:
        """The same members under the simplest rule, to compare with under attack."""

    @abstractmethod
    def build_team(self, candidate: Candidate) -> BaseTeam:
        """The team as it is deployed."""


def model_names(task: Task, members: ModelIndices) -> list[str]:
    return [task.comparison.models[model] for model in members]


def model_indices(task: Task, names: Iterable[str]) -> ModelIndices:
    return tuple(sorted({task.comparison.models.index(name) for name in names}))


def task_class(pool: StoredPool) -> type[Task]:
    return pool.task.load("search")
