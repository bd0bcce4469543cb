"""The threads that run kernels, and sharing one job's parts among those that are idle."""

import ctypes
import gc
import platform
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from . import before_large_jobs
from .compiling import forget_scratch

T = TypeVar("T")
R = TypeVar("R")

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None

_local = threading.local()


class Workers(ThreadPoolExecutor):
    """A thread pool whose jobs may call ``in_parallel``.

    Args:
        large_jobs: If memory is short, how many jobs of one ``map`` may run at a time. The other threads
            still help with their parts, and take what is handed to ``submit``.
    """

    def __init__(self, threads: int, large_jobs: int | None = None) -> None:
        super().__init__(threads, initializer=self._enrol)
        if large_jobs is not None:
            for prepare in before_large_jobs:
                prepare()
        self.threads, self._large_jobs = threads, large_jobs

    def _enrol(self) -> None:
        _local.workers = self

    def map(self, fn: Callable[..., R], *iterables: Iterable[Any], **options: Any) -> Iterator[R]:
        if self._large_jobs is None:
            return super().map(fn, *iterables, **options)
        forget_scratch()
        gc.collect()
        return_free_memory()
        return self._few_at_a_time([partial(fn, *items) for items in zip(*iterables, strict=False)])

    def _few_at_a_time(self, jobs: list[Callable[[], R]]) -> Iterator[R]:
        results, waiting = _queue([partial(_then_return_memory, job) for job in jobs])
        try:
            for _ in range(self._large_jobs or 1):
                self.submit(_work_off, waiting)
            for result in results:
                yield result.result()
        finally:
            waiting.clear()


def return_free_memory() -> None:
    """Hand freed memory back to the system, which glibc seldom does unasked."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def _then_return_memory(job: Callable[[], R]) -> R:
    try:
        return job()
    finally:
        return_free_memory()


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """``map``. Within a job of ``Workers``, their idle threads help.

    The caller does every part that nobody has begun, so it never waits for a thread to become free.
    """
    workers = getattr(_local, "workers", None)
    if workers is None:
        return [work(item) for item in items]
    results, waiting = _queue([partial(work, item) for item in items])
    for _ in range(min(len(results), workers.threads) - 1):
        workers.submit(_work_off, waiting)
    _work_off(waiting)
    return [result.result() for result in results]


def _queue(jobs: list[Callable[[], R]]) -> tuple[list[Future[R]], deque[tuple[Future[R], Callable[[], R]]]]:
    results: list[Future[R]] = [Future() for _ in jobs]
    return results, deque(zip(results, jobs, strict=True))


def _work_off(waiting: deque[tuple[Future[R], Callable[[], R]]]) -> None:
    while True:
        try:
            result, job = waiting.popleft()
        except IndexError:
            return
        try:
            result.set_result(job())
        except BaseException as error:
            result.set_exception(error)
