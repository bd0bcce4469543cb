"""Teams of classifiers: what they gain, whether the intervals hold, and speed and memory."""

import tempfile
import time
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from common import SEEDS, WORK, command, data, run_parts, search_on, show

from heterobust_select import Pool, import_files, score_team, select_team
from heterobust_select.analysis.holdout import Figures, difference
from heterobust_select.classification.storage import ClassifierPool
from heterobust_select.pool.location import is_pool
from heterobust_select.pool.stored import StoredPool
from heterobust_select.scoring.bootstrap import Bootstrap
from heterobust_select.scoring.candidate import Candidate
from heterobust_select.scoring.task import Task

_GREEDY_ROUNDS, _MOST_MODELS = 25, 4
_DRAWS, _IMAGES_DRAWN = 200, 2000


def zoo(name: str) -> ClassifierPool:
    """``cifar10-probs``, ``imagenet-top1``, or one test set of ``cifar10-hard``."""
    folder, source = WORK / name.replace("/", "-"), data() / "classifiers" / name
    if not is_pool(folder):
        table = source.with_suffix(".csv.gz")
        truth, models = (
            (source / "truth.csv.gz", sorted(source.glob("zoo/*"))) if source.is_dir() else (table, [table])
        )
        import_files(folder, truth, models, task="classification")
    return ClassifierPool.require(StoredPool.open(folder))


def _accuracy_and_loss(probabilities: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    of_truth = np.maximum(probabilities[np.arange(len(truth)), truth], np.finfo(float).eps)
    return 100 * float((probabilities.argmax(axis=1) == truth).mean()), float(-np.log(of_truth).mean())


def greedy_with_replacement(tables: np.ndarray, truth: np.ndarray) -> list[int]:
    """Caruana's ensemble selection, as AutoGluon runs it: add the model that gives the best accuracy, with
    log loss breaking ties, and keep the best of all rounds. Here only four different models may be used."""
    picks: list[int] = []
    best_length, best = 0, (-np.inf, 0.0)
    for _ in range(_GREEDY_ROUNDS):
        total, allowed = (
            tables[picks].sum(axis=0),
            range(len(tables)) if len(set(picks)) < _MOST_MODELS else sorted(set(picks)),
        )
        figures = {m: _accuracy_and_loss((total + tables[m]) / (len(picks) + 1), truth) for m in allowed}
        picks.append(max(figures, key=lambda m: (figures[m][0], -figures[m][1])))
        if (reached := figures[picks[-1]])[0] > best[0]:
            best_length, best = len(picks), reached
    return picks[:best_length]


def gains() -> None:
    for name in ("cifar10-probs", "imagenet-top1"):
        pool, rows, teams = zoo(name), [], []
        truth = pool.truth.by_image
        for seed in SEEDS:
            result = select_team(pool, seed=seed)
            ids, single = result.details.holdout_ids, result.baselines["best_single"]
            losses = [
                score_team(pool, team, metric="log-loss", only=ids).value
                for team in (result.team, single.members)
            ]
            rows.append([result.recommended.holdout_value, losses[0], single.holdout_value, losses[1]])
            if pool.class_reading(pool.models[0], "clean").has_probabilities:
                tables = np.array(
                    [pool.outputs(model, "clean").probabilities for model in pool.models], float
                )
                held_out = pool.truth.image_mask(ids)
                picks = greedy_with_replacement(tables[:, ~held_out], truth[~held_out])
                rows[-1] += _accuracy_and_loss(tables[picks][:, held_out].mean(axis=0), truth[held_out])
            teams.append(f"{', '.join(result.team.members)} ({result.recommended.fusion})")
        rows.append(np.mean(rows, axis=0).tolist())
        cells = [[f"{a:.2f} ({loss:.3f})" for a, loss in np.reshape(row, (-1, 2))] for row in rows]
        show(
            f"{name}: held-out accuracy (log loss)",
            ["seed", *["the team", "best single", "greedy selection"][: len(cells[0])], "members"],
            [
                [seed, *row, team]
                for seed, row, team in zip([*SEEDS, "mean"], cells, [*teams, ""], strict=True)
            ],
        )


def harder_images() -> None:
    """Teams chosen on CIFAR-10's own test set, from labels alone, and then scored on CIFAR-10.1 v6."""
    original, harder, rows = zoo("cifar10-hard/original"), zoo("cifar10-hard/v6"), []
    for seed in SEEDS:
        result = select_team(original, seed=seed)
        team, single = (
            score_team(harder, t).value for t in (result.team, result.baselines["best_single"].members)
        )
        rows.append([result.recommended.holdout_value, result.recommended.gain, team, team - single])
    rows.append(np.mean(rows, axis=0).tolist())
    headers = ["seed", "held-out accuracy", "gain", "accuracy on v6", "gain on v6"]
    show(
        "Over the best single model",
        headers,
        [[seed, *row] for seed, row in zip([*SEEDS, "mean"], rows, strict=True)],
    )


def _figures(task: Task, team: Candidate, images: np.ndarray, bootstrap: Bootstrap | None) -> Figures:
    values, per_class, cases, resampled = task.measure(team, images, bootstrap)
    return Figures(values[0], per_class[0], cases, None if resampled is None else resampled[0])


def intervals() -> None:
    """The true gain is the one on all 50,000 images."""
    pool, rows = zoo("imagenet-top1"), []
    for metric in ("accuracy", "log-loss"):
        with search_on(pool, metric=metric, holdout=0, budget=10, tune=False) as search:
            outcome = search.run()

        figures = partial(_figures, outcome.task)
        everything, pair = outcome.split.selection, (outcome.recommended, outcome.best_single)
        true, ends = difference(*(figures(team, everything, None) for team in pair)).value, []
        for draw in range(_DRAWS):
            images = np.random.default_rng(draw).permutation(len(everything)) < _IMAGES_DRAWN
            bootstrap = Bootstrap.draw(images, np.arange(len(images)), draw)
            ends.append(difference(*(figures(team, images, bootstrap) for team in pair))[1:])
        low, high = np.transpose(ends)
        rows.append(
            [
                metric,
                f"{true:.3f}",
                f"{np.mean((low <= true) & (true <= high)):.1%}",
                f"{np.mean(high - low):.3f}",
            ]
        )
    show(
        f"{_DRAWS} draws of {_IMAGES_DRAWN:,} images", ["metric", "true gain", "covered", "mean width"], rows
    )


def speed() -> None:
    """Accuracy and log loss of every team of two to four, on one thread. CPU time, the best of three."""
    pool = zoo("cifar10-probs")
    tables, truth = (
        [pool.outputs(name, "clean").probabilities for name in pool.models],
        pool.truth.by_image,
    )
    teams = [team for size in (2, 3, 4) for team in combinations(range(len(tables)), size)]
    with search_on(pool, holdout=0, calibrate=False, jobs=1) as search:
        scorer, images = search.scores.scorer, search.scores.split.selection
        candidates = [Candidate(team, scorer.task.fusion, False) for team in teams]
        sides = {
            "NumPy": lambda: [
                _accuracy_and_loss(sum(tables[m] for m in team) / len(team), truth)[0] for team in teams
            ],
            "select-team": lambda: [score.metric for score in scorer.scores(candidates, images)],
        }
        seconds, values = dict.fromkeys(sides, np.inf), {}
        for side in [*sides] * 3:
            start, values[side] = time.process_time(), sides[side]()
            seconds[side] = min(seconds[side], time.process_time() - start)
    rows = [[side, took, f"{seconds['NumPy'] / took:.1f}"] for side, took in seconds.items()]
    show(f"{len(teams):,} teams on 10,000 images", ["", "seconds", "times faster"], rows)
    print(f"\nThe two sides' accuracies differ by at most {np.abs(np.subtract(*values.values())).max():.3f}.")


def memory() -> None:
    """The default run on 20 simulated models with 50,000 images and 1,000 classes. It needs 4 GB of disk."""
    random, shape = np.random.default_rng(0), (50_000, 1000)
    truth = random.integers(shape[1], size=shape[0])
    shared = random.standard_normal(shape, np.float32)
    shared[np.arange(len(truth)), truth] += 5.5
    with tempfile.TemporaryDirectory() as folder:
        pool = Pool.create(
            Path(folder, "zoo"), truth=pd.DataFrame({"image_id": range(len(truth)), "label": truth})
        )
        for model in range(20):
            pool.add(
                f"model{model}", 2 * shared + (1.5 + model / 20) * random.standard_normal(shape, np.float32)
            )
        run = command("--pool", pool.path)
    show(
        "20 models, 50,000 images, 1,000 classes",
        ["seconds", "peak MB"],
        [[run.seconds, f"{run.megabytes:,.0f}"]],
    )


if __name__ == "__main__":
    run_parts([gains, harder_images, intervals, speed, memory])
