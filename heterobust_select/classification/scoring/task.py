"""Image classification as a ``Task``."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np
from msgspec import structs

from ...data.options import LEARNED
from ...data.progress import Progress
from ...pool.manifest import CLEAN
from ...scoring.bootstrap import Bootstrap
from ...scoring.candidate import Candidate
from ...scoring.learning import Learner
from ...scoring.routing import goes_on
from ...scoring.task import Measurement, Task, model_names
from ...teams.precision import Outcomes
from ...teams.team import Fusion
from ..data import ClassOutputs
from ..fusion.averaging import AVERAGE, VOTE, stack_probabilities
from ..fusion.calibration import ClassCalibration
from ..metrics import ImageResults, get_metric, tallies_of
from ..storage import ClassifierPool
from ..team.team import ClassifierTeam
from .deployed import as_cascade, build_classifier_team, counted_images, fixed_rule, measurement
from .stack import StackedClassifiers, learn_pooling

#: Positions among the truth's images, and each condition's results on them.
ResultsOnImages = tuple[np.ndarray, list[ImageResults]]
#: Taken off each confidence. Many can be tied, as votes are, and must reach their threshold once deployed.
_ROUNDING = 1e-6


class ClassificationTask(Task):
    pool: ClassifierPool

    def load(self, threads: int, progress: Progress) -> None:
        comparison, calibrate = self.comparison, self.options.calibrate is not False
        self.fusion = fixed_rule(self.options)
        self._metric = get_metric(comparison.metric.name)
        self.weights_can_be_tuned = self.fusion.name != VOTE
        # Only one form of the probabilities is kept in memory, so calibration is not left to the search.
        self.need_calibration = comparison.models if calibrate else []

        pool, classes = self.pool, len(comparison.classes)
        selected = counted_images(comparison, self.split.selection)
        image = np.concatenate([selected, counted_images(comparison, self.split.holdout)])
        truth = pool.truth.by_image[image]
        fitted_on = slice(len(selected))
        self._calibrations: dict[str, ClassCalibration] = {}
        #: Per condition and model, its results when it is on its own, and so uncalibrated.
        self._singles: list[list[ImageResults]] = []
        #: Per model, its own confidence under the first condition.
        self._confidences: dict[str, np.ndarray | None] = {}

        def load(condition: str) -> Iterator[tuple[ClassOutputs, ClassCalibration | None]]:
            self._singles.append([])
            for name in comparison.models:
                outputs = pool.outputs(name, condition).take(image)
                if calibrate and name not in self._calibrations:
                    clean = outputs if condition == CLEAN else pool.outputs(name, CLEAN).take(image)
                    self._calibrations[name] = ClassCalibration.fit(clean.take(fitted_on), truth[fitted_on])
                self._singles[-1].append(ImageResults.of(outputs, truth, classes))
                self._confidences.setdefault(name, outputs.confidence)
                yield outputs, self._calibrations.get(name)
                progress.advance()

        stacks = []
        for condition in comparison.conditions:
            has_table = [pool.class_reading(name, condition).has_probabilities for name in comparison.models]
            stacks.append(stack_probabilities(load(condition), has_table, truth, classes))
        # A vote has no probabilities to speak of, so it is searched by the metric itself.
        search_metric = self._metric if self.fusion.name == VOTE else self._metric.smooth
        self.scorable = self._stacked = StackedClassifiers(stacks, image, truth, self._metric, search_metric)
        self._doubt = cache(self._new_doubt)

    def can_score(self, images: np.ndarray) -> bool:
        return bool(images[self._stacked.image].any())

    def correctness(self, images: np.ndarray, min_score: float, graded: bool = False) -> np.ndarray:
        """A classifier is right or wrong, whatever its confidence."""
        columns, truth = self._stacked.columns(images), self._stacked.truth
        return np.hstack([[(one.label == truth)[columns] for one in models] for models in self._singles])

    def terms(self, candidate: Candidate, images: np.ndarray) -> np.ndarray:
        searched = self._tallies(self._search_results(candidate, images), images)
        tallies = searched if candidate.is_fused else self._tallies(self._results(candidate, images), images)
        return np.stack([self._stacked.search_terms(searched), self._metric.terms(tallies)])

    def learner(self, teams: Sequence[Candidate], should_stop: Callable[[], bool] = lambda: False) -> Learner:
        """A pooling has one number for each member, so each team fits its own."""

        def learn(team: Candidate) -> Candidate | None:
            fit = learn_pooling(team, self._stacked, self.split, self.options.fusion == LEARNED)
            return replace(team, learned=fit) if fit else None

        return learn

    def resampled(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
        image, metric = self._stacked.image[self._stacked.columns(images)], self._stacked.search_metric
        measured = measurement(
            self._search_results(candidate, images), self.pool.truth, image, metric, bootstrap
        )
        return cast(np.ndarray, measured.resampled) / metric.point

    def doubt(self, team: Candidate, images: np.ndarray) -> np.ndarray:
        """One minus the calibrated probability of the team's label."""
        return self._doubt(team, images.tobytes())

    def measure(self, candidate: Candidate, images: np.ndarray, bootstrap: Bootstrap | None) -> Measurement:
        return self.measure_together([self.results_on_one_scale(candidate, images)], bootstrap)

    def results_on_one_scale(self, candidate: Candidate, images: np.ndarray) -> ResultsOnImages:
        return self._stacked.image[self._stacked.columns(images)], self._results(candidate, images)

    def measure_together(
        self, results: Sequence[ResultsOnImages], bootstrap: Bootstrap | None
    ) -> Measurement:
        images, parts = zip(*results, strict=True)
        joined = [
            ImageResults(*map(np.concatenate, zip(*own, strict=True))) for own in zip(*parts, strict=True)
        ]
        return measurement(joined, self.pool.truth, np.concatenate(images), self._metric, bootstrap)

    def outcomes(self, candidate: Candidate, images: np.ndarray) -> Outcomes | None:
        columns = self._stacked.columns(images)
        if first := candidate.first_stage:
            going_on = goes_on(self, first, images)[0, self._stacked.image[columns]]
            stages = (
                self._stacked.confidence(team, 0, columns) for team in (candidate.full_team, first.team)
            )
            confidence = np.where(going_on, *stages)
        elif candidate.is_fused:
            confidence = self._stacked.confidence(candidate, 0, columns)
        elif (own := self._confidences[self.comparison.models[candidate.members[0]]]) is not None:
            confidence = own[columns]
        else:
            return None
        is_right = self._results(candidate, images)[0].label == self._stacked.truth[columns]
        return Outcomes(confidence.astype(np.float64) - _ROUNDING, is_right, len(columns))

    def simple_alternative(self, candidate: Candidate) -> Candidate:
        return Candidate(candidate.members, Fusion(VOTE), candidate.calibrated)

    def build_team(self, candidate: Candidate) -> ClassifierTeam:
        record = self._team(candidate).record
        return ClassifierTeam.of(structs.replace(record, precision=self.precision_curve(candidate)))

    def _team(self, candidate: Candidate) -> ClassifierTeam:
        if first := candidate.first_stage:
            return as_cascade(self._team(candidate.full_team), self._team(first.team), first)
        names = model_names(self, candidate.members)
        calibrations = [self._calibrations.get(name) if candidate.is_fused else None for name in names]
        pooling = candidate.learned.record if candidate.learned else None
        fusion = candidate.fusion_name or AVERAGE
        return build_classifier_team(self.pool, names, fusion, calibrations, candidate.weights, pooling)

    def _results(self, candidate: Candidate, images: np.ndarray) -> list[ImageResults]:
        """Per condition, with one row for each column of these images."""
        vote = candidate.fusion.name == VOTE
        if candidate.first_stage:
            return self._cascade_results(candidate, images, vote)
        if candidate.is_fused:
            return self._fused_results(candidate, images, vote)
        columns = self._stacked.columns(images)
        return [models[candidate.members[0]].take(columns) for models in self._singles]

    def _search_results(self, candidate: Candidate, images: np.ndarray) -> list[ImageResults]:
        """Under the log loss a single model is calibrated like a team, so that the two compare fairly."""
        if candidate.is_fused or candidate.fusion.name == VOTE:
            return self._results(candidate, images)
        return self._fused_results(candidate, images, vote=False)

    def _fused_results(self, team: Candidate, images: np.ndarray, vote: bool) -> list[ImageResults]:
        return [self._stacked.results(team, c, images, vote) for c in range(len(self._singles))]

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
        images = np.frombuffer(mask, bool)
        columns = self._stacked.columns(images)
        doubt = np.full((len(self._singles), len(images)), np.nan)
        for condition, row in enumerate(doubt):
            confidence = self._stacked.confidence(team, condition, columns)
            row[self._stacked.image[columns]] = np.maximum(1 - confidence.astype(np.float64), 0)
        return doubt

    def _tallies(self, conditions: list[ImageResults], images: np.ndarray) -> np.ndarray:
        truth = self._stacked.truth[self._stacked.columns(images)]
        return tallies_of(conditions, truth, self._stacked.classes)
