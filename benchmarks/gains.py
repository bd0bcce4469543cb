"""What people do today with their four best models, and what ``prune`` keeps."""

import json

import numpy as np
import optuna
import today
from common import WORK, options_for, real_pool, run_parts, search_on, show

from heterobust_select import prune_pool, select_team
from heterobust_select.detection.fusion.methods import box_fusion
from heterobust_select.detection.scoring.deployed import evaluator_of
from heterobust_select.detection.storage import DetectorPool
from heterobust_select.scoring.candidate import Candidate
from heterobust_select.scoring.task import model_names

TRIALS = 100


def four_best_through_wbf(pool: DetectorPool, seed: int) -> list[float]:
    """Held-out mAP through ensemble-boxes itself: at its defaults, and with tuned weights and IoU.

    The trials are scored with our own WBF kernel, on all selection images.
    """
    options = options_for(pool.name) | {"seed": seed, "calibrate": False, "budget": 1, "tune": False}
    with search_on(pool, **options) as search:
        outcome = search.run()
        team, split, task = outcome.baselines["top_k"].members, outcome.split, outcome.task

        def objective(trial: optuna.Trial) -> float:
            weights = tuple(trial.suggest_float(f"weight_{m}", 0.1, 3) for m in team)
            candidate = Candidate(
                team, box_fusion("wbf", trial.suggest_float("iou", 0.4, 0.9)), False, weights
            )
            return outcome.scorer.values([candidate], split.selection)[0]

        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        study.optimize(objective, TRIALS)
        best = study.best_params
        tuned = {"weights": [best[f"weight_{m}"] for m in team], "iou_thr": best["iou"]}
        inputs = today.prepare(pool, model_names(task, team), split.holdout)
        outputs = [today.fuse(pool, inputs, **options) for options in ({}, tuned)]
        return [evaluator_of(task.comparison).match(output)[0].on(split.holdout).map() for output in outputs]


def peer_figures(name: str, seed: int) -> list[float]:
    """Those of ``four_best_through_wbf``. They do not change with this checkout, so they are kept."""
    if name not in ("coco", "voc", "published"):  # ensemble-boxes needs image sizes, and scores in 0-1
        return [np.nan] * 2
    path = WORK / f"wbf-{name}-{seed}.json"
    if not path.exists():
        path.write_text(json.dumps(four_best_through_wbf(real_pool(name), seed)))
    return json.loads(path.read_text())


def pruning() -> None:
    """``prune`` against a separate exhaustive search."""
    rows = []
    for name in ("coco", "voc"):
        pool = real_pool(name)
        result = prune_pool(pool, tune=False).report
        teams = select_team(pool, search="exhaustive", min_size=1, tune=False).report["teams"]
        smaller = max(team["map"] for team in teams if len(team["members"]) < len(result["keep"]))
        copies = {
            tuple(sorted((row["name"], twin))) for row in result["drop"] for twin in row["near_copy_of"]
        }
        behind = [f"{teams[0]['map'] - value:.2f}" for value in (result["map_after"], smaller)]
        rows.append(
            [name.upper(), ", ".join(result["keep"]), *behind, "; ".join(map(" / ".join, sorted(copies)))]
        )
    show(
        "prune, tolerance 0.2", ["pool", "keeps", "behind the best", "best smaller set", "near-copies"], rows
    )


if __name__ == "__main__":
    run_parts([pruning])
