"""``select-team diversity``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..data.errors import InputError
from ..report.text import console
from . import options as o
from .console import JsonOption, MetricOption, SeedOption, print_json, progress


def command(
    pool: Annotated[str | None, typer.Option(help="A pool's name, or its path (with a slash).")] = None,
    oracle: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Instead of a pool: one 0/1 column per classifier, 1 where right."
        ),
    ] = None,
    min_size: o.MinSize = 2,
    max_size: o.MaxSize = None,
    min_score: o.MinScore = 0.2,
    calibrate: Annotated[
        bool, typer.Option("--calibrate/--no-calibrate", help="Compare --min-score with calibrated scores.")
    ] = True,
    focal_weights: o.FocalWeights = "equal",
    metric: MetricOption = None,
    exclude: o.Exclude = None,
    classes: o.Classes = None,
    condition: o.Condition = "clean",
    seed: SeedOption = 0,
    jobs: o.Jobs = None,
    top: o.Top = 5,
    as_json: JsonOption = False,
) -> None:
    """Measure how differently models fail. Nothing is fused."""
    arguments = dict(locals())
    if (pool is None) == (oracle is None):
        raise InputError("Give either --pool or --oracle.")
    from ..formats.metadata import read_oracle
    from ..pool.stored import StoredPool
    from ..report.summaries import show_diversity
    from ..search.survey import pool_oracle, survey

    opened = None if pool is None else StoredPool.open(pool)
    settings = o.settings_from(arguments, opened)
    with progress() as shown:
        shown.start("Scoring diversity")
        if opened is not None:
            names, correct, warnings = pool_oracle(opened, settings)
        elif settings.exclude or settings.classes or condition != "clean":
            raise InputError(
                "--exclude, --classes and --condition need --pool. Edit the oracle table instead."
            )
        else:
            (names, correct), warnings = read_oracle(str(oracle)), []
        result: dict[str, Any] = survey(names, correct, settings)
        result["warnings"] += warnings
        for text in result["warnings"]:
            shown.notice(text)
    if as_json:
        print_json(result)
    else:
        show_diversity(console(), result, top)
