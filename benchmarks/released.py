"""This checkout beside an earlier release, whose interpreter HETEROBUST_RELEASED_PYTHON names."""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from common import REAL_POOLS, command, data, real_pool, released_python, run_parts, show

_FIXED_RULE = ("--fusion", "consensus")


def differences(old: object, new: object, path: str = "") -> Iterator[str]:
    """Where ``new`` lacks or changes something of ``old``. New fields are no difference."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from differences(value, new[key], f"{path}.{key}") if key in new else [f"{path}.{key}"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for before, after in zip(old, new, strict=True):
            yield from differences(before, after, f"{path}[]")
    elif old != new:
        yield path


def _outputs(python: str, name: str, folder: Path) -> dict[str, object]:
    """The JSON of each command, on a pool that this interpreter imports."""
    truth, models, costs = REAL_POOLS[name]
    pool, files = ("--pool", folder / name), sorted(data().glob(models))
    team = ",".join(path.name.split(".")[0] for path in files[:3])
    jobs = {
        "import": (
            "import",
            *pool,
            "--truth",
            data() / truth,
            *files,
            *(["--costs", data() / costs] if costs else []),
        ),
        "info": ("info", *pool),
        "score": ("score", *pool, "--team", team, "--calibrate", "--weights", "1,2,3"),
        "diversity": ("diversity", *pool),
        "prune": ("prune", *pool, "--max-size", 3),
        "prune, partial": ("prune", *pool, "--budget", 60),
        "report.json, --paper": (*pool, "--paper", "--max-size", 2),
        "report.json": (*pool, *_FIXED_RULE, "--out", folder / "out"),
    }
    texts = {job: command(*arguments, "--json", python=python).stdout for job, arguments in jobs.items()}
    texts["team.json"] = (folder / "out/team.json").read_text()
    return {job: json.loads(text.replace(str(folder), "")) for job, text in texts.items()}


def same_output() -> None:
    rows = []
    for name in ("coco", "voc"):
        with tempfile.TemporaryDirectory() as before, tempfile.TemporaryDirectory() as after:
            old, new = (
                _outputs(released_python(), name, Path(before)),
                _outputs(sys.executable, name, Path(after)),
            )
        for job in old:
            changed = list(dict.fromkeys(differences(old[job], new[job])))
            verdict = "equal" if old[job] == new[job] else " ".join(changed[:6]) or "equal, with new fields"
            rows.append([name.upper(), job, verdict])
    show("Against the earlier release", ["pool", "output", "differences"], rows)


def _in_turns(turns: int, *arguments: object, compiling: bool = False) -> list[object]:
    """Median CPU seconds of the earlier release and of this one, and the median and range of their ratio."""
    times = []
    for _ in range(turns):
        with tempfile.TemporaryDirectory() as empty:
            caches = {"NUMBA_CACHE_DIR": empty, "XDG_CACHE_HOME": empty} if compiling else {}
            sides = (released_python(), sys.executable)
            times.append([command(*arguments, python=side, **caches).cpu_seconds for side in sides])
    ratios = sorted(new / old for old, new in times)
    return [*map(median, zip(*times, strict=True)), median(ratios), f"{ratios[0]:.2f} to {ratios[-1]:.2f}"]


def speed() -> None:
    """Whole commands, taking turns. Install both sides in the same way, so that both have their bytecode."""
    per_team = ("--search", "exhaustive", "--holdout", 0, "--no-calibrate", "--no-tune", "--jobs", 1)
    bundled, coco = ("--pool", "coco", "--max-size", 4), ("--pool", real_pool("coco").path)
    _in_turns(1, *coco, "--no-tune", "--budget", 1)  # compiles the kernels
    rows = [
        ["--help", *_in_turns(21, "--help")],
        ["info", *_in_turns(5, "info", "--pool", "coco")],
        ["the bundled run, compiling", *_in_turns(3, *bundled, compiling=True)],
        ["the bundled run", *_in_turns(7, *bundled)],
        ["all 781 teams of the COCO pool", *_in_turns(1, *coco, *per_team)],
    ]
    show("CPU seconds", ["job", "the earlier release", "this one", "ratio", "range"], rows)


if __name__ == "__main__":
    run_parts([same_output, speed])
