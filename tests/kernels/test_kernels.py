"""The pieces that kernels share, and the threads that run them."""

import platform
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from heterobust_select.data.arrays import isotonic_levels
from heterobust_select.kernels.compiling import aligned, forget_scratch, scratch
from heterobust_select.kernels.intrinsics import TILE, multiply
from heterobust_select.kernels.sorting import by_group_then_falling, cut_for
from heterobust_select.kernels.threads import Workers, in_parallel


@pytest.mark.parametrize("seed", range(5))
def test_the_cut_keeps_the_highest_values(seed):
    random = np.random.default_rng(seed)
    extremes = random.choice([-1e308, -1e-310, -0.0, 0.0, 5e-324, 1.0, np.nextafter(1, 2), 1e308], 50)
    for values in (random.random(50), random.normal(size=50).round(1), np.zeros(50), extremes):
        for most in range(1, 50):
            cut, ties = _cut_for(values, most)
            kept = [*values[values > cut], *values[values == cut][:ties]]
            assert sorted(kept) == sorted(values)[-most:]


@pytest.mark.parametrize("seed", range(10))
def test_sorting_by_group_equals_lexsort(seed):
    random = np.random.default_rng(seed)
    size = [0, 1, 30_000][min(seed, 2)]
    groups = random.integers(0, 1 + seed**3, size, np.int32)
    values = random.normal(size=size).round(seed % 4)
    assert np.array_equal(by_group_then_falling(groups, values), np.lexsort((-values, groups)))


@pytest.mark.parametrize("seed", range(10))
def test_isotonic_levels_equal_scipys(seed):
    random = np.random.default_rng(seed)
    weights = random.integers(1, 9, 1 + seed**3)
    sums = random.binomial(weights, np.linspace(0.1, 0.9, len(weights)))
    starts, levels = isotonic_levels(sums, weights)
    wanted = isotonic_regression(sums / weights, weights=weights).x
    assert np.allclose(levels.repeat(np.diff(starts, append=len(sums))), wanted) and all(np.diff(levels) > 0)


@numba.njit
def _cut_for(values, most):
    return cut_for(values, 0, len(values), most)


@numba.njit
def _multiply(a, b, rows, out):
    multiply(a, b, rows, out)


@pytest.mark.parametrize(("rows", "terms", "tiles"), [(1, 1, 1), (7, 4, 1), (6, 11, 3)])
def test_the_product_equals_numpys_and_leaves_other_rows_alone(rows, terms, tiles):
    random = np.random.default_rng(rows)
    a, b = (random.random(shape, np.float32) for shape in ((8, terms), (terms, tiles * TILE)))
    out = np.full((8, tiles * TILE), -1, np.float32)
    _multiply(a, b, rows, out)
    assert out[:rows] == pytest.approx(a[:rows] @ b, rel=1e-5)
    assert (out[rows:] == -1).all()


def test_aligned_arrays_begin_at_a_cache_line():
    arrays = [aligned(np.float32, n, 3) for n in range(1, 20)]
    assert [(array.shape, array.ctypes.data % 64) for array in arrays] == [((n, 3), 0) for n in range(1, 20)]


def test_idle_workers_share_a_job():
    all_three = threading.Barrier(3, timeout=30)
    with Workers(3) as workers:
        places = workers.submit(in_parallel, lambda _: all_three.wait(), range(3)).result()
    assert sorted(places) == [0, 1, 2]


@pytest.mark.parametrize("threads", [1, 2])
def test_busy_workers_do_their_own_parts_in_order_and_pass_errors_on(threads):
    with Workers(threads) as workers:
        results = workers.map(lambda n: in_parallel(lambda i: n * i, range(5)), range(6))
        assert list(results) == [[n * i for i in range(5)] for n in range(6)]
        with pytest.raises(ZeroDivisionError):
            workers.submit(in_parallel, lambda i: 1 / i, range(-2, 3)).result()


def test_few_large_jobs_run_at_a_time_while_the_other_threads_help():
    running, most, all_four = set(), [], threading.Barrier(4, timeout=30)

    def job(n):
        running.add(n)
        in_parallel(lambda _: all_four.wait(), range(2))
        most.append(len(running))
        in_parallel(lambda _: all_four.wait(), range(2))
        running.remove(n)
        return n

    with Workers(8, large_jobs=2) as workers:
        assert list(workers.map(job, range(6))) == list(range(6))
    assert set(most) == {2}


def test_forgotten_scratch_memory_stays_with_its_user_and_is_not_handed_out_again():
    before = scratch("test", np.int64, 3)
    assert scratch("test", np.int64, 3) is before
    forget_scratch()
    assert not np.shares_memory(scratch("test", np.int64, 3), before)


SEARCH_AND_WATCH = """
import sys
from heterobust_select import select_team
from heterobust_select.commands.main import main
from heterobust_select.tasks import TASKS
TASKS["detection"].load("search").large_jobs = staticmethod(lambda *_: {large_jobs})
sys.addaudithook(lambda event, details: event == "ctypes.dlsym" and print("looked up", details[1]))
{search}
"""
AS_A_COMMAND = "sys.argv[1:] = '--pool coco --max-size 2 --budget 2 --no-tune'.split(); main()"


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc has the setting.")
@pytest.mark.parametrize(
    ("search", "large_jobs", "changes_it"),
    [
        ("select_team('coco', max_size=2, budget=2, tune=False)", 2, False),
        (AS_A_COMMAND, 2, True),
        (AS_A_COMMAND, None, False),
    ],
    ids=["library", "large command", "small command"],
)
def test_only_the_command_changes_the_allocator_and_only_for_a_large_search(
    tmp_path, search, large_jobs, changes_it
):
    code = SEARCH_AND_WATCH.format(search=search, large_jobs=large_jobs)
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ("looked up mallopt" in done.stdout) == changes_it
