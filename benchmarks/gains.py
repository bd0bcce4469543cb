"""What the recommendation gains on held-out images, against what people do today."""

from collections import defaultdict

import numpy as np
import optuna
import today
from common import SEEDS, real_pool, run_parts, search_on, show
from pycocotools import mask

from heterobust_select import prune_pool, select_team
from heterobust_select.fusion.methods import Fusion
from heterobust_select.pool.stored import StoredPool
from heterobust_select.scoring.candidate import Candidate
from heterobust_select.scoring.task import model_indices, model_names

TRIALS = 100


def four_best_through_wbf(pool: StoredPool, seed: int) -> list[float]:
    """Held-out mAP through ensemble-boxes itself: at its defaults, and with tuned weights and IoU.

    The trials are scored with our own WBF kernel, on all selection images.
    """
    with search_on(pool, seed=seed, calibrate=False, budget=1, tune=False) as search:
        outcome = search.run()
        team, split, task = outcome.baselines["top_k"].members, outcome.split, outcome.task

        def objective(trial: optuna.Trial) -> float:
            weights = tuple(trial.suggest_float(f"weight_{m}", 0.1, 3) for m in team)
            candidate = Candidate(
                team, Fusion.of("wbf", trial.suggest_float("iou", 0.4, 0.9)), False, weights
            )
            return outcome.scorer.values([candidate], split.selection)[0]

        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        study.optimize(objective, TRIALS)
        best = study.best_params
        tuned = {"weights": [best[f"weight_{m}"] for m in team], "iou_thr": best["iou"]}
        inputs = today.prepare(pool, model_names(task, team), split.holdout)
        outputs = [today.fuse(pool, inputs, **options) for options in ({}, tuned)]
        return [task.comparison.evaluator.match(output)[0].on(split.holdout).map() for output in outputs]


def held_out() -> None:
    for name in ("coco", "voc"):
        pool, rows, teams = real_pool(name), [], []
        for seed in SEEDS:
            report = select_team(pool, max_size=4, seed=seed).report
            ours, bases = report["recommended"], report["baselines"]
            others = [bases[key]["holdout_map"] for key in ("best_single", "whole_pool")]
            others += four_best_through_wbf(pool, seed)
            rows.append([ours["holdout_map"], *(ours["holdout_map"] - other for other in others)])
            teams.append(", ".join(ours["members"]) + (" (tuned)" if ours["tuned"] else ""))
        rows.append(np.mean(rows, axis=0).tolist())
        show(
            f"{name.upper()}: the recommended team's held-out mAP, and its lead over each alternative",
            ["seed", "mAP", "best single", "whole pool", "four best, WBF", "four best, tuned WBF", "team"],
            [
                [seed, row[0], *(f"{lead:+.2f}" for lead in row[1:]), team]
                for seed, row, team in zip([*SEEDS, "mean"], rows, [*teams, ""], strict=True)
            ],
        )


def pruning() -> None:
    """``prune`` against a separate exhaustive search."""
    rows = []
    for name in ("coco", "voc"):
        pool = real_pool(name)
        result = prune_pool(pool).report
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


def segmenter() -> None:
    """Teams with and without DeepLabv3, on its 20 classes, as the main job scores them."""
    pool, name = real_pool("coco"), "deeplabv3_mnv2"
    found = pool.detections(name)
    classes = [found.class_names[c] for c in np.unique(found.label)]
    rows = []
    for team in (
        ["yolo26n"],
        ["yolo11n", "yolo26n"],
        ["detr_r50", "yolo11n", "yolo26n"],
        ["nanodet_plus_m", "picodet_s"],
    ):
        figures = []
        for members in (team, [*team, name]):
            with search_on(pool, classes=classes) as search:
                scorer = search.scores.scorer
                candidate = Candidate(
                    model_indices(scorer.task, members), Fusion.of("consensus"), calibrated=True
                )
                figures += scorer.values([candidate], search.scores.split.holdout)
        rows.append([", ".join(team), *figures, f"{figures[1] - figures[0]:+.2f}"])
    show(f"Held-out mAP on {len(classes)} classes", ["detectors", "without", "with", "change"], rows)


def second_boxes() -> None:
    """At the operating threshold, the share of boxes that repeat an object found by a stronger box."""
    pool = real_pool("coco")
    truth, result = pool.truth, select_team(pool)
    single = select_team(pool, min_size=1, max_size=1).team
    objects, rows = np.hstack([truth.boxes[:, :2], truth.sizes]), []
    for title, team, nms in (
        ("best single", single, 1),
        ("team", result.team, 1),
        ("team, NMS", result.team, 0.6),
    ):
        found = team.fuser.fuse_detections(
            {name: pool.detections(name) for name in team.members}, threshold="auto"
        )
        image, label = truth.locate(found)
        boxes, kept, repeats = np.hstack([found.boxes[:, :2], found.sizes]), defaultdict(list), 0
        taken = np.zeros(len(objects), bool)
        for row in np.argsort(-found.scores, kind="stable"):
            box, earlier = boxes[[row]], kept[image[row], label[row]]
            if earlier and mask.iou(box, boxes[earlier], [0] * len(earlier)).max() > nms:
                continue
            earlier.append(row)
            near = np.flatnonzero((truth.image == image[row]) & (truth.label == label[row]) & ~truth.crowd)
            overlap = np.ravel(mask.iou(box, objects[near], [0] * len(near)))
            free = np.where(taken[near], 0, overlap)
            if np.any(free >= 0.5):
                taken[near[free.argmax()]] = True
            else:
                repeats += np.any(overlap >= 0.5)
        total = sum(map(len, kept.values()))
        rows.append([title, total, int(taken.sum()), f"{repeats / total:.1%}"])
    show("All 1,000 images, IoU 0.5", ["", "boxes", "objects found", "second boxes"], rows)


if __name__ == "__main__":
    run_parts([held_out, pruning, segmenter, second_boxes])
