"""Image classification as a ``Task``."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ...data.progress import Progress
from ...kernels.compiling import kernel_digest
from ...pool.manifest import CLEAN
from ...scoring.bootstrap import Bootstrap
from ...scoring.candidate import Candidate
from ...scoring.routing import goes_on
from ...scoring.task import Measurement, Task, model_names
from ...teams.team import Fusion
from ..data import ClassOutputs
from ..fusion.averaging import AVERAGE, VOTE, stack_probabilities
from ..fusion.calibration import ClassCalibration
from ..metrics import ImageResults, get_metric
from ..storage import ClassifierPool
from ..team.team import ClassifierTeam
from .deployed import as_cascade, build_classifier_team, fixed_rule, measurement
from .stack import StackedClassifiers, learn_pooling, pooled_confidence, pooled_results


class ClassificationTask(Task):
    def load(self, threads: int, progress: Progress) -> None:
        comparison, split, options = self.comparison, self.split, self.options
        self.fusion = fixed_rule(options)
        self._metric = get_metric(comparison.metric.name)
        self.weights_can_be_tuned = self.fusion.name != VOTE
        # Only one form of the probabilities is kept in memory, so calibration is not left to the search.
        self.need_calibration = [] if options.calibrate is False else comparison.models

        pool, names = ClassifierPool.require(comparison.pool), comparison.models
        self._classes = len(comparison.classes)
        by_image = pool.truth.by_image
        counts = comparison.classes[by_image]
        image = np.concatenate([np.flatnonzero(side & counts) for side in (split.selection, split.holdout)])
        truth, fitted_on = by_image[image], int((split.selection & counts).sum())
        self._calibrations: dict[str, ClassCalibration | None] = {}
        #: Per condition and model, its results when it is on its own, and so uncalibrated.
        self._singles: list[list[ImageResults]] = []

        def load(condition: str) -> Iterator[tuple[ClassOutputs, ClassCalibration | None]]:
            self._singles.append([])
            for name in names:
                outputs = pool.outputs(name, condition).take(image)
                if options.calibrate is not False and name not in self._calibrations:
                    clean = outputs if condition == CLEAN else pool.outputs(name, CLEAN).take(image)
                    selected = clean.take(slice(fitted_on))
                    self._calibrations[name] = ClassCalibration.fit(selected, truth[:fitted_on])
                self._singles[-1].append(ImageResults.of(outputs, truth, self._classes))
                yield outputs, self._calibrations.get(name)
                progress.advance()

        stacks = [
            stack_probabilities(
                load(c),
                [pool.class_reading(name, c).has_probabilities for name in names],
                truth,
                self._classes,
            )
            for c in comparison.conditions
        ]
        self._stacked = StackedClassifiers(stacks, image, truth, self._metric)
        self.scorable = self._stacked
        self._doubt = cache(self._new_doubt)

    def fingerprint(self) -> object:
        comparison = self.comparison
        return (
            *(kernel_digest(), comparison.pool.fingerprint, comparison.models, comparison.conditions),
            *(self._metric.name, comparison.classes.tobytes(), self.split.selection.tobytes()),
            bool(self._calibrations),
        )

    def can_score(self, images: np.ndarray) -> bool:
        return bool(images[self._stacked.image].any())

    def correctness(self, images: np.ndarray, min_score: float, graded: bool = False) -> np.ndarray:
        """A classifier is right or wrong, whatever its confidence."""
        columns, truth = self._stacked.columns(images), self._stacked.truth
        return np.hstack([[(one.label == truth)[columns] for one in models] for models in self._singles])

    def terms(self, candidate: Candidate, images: np.ndarray) -> np.ndarray:
        tallies = self._tallies(self._results(candidate, images), images)
        if candidate.first_stage:
            smooth = self._tallies(self._cascade_results(candidate, images, vote=False), images)
            return np.stack([self._metric.search_terms(smooth), self._metric.terms(tallies)])
        if candidate.learned:
            return np.stack([self._metric.search_terms(tallies), self._metric.terms(tallies)])
        # A single model's search score is calibrated like a team's, so that the two compare fairly.
        return np.stack([self._stacked.terms([candidate], images, 0, 1)[0, 0], self._metric.terms(tallies)])

    def learn(
        self, candidate: Candidate, should_stop: Callable[[], bool] = lambda: False
    ) -> Candidate | None:
        fit = learn_pooling(candidate, self._stacked, self.split, should_stop)
        return replace(candidate, learned=fit) if fit else None

    def doubt(self, team: Candidate, images: np.ndarray) -> np.ndarray:
        """One minus the calibrated probability of the team's label."""
        return self._doubt(team, images.tobytes())

    def measure(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap | None) -> Measurement:
        image = self._stacked.image[self._stacked.columns(images)]
        return measurement(self._results(candidate, images), image, self.comparison, bootstrap)

    def simple_alternative(self, candidate: Candidate) -> Candidate:
        return Candidate(candidate.members, Fusion(VOTE, iou=None), candidate.calibrated)

    def build_team(self, candidate: Candidate) -> ClassifierTeam:
        names = model_names(self, candidate.members)
        if first := candidate.first_stage:
            return as_cascade(self.build_team(candidate.full_team), self.build_team(first.team), first)
        calibrations = [self._calibrations.get(name) if candidate.is_fused else None for name in names]
        pooling = candidate.learned.record if candidate.learned else None
        pool, fusion = ClassifierPool.require(self.comparison.pool), candidate.fusion_name or AVERAGE
        return build_classifier_team(pool, names, fusion, calibrations, candidate.weights, pooling)

    def _results(self, candidate: Candidate, images: np.ndarray) -> list[ImageResults]:
        """Per condition, with one row for each column of these images."""
        vote = candidate.fusion.name == VOTE
        if candidate.first_stage:
            return self._cascade_results(candidate, images, vote)
        if candidate.is_fused:
            return self._fused_results(candidate, images, vote)
        columns = self._stacked.columns(images)
        alone = (models[candidate.members[0]] for models in self._singles)
        return [ImageResults(one.label[columns], one.of_truth[columns]) for one in alone]

    def _fused_results(self, team: Candidate, images: np.ndarray, vote: bool) -> list[ImageResults]:
        """As a stage of a cascade, a team of one is calibrated too, and never votes."""
        stacked, conditions = self._stacked, range(len(self._singles))
        if team.learned:
            return [pooled_results(team, team.learned, stacked, c, images) for c in conditions]
        columns = stacked.columns(images)
        whole = (stacked.fuse(team, c, len(stacked.image), vote and team.is_fused) for c in conditions)
        return [ImageResults(one.label[columns], one.of_truth[columns]) for one in whole]

    def _cascade_results(self, cascade: Candidate, images: np.ndarray, vote: bool) -> list[ImageResults]:
        assert cascade.first_stage
        going_on = goes_on(self, cascade.first_stage, images)[:, self._stacked.image]
        early = self._fused_results(cascade.first_stage.team, images, vote)
        late = self._fused_results(cascade.full_team, images, vote)
        return [
            ImageResults(np.where(on, full.label, first.label), np.where(on, full.of_truth, first.of_truth))
            for on, first, full in zip(going_on[:, self._stacked.columns(images)], early, late, strict=True)
        ]

    def _new_doubt(self, team: Candidate, mask: bytes) -> np.ndarray:
        stacked, images = self._stacked, np.frombuffer(mask, bool)
        columns, doubt = stacked.columns(images), np.full((len(self._singles), len(images)), np.nan)
        for condition, row in enumerate(doubt):
            if team.learned:
                confidence = pooled_confidence(team, team.learned, stacked, condition, columns)
            else:
                confidence = stacked.confidence(team, condition, columns, team.fusion_name == VOTE)
            row[stacked.image[columns]] = np.maximum(1 - confidence.astype(np.float64), 0)
        return doubt

    def _tallies(self, conditions: list[ImageResults], images: np.ndarray) -> np.ndarray:
        truth = self._stacked.truth[self._stacked.columns(images)]
        return np.array([one.tallies(truth, np.arange(len(truth)), self._classes) for one in conditions])
