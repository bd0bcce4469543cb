"""What the benchmarks share: the real pools, timing of whole commands, and tables."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from heterobust_select.api.importing import import_files
from heterobust_select.pool.location import is_pool
from heterobust_select.pool.stored import StoredPool

#: Pools are built here once. Delete the folder to build them again.
WORK = Path(
    os.environ.get("HETEROBUST_BENCHMARK_DIR") or Path(tempfile.gettempdir(), "heterobust-benchmarks")
)
SEEDS = range(5)

_REAL = {
    "coco": ("coco/truth-1000.json", "coco/zoo/*.json.gz", "coco/zoo/costs.csv"),
    "voc": ("voc/Annotations.tar.gz", "voc/zoo/*.parquet", None),
    "published": ("coco/truth-5000.json.gz", "coco/published/*.json.gz", None),
}


def data() -> Path:
    folder = os.environ.get("HETEROBUST_TEST_DATA")
    if not folder:
        raise SystemExit("Set HETEROBUST_TEST_DATA to the folder of real data: see docs/benchmarks.md.")
    return Path(folder)


def real_pool(name: str) -> StoredPool:
    if not is_pool(WORK / name):
        truth, models, costs = _REAL[name]
        import_files(WORK / name, data() / truth, sorted(data().glob(models)), costs=costs and data() / costs)
    return StoredPool.open(WORK / name)


class Run(NamedTuple):
    seconds: float
    megabytes: float
    stdout: str
    stderr: str


# The peak that the system reports for a child includes its parent's, so the command reads its own.
_LAUNCHER = """
import atexit, sys
from heterobust_select.commands.main import main
atexit.register(lambda: sys.stderr.writelines(x for x in open("/proc/self/status") if "VmHWM" in x))
main()
"""


def command(*arguments: object, **environment: str) -> Run:
    """Run select-team in a new process and an empty folder, so that no journal is reused. Linux only."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", _LAUNCHER, *map(str, arguments)],
            cwd=folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - start
    if done.returncode:
        raise SystemExit(done.stderr)
    return Run(seconds, int(done.stderr.split()[-2]) / 1024, done.stdout, done.stderr)


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def show(title: str, headers: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table."""
    print(f"\n{title}\n", flush=True)
    for row in (headers, ["---"] * len(headers), *rows):
        print(
            "| " + " | ".join(f"{x:.2f}" if isinstance(x, float) else str(x) for x in row) + " |", flush=True
        )


def run_parts(parts: Sequence[Callable[[], None]]) -> None:
    """Run the parts named on the command line, or all."""
    by_name = {part.__name__: part for part in parts}
    if not set(sys.argv[1:]) <= set(by_name):
        raise SystemExit(f"Choose from: {' '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
