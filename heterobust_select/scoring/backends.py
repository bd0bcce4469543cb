"""Where teams are scored: on this machine's threads, or on a dask cluster. The result is the same."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from ..data.errors import InputError
from .candidate import Candidate
from .task import Scorable

_CLUSTER_ATTEMPTS, _JOBS_PER_THREAD = 3, 8
CONNECT_SECONDS, WORKER_SECONDS = 4, 60


class ScoringBackend(Protocol):
    #: This many teams at a time keep it busy. A search notices a stop between such batches.
    batch_size: int

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[np.ndarray]:
        """Each candidate's row of ``Scorable.terms``, whole."""


#: Given the backend that would be used, returns the one to use. Tests and benchmarks wrap or replace it.
BackendWrapper = Callable[[ScoringBackend], ScoringBackend]


def _jobs(candidates: Sequence[Candidate], scorable: Scorable) -> list[Sequence[Candidate]]:
    size = scorable.teams_per_job
    return [candidates[start : start + size] for start in range(0, len(candidates), size)]


class ThreadBackend:
    def __init__(self, scorable: Scorable, executor: Executor, threads: int) -> None:
        self._scorable, self._executor, self._threads = scorable, executor, threads
        self.batch_size = _JOBS_PER_THREAD * threads * scorable.teams_per_job

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[np.ndarray]:
        # Teams are the unit of work. When there are too few to keep every thread busy, each is cut up too.
        parts, jobs = 1, _jobs(candidates, self._scorable)
        while parts < self._threads and parts * len(candidates) < 2 * self._threads:
            parts *= 2
        # Part by part, so that threads start on different teams, which need different pairs' edges.
        futures = [
            [self._executor.submit(self._scorable.terms, job, images, part, parts) for job in jobs]
            for part in range(parts)
        ]
        # Waiting for the last one first spares this thread from being woken for each.
        results = [[future.result() for future in reversed(of_part)] for of_part in reversed(futures)]
        return list(np.fmax.reduce([np.concatenate(of_part[::-1]) for of_part in results])) if jobs else []


def _whole_terms(scorable: Scorable, job: Sequence[Candidate], images: np.ndarray) -> np.ndarray:
    return scorable.terms(job, images, 0, 1)


class DaskBackend:
    """Sends the models' outputs to the workers once, and again only if every copy is lost."""

    def __init__(self, scorable: Scorable, client: Any) -> None:
        self._scorable, self._client = scorable, client
        self._sent = self._send()
        self.batch_size: int = _JOBS_PER_THREAD * sum(client.nthreads().values()) * scorable.teams_per_job

    def _send(self) -> Any:
        wait_for_worker(self._client)
        return self._client.scatter([self._scorable], broadcast=True, hash=False)[0]

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[np.ndarray]:
        from distributed import KilledWorker

        for _ in range(_CLUSTER_ATTEMPTS):
            try:
                if self._sent.status != "finished":
                    self._sent = self._send()
                jobs = _jobs(candidates, self._scorable)
                futures = [
                    self._client.submit(_whole_terms, self._sent, job, images, pure=False) for job in jobs
                ]
                return [row for rows in self._client.gather(futures) for row in rows]
            except (CancelledError, KilledWorker, OSError, ImportError) as error:
                cause = error
        raise InputError(
            f"The cluster failed {_CLUSTER_ATTEMPTS} times ({cause!r}). Check that its workers have enough "
            "memory and the same version of heterobust-select, then run the command again to resume."
        )


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at ``address``, which has at least one worker."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            '--scheduler needs dask.distributed. In a clone of the project, run: pip install ".[cluster]"'
        ) from error
    if not address.strip():
        raise InputError("--scheduler is empty. Give an address such as tcp://HOST:8786.")
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"No dask scheduler answers at {address} ({error}). Check the address, start one with "
            "`dask scheduler`, or leave out --scheduler to work on this machine."
        ) from error
    with client:
        wait_for_worker(client)
        yield client


def wait_for_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError as error:
        address = client.scheduler.address
        raise InputError(
            f"The scheduler at {address} has had no worker for {WORKER_SECONDS} s. "
            f"Start one with: dask worker {address}"
        ) from error
