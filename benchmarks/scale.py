"""How time and memory grow, on simulated zoos. Run it on an idle machine with 2 GB of disk to spare."""

from common import best_time, command, run_parts, search_on, show
from simulate import zoo

from heterobust_select.fusion.methods import METHODS, Fusion
from heterobust_select.scoring.candidate import Candidate


def images() -> None:
    command("--pool", zoo(50, 500).path, "--budget", 2)  # compiles the kernels
    runs = {n: command("--pool", zoo(50, n).path, "--max-size", 5) for n in (500, 5000)}
    rows = [
        [f"{n:,}", run.seconds, run.seconds / runs[500].seconds, f"{run.megabytes:,.0f}"]
        for n, run in runs.items()
    ]
    show("50 models, 100 boxes an image: the default run", ["images", "seconds", "ratio", "peak MB"], rows)


def _one_team(per_image: int, fusion: str) -> float:
    pool = zoo(4, 100, boxes=per_image, objects=per_image, classes=1, shelves=True)
    with search_on(pool, holdout=0, jobs=1, max_dets=10 * per_image) as search:
        candidate = Candidate((0, 1, 2, 3), Fusion.of(fusion), calibrated=True)
        return best_time(lambda: search.scores.scorer.values([candidate], search.scores.split.selection), 5)


def crowds() -> None:
    """One team of four on 100 images, with --max-dets high enough for every box to be matched."""
    rows = []
    for fusion in METHODS:
        few, many = _one_team(100, fusion), _one_team(1000, fusion)
        rows.append([fusion, f"{1000 * few:.1f}", f"{1000 * many:.1f}", f"{many / few:.1f}"])
    show(
        "Objects, and boxes per member, side by side in one class",
        ["fusion", "100: ms", "1,000: ms", "ratio"],
        rows,
    )


if __name__ == "__main__":
    run_parts([images, crowds])
