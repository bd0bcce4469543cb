"""Object detection as a ``Task``."""

import numpy as np
from msgspec.structs import replace

from ..data.errors import InputError, some
from ..data.options import FusionOptions
from ..data.progress import SILENT, Progress
from ..fusion.calibration import Calibration
from ..fusion.team import Team
from ..kernels.compiling import kernel_digest
from ..metrics.bootstrap import Bootstrap
from ..metrics.matches import Matches
from ..pool.manifest import CLEAN
from .candidate import Candidate
from .comparison import Comparison
from .loading import load_models
from .packed import PackedConditions, terms_of
from .task import Measurement, Scorable, model_names
from .teams import build_team, calibration_record, fit_calibration, floors_of, fuse_pool, member_record


class DetectionTask:
    """The models of a comparison, in memory.

    Args:
        selection: A mask of the images on which calibrations and thresholds are fitted.
    """

    def __init__(
        self,
        comparison: Comparison,
        selection: np.ndarray,
        options: FusionOptions,
        threads: int = 1,
        progress: Progress = SILENT,
    ) -> None:
        self.comparison, self._selection = comparison, selection
        self._pool, self._evaluator, names = comparison.pool, comparison.evaluator, comparison.models
        self._floors = floors_of(self._pool, names, options.floors)
        first, *others = comparison.conditions  # clean comes first, if it is among them

        def fit(model: int, matches: Matches) -> Calibration | None:
            if options.calibrate is False:
                return None
            if first == CLEAN:
                return Calibration.fit(matches.on(selection))
            return fit_calibration(self._pool, names[model], self._evaluator, selection)

        def reuse(model: int, _matches: Matches) -> Calibration | None:
            return self._calibrations[model]

        progress.start("Loading models", len(names) * len(comparison.conditions))
        self._loaded = {first: load_models(comparison, first, self._floors, fit, threads, progress)}
        self._calibrations = self._loaded[first].calibrations
        for condition in others:
            self._loaded[condition] = load_models(
                comparison, condition, self._floors, reuse, threads, progress
            )

        self.scorable: Scorable = PackedConditions([loaded.packed for loaded in self._loaded.values()])
        self.need_calibration = sorted(
            {name for loaded in self._loaded.values() for name in loaded.off_scale}
        )
        if self.need_calibration and options.calibrate is False:
            raise InputError(
                f"Scores outside 0-1 can be fused only when calibrated: {some(self.need_calibration)}. "
                "Pass --calibrate, or leave those models out."
            )

    def fingerprint(self) -> object:
        comparison, metric = self.comparison, self._evaluator.metric
        return (
            *(kernel_digest(), self._pool.fingerprint, comparison.models, comparison.conditions),
            *(metric.name, metric.max_dets, self._evaluator.classes.tobytes(), self._selection.tobytes()),
            *(self._floors.tobytes(), any(self._calibrations)),
        )

    def can_score(self, images: np.ndarray) -> bool:
        return bool(images[self._evaluator.object_image].any())

    def correctness(self, images: np.ndarray, min_score: float, graded: bool = False) -> np.ndarray:
        return self.comparison.found_objects(images, self._calibrations, min_score, graded)

    def single_terms(self, model: int, images: np.ndarray) -> np.ndarray:
        return terms_of(loaded.single_matches[model].on(images) for loaded in self._loaded.values())

    def measure(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap | None) -> Measurement:
        cut = self.operating_threshold(candidate) if self._evaluator.metric.beta else None
        matches = [self.match(candidate, images, condition) for condition in self._loaded]
        values = np.array([one.value(cut) for one in matches], float)
        per_class = np.array([one.per_class(cut) for one in matches])
        if bootstrap is None:
            return Measurement(values, per_class, None)
        return Measurement(
            values, per_class, values[:, None] + [bootstrap.errors(one, cut) for one in matches]
        )

    def match(self, candidate: Candidate, images: np.ndarray, condition: str | None = None) -> Matches:
        """By default under the first condition, which the operating threshold is for."""
        loaded = self._loaded[condition or self.comparison.conditions[0]]
        if candidate.is_fused:
            return loaded.packed.match(candidate, images)
        return loaded.single_matches[candidate.members[0]].on(images)

    def operating_threshold(self, candidate: Candidate) -> float:
        return self.match(candidate, self._selection).best_threshold()

    def precision_recall(
        self, candidate: Candidate, images: np.ndarray, threshold: float
    ) -> tuple[float | None, float | None]:
        return self.match(candidate, images).precision_recall(threshold)

    def build_team(self, candidate: Candidate, refit: bool = False) -> Team:
        names = model_names(self, candidate.members)
        members = [member_record(self._pool, names[0])]
        if candidate.is_fused:
            weights = candidate.weights or [1.0] * len(names)
            calibrations = [
                self._calibrations[m] if candidate.calibrated else None for m in candidate.members
            ]
            floors = self._floors[list(candidate.members)]
            settings = zip(names, weights, floors, calibrations, strict=True)
            members = [member_record(self._pool, *member) for member in settings]
        threshold = self.operating_threshold(candidate)
        team = build_team(self._pool, members, candidate.fusion, self._evaluator.classes, threshold)
        return self._refitted(team) if refit else team

    def score_deployed(self, team: Team, images: np.ndarray, condition: str) -> float:
        return self._match_deployed(team, images, condition).value(team.threshold) or 0.0

    def _refitted(self, team: Team) -> Team:
        """With its calibrations and threshold fitted on all images. Members and weights stay."""
        images, members = self.comparison.images, []
        for member in team.record.members:
            if member.calibration:
                calibration = fit_calibration(self._pool, member.name, self._evaluator, images)
                member = replace(member, calibration=calibration_record(calibration))
            members.append(member)
        record = replace(team.record, members=members)
        matches = self._match_deployed(Team(record), images, self.comparison.conditions[0])
        return Team(replace(record, threshold=matches.best_threshold()))

    def _match_deployed(self, team: Team, images: np.ndarray, condition: str) -> Matches:
        return self._evaluator.match(fuse_pool(team, self._pool, condition, images))[0].on(images)
