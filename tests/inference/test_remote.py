"""``run --scheduler`` on a real scheduler and two worker processes on this machine."""

import os
import socket
import subprocess
import sys

import pytest

from heterobust_select.pool.stored import StoredPool
from tests.helpers.paths import ROOT

distributed = pytest.importorskip("distributed")

# Opening a file of the client's raises, as it would on a machine that does not share its disk.
WORKER = """
import asyncio, sys
from distributed import Worker

def guard(event, arguments):
    if event == "open" and str(arguments[0]).startswith(sys.argv[2]):
        raise FileNotFoundError(arguments[0])

async def main():
    async with Worker(sys.argv[1], host="127.0.0.1", nthreads=2, dashboard_address="127.0.0.1:0") as worker:
        await worker.finished()

sys.addaudithook(guard)
asyncio.run(main())
"""

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path, tmp_path_factory):
    home = tmp_path_factory.mktemp("workers")
    workers = []
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **options) as scheduler:

        def start(**variables):
            address = scheduler.scheduler_address
            env = {**os.environ, "PYTHONPATH": str(ROOT), "CELLS_LOG": str(home / "calls.log")}
            env.update(variables, TMPDIR=str(home))
            command = [sys.executable, "-c", WORKER, address, f"{tmp_path}{os.sep}"]
            workers.extend(
                subprocess.Popen(command, cwd=home, env=env, stderr=subprocess.DEVNULL) for _ in "ab"
            )
            scheduler.wait_for_workers(2, timeout=120)
            return address, workers, home / "calls.log"

        yield start
        for worker in workers:
            worker.kill()
            worker.wait()


def test_the_result_equals_the_local_one(cli, scenes, log, cluster, tmp_path):
    address, _, calls = cluster()
    (tmp_path / "w.txt").write_text("blue green red")
    (scenes.images / "0005.png").write_text("broken")
    more = ["--weights", "w.txt", "--corrupt", "noise:30"]
    assert cli(*scenes.run_arguments("here=watched", *more)).code == 0
    result = cli(*scenes.run_arguments("there=watched", *more, "--scheduler", address))
    assert result.code == 0 and "0005.png" in result.err, result.err
    pool = StoredPool.open(scenes.pool)
    assert pool.predictions_record("here", "noise-30") == pool.predictions_record("there", "noise-30")
    assert len(calls.read_text().split()) == 1 + 19
    assert not list(calls.parent.glob("heterobust-*"))

    result = cli(*scenes.run_arguments(scenes.factory("def load(): 1 / 0"), "--scheduler", address))
    assert result.code == 2 and "On a worker" in result.err and "ZeroDivisionError" in result.err


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_the_result_is_the_same_when_a_worker_is_killed(cli, scenes, log, cluster):
    address, workers, calls = cluster(CELLS_KILL="12")
    assert cli(*scenes.run_arguments("here=watched")).code == 0
    result = cli(*scenes.run_arguments("there=watched", "--scheduler", address))
    assert result.code == 0, result.err
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    assert set(calls.read_text().split()) == {str(worker.pid) for worker in workers}
    pool = StoredPool.open(scenes.pool)
    assert pool.predictions_record("here") == pool.predictions_record("there")


def test_an_address_without_a_scheduler_is_explained(cli, scenes, monkeypatch):
    monkeypatch.setattr("heterobust_select.scoring.scorer.CONNECT_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        result = cli(
            *scenes.run_arguments("a=plain", "--scheduler", f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
        )
    assert result.code == 2 and "No dask scheduler answers" in result.err
    assert not scenes.pool.exists()
