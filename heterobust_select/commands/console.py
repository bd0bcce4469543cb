"""What all commands share: common options, JSON on stdout, and progress and notices on stderr."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from ..report.progress import on_stderr as progress
from ..report.text import json_text

__all__ = ["progress"]

PoolOption = Annotated[str, typer.Option("--pool", help="A pool's name, or its path (with a slash).")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
_AP_METRICS = "coco, voc07, voc12, ap50, ap75, ap@0.4 or ap@0.5:0.75:0.05"
_OWN_METRIC = "It changes only what is printed. Default: the truth's own kind."
AttackMetricOption = Annotated[str | None, typer.Option(help=f"An AP metric: {_AP_METRICS}. {_OWN_METRIC}")]
RunMetricOption = Annotated[
    str | None,
    typer.Option(help=f"An AP metric: {_AP_METRICS}. For classifiers, accuracy. {_OWN_METRIC}"),
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds every random choice.")]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread the work over a dask.distributed cluster.")
]


def print_json(document: Any) -> None:
    sys.stdout.write(json_text(document))


def split_names(values: Sequence[str] | None, known: Sequence[str] = ()) -> list[str]:
    """The names in repeated or comma-separated options. A known name may itself hold a comma."""
    parts = (part for value in values or () for part in ([value] if value in known else value.split(",")))
    return [part.strip() for part in parts if part.strip()]
