"""Scoring candidates, on this machine's threads or on a dask cluster. The result is the same."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..data.errors import InputError
from .candidate import Candidate
from .task import Scorable, Task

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
        jobs = _jobs(candidates, self._scorable)
        parts = 1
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
    """Scores on a cluster. It sends the models' outputs once, and again only if every copy is lost."""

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


class Score(NamedTuple):
    """A team's two figures. Higher is better in both."""

    search: float  # what teams are searched and chosen by
    metric: float  # what the user asked for


@dataclass(frozen=True)
class TeamScorer:
    """Scores any candidate, and takes its conditions together.

    Attributes:
        backend: Scores the teams that a fixed rule fuses.
        executor: This machine's threads, for work that never goes to a cluster.
        robust: ``worst`` to rank a team by its worst condition. Otherwise conditions are averaged.
    """

    task: Task
    backend: ScoringBackend
    executor: Executor
    robust: str | None

    def scores(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[Score]:
        """On the images of a mask."""
        for_backend = [c.is_fused and not (c.learned or c.first_stage) for c in candidates]
        fused = iter(self._means(self.backend.terms(list(compress(candidates, for_backend)), images)))
        others = [
            candidate for candidate, was_sent in zip(candidates, for_backend, strict=True) if not was_sent
        ]
        terms = self.executor.map(partial(self.task.terms, images=images), others) if others else ()
        own = (self._means([row])[0] for row in terms)
        return [next(fused if was_sent else own) for was_sent in for_backend]

    def values(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[float]:
        """The search scores alone."""
        return [score.search for score in self.scores(candidates, images)]

    def _means(self, terms: list[np.ndarray]) -> list[Score]:
        if not terms:
            return []
        by_condition = np.moveaxis(np.nanmean(terms, axis=-1), -1, 0)
        return [Score(*pair) for pair in self.over_conditions(by_condition).tolist()]

    def over_conditions(self, values: np.ndarray) -> np.ndarray:
        """Reduce the first axis, which has one entry per condition."""
        return values.min(axis=0) if self.robust == "worst" else values.mean(axis=0)
