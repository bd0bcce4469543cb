"""Speed on the 1,000-image COCO pool, side by side with today's tools."""

import json
import tempfile
import time
from collections.abc import Sequence
from statistics import mean, median
from typing import Any

import numpy as np
import peers
import today
from common import best_time, command, real_pool, release_python, run_parts, show

from heterobust_select import fuse_boxes, select_team
from heterobust_select.diversity.focal import FocalDiversity

PLAIN = ("--search", "exhaustive", "--holdout", 0, "--no-calibrate", "--no-tune", "--json")
SAMPLE = 8
#: The team of four that one-team figures are for. It has fewer boxes than the average team of four.
FOUR = ["picodet_s", "yolo11n", "yolo26n", "yolov5n"]

#: Each shortcut, and code that turns it off.
SHORTCUTS = {
    "loading kernels without the compiler": "compiling._ExpendableCache._load = FunctionCache.load_overload",
    "copying journal entries": "journal.Journal._add_or_copy_trial = journal.Journal._add_trial",
}
_BEFORE_EITHER_SIDE = """
from heterobust_select.commands.main import _collect_garbage_rarely
_collect_garbage_rarely()
from numba.core.caching import FunctionCache
from heterobust_select.kernels import compiling
from heterobust_select.search import journal
"""


def _warm() -> None:
    for fusion in ("learned", "wbf"):
        command("--pool", real_pool("coco").path, "--fusion", fusion, "--budget", 1, "--max-size", 2)


def _sample(teams: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Evenly spaced by their number of boxes, so that the sample costs what the average team does."""
    rows = {name: real_pool("coco").predictions_record(name).rows for name in real_pool("coco").models}
    teams = sorted(teams, key=lambda team: sum(rows[name] for name in team["members"]))
    return [teams[int((i + 0.5) * len(teams) / SAMPLE)] for i in range(SAMPLE)]


def _fastest_fuser(teams: Sequence[today.Inputs]) -> str:
    """They take turns on every tenth image of each team."""
    seconds = dict.fromkeys(peers.FUSERS, 0.0)
    for inputs in teams:
        for name, ready in peers.FUSERS.items():
            seconds[name] += peers.timed(ready(dict(list(inputs.items())[::10])))[0]
    rows = [[name, took / min(seconds.values())] for name, took in seconds.items()]
    show("The peers' fusion", ["", "times the fastest"], rows)
    return min(seconds, key=seconds.__getitem__)


def per_team() -> None:
    """CPU time on one thread. Our side is the whole command, start-up and report included, divided by its
    teams. It takes turns with the peers, which fuse and score a sample of those teams."""
    _warm()
    pool = real_pool("coco")
    exhaustive = ("--pool", pool.path, *PLAIN, "--jobs", 1)
    runs = {"wbf": [command(*exhaustive, "--fusion", "wbf")], "consensus": []}
    teams = json.loads(runs["wbf"][0].stdout)["teams"]
    sample = _sample(teams)
    inputs = [peers.cleaned(today.prepare(pool, team["members"])) for team in sample]
    fuser, fusing, gaps = _fastest_fuser(inputs), [], []
    assert fuser == peers.FASTEST_FUSER
    evaluators = {name: peers.timed(load)[1] for name, load in peers.EVALUATORS.items()}
    evaluating = dict.fromkeys(evaluators, 0.0)
    for i, (team, own) in enumerate(zip(sample, inputs, strict=True)):
        seconds, fused = peers.timed(peers.FUSERS[fuser](own))
        fusing.append(seconds)
        results = peers.as_results(pool, list(own), fused)
        for name, evaluate in evaluators.items():
            seconds, points = peers.timed(evaluate, results)
            evaluating[name] += seconds / SAMPLE
            gaps.append(abs(points - team["map"]))
        if i % 2 == 0:
            runs["consensus"].append(command(*exhaustive))
    show("The peers' mAP", ["", "ms per team"], [[name, 1000 * took] for name, took in evaluating.items()])

    evaluator = min(evaluating, key=evaluating.__getitem__)
    theirs = mean(fusing) + evaluating[evaluator]
    rows = [[f"{fuser} and {evaluator}", f"{1000 * theirs:,.0f}", "1", "-", "-"]]
    for name, own_runs in runs.items():
        each = [run.cpu_seconds / len(teams) for run in own_runs]
        ratios = " ".join(f"{theirs / one:.0f}" for one in each)
        figures = f"{1000 * mean(each):.1f}", f"{theirs / mean(each):.0f}", ratios
        rows.append([f"select-team, {name}", *figures, f"{own_runs[0].megabytes:.0f}"])
    show("One thread", ["", "ms per team", "times faster", "by run", "peak MB"], rows)
    print(
        f"\nOn the {SAMPLE} sampled teams, the peer's mAP and ours by WBF differ by at most {max(gaps):.4f}."
    )


def _peer_fuses_four(fuser: str = peers.FASTEST_FUSER) -> float:
    """CPU seconds to fuse one team of four."""
    inputs = peers.cleaned(today.prepare(real_pool("coco"), FOUR))
    return peers.timed(peers.FUSERS[fuser](inputs))[0]


def whole_run() -> None:
    _warm()
    fusers = (peers.FASTEST_FUSER, peers.EXPERIMENTAL)
    rows = [[f"{name}, fusing one team", "-", _peer_fuses_four(name), "-"] for name in fusers]
    for jobs in (1, 2):
        run = command("--pool", real_pool("coco").path, "--max-size", 4, "--jobs", jobs)
        rows.append([f"the default run, --jobs {jobs}", run.seconds, run.cpu_seconds, f"{run.megabytes:.0f}"])
    show("Whole runs", ["", "seconds", "CPU seconds", "peak MB"], rows)


def against_release(turns: int = 5) -> None:
    """Whole commands, in turns with those of HETEROBUST_RELEASED_PYTHON. The first turn only warms up."""
    coco, rows = ("--pool", real_pool("coco").path, "--jobs", 1), []
    jobs = {
        "COCO, one thread": coco,
        "all 781 teams, one thread": (*coco, *PLAIN),
        "bundled": ("--pool", "coco"),
        "bundled, compiling": ("--pool", "coco"),
    }
    for job, arguments in jobs.items():
        runs = []
        for side in [{}, {"python": release_python()}] * (turns + 1):
            with tempfile.TemporaryDirectory() as empty:
                cache = {"NUMBA_CACHE_DIR": empty} if job.endswith("compiling") else {}
                runs.append(command(*arguments, **side, **cache)[:2])
        ours, theirs = np.array(runs[2::2]), np.array(runs[3::2])
        rows.append([job, *np.median(ours, axis=0), *np.median(ours / theirs, axis=0)])
    headers = ["job", "seconds", "CPU seconds", "seconds over the release's", "CPU time over the release's"]
    show("Against the release", headers, rows)


def shortcuts() -> None:
    """What a whole command would take longer without each shortcut. Medians over turns, in CPU seconds."""
    jobs = {
        "the bundled run": (9, ("--pool", "coco")),
        "all teams of the bundled pool": (3, ("--pool", "coco", "--max-size", 12, *PLAIN)),
    }
    rows = []
    for job, (turns, arguments) in jobs.items():
        sides = ["", *SHORTCUTS.values()] * (turns + 1)
        runs = [command(*arguments, first=_BEFORE_EITHER_SIDE + code) for code in sides]
        # The first turn fills the caches.
        with_all, *without = np.reshape([run.cpu_seconds for run in runs], (turns + 1, -1))[1:].T
        for name, seconds in zip(SHORTCUTS, without, strict=True):
            rows.append([job, name, median(with_all), median(seconds - with_all), median(seconds / with_all)])
    show("Shortcuts", ["job", "shortcut", "with it", "more without it", "ratio"], rows)


def diversity() -> None:
    random = np.random.default_rng(0)
    correct = random.normal(size=37_000) + random.normal(size=(100, 37_000)) > 0

    def score_all() -> int:
        focal = FocalDiversity(correct)
        return sum(len(focal.scores(focal.teams(size))) for size in (2, 3, 4))

    teams, ours = score_all(), best_time(score_all, clock=time.process_time)
    theirs = _peer_fuses_four()
    headers = ["teams", "focal diversity, s", f"{peers.FASTEST_FUSER} on one team, s", "share"]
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
    jobs = {name: ready(peers.cleaned(inputs)) for name, ready in peers.FUSERS.items()}
    triples = [list(outputs.values()) for outputs in ours]
    jobs["fuse_boxes, wbf"] = lambda: [fuse_boxes(image, fusion="wbf") for image in triples]
    for fusion in ("learned", "consensus", "wbf"):
        team = select_team(pool, require=names, fusion=fusion, calibrate=True, tune=False).team
        jobs[f"Team.fuse, {fusion}, calibrated"] = lambda team=team: [team.fuse(outputs) for outputs in ours]
    rounds = [{name: peers.timed(job)[0] for name, job in jobs.items()} for _ in range(5)]
    rows = [
        [
            name,
            1000 * median(each[name] for each in rounds) / len(inputs),
            median(each[peers.FASTEST_FUSER] / each[name] for each in rounds),
        ]
        for name in jobs
    ]
    show("One image, four members, 100 boxes each", ["", "CPU ms", "times the fastest peer's speed"], rows)


if __name__ == "__main__":
    run_parts([per_team, whole_run, against_release, shortcuts, diversity, deployment])
