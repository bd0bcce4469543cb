"""The summary of an import, from which ``import --json`` is written."""

from collections.abc import Mapping

import msgspec

from ..data.display import number, summary_html
from ..files.notes import Notes
from ..pool.stored import StoredPool
from ..tasks import TASKS, TaskName

#: A summary names this many of the things that were skipped for one reason.
_MOST_NAMES = 20


class Skipped(msgspec.Struct, frozen=True):
    """Files, columns or lines of an input that were not used. ``names`` are the first of ``count``."""

    reason: str
    count: int
    names: list[str]

    def __str__(self) -> str:
        rest = f" and {self.count - len(self.names):,} more" if self.count > len(self.names) else ""
        return f"{self.reason}: {', '.join(self.names)}{rest}"


class ImportedTruth(msgspec.Struct, frozen=True, kw_only=True):
    """``used`` says which columns, fields or files gave what."""

    used: dict[str, str]
    skipped: list[Skipped]


class ImportedModel(msgspec.Struct, frozen=True, kw_only=True):
    """``images`` counts those with truth that it covers. ``read_as`` says in words how it was read.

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
        headers = [
            "Model",
            task.predictions.capitalize(),
            "Images",
            task.value_heading.format(metric=self.metric),
        ]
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
        record, notes = pool.predictions_record(name, condition), models.get(name, Notes())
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
