"""Against a real scheduler and two worker processes on loopback."""

import os
import signal
import socket

import msgspec
import pytest

from heterobust_select import select_team
from heterobust_select.scoring.scorer import DaskBackend
from tests.helpers.backends import Recording, report_through

distributed = pytest.importorskip("distributed")

OPTIONS = {"budget": 25, "max_size": 3}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as started:
        yield started


@pytest.fixture(scope="module")
def local(world):
    return select_team(world.pool, **OPTIONS).report


def test_the_result_equals_the_local_one_and_the_pool_is_sent_once(world, cluster, local, monkeypatch):
    sent, scatter, backend = [], distributed.Client.scatter, Recording()
    monkeypatch.setattr(distributed.Client, "scatter", lambda *a, **k: sent.append(a) or scatter(*a, **k))
    report = report_through(backend, world.pool, scheduler=cluster.scheduler_address, **OPTIONS)
    assert isinstance(backend.real, DaskBackend)
    assert msgspec.to_builtins(report) == local
    assert len(sent) == 1


@pytest.mark.parametrize("victims", [1, 2])
def test_killed_workers_change_nothing(world, cluster, local, monkeypatch, victims):
    cluster.wait_for_workers(2)
    calls, real = [], distributed.Client.gather

    def gather(client, tasks):
        calls.append(len(tasks))
        if len(calls) == 3:  # the tasks are submitted, and not yet done
            for worker in list(cluster.workers.values())[:victims]:
                os.kill(worker.pid, signal.SIGKILL)
        return real(client, tasks)

    monkeypatch.setattr(distributed.Client, "gather", gather)
    assert select_team(world.pool, scheduler=cluster.scheduler_address, **OPTIONS).report == local
    assert len(calls) > 3


def test_an_unreachable_scheduler_is_a_clear_error(cli, world):
    with socket.socket() as reserved:  # ours, and never listening
        reserved.bind(("127.0.0.1", 0))
        result = cli("--pool", world.path, "--scheduler", f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
    assert result.code == 2 and "No dask scheduler answers" in result.err
