"""Cascades against fixed teams, on held-out images; and the time that one saves with real models."""

import json
import time
from statistics import median

import numpy as np
from classifiers import zoo
from common import REAL_POOLS, SEEDS, WORK, command, data, real_pool, run_parts, show
from predicting import exports_pool

from heterobust_select import Team, predict_files, select_team
from heterobust_select.analysis.result import CascadeSummary
from heterobust_select.pool.stored import StoredPool

#: Pools without costs count models an image.
DETECTORS = [("coco", 200), ("coco", 300), ("coco", 600), ("coco", 900), ("voc", 2.5)]
CLASSIFIERS = [("imagenet-top1", 2), ("cifar10-probs", 1.5)]
_SHARES = (0.1, 0.3, 0.5, 0.7, 1.0)


def _pool(name: str) -> StoredPool:
    return real_pool(name) if name in REAL_POOLS else zoo(name)


def _costs(pool: StoredPool) -> dict[str, float] | None:
    """Without --cascade, a limit needs costs."""
    return None if pool.record(pool.models[0]).cost else dict.fromkeys(pool.models, 1.0)


def _compare(cases: list[tuple[str, float]], against_four: bool) -> None:
    rows, curves = [], []
    for name, limit in cases:
        pool = _pool(name)
        fixed_limit = {} if against_four else {"max_cost": limit, "costs": _costs(pool)}
        ours = [select_team(pool, cascade=True, max_cost=limit, seed=seed).details for seed in SEEDS]
        fixed = [select_team(pool, seed=seed, **fixed_limit).recommended for seed in SEEDS]
        leads = [a.recommended.holdout_value - b.holdout_value for a, b in zip(ours, fixed, strict=True)]
        costs = [(one.recommended.holdout_cost or one.recommended.cost) / limit for one in ours]
        chosen = sum(one.recommended.stages is not None for one in ours)
        rows.append(
            [
                *(name, f"{limit:g}", f"{chosen} of {len(SEEDS)}"),
                float(np.mean([one.recommended.holdout_value for one in ours])),
                *(f"{np.mean(leads):+.2f}", f"{min(leads):+.2f}", float(np.mean(costs)), max(costs)),
            ]
        )
        print(*rows[-1], flush=True)
        curves.append([name, f"{limit:g}", *_routing([one.cascade for one in ours])])
    headers = ["pool", "limit", "cascade chosen", "held out", "lead", "worst seed", "cost / limit", "highest"]
    show("Against the best fixed team " + ("of four" if against_four else "at the same limit"), headers, rows)
    headers = ["pool", "limit", *(f"{share:.0%}" for share in _SHARES), "at its own cut"]
    show("Gain over the first stage, by doubt / at random, by the share that goes on", headers, curves)


def _routing(cascades: list[CascadeSummary]) -> list[str]:
    gains = []
    for cascade in cascades:
        share, *curves = np.array([(p.share, p.value, p.random_value) for p in cascade.routing]).T
        gains.append([np.interp([*_SHARES, cascade.holdout_share], share, c - c[0]) for c in curves])
    return [f"{by_doubt:.2f} / {at_random:.2f}" for by_doubt, at_random in np.mean(gains, axis=0).T]


def detectors() -> None:
    _compare(DETECTORS, against_four=False)


def classifiers() -> None:
    _compare(CLASSIFIERS, against_four=True)


def search_time(rounds: int = 2) -> None:
    """Whole commands, in turns."""
    rows = []
    for name, limit in [("coco", 200), ("coco", 600), ("voc", 2.5), ("imagenet-top1", 2)]:
        default = ("--pool", _pool(name).path)
        runs = [
            (command(*default), command(*default, "--cascade", "--max-cost", limit)) for _ in range(rounds)
        ]
        seconds = [median(run.seconds for run in side) for side in zip(*runs, strict=True)]
        cpu = median(cascade.cpu_seconds / fixed.cpu_seconds for fixed, cascade in runs)
        rows.append([name, f"{limit:g}", *seconds, seconds[1] / seconds[0], cpu])
    show("The search", ["pool", "limit", "default run, s", "--cascade, s", "ratio", "CPU ratio"], rows)


def time_saved(rounds: int = 3) -> None:
    """Three TFLite exports, at the costs that ``run`` measured. CPU time of ``predict``, once loaded."""
    pool, images = exports_pool(), data() / "coco/images"
    total = sum(pool.record(name).cost for name in pool.models)
    result = select_team(pool, cascade=True, max_cost=0.55 * total, min_size=3)
    row = result.recommended
    teams: dict[str, Team] = {"cascade": result.team, "full": select_team(pool, min_size=3).team}
    for team in teams.values():
        team.predict(sorted(images.iterdir())[:4])
    ratios = []
    for _ in range(rounds):
        seconds, calls = {}, {}
        for name, team in teams.items():
            start = time.process_time()
            calls[name] = predict_files(team, images, WORK / "boxes.json").calls
            seconds[name] = time.process_time() - start
        ratios.append(seconds["cascade"] / seconds["full"])
    saved = [f"{1 - row.cost / row.worst_cost:.1%}", f"{1 - median(ratios):.1%}"]
    show("predict", ["calls", "cost saved", "time saved"], [[json.dumps(calls["cascade"]), *saved]])


if __name__ == "__main__":
    run_parts([detectors, classifiers, search_time, time_saved])
