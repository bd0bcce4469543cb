"""Ending a search early, so that it reports the best so far."""

import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import TypeVar

T = TypeVar("T")


class Stop:
    """``reason`` becomes ``timeout`` or ``interrupt`` once a search has been told to stop."""

    def __init__(self, timeout: float | None) -> None:
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._interrupted = False
        self.reason: str | None = None

    def due(self) -> bool:
        """Ask only when there is work left to skip, since a yes is reported as an early stop."""
        if self._interrupted:
            self.reason = "interrupt"
        elif self._deadline is not None and time.monotonic() >= self._deadline:
            self.reason = "timeout"
        return self.reason is not None

    def until_due(self, items: Iterable[T]) -> Iterator[T]:
        """The items, for as long as the search may go on."""
        return takewhile(lambda _: not self.due(), items)

    @contextmanager
    def on_interrupt(self) -> Iterator[None]:
        """Within the block, a first Ctrl-C asks to stop, and a second one raises as usual."""
        ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not ours or threading.current_thread() is not threading.main_thread():
            yield
            return

        def handle(*_: object) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
