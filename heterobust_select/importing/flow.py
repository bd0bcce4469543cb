"""One import into a pool, whatever its task. If anything is refused, the pool stays as it was."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from ..data.errors import InputError, some
from ..data.progress import Progress
from ..files.arguments import as_costs, is_table
from ..files.frames import as_input, location_of
from ..files.notes import Notes
from ..pool.health import Problem, health_of, merged
from ..pool.location import PoolName, existing_folder
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from ..pool.writing import Change, changing
from .importer import ImportOptions, importer_for
from .summary import Imported, summarize

#: The unit in which ``run`` times models.
MILLISECONDS = "ms"


def import_into(
    pool: PoolName,
    truth: Any,
    models: Any,
    task: str | None,
    options: ImportOptions,
    progress: Progress,
    start_again: bool = False,
) -> Imported:
    """``start_again`` drops whatever the pool holds."""
    before = StoredPool.open(pool) if existing_folder(pool) and not start_again else None
    importer = importer_for(task, truth, before)(options, models)
    if (
        before
        and not importer.inputs
        and truth is None
        and options.costs is None
        and options.cost_unit is None
    ):
        raise InputError("There is nothing to import. Give --truth, the models' files, or --costs.")
    if before is None and truth is None and (truth := importer.truth_among_inputs()) is None:
        raise Change.no_pool(os.fspath(pool))
    importer.check(before, has_truth=truth is not None)
    costs = as_costs(options.costs)

    progress.start("Reading", len(importer.inputs) + 1)
    new = None if truth is None else importer.read_truth(truth)
    notes: dict[str, Notes] = {}
    problems: list[Problem] = []
    misread: list[str] = []
    with changing(pool) as change:
        if start_again:
            change.clear()
        if new:
            change.set_truth(new.truth, new.source)
        for read in importer.read_models(change, progress):
            name = read.predictions.model
            if name in notes:
                raise InputError(
                    f"Two inputs hold a model named '{name}'. Rename one, with NAME=PATH or in its file."
                )
            change.add(read.predictions, overwrite=options.replace or read.replaces)
            notes[name] = read.notes
            problems += read.problems
            misread += [name] if read.misread else []

        notices: list[str] = []
        if costs is not None:
            costs, notices = costs_of_models(costs, options.costs, set(change.pool.models))
        notices += new.notes.notices if new else []
        notices += [notice.text for notice in merged(problems)]
        notices += store_costs(change, costs or {}, options.cost_unit)
        notices += _health_notices(change.pool, list(notes), options.condition, bool(new), misread)
        result = summarize(change.pool, options.condition, new.notes if new else None, notes, notices)
    for notice in notices:
        progress.notice(notice)
    return result


def _health_notices(
    pool: StoredPool, added: list[str], condition: str, new_truth: bool, misread: Collection[str]
) -> list[str]:
    """About the added models, and about the earlier ones that a new truth does not fit."""
    health = health_of(pool)
    notices = health.notices(added, condition, misread)
    if added and condition == CLEAN:
        notices += health.copies()
    if new_truth:
        notices += health.after_new_truth([name for name in pool.models_under(CLEAN) if name not in added])
    return [notice.text for notice in notices]


def costs_of_models(
    costs: Mapping[str, float], given: Any, models: set[str]
) -> tuple[dict[str, float], list[str]]:
    """Those of the costs that are for these models, and notices. ``given`` is what they were read from."""
    location = location_of(as_input(given, "costs")) if is_table(given) else "costs"
    if not costs.keys() & models:
        raise InputError(
            f"{location} names none of the pool's models ({some(sorted(models)) or 'it has none'}). "
            f"It names: {some(costs) or 'nothing'}. Use the names that the models were imported under."
        )
    others = sorted(costs.keys() - models)
    notices = [f"{location} has costs for models that the pool lacks: {some(others)}."] if others else []
    return {name: cost for name, cost in costs.items() if name in models}, notices


def store_costs(change: Change, costs: Mapping[str, float], unit: str | None) -> list[str]:
    """Store imported costs, and return notices. Without ``unit``, the pool keeps its own."""
    before = change.pool
    earlier = {name: before.record(name).cost for name in before.models}
    kept = [name for name, cost in earlier.items() if cost is not None and name not in costs]
    change.set_costs(costs)
    if unit is not None:
        change.set_cost_unit(unit)
    if not before.cost_unit:
        return []
    if unit is None and any(earlier[name] not in (None, cost) for name, cost in costs.items()):
        return [
            f"The new costs are taken to be in {before.cost_unit}, like the old. --cost-unit changes that."
        ]
    if unit and unit != before.cost_unit and kept:
        return [
            f"The costs of {some(kept)} were in {before.cost_unit}. They now count as {unit}, unconverted."
        ]
    return []


def record_milliseconds(change: Change, timed: str) -> list[str]:
    """Record the unit of the cost that ``run`` measured, unless other models' costs have another."""
    pool = change.pool
    others = [name for name in pool.models if name != timed and pool.record(name).cost is not None]
    if pool.cost_unit in (None, MILLISECONDS) or not others:
        change.set_cost_unit(MILLISECONDS)
        return []
    return [
        f"The cost of {timed} is in {MILLISECONDS}, but the pool's costs are in {pool.cost_unit}. Give it in "
        f"that unit with: select-team import --pool {pool.argument} --costs FILE"
    ]
