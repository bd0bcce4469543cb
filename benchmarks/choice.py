"""Does the recommendation hold? Every figure is from images that the choice never saw.

HETEROBUST_RELEASED_PYTHON names the Python of a release to compare with. Its results are kept in WORK.
"""

import json
import subprocess
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import classifiers
import numpy as np
from common import REAL_POOLS, SEEDS, WORK, options_for, real_pool, release_python, run_parts, search_on, show
from gains import peer_figures
from simulate import noisy_zoo

from heterobust_select import Team, prune_pool, score_team, select_team
from heterobust_select.detection.storage import DetectorPool, NewDetections
from heterobust_select.pool.location import is_pool
from heterobust_select.pool.stored import StoredPool
from heterobust_select.pool.writing import changing

SIZES, DRAWS = (16, 50, 150), 10
#: 90 patients' images hold 270 objects.
XRAY_IMAGES = 270

_IN_THE_RELEASE = """
import json, sys
from heterobust_select import select_team
result = select_team(sys.argv[1], **json.loads(sys.argv[2]))
result.team.save(sys.argv[3])
print(json.dumps(result.recommended.holdout_value))
"""


def released(pool: StoredPool, seed: int, **options: Any) -> tuple[Path, float | None]:
    """The file of the team that the release recommends, and its held-out figure."""
    team = WORK / "released" / f"{pool.name}-{seed}.json"
    figure = team.with_suffix(".figure")
    if not figure.exists():
        team.parent.mkdir(exist_ok=True)
        arguments = [str(WORK / pool.name), json.dumps({"seed": seed, **options}), str(team)]
        call = [release_python(), "-I", "-W", "ignore", "-c", _IN_THE_RELEASE, *arguments]
        figure.write_bytes(subprocess.check_output(call))
    return team, json.loads(figure.read_text())


class Draw(NamedTuple):
    """A pool of a few images, and the whole pool, on whose other images a team is judged."""

    small: StoredPool
    whole: DetectorPool
    unseen: list[str]
    options: dict[str, Any]

    @classmethod
    def of(cls, whole: DetectorPool, ids: Sequence[str], name: str, **options: Any) -> "Draw":
        folder = WORK / f"{whole.name}-{name}"
        if not is_pool(folder):
            with changing(folder) as change:
                change.set_truth(whole.truth, whole.name)
                for model in whole.models:
                    record = whole.record(model)
                    run = NewDetections(
                        model=model,
                        detections=whole.detections(model).on_images(ids),
                        coverage=list(ids),
                        exact=True,
                        source=whole.name,
                        reading=record.own_run.reading,
                        cost=record.cost,
                        classes=record.classes,
                    )
                    change.add(run)
        return cls(StoredPool.open(folder), whole, sorted(set(whole.truth.image_ids) - set(ids)), options)

    def true_value(self, team: Team | Path | list[str]) -> float:
        return score_team(self.whole, team, only=self.unseen).value


def draws(name: str, size: int, numbers: Sequence[int]) -> Iterator[Draw]:
    whole = real_pool(name)
    covered = whole.truth.ids_of(whole.covered(whole.models, ["clean"]))
    for number in numbers:
        ids = np.random.default_rng([size, number]).choice(covered, size, replace=False).tolist()
        yield Draw.of(whole, ids, f"{size}-{number}")


def xray_draws(numbers: Sequence[int]) -> Iterator[Draw]:
    for number in numbers:
        whole, groups = noisy_zoo(number)
        ids = [str(image) for image in range(XRAY_IMAGES)]
        yield Draw.of(DetectorPool.require(whole), ids, "small", groups=str(groups))


def full_pools() -> None:
    pools = [(real_pool(name), options_for(name)) for name in REAL_POOLS]
    pools += [(classifiers.zoo(name), {}) for name in ("cifar10-probs", "imagenet-top1")]
    rows = []
    for pool, options in pools:
        by_seed = []
        for seed in SEEDS:
            result = select_team(pool, seed=seed, **options)
            ours = result.recommended.holdout_value
            others = [result.baselines[key].holdout_value for key in ("best_single", "whole_pool")]
            others += [*peer_figures(pool.name, seed), released(pool, seed, **options)[1]]
            by_seed.append([ours, *(ours - other for other in others)])
        rows.append([pool.name, *np.mean(by_seed, axis=0)])
    rows.append(["mean", *[""] * 5, np.mean([row[-1] for row in rows])])
    leads = ["best single", "whole pool", "four best, WBF", "tuned WBF", "the release"]
    show("The recommendation on held-out images, and its lead over each", ["pool", "value", *leads], rows)


def _leads(draw: Draw) -> list[float]:
    """The recommendation's value, and its lead over the release's, the four best models and the best one."""
    result = select_team(draw.small, cv=0, **draw.options)
    four_best = result.baselines["top_k"]
    plain = {"calibrate": four_best.calibrated, "tune": False, "cv": 0, **draw.options}
    others = [
        released(draw.small, 0, **draw.options)[0],
        select_team(draw.small, require=four_best.members, **plain).team,
        result.baselines["best_single"].members,
    ]
    ours = draw.true_value(result.team)
    return [ours, *(ours - draw.true_value(other) for other in others)]


_LEADS = ["mAP", "over the release", "over the four best", "over the best single"]


def few_images() -> None:
    rows, by_pool = [], []
    for name in ("coco", "voc", "kaist", "kitti"):
        by_size = [np.mean(list(map(_leads, draws(name, size, range(DRAWS)))), axis=0) for size in SIZES]
        by_pool.append(np.mean(by_size, axis=0))
        rows += [
            [name, size, *means] for size, means in zip([*SIZES, "all"], [*by_size, by_pool[-1]], strict=True)
        ]
    rows.append(["all", "all", *np.mean(by_pool, axis=0)])
    show(f"Chosen on few images: means of {DRAWS} draws", ["pool", "images", *_LEADS], rows)


def noisy() -> None:
    means = np.mean(list(map(_leads, xray_draws(range(2 * DRAWS)))), axis=0)
    show(f"A noisy zoo, split by patient: means of {2 * DRAWS} zoos", _LEADS, [means.tolist()])


def cross_validation() -> None:
    rows = []
    for draw in draws("coco", 50, range(50)):
        result = select_team(draw.small)
        cv, single = result.details.cv, result.baselines["best_single"].members
        true = draw.true_value(result.team) - draw.true_value(single)
        rows.append([true, cv.gain, result.recommended.selection_gain, cv.gain_low, cv.gain_high])
    true, gain, in_sample, low, high = np.array(rows).T
    held = [f"{np.mean((low <= target) & (target <= high)):.0%}" for target in (true, true.mean())]
    show(
        "50 draws of 50 COCO images",
        ["true gain", "cv.gain", "in-sample", "hold the draw's gain", "hold the mean gain", "width"],
        [[true.mean(), gain.mean(), in_sample.mean(), *held, (high - low).mean()]],
    )


def bundled() -> None:
    result, whole = select_team("coco"), real_pool("coco")
    singles = {name: score_team(whole, [name]).value for name in whole.models}
    (chosen,) = result.baselines["best_single"].members
    rows = []
    for team in (result.team, *result.alternative_teams):
        value = score_team(whole, team).value
        rows.append([" + ".join(team.members), value, value - singles[chosen], value - max(singles.values())])
    headers = ["choice", "mAP", f"over {chosen}, the run's best model", "over the best of all"]
    show("The bundled run's choices, on all 1,000 images", headers, rows)


def one_yardstick() -> None:
    """On COCO: each shortlisted team from its file, and ``prune``'s figures beside the report's."""
    pool = real_pool("coco")
    rows = {tuple(row.members): row for row in select_team(pool).details.shortlist}
    with search_on(pool) as search:
        outcome = search.run()
        teams = [Team(outcome.task.build_team(team).record) for team in outcome.shortlist.candidates()]
    held_out = pool.truth.ids_of(outcome.split.holdout)
    deployed = [
        score_team(pool, team, only=held_out).value - rows[tuple(team.members)].holdout_value
        for team in teams
        if tuple(team.members) in rows
    ]
    pruned = [
        getattr(row, figure) - getattr(rows[tuple(row.members)], figure)
        for row in prune_pool(pool).details.sizes
        for figure in ("value", "holdout_value")
    ]
    sides = {"deployed": deployed, "prune": pruned}
    table = [[name, len(gaps), f"{np.abs(gaps).max():.1e}"] for name, gaps in sides.items()]
    show("Differences from the report", ["", "figures", "largest"], table)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    run_parts([full_pools, few_images, noisy, cross_validation, bundled, one_yardstick])
