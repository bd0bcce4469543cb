"""Tuning the finalists' weights and IoU threshold, kept only where it holds on other images."""

from collections.abc import Sequence
from dataclasses import replace

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from ..data.progress import Progress
from ..scoring.candidate import Candidate
from ..scoring.scorer import TeamScorer
from ..scoring.split import Split, sample_groups
from .stopping import Stop

TRIALS = 48
# Trials are asked for this many at a time, whatever the number of threads, so that the result is the same.
_TRIALS_PER_ROUND = 4
_VALIDATION_SHARE = 1 / 3
_WEIGHT, _IOU = FloatDistribution(0.2, 1.0, log=True), FloatDistribution(0.4, 0.85)
_STARTING_WEIGHT = 0.5


def _with_params(candidate: Candidate, params: dict[str, float]) -> Candidate:
    weights = [params[f"weight_{i}"] for i in range(len(candidate.members))]
    fusion = replace(candidate.fusion, iou=round(params["iou"], 3)) if "iou" in params else candidate.fusion
    return replace(candidate, fusion=fusion, weights=tuple(round(w / max(weights), 3) for w in weights))


def tune(
    finalists: Sequence[Candidate],
    scorer: TeamScorer,
    split: Split,
    tune_iou: bool,
    seed: int,
    stop: Stop,
    progress: Progress,
) -> list[Candidate]:
    """The tuned forms that beat their finalist on the selection images that they were not tuned on."""
    validation_images = sample_groups(split.selection, split.groups, _VALIDATION_SHARE, [split.seed, 1])
    tuning_images = split.selection & ~validation_images
    if not (finalists and scorer.task.can_score(validation_images) and scorer.task.can_score(tuning_images)):
        return []

    studies = []
    for finalist in finalists:
        space: dict[str, BaseDistribution] = {f"weight_{i}": _WEIGHT for i in range(len(finalist.members))}
        start = dict.fromkeys(space, _STARTING_WEIGHT)
        if tune_iou and finalist.fusion.iou is not None:
            space["iou"], start["iou"] = _IOU, finalist.fusion.iou
        sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=2 * _TRIALS_PER_ROUND)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.enqueue_trial(start)
        studies.append((finalist, study, space))

    progress.start("Tuning the finalists", TRIALS * len(finalists))
    for _ in range(TRIALS // _TRIALS_PER_ROUND):
        if stop.due():
            return []
        trials = [
            (finalist, study, study.ask(space))
            for finalist, study, space in studies
            for _ in range(_TRIALS_PER_ROUND)
        ]
        candidates = [_with_params(finalist, trial.params) for finalist, _, trial in trials]
        for (_, study, trial), value in zip(trials, scorer.values(candidates, tuning_images), strict=True):
            study.tell(trial, value)
        progress.advance(len(trials))

    tuned = [_with_params(finalist, study.best_params) for finalist, study, _ in studies]
    after, before = scorer.values(tuned, validation_images), scorer.values(finalists, validation_images)
    return [candidate for candidate, new, old in zip(tuned, after, before, strict=True) if new > old]
