"""Object detection as a ``Task``."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from typing import cast

import numpy as np
from msgspec import structs

from ...data.errors import InputError, some
from ...data.options import LEARNED
from ...data.progress import Progress
from ...pool.manifest import CLEAN
from ...scoring.bootstrap import Bootstrap
from ...scoring.candidate import Candidate, FirstStage
from ...scoring.comparison import Comparison
from ...scoring.learning import Learner
from ...scoring.routing import goes_on
from ...scoring.split import Split
from ...scoring.task import Measurement, OperatingPoint, Task, model_names
from ...teams.precision import Outcomes
from ...teams.team import Fusion
from ...teams.teamfile import with_each
from ..fusion.calibration import Calibration
from ..fusion.methods import box_fusion, fixed_rule, screening_rule
from ..metrics.matches import Matches, join_matches
from ..metrics.metric import BoxMetric
from ..shapes.kinds import bulk
from ..storage import DetectorPool
from ..team.team import DetectorTeam
from ..team.teamfile import CascadeSection, DetectorTeamRecord, LearnedSection, StageMember
from .deployed import (
    evaluator_of,
    fit_calibration,
    floors_of,
    measurement,
    operating_point_of,
    plain_record,
    with_floors,
    with_held_out,
)
from .learned import LearnedTeams
from .loading import Calibrator, LoadedModels, load_detections
from .packed import PackedConditions, terms_of
from .stages import DetectionStages

# Fitting a team takes about 200 bytes for each of its boxes.
_BOXES_OF_A_LARGE_TEAM, _MOST_BOXES_AT_ONCE = 500_000, 5_000_000


class DetectionTask(Task):
    pool: DetectorPool

    @staticmethod
    def large_jobs(comparison: Comparison, max_size: int) -> int | None:
        pool, conditions = comparison.pool, comparison.conditions
        boxes = sorted(
            sum(pool.predictions_record(name, condition).rows for condition in conditions)
            for name in comparison.models
        )
        largest_team = sum(boxes[-max_size:]) * bulk(pool.shape)
        return None if largest_team < _BOXES_OF_A_LARGE_TEAM else max(_MOST_BOXES_AT_ONCE // largest_team, 2)

    @staticmethod
    def stored_correctness(
        comparison: Comparison, calibrate: bool, min_score: float
    ) -> tuple[np.ndarray, np.ndarray]:
        pool = DetectorPool.require(comparison.pool)
        evaluator = evaluator_of(comparison)
        images = comparison.images
        calibrations = [
            fit_calibration(pool, name, evaluator, images) if calibrate else None
            for name in comparison.models
        ]
        found = partial(found_objects, comparison, images, calibrations, min_score)
        return found(graded=False), found(graded=True)

    def load(self, threads: int, progress: Progress) -> None:
        comparison, options, names = self.comparison, self.options, self.comparison.models
        self.fusion = screening_rule(options, self.pool.truth.shape)
        self._evaluator = evaluator_of(comparison)
        self._floors = floors_of(self.pool, names, options.floors)
        self._fit(partial(load_detections, comparison, self._evaluator, self._floors, threads, progress))

    def on_split(self, split: Split, threads: int) -> Task:
        task = copy(self)
        task.split = split
        task._fit(lambda condition, calibrator: self._loaded[condition].recalibrated(calibrator))
        return task

    def _fit(self, load: Callable[[str, Calibrator], LoadedModels]) -> None:
        """Set all that depends on the split. ``load`` gives the models under a condition."""
        comparison, options, names = self.comparison, self.options, self.comparison.models
        selection = self.split.selection
        self._loaded: dict[str, LoadedModels] = {}
        first = comparison.conditions[0]  # clean, if it is among them

        def calibrator(model: int, matches: Matches) -> Calibration | None:
            if first in self._loaded:
                return self._loaded[first].calibrations[model]
            if options.calibrate is False:
                return None
            if first == CLEAN:
                return Calibration.fit(matches.on(selection))
            return fit_calibration(self.pool, names[model], self._evaluator, selection)

        for condition in comparison.conditions:
            self._loaded[condition] = load(condition, calibrator)
        self._calibrations = self._loaded[first].calibrations

        self.scorable = PackedConditions([loaded.packed for loaded in self._loaded.values()])
        self._learned = LearnedTeams(self.scorable.conditions, self.split, len(names))
        self._stages = DetectionStages(self.match, comparison.conditions, self._evaluator, selection)
        self._point = cache(lambda team: operating_point_of(self.match(team, selection)))
        self.need_calibration = sorted(
            {name for loaded in self._loaded.values() for name in loaded.off_scale}
        )
        if self.need_calibration and options.calibrate is False:
            raise InputError(
                f"Scores outside 0-1 can be fused only when calibrated: {some(self.need_calibration)}. "
                "Pass --calibrate, or leave those models out."
            )

    @property
    def full_rule(self) -> Fusion:
        return fixed_rule(self.options, self.pool.truth.shape)

    def fingerprint(self) -> tuple[object, ...]:
        return (*super().fingerprint(), self._evaluator.metric.max_dets, self._floors.tobytes())

    def can_score(self, images: np.ndarray) -> bool:
        return bool(images[self._evaluator.object_image].any())

    def correctness(self, images: np.ndarray, min_score: float, graded: bool = False) -> np.ndarray:
        return found_objects(self.comparison, images, self._calibrations, min_score, graded)

    def terms(self, candidate: Candidate, images: np.ndarray) -> np.ndarray:
        return terms_of(self.match(candidate, images, condition) for condition in self._loaded)

    def learner(self, teams: Sequence[Candidate], should_stop: Callable[[], bool] = lambda: False) -> Learner:
        return self._learned.learner(teams, self.options.fusion == LEARNED, should_stop)

    def resampled(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
        return cast(np.ndarray, self.measure(candidate, images, bootstrap).resampled)

    def doubt(self, team: Candidate, images: np.ndarray) -> np.ndarray:
        return self._stages.doubt(team, images)

    def measure(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap | None) -> Measurement:
        matches = [self.match(candidate, images, condition) for condition in self._loaded]
        return measurement(matches, self._cut(candidate), bootstrap)

    def results_on_one_scale(self, candidate: Candidate, images: np.ndarray) -> list[Matches]:
        """Per condition. Scores are calibrated, or for an F score, shifted so that the team's cut is at 0."""
        matches = [self.match(candidate, images, condition) for condition in self._loaded]
        if (cut := self._cut(candidate)) is not None:
            return [replace(one, scores=one.scores - cut) for one in matches]
        calibration = Calibration.fit(self.match(candidate, self.split.selection))
        return [replace(one, scores=calibration(one.scores)) for one in matches]

    def measure_together(self, results: Sequence[list[Matches]], bootstrap: Bootstrap | None) -> Measurement:
        matches = [join_matches(parts, own_objects=True) for parts in zip(*results, strict=True)]
        return measurement(matches, 0.0 if self._evaluator.metric.beta else None, bootstrap)

    def _cut(self, candidate: Candidate) -> float | None:
        """The score at which the metric cuts the team's output, if it does."""
        return self._point(candidate).threshold if self._evaluator.metric.beta else None

    def match(self, candidate: Candidate, images: np.ndarray, condition: str | None = None) -> Matches:
        """By default under the first condition, which the operating threshold is for."""
        condition = condition or self.comparison.conditions[0]
        loaded, position = self._loaded[condition], list(self._loaded).index(condition)
        if first := candidate.first_stage:
            going_on = goes_on(self, first, images)[position]
            return self._stages.spliced(first.team, candidate.full_team, images, going_on, position)
        if candidate.learned:
            return self._learned.match(candidate, candidate.learned, position, images)
        if candidate.is_fused:
            return loaded.packed.match(candidate, images)
        return loaded.single_matches[candidate.members[0]].on(images)

    def operating_point(self, candidate: Candidate, held_out: np.ndarray | None) -> OperatingPoint:
        point = self._point(candidate)
        return point if held_out is None else with_held_out(point, self.match(candidate, held_out))

    def outcomes(self, candidate: Candidate, images: np.ndarray) -> Outcomes:
        return self.match(candidate, images).outcomes()

    def simple_alternative(self, candidate: Candidate) -> Candidate:
        calibrated = any(name in self.need_calibration for name in model_names(self, candidate.members))
        return Candidate(candidate.members, box_fusion("nms"), calibrated)

    def build_team(self, candidate: Candidate) -> DetectorTeam:
        stage = candidate.first_stage
        record = self._cascade_record(candidate, stage) if stage else self._record(candidate)
        return DetectorTeam.of(structs.replace(record, precision=self.precision_curve(candidate)))

    def _record(self, team: Candidate) -> DetectorTeamRecord:
        names, models = model_names(self, team.members), list(team.members)
        plain = plain_record(self.pool, names)
        members = plain.members
        if team.is_fused:
            members = with_floors(members, self._floors[models])
            if team.weights:
                members = with_each(members, "weight", map(float, team.weights))
            if team.calibrated:
                members = with_each(members, "calibration", (self._calibrations[m] for m in models))
        truth, counted = self.pool.truth, self._evaluator.classes
        record = structs.replace(
            plain,
            fusion=team.fusion.name,
            iou=team.fusion.iou,
            quorum=team.fusion.quorum,
            threshold=self._point(team).threshold,
            members=members,
            only=None if counted.all() else list(compress(truth.class_names, counted)),
        )
        if not team.learned:
            return record
        fallback_threshold = self._point(replace(team, learned=None)).threshold
        learned = LearnedSection(names, fallback_threshold, team.learned.record)
        return structs.replace(record, fusion=LEARNED, learned=learned)

    def _cascade_record(self, cascade: Candidate, stage: FirstStage) -> DetectorTeamRecord:
        first, full = self._record(stage.team), self._record(cascade.full_team)
        section = CascadeSection(
            members=[
                StageMember(name=m.name, weight=m.weight, calibration=m.calibration) for m in first.members
            ],
            fusion=first.fusion,
            iou=first.iou,
            quorum=first.quorum,
            learned=first.learned,
            first_calibration=self._stages.calibration(stage.team),
            full_calibration=self._stages.calibration(cascade.full_team),
            class_weights=self._stages.class_weights.tolist(),
            cut=stage.cut,
            share=stage.share,
        )
        return structs.replace(full, threshold=self._point(cascade).threshold, cascade=section)


def found_objects(
    comparison: Comparison,
    images: np.ndarray,
    calibrations: Sequence[Calibration | None],
    min_score: float,
    graded: bool,
) -> np.ndarray:
    """(models, objects) which objects on these images each model finds with at least ``min_score``.

    Each condition adds its own columns. If ``graded``, so does each IoU threshold of the metric, and there an
    object is found only if its match reaches that IoU.
    """
    pool, objects = comparison.pool, comparison.objects_on(images)
    thresholds = cast(BoxMetric, comparison.metric).thresholds
    rows = []
    for name, calibration in zip(comparison.models, calibrations, strict=True):
        raw, iou = np.hstack([np.array(pool.matched(name, c))[:, objects] for c in comparison.conditions])
        found = ~np.isnan(raw) & ((calibration(raw) if calibration else raw) >= min_score)
        rows.append((found & (iou >= thresholds[:, None])).ravel() if graded else found)
    return np.array(rows)
