"""What the benchmarks share: the real pools, timing of whole commands, and tables."""

import os
import re
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from heterobust_select.api.importing import import_files
from heterobust_select.data.options import Settings
from heterobust_select.detection.storage import DetectorPool
from heterobust_select.pool.location import is_pool
from heterobust_select.pool.stored import StoredPool
from heterobust_select.scoring.scorer import BackendWrapper
from heterobust_select.search.run import Search, open_search

#: Pools are built here once. Delete the folder to build them again.
WORK = Path(
    os.environ.get("HETEROBUST_BENCHMARK_DIR") or Path(tempfile.gettempdir(), "heterobust-benchmarks")
)
SEEDS = range(5)

REAL_POOLS = {
    "coco": ("coco/truth-1000.json", "coco/zoo/*.json.gz", "coco/zoo/costs.csv"),
    "voc": ("voc/Annotations.tar.gz", "voc/zoo/*.parquet", None),
    "kaist": ("kaist/truth-reasonable.json.gz", "kaist/zoo/*", None),
    "published": ("coco/truth-5000.json.gz", "coco/published/*.json.gz", None),
    "kitti": ("kitti/boxes/truth.json.gz", "kitti/boxes/zoo/*", None),
    "wider-face": ("wider-face/truth.json.gz", "wider-face/zoo/*", None),
}


def data() -> Path:
    folder = os.environ.get("HETEROBUST_TEST_DATA")
    if not folder:
        raise SystemExit("Set HETEROBUST_TEST_DATA to the folder of real data: see docs/benchmarks.md.")
    return Path(folder)


def release_python() -> str:
    if not os.environ.get("HETEROBUST_RELEASED_PYTHON"):
        raise SystemExit("Set HETEROBUST_RELEASED_PYTHON to the Python of an installed release.")
    return os.environ["HETEROBUST_RELEASED_PYTHON"]


def real_pool(name: str) -> DetectorPool:
    if not is_pool(WORK / name):
        truth, models, costs = REAL_POOLS[name]
        warnings.simplefilter("ignore", UserWarning)  # notices about the zoos, which `info` repeats
        import_files(WORK / name, data() / truth, sorted(data().glob(models)), costs=costs and data() / costs)
    return DetectorPool.require(StoredPool.open(WORK / name))


def options_for(name: str) -> dict[str, Any]:
    """The keywords of ``select_team`` that a real pool needs."""
    if name == "kitti":
        return {"groups": str(data() / "kitti/groups.csv")}
    return {"max_dets": 750} if name == "wider-face" else {}


def search_on(
    pool: StoredPool, wrap_backend: BackendWrapper = lambda backend: backend, **options: Any
) -> AbstractContextManager[Search]:
    """A search that is ready to run, with ``select_team``'s keywords as options."""
    groups = (
        type(group)(**{name: options.pop(name) for name in vars(group) if name in options})
        for group in Settings()
    )
    settings = Settings(*groups)
    assert not options, f"unknown options: {options}"
    return open_search(pool, settings, wrap_backend=wrap_backend)


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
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


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def command(*arguments: object, python: str = sys.executable, first: str = "", **environment: str) -> Run:
    """Run select-team in a new process and an empty folder, so that no journal is reused. Linux only.

    ``first`` is Python code to run in that process before the command.
    """
    isolated = [] if python == sys.executable else ["-I"]  # another release must not see this PYTHONPATH
    with tempfile.TemporaryDirectory() as folder:
        start, cpu_before = time.perf_counter(), _children_cpu()
        done = subprocess.run(
            [python, *isolated, "-c", first + _LAUNCHER, *map(str, arguments)],
            cwd=folder,
            # Without bytecode, a checkout would take seconds longer to start than an installed release.
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment,
            capture_output=True,
            text=True,
        )
        seconds, cpu_seconds = time.perf_counter() - start, _children_cpu() - cpu_before
    if done.returncode:
        raise SystemExit(done.stderr)
    return Run(seconds, cpu_seconds, int(done.stderr.split()[-2]) / 1024, done.stdout, done.stderr)


def best_time(
    work: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter
) -> float:
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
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
    if (cpus := Path("/proc/cpuinfo")).exists():
        print(*re.findall(r"model name\s*: (.*)", cpus.read_text())[:1], f"with {os.cpu_count()} cores")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
