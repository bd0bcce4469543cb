"""``select-team prune``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..data.options import OPTIONS, PRUNE_BUDGET, PRUNE_TOLERANCE
from ..report.text import console
from .console import JsonOption, PoolOption, print_json, progress
from .options import Out, as_keywords, with_flags

_MAIN_JOB_ONLY = (
    "cascade",
    "min_size",
    "search",
    "tune",
    "paper",
    "refit",
    "robust",
    "min_score",
    "focal_weights",
)


@with_flags([name for name in OPTIONS if name not in _MAIN_JOB_ONLY], budget=PRUNE_BUDGET)
def command(
    pool: PoolOption,
    tolerance: Annotated[
        float, typer.Option(metavar="POINTS", help="How much mAP may be lost against the best team.")
    ] = PRUNE_TOLERANCE,
    to: Annotated[
        str | None, typer.Option(metavar="POOL", help="Write the kept models to this new pool.")
    ] = None,
    out: Out = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Say which models can be retired, and why. The pool is never changed."""
    from ..api.prune import prune_pool
    from ..files.writing import prepare_folder
    from ..pool.location import refuse_existing_pool
    from ..pool.stored import stored_pool
    from ..report.terminal import show_pruning

    opened = stored_pool(pool)
    if to is not None:
        refuse_existing_pool(to)
    folder = prepare_folder(out or Path("reports", opened.name))
    with progress() as shown:
        result = prune_pool(opened, tolerance=tolerance, progress=shown, **as_keywords(options, opened))
        shown.start("Writing the report")
        result.write_report(folder)
        if to is not None:
            shown.notice(f"The kept models are now pool {stored_pool(result.save(to)).argument}.")
        for text in result.details.warnings if as_json else ():
            shown.notice(text)
    if as_json:
        print_json(result.details)
    else:
        show_pruning(console(), result.details, folder)
