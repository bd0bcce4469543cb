"""The threads that run kernels, and sharing one job's parts among those that are idle."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_local = threading.local()


class Workers(ThreadPoolExecutor):
    """A thread pool whose jobs may call ``in_parallel``."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads, initializer=self._enrol)
        self.threads = threads

    def _enrol(self) -> None:
        _local.workers = self


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """``map``. Within a job of ``Workers``, their idle threads help.

    The caller does every part that nobody has begun, so it never waits for a thread to become free.
    """
    workers, items = getattr(_local, "workers", None), list(items)
    if workers is None:
        return [work(item) for item in items]
    results: list[Future[R]] = [Future() for _ in items]
    jobs: list[Callable[[], R]] = [partial(work, item) for item in items]
    waiting = deque(zip(results, jobs, strict=True))
    for _ in range(min(len(items), workers.threads) - 1):
        workers.submit(_work_off, waiting)
    _work_off(waiting)
    return [result.result() for result in results]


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
