"""``select-team score``."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from ..report.text import console
from .console import JsonOption, PoolOption, print_json, progress, split_names
from .options import as_keywords, numbers, with_flags


@with_flags(["fusion", "iou", "quorum", "floors", "metric", "max_dets", "classes", "condition"], quorum=None)
def command(
    pool: PoolOption,
    team: Annotated[str, typer.Option(metavar="A,B,C|team.json", help="Models by name, or a team file.")],
    weights: Annotated[
        str | None, typer.Option(metavar="W,W,W", help="In the order of --team. 0 removes a member.")
    ] = None,
    calibrate: Annotated[
        bool | None,
        typer.Option(
            "--calibrate/--no-calibrate", help="Calibrate, in-sample. Default: only as a team file says."
        ),
    ] = None,
    only: Annotated[
        Path | None, typer.Option(metavar="IDS", help="Score on the images in this file: one id to a line.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the output as COCO results.")
    ] = None,
    official: Annotated[bool, typer.Option("--official", help="Add pycocotools' 12 figures.")] = False,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Score one team, or one model."""
    from ..api.score import score_team
    from ..pool.stored import stored_pool
    from ..report.scores import show_score

    opened = stored_pool(pool)
    names = split_names([team], opened.models)
    is_file = not set(names) <= set(opened.models) and (team.endswith(".json") or os.path.isfile(team))
    with progress() as shown:
        score = score_team(
            opened,
            Path(team) if is_file else names,
            weights=None if weights is None else numbers(weights, "--weights"),
            calibrate=calibrate,
            only=only,
            official=official,
            save=save,
            progress=shown,
            **as_keywords(options, opened),
        )
        for text in score.warnings:
            shown.notice(text)
    if as_json:
        print_json(score)
    else:
        show_score(console(), score)
