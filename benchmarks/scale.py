"""How CPU time and memory grow, on simulated zoos. It needs 2 GB of disk."""

import time
from contextlib import ExitStack
from functools import partial
from statistics import median

from common import best_time, command, real_pool, run_parts, search_on, show
from simulate import with_views, zoo

from heterobust_select.detection.fusion import pair_cache
from heterobust_select.detection.fusion.methods import METHODS, box_fusion
from heterobust_select.scoring.candidate import Candidate

ROUNDS = 15


def images() -> None:
    """The small pool runs before and after the large one, and the mean of the two is taken."""
    small, large = (("--pool", zoo(50, n).path, "--max-size", 5, "--jobs", 2) for n in (500, 5000))
    command(*small, "--budget", 20, "--no-tune", "--fusion", "learned")  # compiles the kernels
    runs = [command(*pool) for pool in (small, large, small)]
    unit = (runs[0].cpu_seconds + runs[2].cpu_seconds) / 2
    rows = [
        [n, run.cpu_seconds, run.cpu_seconds / unit, f"{run.megabytes:,.0f}"]
        for n, run in zip(("500", "5,000", "500"), runs, strict=True)
    ]
    show(
        "50 models, 100 boxes an image: the default run", ["images", "CPU seconds", "ratio", "peak MB"], rows
    )


def many_views() -> None:
    """In turns, after one run that may compile."""
    coco = real_pool("coco")
    jobs = (("--pool", coco.path), ("--pool", with_views(coco).path, "--max-size", 6))
    command(*jobs[0])
    turns = [[command(*job) for job in jobs] for _ in range(3)]
    ratios = [median(many[clock] / few[clock] for few, many in turns) for clock in (0, 1)]
    headers = ["seconds over the default run's", "CPU time over it", "peak MB"]
    show("12 models with four views each, --max-size 6", headers, [[*ratios, turns[0][1].megabytes]])


def memory() -> None:
    """25 million boxes with as many threads as a large machine has, and every fit that a search can make."""
    run = command("--pool", zoo(50, 5000).path, "--max-size", 5, "--jobs", 16, "--cascade", "--refit")
    show(
        "--jobs 16 --cascade --refit",
        ["CPU seconds", "peak MB"],
        [[run.cpu_seconds, f"{run.megabytes:,.0f}"]],
    )


def crowds() -> None:
    """One team of four on 100 images, with --max-dets high enough for every box to be matched."""
    pair_cache.MOST_BYTES = 0  # or scoring the same team again would skip the search for overlaps
    rows = []
    with ExitStack() as stack:
        searches = [
            stack.enter_context(
                search_on(zoo(4, 100, n, n, classes=1, shelves=True), holdout=0, jobs=1, max_dets=10 * n)
            ).scores
            for n in (100, 1000)
        ]
        for fusion in METHODS:
            team = [Candidate((0, 1, 2, 3), box_fusion(fusion), calibrated=True)]
            jobs = [partial(each.scorer.values, team, each.split.selection) for each in searches]
            times = [[1000 * best_time(job, 2, time.process_time) for job in jobs] for _ in range(ROUNDS)]
            rows.append([fusion, *map(median, zip(*times, strict=True)), median(b / a for a, b in times)])
    show(
        "Objects, and boxes per member, side by side in one class",
        ["fusion", "100: ms", "1,000: ms", "ratio"],
        rows,
    )


if __name__ == "__main__":
    run_parts([images, many_views, memory, crowds])
