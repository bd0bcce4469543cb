"""Speed on the 1,000-image COCO pool, side by side with today's tools. Run it on an idle machine."""

import json
import tempfile
import time
from functools import cache
from typing import NamedTuple

import numpy as np
import today
from common import best_time, command, real_pool, run_parts, show
from ensemble_boxes import weighted_boxes_fusion
from simulate import zoo

from heterobust_select import select_team
from heterobust_select.diversity.focal import FocalDiversity

PLAIN = ("--search", "exhaustive", "--holdout", 0, "--no-calibrate", "--no-tune", "--json")
SAMPLE = 8
#: The team of four that one-team figures are for. It has fewer boxes than the average team of four.
FOUR = ["picodet_s", "yolo11n", "yolo26n", "yolov5n"]


class Today(NamedTuple):
    fusing: float
    evaluating: dict[str, float]
    map: float


@cache
def _today(names: tuple[str, ...], libraries: tuple[str, ...]) -> Today:
    pool = real_pool("coco")
    inputs = today.prepare(pool, names)
    start = time.perf_counter()
    fused = today.fuse(pool, inputs)
    seconds = time.perf_counter() - start
    results = {library: today.evaluate(library, pool, fused) for library in libraries}
    return Today(seconds, {library: took for library, (_, took) in results.items()}, results[libraries[0]][0])


def _warm() -> None:
    for fusion in ("learned", "wbf"):
        command("--pool", real_pool("coco").path, "--fusion", fusion, "--budget", 1, "--max-size", 2)


def per_team() -> None:
    """Our side is the whole command, start-up and report included, divided by its teams."""
    _warm()
    pool = ("--pool", real_pool("coco").path)
    runs = {name: command(*pool, *PLAIN, "--fusion", name, "--jobs", 1) for name in ("wbf", "consensus")}
    teams = json.loads(runs["wbf"].stdout)["teams"]
    # Evenly spaced by their number of boxes, so that the sample costs what the average team does.
    teams.sort(
        key=lambda team: sum(real_pool("coco").predictions_record(name).rows for name in team["members"])
    )
    sample = [teams[int((i + 0.5) * len(teams) / SAMPLE)] for i in range(SAMPLE)]
    theirs = [_today(tuple(team["members"]), today.EVALUATORS[1:]) for team in sample]
    seconds = np.mean([t.fusing + min(t.evaluating.values()) for t in theirs])
    rows = [["ensemble-boxes and the fastest evaluator", f"{1000 * seconds:,.0f}", "1", "-"]]
    for name, run in runs.items():
        each = run.seconds / len(teams)
        rows.append(
            [f"select-team, {name}", f"{1000 * each:.1f}", f"{seconds / each:.0f}", f"{run.megabytes:.0f}"]
        )
    show("One thread", ["", "ms per team", "times faster", "peak MB"], rows)
    print(f"\nconsensus costs {runs['consensus'].seconds / runs['wbf'].seconds:.2f} times wbf.")
    gap = max(abs(team["map"] - t.map) for team, t in zip(sample, theirs, strict=True))
    print(f"On the {SAMPLE} sampled teams, the two sides' mAP differs by at most {gap:.4f}.")


def whole_run() -> None:
    _warm()
    one = _today(tuple(FOUR), today.EVALUATORS[:1])
    rows = [["ensemble-boxes and pycocotools, one team", one.fusing + one.evaluating["pycocotools"], "-"]]
    for jobs in (1, 2):
        run = command("--pool", real_pool("coco").path, "--max-size", 4, "--jobs", jobs)
        rows.append([f"the default run, --jobs {jobs}", run.seconds, f"{run.megabytes:.0f}"])
    with tempfile.TemporaryDirectory() as empty:
        for title in ("the bundled run, compiling", "the bundled run"):
            run = command("--pool", "coco", "--max-size", 4, NUMBA_CACHE_DIR=empty)
            rows.append([title, run.seconds, f"{run.megabytes:.0f}"])
    show("Whole runs", ["", "seconds", "peak MB"], rows)


def threads() -> None:
    _warm()
    rows = []
    for title, pool in (("COCO", real_pool("coco")), ("simulated, one class", zoo(12, 1000, classes=1))):
        one, two = (command("--pool", pool.path, *PLAIN, "--jobs", jobs).seconds for jobs in (1, 2))
        rows.append([title, one, two, one / two])
    show("The whole exhaustive command", ["pool", "one thread, s", "two threads, s", "ratio"], rows)


def diversity() -> None:
    random = np.random.default_rng(0)
    correct = random.normal(size=37_000) + random.normal(size=(100, 37_000)) > 0

    def score_all() -> int:
        focal = FocalDiversity(correct)
        return sum(len(focal.scores(focal.teams(size))) for size in (2, 3, 4))

    teams, ours = score_all(), best_time(score_all)
    theirs = _today(tuple(FOUR), today.EVALUATORS[:1]).fusing
    headers = ["teams", "focal diversity, s", "ensemble-boxes fusing one team, s", "share"]
    show("100 models, 37,000 objects, one thread", headers, [[f"{teams:,}", ours, theirs, ours / theirs]])


def deployment() -> None:
    """One image at a time: the four members that give 100 boxes, on the first 100 images where all do."""
    pool, names = real_pool("coco"), ["fastestdet", "nanodet_plus_m", "picodet_s", "yolov6lite_l"]
    truth = pool.truth
    inputs = {
        i: x for i, x in today.prepare(pool, names).items() if all(len(scores) == 100 for scores in x[1])
    }
    inputs = dict(list(inputs.items())[:100])
    ours = [
        {
            name: (boxes * np.tile(truth.image_sizes[i], 2), scores, truth.class_ids[labels])
            for name, boxes, scores, labels in zip(names, *columns, strict=True)
        }
        for i, columns in inputs.items()
    ]
    clipped = [([boxes.clip(0, 1) for boxes in x[0]], *x[1:]) for x in inputs.values()]
    theirs = best_time(lambda: [weighted_boxes_fusion(*x) for x in clipped]) / len(inputs)
    rows = [["ensemble-boxes", 1000 * theirs, "1"]]
    for fusion in ("learned", "consensus", "wbf"):
        team = select_team(pool, require=names, fusion=fusion, calibrate=True, tune=False).team
        each = best_time(lambda team=team: [team.fuse(outputs) for outputs in ours], 7) / len(inputs)
        rows.append([f"Team.fuse, {fusion}, calibrated", 1000 * each, f"{theirs / each:.0f}"])
    show("One image, four members, 100 boxes each", ["", "ms", "times faster"], rows)


if __name__ == "__main__":
    run_parts([per_team, whole_run, threads, diversity, deployment])
