"""``select-team prune``."""

from pathlib import Path
from typing import Annotated

import typer

from ..data.errors import InputError
from ..report.text import console
from . import options as o
from .console import JsonOption, MetricOption, PoolOption, SchedulerOption, SeedOption, print_json, progress


def command(
    pool: PoolOption,
    max_size: o.MaxSize = None,
    tolerance: Annotated[
        float, typer.Option(metavar="POINTS", help="How much mAP may be lost against the best team.")
    ] = 0.2,
    to: Annotated[
        str | None, typer.Option(metavar="POOL", help="Write the kept models to this new pool.")
    ] = None,
    budget: o.Budget = 3000,
    timeout: o.Timeout = None,
    fusion: o.Fusion = None,
    iou: o.Iou = None,
    floors: o.Floors = None,
    calibrate: o.Calibrate = None,
    metric: MetricOption = None,
    max_dets: o.MaxDets = 100,
    holdout: o.Holdout = None,
    groups: o.Groups = None,
    holdout_ids: o.HoldoutIds = None,
    split_seed: o.SplitSeed = None,
    costs: o.Costs = None,
    max_cost: o.MaxCost = None,
    cost_rule: o.CostRule = "sum",
    require: o.Require = None,
    exclude: o.Exclude = None,
    classes: o.Classes = None,
    condition: o.Condition = "clean",
    seed: SeedOption = 0,
    jobs: o.Jobs = None,
    scheduler: SchedulerOption = None,
    out: o.Out = None,
    as_json: JsonOption = False,
) -> None:
    """Say which models can be retired, and why. The pool is never changed."""
    arguments = dict(locals())
    from ..pool.location import existing_folder
    from ..pool.stored import StoredPool
    from ..pool.writing import changing
    from ..report.outputs import prepare_folder, write_pruning
    from ..report.terminal import show_pruning
    from ..search.prune import prune

    opened = StoredPool.open(pool)
    settings = o.settings_from(arguments, opened)
    if to is not None and existing_folder(to):
        raise InputError(f"--to {to}: that pool exists already. Choose a new name; prune overwrites no pool.")
    folder = prepare_folder(out or Path("reports", opened.name))
    with progress() as shown:
        result = prune(opened, settings, tolerance, shown)
        shown.start("Writing the report")
        write_pruning(result, folder)
        if to is not None:
            with changing(to) as change:
                change.copy(opened, result["keep"])
            shown.notice(f"The kept models are now pool {change.pool.argument}.")
        for text in result["warnings"] if as_json else ():
            shown.notice(text)
    if as_json:
        print_json(result)
    else:
        show_pruning(console(), result, folder)
