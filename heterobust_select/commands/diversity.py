"""``select-team diversity``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..report.text import console
from .console import JsonOption, print_json, progress
from .options import Top, as_keywords, with_flags


@with_flags(
    [
        "min_size",
        "max_size",
        "min_score",
        "focal_weights",
        "metric",
        "exclude",
        "classes",
        "condition",
        "seed",
        "jobs",
    ]
)
def command(
    pool: Annotated[str | None, typer.Option(help="A pool's name, or its path (with a slash).")] = None,
    oracle: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Instead of a pool: one 0/1 column per classifier, 1 where right."
        ),
    ] = None,
    calibrate: Annotated[
        bool, typer.Option("--calibrate/--no-calibrate", help="Compare --min-score with calibrated scores.")
    ] = True,
    top: Top = 5,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Measure how differently models fail. Nothing is fused."""
    from ..api.diversity import measure_diversity
    from ..pool.stored import stored_pool
    from ..report.diversity import show_diversity

    opened = None if pool is None else stored_pool(pool)
    with progress() as shown:
        result = measure_diversity(
            opened, oracle=oracle, calibrate=calibrate, progress=shown, **as_keywords(options, opened)
        ).details
        for text in result.warnings:
            shown.notice(text)
    if as_json:
        print_json(result)
    else:
        show_diversity(console(), result, top)
