"""``select-team search``: the main job."""

from pathlib import Path
from typing import Annotated

import typer

from ..report.text import console
from . import options as o
from .console import JsonOption, MetricOption, PoolOption, SchedulerOption, SeedOption, print_json, progress


def command(
    pool: PoolOption,
    min_size: o.MinSize = 2,
    max_size: o.MaxSize = None,
    search: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="optuna (default), exhaustive, greedy, diversity or hierarchical."),
    ] = None,
    budget: o.Budget = 200,
    timeout: o.Timeout = None,
    fusion: o.Fusion = None,
    iou: o.Iou = None,
    quorum: o.Quorum = 1,
    floors: o.Floors = None,
    calibrate: o.Calibrate = None,
    tune: Annotated[
        bool | None,
        typer.Option("--tune/--no-tune", help="Tune the finalists' weights and IoU. Default: yes."),
    ] = None,
    paper: Annotated[
        bool,
        typer.Option("--paper", help="consensus-paper, exhaustive; nothing calibrated, tuned or held out."),
    ] = False,
    metric: MetricOption = None,
    max_dets: o.MaxDets = 100,
    min_score: o.MinScore = 0.2,
    focal_weights: o.FocalWeights = "equal",
    holdout: o.Holdout = None,
    groups: o.Groups = None,
    holdout_ids: o.HoldoutIds = None,
    split_seed: o.SplitSeed = None,
    refit: Annotated[
        bool,
        typer.Option("--refit", help="Afterwards, fit team.json's calibration and threshold on all images."),
    ] = False,
    costs: o.Costs = None,
    max_cost: o.MaxCost = None,
    cost_rule: o.CostRule = "sum",
    require: o.Require = None,
    exclude: o.Exclude = None,
    classes: o.Classes = None,
    condition: o.Condition = "clean",
    robust: Annotated[
        str | None, typer.Option(metavar="worst|mean", help="Rank over all conditions, clean included.")
    ] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The images, for a gallery in report.html.")
    ] = None,
    seed: SeedOption = 0,
    jobs: o.Jobs = None,
    scheduler: SchedulerOption = None,
    top: o.Top = 10,
    out: o.Out = None,
    as_json: JsonOption = False,
) -> None:
    """Rank the teams of a pool, and recommend one. This is the default command."""
    arguments = dict(locals())
    from ..pool.stored import StoredPool
    from ..report.outputs import prepare_folder, write_outputs
    from ..report.terminal import show_selection

    opened = StoredPool.open(pool)
    settings = o.settings_from(arguments, opened)
    from ..search.select import run_search

    folder, photos = prepare_folder(out or Path("reports", opened.name)), None
    with progress() as shown:
        if images is not None:
            from ..report.photos import Photos

            photos = Photos(images, opened.truth, shown)
        result = run_search(opened, settings, folder / "journals", photos.ids if photos else None, shown)
        shown.start("Writing the report")
        write_outputs(result, folder, photos)
        for text in [*result.report["warnings"], result.report["sample_note"]] if as_json else ():
            if text:
                shown.notice(text)
    if as_json:
        print_json(result.report)
    else:
        show_selection(console(), result.report, top, folder)
