"""Object detection as a ``Task``."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import cast

import numpy as np
from msgspec import structs

from ...data.errors import InputError, some
from ...data.progress import Progress
from ...kernels.compiling import kernel_digest
from ...pool.manifest import CLEAN
from ...scoring.bootstrap import Bootstrap
from ...scoring.candidate import Candidate, FirstStage, LearnedFit
from ...scoring.comparison import Comparison
from ...scoring.routing import goes_on
from ...scoring.split import Split, deal_folds
from ...scoring.task import Measurement, OperatingPoint, Task, model_names
from ...teams.teamfile import CASCADE_VERSION
from ..fusion.calibration import Calibration
from ..fusion.learned.apply import LearnedFusion
from ..fusion.learned.fitting import FOLDS, learn
from ..fusion.methods import as_detections, box_fusion, fixed_rule
from ..metrics.matches import Matches, join_matches
from ..metrics.metric import BoxMetric
from ..storage import DetectorPool
from ..team.team import DetectorTeam
from ..team.teamfile import CascadeSection, LearnedSection, StageMember
from .deployed import (
    build_team,
    calibration_record,
    evaluator_of,
    fit_calibration,
    floors_of,
    measurement,
    member_record,
    operating_point_of,
    with_held_out,
)
from .loading import load_detections
from .packed import PackedConditions, PackedDetections, terms_of
from .stages import DetectionStages

# Fusing and matching takes several hundred bytes a box, so many images are taken in parts.
_BOXES_AT_ONCE = 300_000
# Fitting a team takes about 200 bytes for each of its boxes.
_BOXES_OF_A_LARGE_TEAM, _MOST_BOXES_AT_ONCE = 500_000, 5_000_000


class DetectionTask(Task):
    @staticmethod
    def large_jobs(comparison: Comparison, max_size: int) -> int | None:
        boxes = sorted(
            sum(
                comparison.pool.predictions_record(name, condition).rows
                for condition in comparison.conditions
            )
            for name in comparison.models
        )
        largest_team = sum(boxes[-max_size:])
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
        self.fusion = fixed_rule(options)
        self._selection = selection = self.split.selection
        self._pool = DetectorPool.require(comparison.pool)
        self._evaluator = evaluator_of(comparison)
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

        self._loaded = {
            first: load_detections(comparison, self._evaluator, first, self._floors, fit, threads, progress)
        }
        self._calibrations = self._loaded[first].calibrations
        for condition in others:
            self._loaded[condition] = load_detections(
                comparison, self._evaluator, condition, self._floors, reuse, threads, progress
            )

        self.scorable = PackedConditions([loaded.packed for loaded in self._loaded.values()])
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
        return found_objects(self.comparison, images, self._calibrations, min_score, graded)

    def terms(self, candidate: Candidate, images: np.ndarray) -> np.ndarray:
        return terms_of(self.match(candidate, images, condition) for condition in self._loaded)

    def learn(
        self, candidate: Candidate, should_stop: Callable[[], bool] = lambda: False
    ) -> Candidate | None:
        conditions = [loaded.packed for loaded in self._loaded.values()]
        fit = learn_fusion(candidate, conditions, self.split, should_stop)
        return replace(candidate, learned=fit) if fit else None

    def doubt(self, team: Candidate, images: np.ndarray) -> np.ndarray:
        return self._stages.doubt(team, images)

    def measure(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap | None) -> Measurement:
        threshold = self._point(candidate).threshold if self._evaluator.metric.beta else None
        matches = [self.match(candidate, images, condition) for condition in self._loaded]
        return measurement(matches, threshold, bootstrap)

    def match(self, candidate: Candidate, images: np.ndarray, condition: str | None = None) -> Matches:
        """By default under the first condition, which the operating threshold is for."""
        condition = condition or self.comparison.conditions[0]
        loaded, position = self._loaded[condition], list(self._loaded).index(condition)
        if first := candidate.first_stage:
            going_on = goes_on(self, first, images)[position]
            return self._stages.spliced(first.team, candidate.full_team, images, going_on, position)
        if candidate.learned:
            return match_learned(candidate, candidate.learned, loaded.packed, position, images)
        if candidate.is_fused:
            return loaded.packed.match(candidate, images)
        return loaded.single_matches[candidate.members[0]].on(images)

    def operating_point(self, candidate: Candidate, held_out: np.ndarray | None) -> OperatingPoint:
        point = self._point(candidate)
        return point if held_out is None else with_held_out(point, self.match(candidate, held_out))

    def simple_alternative(self, candidate: Candidate) -> Candidate:
        calibrated = any(name in self.need_calibration for name in model_names(self, candidate.members))
        return Candidate(candidate.members, box_fusion("nms"), calibrated)

    def build_team(self, candidate: Candidate) -> DetectorTeam:
        if candidate.first_stage:
            return self._build_cascade(candidate, candidate.first_stage)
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
        learned = None
        if candidate.learned:
            fallback_threshold = self._point(replace(candidate, learned=None)).threshold
            learned = LearnedSection(names, fallback_threshold, candidate.learned.record)
        threshold = self._point(candidate).threshold
        return build_team(self._pool, members, candidate.fusion, self._evaluator.classes, threshold, learned)

    def _build_cascade(self, cascade: Candidate, stage: FirstStage) -> DetectorTeam:
        first, full = self.build_team(stage.team).record, self.build_team(cascade.full_team).record
        section = CascadeSection(
            members=[
                StageMember(name=m.name, weight=m.weight, calibration=m.calibration) for m in first.members
            ],
            fusion=first.fusion,
            iou=first.iou,
            quorum=first.quorum,
            learned=first.learned,
            first_calibration=calibration_record(self._stages.calibration(stage.team)),
            full_calibration=calibration_record(self._stages.calibration(cascade.full_team)),
            class_weights=self._stages.class_weights.tolist(),
            cut=stage.cut,
            share=stage.share,
        )
        threshold = self._point(cascade).threshold
        return DetectorTeam.of(
            structs.replace(full, format_version=CASCADE_VERSION, threshold=threshold, cascade=section)
        )


def learn_fusion(
    candidate: Candidate,
    conditions: Sequence[PackedDetections],
    split: Split,
    should_stop: Callable[[], bool],
) -> LearnedFit | None:
    """One fit for all the conditions, on the selection images. None if it was told to stop."""
    first = conditions[0]
    learned = learn(
        [packed.columns(candidate, split.selection) for packed in conditions],
        *first.weights_and_floors(candidate),
        first.evaluator,
        split.selection,
        deal_folds(split, FOLDS),
        split.seed,
        should_stop,
    )
    if learned is None:
        return None
    return LearnedFit(learned.record, split.selection, learned.out_of_fold)


def match_learned(
    candidate: Candidate, fit: LearnedFit, packed: PackedDetections, condition: int, images: np.ndarray
) -> Matches:
    """Out of fold on images that it was fitted on. On others, as the deployed team would fuse them."""
    if not (images & ~fit.images).any():
        return fit.out_of_fold[condition].on(images)
    fusion = LearnedFusion(fit.record)
    settings = packed.weights_and_floors(candidate)
    truth = packed.evaluator.truth

    def match(positions: np.ndarray) -> Matches:
        fused = fusion.fuse(packed.columns(candidate, np.isin(np.arange(len(images)), positions)), *settings)
        return packed.evaluator.match(as_detections(truth.image_ids, truth.class_names, fused))[0]

    parts = 1 + int(packed.boxes_of(candidate.members) * images.mean()) // _BOXES_AT_ONCE
    return join_matches([match(part) for part in np.array_split(np.flatnonzero(images), parts)]).on(images)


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
