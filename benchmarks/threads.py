"""How much of a run could not be spread over more cores, and the gain from the cores that are here.

A timer on the process's CPU clock interrupts whichever thread is running, and sampler.c notes whether that is
the main thread, another that holds the GIL, or another that does not. All of the main thread's time counts as
serial. Other load on the machine hardly matters, and neither does its number of cores. Needs Linux and
``cc``.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from common import command, real_pool, run_parts, show
from simulate import zoo

EXHAUSTIVE = ("--search", "exhaustive", "--holdout", 0, "--no-calibrate", "--no-tune")
#: Work is cut up as it would be on a machine with this many cores.
CORES = 16
ROUNDS = 5

# Runs in the command's process, before the command.
_SAMPLING = """
import atexit, ctypes, json
sampler = ctypes.PyDLL({library!r})
sampler.sample_every(1000)
ticks, counted = (ctypes.c_long * 3).in_dll(sampler, "ticks"), {{}}
from heterobust_select.search.run import Search

def counting(search, run=Search.run):
    before, outcome = list(ticks), run(search)
    counted["the search"] = [now - then for now, then in zip(ticks, before)]
    return outcome

def report():
    sampler.sample_every(0)
    with open({result!r}, "w") as file:
        json.dump(counted | {{"the whole command": list(ticks)}}, file)

Search.run = counting
atexit.register(report)
"""


def _sampled(*arguments: object) -> dict[str, list[int]]:
    """Ticks on the main thread, on others with the GIL, and on others without."""
    with tempfile.TemporaryDirectory() as folder:
        library, result = f"{folder}/sampler.so", f"{folder}/ticks.json"
        source = Path(__file__).with_name("sampler.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-O1", source, "-o", library], check=True)
        command(*arguments, first=_SAMPLING.format(library=library, result=result))
        return json.loads(Path(result).read_text())


def serial_share() -> None:
    pool, rows = ("--pool", real_pool("coco").path), []
    command(*pool, "--budget", 1, "--max-size", 2)  # compiles the kernels
    for job, arguments in {"exhaustive": EXHAUSTIVE, "default": ()}.items():
        runs = [_sampled(*pool, *arguments, "--jobs", CORES) for _ in range(ROUNDS)]
        for span in runs[0]:
            shares = [[100 * ticks / sum(run[span]) for ticks in run[span][:2]] for run in runs]
            totals = sorted(map(sum, shares))
            main, held = map(median, zip(*shares, strict=True))
            rows.append([job, span, main, held, median(totals), f"{totals[0]:.1f} to {totals[-1]:.1f}"])
    headers = ["job", "of", "main thread", "others, with the GIL", "together", "range"]
    show(f"Per cent of CPU time with --jobs {CORES}: medians of {ROUNDS} runs", headers, rows)


def curve() -> None:
    """Whole commands by the clock on the wall, so this one needs an idle machine."""
    cores = len(os.sched_getaffinity(0))
    counts = sorted({cores, *(2**power for power in range(cores.bit_length()))})
    jobs = {
        "exhaustive, COCO": (real_pool("coco").path, *EXHAUSTIVE),
        "exhaustive, simulated in one class": (zoo(12, 1000, classes=1).path, *EXHAUSTIVE),
        "default, COCO": (real_pool("coco").path,),
    }
    rows = []
    for job, arguments in jobs.items():
        rounds = [[command("--pool", *arguments, "--jobs", n).seconds for n in counts] for _ in range(2)]
        best = list(map(min, zip(*rounds, strict=True)))
        rows.append([job, best[0], *(best[0] / seconds for seconds in best[1:])])
    show("Times faster than one thread", ["job", "one thread, s", *counts[1:]], rows)


if __name__ == "__main__":
    run_parts([serial_share, curve])
