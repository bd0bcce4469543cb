"""Where teams are scored: on this machine's threads, or on a dask cluster. The result is the same."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Executor
from typing import Any, Protocol

import numpy as np

from ..data.errors import InputError
from .candidate import Candidate
from .cluster import wait_for_worker
from .task import Scorable

_CLUSTER_ATTEMPTS = 3


class ScoringBackend(Protocol):
    #: How many teams it scores at the same time.
    threads: int

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[np.ndarray]:
        """Each candidate's ``Scorable.terms``, whole."""


#: Given the backend that would be used, returns the one to use. Tests and benchmarks wrap or replace it.
BackendWrapper = Callable[[ScoringBackend], ScoringBackend]


class ThreadBackend:
    def __init__(self, scorable: Scorable, executor: Executor, threads: int) -> None:
        self._scorable, self._executor, self.threads = scorable, executor, threads

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[np.ndarray]:
        # Teams are the unit of work. When there are too few to keep every thread busy, each is cut up too.
        parts = 1 if len(candidates) >= 2 * self.threads else self.threads
        futures = [
            [self._executor.submit(self._scorable.terms, team, images, part, parts) for part in range(parts)]
            for team in candidates
        ]
        return [np.fmax.reduce([future.result() for future in of_team]) for of_team in futures]


def _whole_terms(scorable: Scorable, candidate: Candidate, images: np.ndarray) -> np.ndarray:
    return scorable.terms(candidate, images, 0, 1)


class DaskBackend:
    """Sends the boxes to the workers once, and again only if every copy is lost."""

    def __init__(self, scorable: Scorable, client: Any) -> None:
        self._scorable, self._client = scorable, client
        self._sent = self._send()
        self.threads: int = sum(client.nthreads().values())

    def _send(self) -> Any:
        wait_for_worker(self._client)
        return self._client.scatter([self._scorable], broadcast=True, hash=False)[0]

    def terms(self, candidates: Sequence[Candidate], images: np.ndarray) -> list[np.ndarray]:
        from distributed import KilledWorker

        for _ in range(_CLUSTER_ATTEMPTS):
            try:
                if self._sent.status != "finished":
                    self._sent = self._send()
                return self._client.gather(
                    [self._client.submit(_whole_terms, self._sent, c, images, pure=False) for c in candidates]
                )
            except (CancelledError, KilledWorker, OSError, ImportError) as error:
                cause = error
        raise InputError(
            f"The cluster failed {_CLUSTER_ATTEMPTS} times ({cause!r}). Check that its workers have enough "
            "memory and the same version of heterobust-select, then run the command again to resume."
        )
