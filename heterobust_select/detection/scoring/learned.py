"""Learned fusion in a search: one fit for all the teams of a pool, and a team's matches under it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np

from ...kernels.threads import in_parallel
from ...scoring.candidate import Candidate, LearnedFit
from ...scoring.learning import Learner
from ...scoring.split import Split, deal_folds
from ..fusion.learned.apply import Block, LearnedFusion
from ..fusion.learned.fitting import FEWEST_OBJECTS, FOLDS, Labeller, Learning, Sample, Stopped, unfitted
from ..fusion.learned.record import LearnedRecord
from ..metrics.matches import Matches, join_matches
from ..shapes.kinds import bulk
from .packed import PackedDetections

#: The teams that are learned from see about this many boxes in all. Each takes about 150 bytes.
_BOXES_TO_LEARN_FROM = 1_000_000
#: The same for masks or rotated boxes. A mask takes about 2,000 bytes.
_OUTLINES_TO_LEARN_FROM = 250_000
# Fusing and matching takes several hundred bytes a box, so many images are taken in parts.
_BOXES_AT_ONCE = 300_000
#: Matches are kept for teams with about this many boxes in all.
_BOXES_KEPT = 8_000_000
# Keeps these random numbers apart from those of the split, which has the same seed.
_RANDOM_STREAM = 4


class LearnedTeams:
    """Learns on the split's selection images, from the models' boxes under each condition."""

    def __init__(self, conditions: Sequence[PackedDetections], split: Split, models: int) -> None:
        self._conditions, self._split, self._models = conditions, split, models
        self._evaluator = conditions[0].evaluator
        self._folds = deal_folds(split, FOLDS)
        self._cached_matches = self._new_matches

    def learner(self, teams: Sequence[Candidate], insist: bool, should_stop: Callable[[], bool]) -> Learner:
        """If no step earns its place, only a caller who insists gets the rule that the steps start from."""
        largest = max(self._conditions[0].boxes_of(team.members) for team in teams)
        self._cached_matches = lru_cache(max(_BOXES_KEPT // max(largest, 1), 2))(self._new_matches)
        known = sorted({model for team in teams for model in team.members})
        # The other models share one more slot. Nothing is learned for it, so its inputs have no effect.
        slots = len(known) + 1
        slot_of = np.full(self._models, slots - 1)
        slot_of[known] = range(len(known))

        fit = unfitted(slots)
        objects = np.bincount(self._folds[self._evaluator.object_image] + 1, minlength=2)[1:]
        if objects.sum() - objects.max() >= FEWEST_OBJECTS:
            samples, repeats = self._samples(teams, slot_of)
            labeller = Labeller(self._evaluator, self._split.selection)
            try:
                fit = Learning(
                    samples, slots, labeller, self._split.groups, repeats, self._split.seed, should_stop
                ).fit()
            except Stopped:
                return lambda team: None
        if not (insist or fit.record.can_lose_members):
            return lambda team: None

        def learn(team: Candidate) -> Candidate:
            own = slot_of[list(team.members)].tolist()
            without_fold = [record.of_members(own) for record in fit.without_fold]
            return replace(
                team, learned=LearnedFit(fit.record.of_members(own), self._split.selection, without_fold)
            )

        return learn

    def _samples(self, teams: Sequence[Candidate], slot_of: np.ndarray) -> tuple[list[Sample], float]:
        """Each team on one fold, or on a random share of it. Also how many samples show an image."""
        folds = np.unique(self._folds[self._split.selection]).tolist()
        boxes = sum(packed.boxes_of(team.members) for packed, team in product(self._conditions, teams))
        most = _OUTLINES_TO_LEARN_FROM if self._evaluator.truth.outlines else _BOXES_TO_LEARN_FROM
        share = min(most / max(boxes * self._split.selection.mean() / len(folds), 1), 1)
        random = np.random.default_rng([self._split.seed, _RANDOM_STREAM])
        draws = random.random((len(teams), len(self._folds)))

        def sample(job: tuple[PackedDetections, int]) -> Sample:
            packed, number = job
            team, fold = teams[number], folds[number % len(folds)]
            columns = packed.columns(team, (self._folds == fold) & (draws[number] < share))
            return Sample(slot_of[list(team.members)], fold, Block(columns, *packed.weights_and_floors(team)))

        samples = in_parallel(sample, product(self._conditions, range(len(teams))))
        return samples, len(samples) * share / len(folds)

    def match(self, team: Candidate, fit: LearnedFit, condition: int, images: np.ndarray) -> Matches:
        """Out of fold on images that it was fitted on. On others, as the deployed team would fuse them."""
        if (images & ~fit.images).any():
            return self._cached_matches(team, condition, images.tobytes())
        return self._cached_matches(team, condition, None).on(images)

    def _new_matches(self, team: Candidate, condition: int, mask: bytes | None) -> Matches:
        assert team.learned
        packed, truth = self._conditions[condition], self._evaluator.truth
        if mask is None:
            images = self._split.selection
            fits = [(record, self._folds == fold) for fold, record in enumerate(team.learned.out_of_fold)]
        else:
            images = np.frombuffer(mask, bool)
            fits = [(team.learned.record, images)]

        def match(job: tuple[LearnedRecord, np.ndarray]) -> Matches:
            record, positions = job
            columns = packed.columns(team, np.isin(np.arange(len(images)), positions))
            fused = LearnedFusion(record).fuse(columns, *packed.weights_and_floors(team))
            return self._evaluator.match(fused.as_detections(truth.image_ids, truth.class_names))[0]

        boxes = packed.boxes_of(team.members) * bulk(truth.shape)
        jobs = [
            (record, part)
            for record, own in fits
            for part in np.array_split(np.flatnonzero(own), 1 + int(boxes * own.mean()) // _BOXES_AT_ONCE)
        ]
        return join_matches(in_parallel(match, jobs)).on(images)
