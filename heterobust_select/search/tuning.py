"""Tuning the finalists' weights and IoU threshold, kept only where it holds on other images."""

from collections.abc import Sequence
from dataclasses import replace

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from .field import Recipe
from .ledger import Ledger
from .split import Split, draw

FINALISTS, TRIALS, FEWEST_IMAGES = 3, 48, 50
_ROUND, _CHECK_SHARE = 4, 1 / 3
_WEIGHT, _IOU = FloatDistribution(0.2, 1.0, log=True), FloatDistribution(0.4, 0.85)


def _with(recipe: Recipe, params: dict[str, float]) -> Recipe:
    weights = [params[f"weight_{i}"] for i in range(len(recipe.members))]
    fusion = replace(recipe.fusion, iou=round(params["iou"], 3)) if "iou" in params else recipe.fusion
    return replace(
        recipe, fusion=fusion, weights=tuple(round(weight / max(weights), 3) for weight in weights)
    )


def tune(
    ledger: Ledger, finalists: Sequence[Recipe], split: Split, tune_iou: bool, seed: int
) -> list[Recipe]:
    """The tuned forms that beat their finalist on the selection images they were not tuned on."""
    scorer = ledger.scorer
    check = draw(split.selection, split.groups, _CHECK_SHARE, [split.seed, 1])
    practice = split.selection & ~check
    if not (scorer.arena.has_objects(check) and scorer.arena.has_objects(practice)):
        return []

    studies = []
    for recipe in finalists:
        space: dict[str, BaseDistribution] = {f"weight_{i}": _WEIGHT for i in range(len(recipe.members))}
        start = dict.fromkeys(space, 0.5)
        if tune_iou and recipe.fusion.iou is not None:
            space["iou"], start["iou"] = _IOU, recipe.fusion.iou
        sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=2 * _ROUND)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.enqueue_trial(start)
        studies.append((recipe, study, space))

    ledger.progress.start("Tuning the finalists", TRIALS * len(finalists))
    for _ in range(TRIALS // _ROUND):
        if ledger.stop.due():
            return []
        trials = [
            (recipe, study, study.ask(space)) for recipe, study, space in studies for _ in range(_ROUND)
        ]
        maps = scorer.maps([_with(recipe, trial.params) for recipe, _, trial in trials], practice)
        for (_, study, trial), value in zip(trials, maps, strict=True):
            study.tell(trial, value)
        ledger.progress.advance(len(trials))

    tuned = [_with(recipe, study.best_params) for recipe, study, _ in studies]
    after, before = scorer.maps(tuned, check), scorer.maps(finalists, check)
    return [recipe for recipe, new, old in zip(tuned, after, before, strict=True) if new > old]
