"""How the library tells its caller what is going on. It never prints."""

from collections import deque


class Progress:
    """Receives a job's notices and steps, and ignores them. The command line's subclass draws on stderr."""

    def notice(self, text: str) -> None:
        """Something the user should know."""

    def status(self, text: str) -> None:
        """Something of interest only to whoever is watching."""

    def start(self, stage: str, total: int | None = None) -> None:
        """A stage begins and the one before it ends. ``total`` is its number of steps, if known."""

    def advance(self, steps: int = 1) -> None:
        """Steps of the current stage are done."""


class DeferredProgress(Progress):
    """A helper thread's progress. Its notices wait until the thread that started it calls ``flush``."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._notices: deque[str] = deque()

    def notice(self, text: str) -> None:
        self._notices.append(text)

    def advance(self, steps: int = 1) -> None:
        self._progress.advance(steps)

    def flush(self) -> None:
        while self._notices:
            self._progress.notice(self._notices.popleft())


SILENT = Progress()
