"""Showing progress and notices on stderr, in a terminal or a notebook."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars

from ..data.errors import InputError, warn
from ..data.progress import Progress
from .text import console, say


class _OnStderr(Progress):
    def __init__(self, bars: Bars, name_stages: bool) -> None:
        self._bars, self._name_stages = bars, name_stages
        self._task: TaskID | None = None

    def notice(self, text: str) -> None:
        say(self._bars.console, f"Note: {text}", "yellow")

    status = notice

    def start(self, stage: str, total: int | None = None) -> None:
        if self._name_stages and self._bars.disable:
            say(self._bars.console, f"{stage}...", "dim")
        if self._task is not None:
            self._bars.remove_task(self._task)
        self._task = self._bars.add_task(stage, total=total)

    def advance(self, steps: int = 1) -> None:
        if self._task is not None:
            self._bars.advance(self._task, steps)


class _AsWarnings(Progress):
    def notice(self, text: str) -> None:
        warn(text)


@contextmanager
def on_stderr(name_stages: bool = False) -> Iterator[Progress]:
    """A bar on a terminal, and notices wherever stderr goes. Says when kernels are compiled.

    With ``name_stages``, each stage gets a line where no bar can be drawn, as in a notebook.
    """
    from numba.core import event

    errors = console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    bars = Bars(
        *columns,
        TimeElapsedColumn(),
        console=errors,
        transient=True,
        redirect_stdout=False,
        disable=not errors.is_terminal,
    )

    class CompileNotice(event.Listener):
        said = False

        def on_start(self, _event: Any) -> None:
            if not self.said:
                self.said = True
                say(errors, "Compiling the numba kernels. They are cached for later runs.", "dim")

        def on_end(self, _event: Any) -> None:
            pass

    with bars, event.install_listener("numba:compile", CompileNotice()):
        yield _OnStderr(bars, name_stages)


@contextmanager
def reporting(progress: bool | Progress) -> Iterator[Progress]:
    """What the ``progress`` keyword of a public function asks for. Under False, notices are warnings."""
    if isinstance(progress, Progress):
        yield progress
    elif progress not in (True, False):
        raise InputError(f"progress is {progress!r}. It must be True or False.")
    elif progress:
        with on_stderr(name_stages=True) as shown:
            yield shown
    else:
        yield _AsWarnings()
