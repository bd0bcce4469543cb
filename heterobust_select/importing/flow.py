"""One import into a pool, whatever its task, and its summary, from which ``import --json`` is written.

If anything is refused, the pool stays as it was.
"""

import os
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from ..data.display import number, summary_html
from ..data.errors import InputError, some
from ..data.progress import Progress
from ..files.notes import Notes
from ..pool.health import Problem, health_of, merged
from ..pool.location import PoolName, existing_folder
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from ..pool.writing import Change, changing
from ..tasks import TASKS, TaskName
from .importer import ImportOptions, importer_for

#: A summary names this many of the things that were skipped for one reason.
_MOST_NAMES = 20
#: The unit in which ``run`` times models.
MILLISECONDS = "ms"
_GROUPS_NOT_KEPT = (
    "A pool keeps no groups. To hold out whole groups, give the search the table in --groups, with the same "
    "image= and group= in its --columns."
)


class Skipped(msgspec.Struct, frozen=True):
    """Files, columns or lines of an input that were not used. ``names`` are the first of ``count``."""

    reason: str
    count: int
    names: list[str]

    def __str__(self) -> str:
        rest = f" and {self.count - len(self.names):,} more" if self.count > len(self.names) else ""
        return f"{self.reason}: {', '.join(self.names)}{rest}"


class ImportedTruth(msgspec.Struct, frozen=True, kw_only=True):
    """How the truth was read. ``used`` says which columns, fields or files gave what."""

    used: dict[str, str]
    skipped: list[Skipped]


class ImportedModel(msgspec.Struct, frozen=True, kw_only=True):
    """One imported model. ``images`` counts those with truth that it covers, and ``read_as`` is in words.

    ``value`` is the mAP or the accuracy. A classifier has no ``map``, and its ``detections`` count its rows.
    """

    name: str
    detections: int
    images: int
    value: float | None
    map: float | None
    cost: float | None
    read_as: str
    used: dict[str, str]
    skipped: list[Skipped]


class Imported(msgspec.Struct, frozen=True, kw_only=True):
    """The pool's truth, and the models that were imported. New truth or costs alone concern every model."""

    pool: str
    task: TaskName
    metric: str
    condition: str
    images: int
    objects: int
    classes: int
    models: list[ImportedModel]
    truth: ImportedTruth | None
    notices: list[str]

    def lines(self) -> list[str]:
        """How each input was read, what was used and what was skipped, once for all inputs that agree."""
        inputs: list[tuple[str, ImportedTruth | ImportedModel]] = [(m.name, m) for m in self.models]
        said: dict[str, list[str]] = {}
        for name, read in ([("The truth", self.truth)] if self.truth else []) + inputs:
            texts = [f"read as {read.read_as}"] if isinstance(read, ImportedModel) else []
            if read.used:
                texts.append("used " + "; ".join(f"{role}: {what}" for role, what in read.used.items()))
            for text in (*texts, *(f"skipped {skipped}" for skipped in read.skipped)):
                said.setdefault(text, []).append(name)
        return [f"{', '.join(names)}: {text}." for text, names in said.items()]

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headers and rows, as text."""
        task = TASKS[self.task]
        value = task.value_heading.format(metric=self.metric)
        headers = ["Model", task.predictions.capitalize(), "Images", value]
        rows = [[m.name, f"{m.detections:,}", f"{m.images:,}", number(m.value)] for m in self.models]
        if not task.has_objects:  # It has one prediction for each image.
            for row in (headers, *rows):
                del row[1]
        return headers, rows

    def contents(self) -> str:
        return TASKS[self.task].contents(self.images, self.objects, self.classes)

    def _repr_html_(self) -> str:
        lines = [f"The truth has {self.contents()}.", *self.lines()]
        return summary_html(f"Imported into pool {self.pool}", lines, *self.table())


def _skipped(notes: Notes) -> list[Skipped]:
    return [Skipped(reason, len(names), names[:_MOST_NAMES]) for reason, names in notes.skipped.items()]


def summarize(
    pool: StoredPool, condition: str, truth: Notes | None, models: Mapping[str, Notes], notices: list[str]
) -> Imported:
    """``truth`` and ``models`` hold the readers' notes on what was imported just now."""

    def model(name: str) -> ImportedModel:
        record = pool.predictions_record(name, condition)
        notes = models.get(name, Notes())
        return ImportedModel(
            name=name,
            detections=record.rows,
            images=0 if pool.damage(name, condition) else int(pool.covered([name], [condition]).sum()),
            value=record.value,
            map=record.map,
            cost=pool.record(name).cost,
            read_as=pool.task.load("importer").describe(record),
            used=notes.used,
            skipped=_skipped(notes),
        )

    return Imported(
        pool=pool.name,
        task=pool.task.name,
        metric=pool.truth.metric,
        condition=condition,
        images=len(pool.truth.image_ids),
        objects=len(pool.truth),
        classes=len(pool.truth.class_names),
        models=[model(name) for name in sorted(models) or pool.models_under(condition)],
        truth=ImportedTruth(used=truth.used, skipped=_skipped(truth)) if truth else None,
        notices=notices,
    )


def start_pool(
    pool: PoolName, truth: Any, task: str | None, options: ImportOptions, progress: Progress
) -> None:
    """Give a pool its truth and no models. Whatever it held is dropped."""
    importer = importer_for(task, truth, None, options.columns)(options)
    new = importer.read_truth(truth)
    importer.roles.refuse_unused()
    with changing(pool) as change:
        change.clear()
        change.set_truth(new.truth, new.source, notices=new.notes.notices)
    for line in summarize(change.pool, CLEAN, new.notes, {}, []).lines():
        progress.status(line)
    for notice in (*new.notes.notices, *_health_notices(change.pool, [], CLEAN, new_truth=True, misread=())):
        progress.notice(notice)


def import_into(
    pool: PoolName, truth: Any, models: Any, task: str | None, options: ImportOptions, progress: Progress
) -> Imported:
    before = StoredPool.open(pool) if existing_folder(pool) else None
    has_no_models = isinstance(models, list | tuple | dict) and not models
    if before and has_no_models and truth is None and options.costs is None and options.cost_unit is None:
        raise InputError("There is nothing to import. Give --truth, the models' files, or --costs.")
    importer = importer_for(task, truth, before, options.columns)(options, models)
    if before is None and truth is None and (truth := importer.truth_among_inputs()) is None:
        raise Change.no_pool(os.fspath(pool))
    importer.check(os.fspath(pool), before, has_truth=truth is not None)

    progress.start("Reading", len(importer.inputs) + 1)
    new = None if truth is None else importer.read_truth(truth)
    notes: dict[str, Notes] = {}
    problems: list[Problem] = []
    misread: list[str] = []
    with changing(pool) as change:
        if new:
            change.set_truth(new.truth, new.source, notices=new.notes.notices)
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
        importer.roles.refuse_unused()

        costs, notices = importer.costs_of(change.pool.models)
        notices += [_GROUPS_NOT_KEPT] if importer.roles.has("group") else []
        notices += new.notes.notices if new else []
        notices += [notice.text for notice in merged(problems)]
        notices += store_costs(change, costs, options.cost_unit)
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
