"""Object detection as a ``Task``."""

import gc
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from msgspec import structs

from ..data.errors import InputError, some
from ..data.options import FusionOptions
from ..data.progress import SILENT, Progress
from ..deployment.cascade import detector_team
from ..deployment.sections import CASCADE_VERSION, CascadeSection, LearnedSection, StageMember
from ..deployment.team import DetectorTeam
from ..fusion.calibration import Calibration
from ..fusion.methods import Fusion
from ..kernels.compiling import kernel_digest
from ..metrics.bootstrap import Bootstrap
from ..metrics.matches import Matches
from ..pool.manifest import CLEAN
from .candidate import Candidate, FirstStage
from .comparison import Comparison
from .correctness import found_objects
from .detection_stages import DetectionStages
from .learning import learn_fusion, match_learned
from .loading import load_models
from .packed import PackedConditions, terms_of
from .refitting import refitted
from .routing import goes_on
from .split import Split
from .task import Measurement, OperatingPoint, Scorable, model_names
from .teams import (
    build_team,
    calibration_record,
    evaluator_of,
    fit_calibration,
    floors_of,
    fuse_pool,
    member_record,
)


class DetectionTask:
    """The models of a comparison, in memory. Whatever it fits, it fits on the split's selection images."""

    def __init__(
        self,
        comparison: Comparison,
        split: Split,
        options: FusionOptions,
        threads: int = 1,
        progress: Progress = SILENT,
    ) -> None:
        self.comparison, self._split, self._options = comparison, split, options
        self.fusion, self.weights_can_be_tuned = Fusion.from_options(options), True
        self._selection = selection = split.selection
        self._pool, self._evaluator, names = comparison.pool, evaluator_of(comparison), comparison.models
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
        self._loaded = {
            first: load_models(comparison, self._evaluator, first, self._floors, fit, threads, progress)
        }
        self._calibrations = self._loaded[first].calibrations
        for condition in others:
            self._loaded[condition] = load_models(
                comparison, self._evaluator, condition, self._floors, reuse, threads, progress
            )

        self.scorable: Scorable = PackedConditions([loaded.packed for loaded in self._loaded.values()])
        self._stages = DetectionStages(self.match, comparison.conditions, self._evaluator, selection)
        self._best_cut = cache(self._find_best_cut)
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
        fit = learn_fusion(candidate, conditions, self._split, should_stop)
        return replace(candidate, learned=fit) if fit else None

    def doubt(self, team: Candidate, images: np.ndarray) -> np.ndarray:
        return self._stages.doubt(team, images)

    def measure(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap | None) -> Measurement:
        cut = self.operating_threshold(candidate) if self._evaluator.metric.beta else None
        matches = [self.match(candidate, images, condition) for condition in self._loaded]
        values = np.array([one.value(cut) for one in matches], float)
        per_class = np.array([one.per_class(cut) for one in matches])
        cases = np.bincount(matches[0].object_label, minlength=per_class.shape[1])
        if bootstrap is None:
            return Measurement(values, per_class, cases, None)
        return Measurement(
            values, per_class, cases, values[:, None] + [bootstrap.errors(one, cut) for one in matches]
        )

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

    def operating_threshold(self, candidate: Candidate) -> float:
        return self._best_cut(candidate)[0]

    def _find_best_cut(self, candidate: Candidate) -> tuple[float, float | None, float | None]:
        """On the selection images, with the precision and recall there."""
        matches = self.match(candidate, self._selection)
        threshold = matches.best_threshold()
        return threshold, *matches.precision_recall(threshold)

    def operating_point(self, candidate: Candidate, held_out: np.ndarray | None) -> OperatingPoint:
        threshold, precision, recall = self._best_cut(candidate)
        later = (
            (None, None) if held_out is None else self.match(candidate, held_out).precision_recall(threshold)
        )
        return OperatingPoint(
            threshold=threshold,
            precision=precision,
            recall=recall,
            holdout_precision=later[0],
            holdout_recall=later[1],
            iou=round(float(self._evaluator.metric.thresholds[0]), 6),
        )

    def simple_alternative(self, candidate: Candidate) -> Candidate:
        calibrated = any(name in self.need_calibration for name in model_names(self, candidate.members))
        return Candidate(candidate.members, Fusion.of("nms"), calibrated)

    def build_team(self, candidate: Candidate, refit: bool = False) -> DetectorTeam:
        if refit:
            return self._refitted(candidate)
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
            fallback_threshold = self.operating_threshold(replace(candidate, learned=None))
            learned = LearnedSection(names, fallback_threshold, candidate.learned.record)
        threshold = self.operating_threshold(candidate)
        return build_team(self._pool, members, candidate.fusion, self._evaluator.classes, threshold, learned)

    def score_deployed(self, team: DetectorTeam, images: np.ndarray, condition: str) -> float:
        matches = self._evaluator.match(fuse_pool(team, self._pool, condition, images))[0]
        return matches.on(images).value(team.threshold) or 0.0

    def _refitted(self, candidate: Candidate) -> DetectorTeam:
        """Loads the members again, with every image as a selection image."""
        gc.collect()  # a task refers to itself, so the one of the last refit may still hold its boxes
        members_only = replace(self.comparison, models=model_names(self, candidate.members))
        split = self._split.without_holdout()
        task = DetectionTask(members_only, split, self._options)
        return task.build_team(refitted(candidate, task, split.selection))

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
        threshold = self.operating_threshold(cascade)
        return detector_team(
            structs.replace(full, format_version=CASCADE_VERSION, threshold=threshold, cascade=section)
        )
