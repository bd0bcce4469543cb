"""Importing classifiers. Their outputs can be large, so each is stored before the next is read."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..data.errors import InputError, unknown
from ..data.labels import CLASSIFICATION, DETECTION, Labels, PoolTask
from ..data.progress import Progress
from ..formats.class_files import ClassInput, class_inputs
from ..formats.class_labels import RawLabels, build_labels, numbers_of
from ..formats.class_table import RawOutputs, table_outputs
from ..formats.class_truth import is_class_truth, read_raw_labels
from ..formats.notes import Notes
from ..importing.class_inputs import class_source, named_outputs
from ..importing.class_numbering import ClassMatcher
from ..importing.classifiers import ClassifierReader, ReadClassifier
from ..importing.model_names import name_files
from ..importing.predictions import MENTIONED, read_ran_on
from ..pool.health import import_notices
from ..pool.location import PoolName
from ..pool.manifest import CLEAN
from ..pool.problems import Problem, merged
from ..pool.stored import StoredPool
from ..pool.writing import Change, changing
from .costs import Costs, given_costs, store_costs
from .imported import Imported, summarize

_TASKS = (DETECTION, CLASSIFICATION)


def settle_task(task: str | None, truth: object, before: StoredPool | None) -> PoolTask:
    """The kind of pool: as the user says, as the truth shows, or as the pool is."""
    if task not in (None, *_TASKS):
        raise unknown("--task", str(task), _TASKS)
    given = next((name for name in _TASKS if name == task), None)
    if before and given and (before.models or truth is None):
        before.require_task(given, "--task")
    if given is None and truth is not None and is_class_truth(truth):
        return CLASSIFICATION
    return given or (before.task if before and (before.models or truth is None) else DETECTION)


def refuse_box_options(**options: object) -> None:
    """``options`` are true where the user gave them."""
    if given := [f"--{name.replace('_', '-')}" for name, value in options.items() if value]:
        raise InputError(
            f"{', '.join(given)}: this describes boxes, and classifiers give none. Leave it out."
        )


def _inputs_by_name(models: Any) -> dict[str, list[ClassInput]]:
    if isinstance(models, Mapping):
        return {name: class_inputs(given, f"model '{name}'") for name, given in models.items()}
    if hasattr(models, "columns"):  # one column for each model
        return {"model": class_inputs(models, "models")}
    paths = list(models) if isinstance(models, Iterable) and not isinstance(models, str) else [None]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            "models must be a list of paths, or a mapping from each name to a path, table or array."
        )
    return {name: [path] for name, path in name_files(path for path in paths if path).items()}


@dataclass(frozen=True, kw_only=True)
class ClassifierImport:
    """One import into a pool of classifiers. The fields are the options of ``import_files``."""

    target: PoolName
    before: StoredPool | None
    condition: str
    costs: "Costs | None" = None
    cost_unit: str | None = None
    ran_on: Any = None
    overwrite: bool = False
    class_names: Mapping[int, str] | None = None
    form: str | None = None
    numbering: str | None = None
    scale: float | None = None

    def run(self, truth: Any, models: Any, progress: Progress) -> Imported:
        inputs = _inputs_by_name(models)
        if truth is None and self.before is None:
            truth = self._own_truth(inputs)
        if not inputs and (self.ran_on is not None or self.condition != CLEAN):
            raise InputError("--ran-on and --condition describe a model's outputs. Give their files too.")
        progress.start("Reading", len(inputs) + 1)
        given = None if truth is None else class_inputs(truth, "truth", is_truth=True)[0]
        raw = None if given is None else read_raw_labels(given)
        new_truth = None if raw is None else self._labels(raw, with_models=bool(inputs))
        notes: dict[str, Notes] = {}
        problems: list[Problem] = []
        with changing(self.target) as change:
            if new_truth is not None and given is not None:
                change.set_truth(new_truth, class_source([given]))
            labels = change.pool.imported_labels
            ran_on = (
                None
                if isinstance(self.ran_on, str) and self.ran_on == MENTIONED
                else read_ran_on(labels, self.ran_on)
            )
            reader = ClassifierReader(
                ClassMatcher(labels, forced=self.numbering),
                self.condition,
                ran_on if isinstance(ran_on, list) else None,
                self.class_names if inputs else None,
                self.form,
                self.scale,
            )
            for name, outputs, source in self._models(inputs, raw, change, reader, progress):
                if name in notes:
                    raise InputError(
                        f"Two inputs hold a model named '{name}'. Rename one, with NAME=PATH or in its file."
                    )
                read = self._read(change.pool, reader, name, outputs, source)
                change.add(read.outputs, self.overwrite or self._came_with_truth(change.pool, name, source))
                notes[name] = read.notes
                problems += read.problems
            costs, notices = (
                ({}, []) if self.costs is None else given_costs(self.costs, set(change.pool.models))
            )
            notices += store_costs(change, costs, self.cost_unit)
            pool = change.pool
            notices += merged(problems) + import_notices(pool, list(notes), self.condition, raw is not None)
            if raw:
                skipped = raw.notes.skipped.pop("columns", [])
                raw.notes.skip("columns", (heading for heading in skipped if heading not in notes))
            result = summarize(pool, self.condition, raw.notes if raw else None, notes, notices)
        for notice in notices:
            progress.notice(notice)
        return result

    def _read(
        self, pool: StoredPool, reader: ClassifierReader, name: str, raw: RawOutputs, source: str
    ) -> ReadClassifier:
        reader = replace(reader, matcher=replace(reader.matcher, others=pool.other_classes))
        if self.condition == CLEAN or name not in pool.models_under(CLEAN):
            return reader.read(name, raw, source)
        clean = pool.class_reading(name)
        read = reader.like(clean, raw).read(name, raw, source)
        if read.outputs.reading.kind != clean.kind:
            raise InputError(
                f"{raw.location} holds {read.outputs.reading.kind}, but '{name}' gives {clean.kind} on clean "
                "images, and is calibrated on those. Export both in one form."
            )
        return read

    def _own_truth(self, inputs: dict[str, list[ClassInput]]) -> ClassInput:
        """A single table that starts a pool has the true labels beside the models'."""
        given = [one for sources in inputs.values() for one in sources]
        if len(given) == 1 and isinstance(given[0], str) and is_class_truth(given[0]):
            table = read_raw_labels(given[0]).table
            if table and table_outputs(table, lambda _: True, beside_truth=True):
                return given[0]
        raise Change.no_pool(os.fspath(self.target))

    def _labels(self, raw: RawLabels, with_models: bool) -> Labels:
        """With models, ``class_names`` are theirs, and serve only a truth that has bare numbers."""
        is_bare = numbers_of(raw.labels) is not None and not raw.names
        return build_labels(raw, self.class_names if is_bare or not with_models else None)

    def _models(
        self,
        inputs: dict[str, list[ClassInput]],
        truth: RawLabels | None,
        change: Change,
        reader: ClassifierReader,
        progress: Progress,
    ) -> Iterator[tuple[str, RawOutputs, str]]:
        """Each model's name, outputs and source. A new pool without inputs takes those in its truth's
        table."""
        if not inputs and truth and truth.table and not change.pool.models:
            columns = table_outputs(truth.table, reader.is_class, beside_truth=True)
            # A single further column is more often a coarser label than a model.
            for raw in columns if len(columns) > 1 else ():
                yield str(raw.name), raw, change.manifest.truth.source
        for name, sources in inputs.items():
            progress.advance()
            for model, raw in named_outputs(name, sources, reader.is_class):
                yield model, raw, class_source(sources)

    def _came_with_truth(self, pool: StoredPool, name: str, source: str) -> bool:
        """Whether the model was taken from the truth's own file, which is now given again."""
        run = pool.record(name).runs.get(self.condition) if name in pool.models else None
        return run is not None and run.source == source == pool.manifest.truth.source not in (
            "array",
            "DataFrame",
        )
