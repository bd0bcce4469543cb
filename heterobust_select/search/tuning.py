"""Tuning the weights and the IoU of a team under a fixed rule."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from ..scoring.bootstrap import ONE_TRY
from ..scoring.candidate import Candidate
from ..scoring.chance import Chance
from ..scoring.split import sample_groups
from .history import SearchHistory

TUNING_TRIALS = 48
# Trials are asked for this many at a time, whatever the number of threads, so that the result is the same.
_TRIALS_PER_ROUND = 4
_VALIDATION_SHARE = 1 / 3
_WEIGHT, _IOU = FloatDistribution(0.2, 1.0, log=True), FloatDistribution(0.4, 0.85)
_STARTING_WEIGHT = 0.5


def _with_params(candidate: Candidate, params: dict[str, float]) -> Candidate:
    weights = [params[f"weight_{i}"] for i in range(len(candidate.members))]
    fusion = replace(candidate.fusion, iou=round(params["iou"], 3)) if "iou" in params else candidate.fusion
    return replace(candidate, fusion=fusion, weights=tuple(round(w / max(weights), 3) for w in weights))


def tune(teams: Sequence[Candidate], history: SearchHistory) -> list[Candidate]:
    """The teams with tuned weights and IoU, where on images that it was not tuned on, that beats them by
    more than chance."""
    scorer, split = history.scores.scorer, history.scores.split
    seed = history.settings.search.seed % 2**32
    validation_images = sample_groups(split.selection, split.groups, _VALIDATION_SHARE, [split.seed, 1])
    tuning_images = split.selection & ~validation_images
    if not (teams and scorer.task.can_score(validation_images) and scorer.task.can_score(tuning_images)):
        return []

    studies = []
    for team in teams:
        space: dict[str, BaseDistribution] = {f"weight_{i}": _WEIGHT for i in range(len(team.members))}
        start = dict.fromkeys(space, _STARTING_WEIGHT)
        if history.settings.fusion.iou is None and team.fusion.iou is not None:
            space["iou"], start["iou"] = _IOU, team.fusion.iou
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=2 * _TRIALS_PER_ROUND)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.enqueue_trial(start)
        studies.append((team, study, space))

    history.progress.start("Tuning the weights", TUNING_TRIALS * len(teams))
    for _ in range(TUNING_TRIALS // _TRIALS_PER_ROUND):
        if history.stop.due():
            return []
        trials = [
            (team, study, study.ask(space))
            for team, study, space in studies
            for _ in range(_TRIALS_PER_ROUND)
        ]
        candidates = [_with_params(team, trial.params) for team, _, trial in trials]
        for (_, study, trial), value in zip(trials, scorer.values(candidates, tuning_images), strict=True):
            study.tell(trial, value)
        history.progress.advance(len(trials))

    tuned = [_with_params(team, study.best_params) for team, study, _ in studies]
    leads = np.subtract(scorer.values(tuned, validation_images), scorer.values(teams, validation_images))
    chance = Chance(scorer, split, validation_images)
    pairs = zip(leads.tolist(), tuned, teams, strict=True)
    return [new for lead, new, old in pairs if chance.is_exceeded(lead, new, old, ONE_TRY)]
