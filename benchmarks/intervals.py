"""How often the 95% interval of a gain holds the true gain.

Each run draws 300 of the 5,000 published images. The true gain is the one on all 5,000.
"""

import numpy as np
from common import real_pool, show

from heterobust_select.data.options import ComparisonOptions, FusionOptions, SplitOptions
from heterobust_select.detection.fusion.methods import box_fusion
from heterobust_select.detection.metrics.matches import Matches, resampling_errors
from heterobust_select.detection.scoring.task import DetectionTask
from heterobust_select.scoring.bootstrap import Bootstrap, interval
from heterobust_select.scoring.candidate import Candidate
from heterobust_select.scoring.comparison import compare
from heterobust_select.scoring.split import split_images
from heterobust_select.scoring.task import model_indices

RUNS, IMAGES = 200, 300
TEAMS = (
    ["frcnn_r50_c4", "frcnn_r50_dc5", "frcnn_r50_fpn", "retinanet_r50"],
    ["frcnn_r50_c4", "frcnn_r50_dc5", "frcnn_r50_fpn"],
    ["frcnn_r50_dc5", "frcnn_r50_fpn"],
)


def main() -> None:
    pool = real_pool("published")
    everything = pool.covered(pool.models)
    split = split_images(pool.truth, everything, SplitOptions(holdout=0), 0)
    task = DetectionTask(compare(pool, ComparisonOptions()), split, FusionOptions())

    def matches_of(names: list[str]) -> Matches:
        return task.match(Candidate(model_indices(task, names), box_fusion("consensus"), True), everything)

    single = max((matches_of([name]) for name in pool.models), key=Matches.map)
    teams = list(map(matches_of, TEAMS))
    ends = np.empty((len(teams), RUNS, 2))
    for run in range(RUNS):
        images = np.random.default_rng(run).permutation(len(everything)) < IMAGES
        bootstrap, base = Bootstrap.draw(images, np.arange(len(images)), run), single.on(images)
        resampled = resampling_errors(bootstrap, base)
        for t, team in enumerate(team.on(images) for team in teams):
            ends[t, run] = interval(team.map() - base.map(), resampling_errors(bootstrap, team) - resampled)
    rows = []
    for names, team, (low, high) in zip(TEAMS, teams, ends.transpose(0, 2, 1), strict=True):
        true = team.map() - single.map()
        covered = np.mean((low <= true) & (true <= high))
        rows.append([", ".join(names), true, np.mean(low + high) / 2, f"{covered:.1%}", np.mean(high - low)])
    show(
        f"{RUNS} draws of {IMAGES} images",
        ["team", "true gain", "mean estimate", "covered", "mean width"],
        rows,
    )


if __name__ == "__main__":
    main()
