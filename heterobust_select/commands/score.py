"""``select-team score``."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ..report.text import console
from . import options as o
from .console import JsonOption, MetricOption, PoolOption, print_json, progress, split_names


def command(
    pool: PoolOption,
    team: Annotated[str, typer.Option(metavar="A,B,C|team.json", help="Models by name, or a team file.")],
    fusion: o.Fusion = None,
    iou: o.Iou = None,
    quorum: o.Quorum = 1,
    floors: o.Floors = None,
    weights: Annotated[
        str | None, typer.Option(metavar="W,W,W", help="In the order of --team. 0 removes a member.")
    ] = None,
    calibrate: Annotated[
        bool | None,
        typer.Option(
            "--calibrate/--no-calibrate", help="Calibrate, in-sample. Default: only as a team file says."
        ),
    ] = None,
    metric: MetricOption = None,
    max_dets: o.MaxDets = 100,
    classes: o.Classes = None,
    condition: o.Condition = "clean",
    only: Annotated[
        Path | None, typer.Option(metavar="IDS", help="Score on the images in this file: one id to a line.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the output as COCO results.")
    ] = None,
    official: Annotated[bool, typer.Option("--official", help="Add pycocotools' 12 figures.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Score one team, or one model."""
    arguments = dict(locals())
    from ..formats.metadata import read_ids
    from ..formats.writers import write_coco_results
    from ..fusion.team import Team
    from ..pool.stored import StoredPool
    from ..report.summaries import show_score
    from ..search.one_team import official_figures, score_team

    opened = StoredPool.open(pool)
    settings, names = o.settings_from(arguments, opened), split_names([team], opened.models)
    is_file = not set(names) <= set(opened.models) and (team.endswith(".json") or os.path.isfile(team))
    with progress() as shown:
        shown.start("Scoring")
        scored = score_team(
            opened,
            Team.load(team) if is_file else names,
            settings,
            None if weights is None else o.numbers(weights, "--weights"),
            None if only is None else read_ids(only),
        )
        summary, truth = scored.summary, opened.truth
        if official:
            shown.start("Running pycocotools")
            summary["official"] = official_figures(scored)
        if save is not None:
            ids = dict(zip(truth.class_names, truth.class_ids.tolist(), strict=True))
            write_coco_results(save, scored.output, ids)
        for text in summary["warnings"]:
            shown.notice(text)
    if as_json:
        print_json(summary)
    else:
        show_score(console(), summary)
