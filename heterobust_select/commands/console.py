"""What all commands share: common options, JSON on stdout, and progress and notices on stderr."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars

from ..data.progress import Progress
from ..report.text import console, say

PoolOption = Annotated[str, typer.Option("--pool", help="A pool's name, or its path (with a slash).")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
MetricOption = Annotated[
    str | None, typer.Option(help="coco, ap50, voc07 or voc12. Default: the truth's own kind.")
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds every random choice.")]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread the work over a dask.distributed cluster.")
]


def print_json(document: Any) -> None:
    sys.stdout.write(json.dumps(document, indent=1, allow_nan=False) + "\n")


def split_names(values: Sequence[str] | None, known: Sequence[str] = ()) -> list[str]:
    """The names in repeated or comma-separated options. A known name may itself hold a comma."""
    parts = (part for value in values or () for part in ([value] if value in known else value.split(",")))
    return [part.strip() for part in parts if part.strip()]


class _Terminal(Progress):
    def __init__(self, bars: Bars) -> None:
        self._bars = bars
        self._task: TaskID | None = None

    def notice(self, text: str) -> None:
        say(self._bars.console, f"Note: {text}", "yellow")

    def start(self, stage: str, total: int | None = None) -> None:
        if self._task is not None:
            self._bars.remove_task(self._task)
        self._task = self._bars.add_task(stage, total=total)

    def advance(self, steps: int = 1) -> None:
        if self._task is not None:
            self._bars.advance(self._task, steps)


@contextmanager
def progress() -> Iterator[Progress]:
    """A progress bar on a terminal, and notices wherever stderr goes. Says when kernels are compiled."""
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
        yield _Terminal(bars)
