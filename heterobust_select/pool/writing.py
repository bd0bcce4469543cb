"""Changing a pool. Every change is whole or absent, whenever the process dies.

Under a lock, a change adds its data files, replaces the manifest in one step, and only then deletes
the files that the manifest no longer lists.
"""

import math
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from ..data.errors import InputError, unknown
from ..data.files import cannot_write, write_file
from ..data.labels import CLASSIFICATION, DETECTION, Labels
from ..data.limits import MODELS
from . import tables
from .class_writing import NewOutputs, derive_accuracy, renamed_classes, store_outputs, with_class_names
from .detection_writing import NewPredictions, rescored_detections, store_detections
from .folder import is_pool_file, locked, sweep, sync
from .location import MANIFEST, PoolName, existing_folder, folder_to_write, is_pool
from .manifest import (
    CLASSIFIER_VERSION,
    CLEAN,
    FIRST_VERSION,
    ConditionRecord,
    Manifest,
    ModelRecord,
    TruthRecord,
    read_manifest,
)
from .stored import StoredPool
from .tables import DamagedFileError


def check_name(name: str, kind: str = "model") -> None:
    """Refuse a name that could not be typed again, or shown."""
    if (
        not isinstance(name, str)
        or not name
        or name != name.strip()
        or not name.isprintable()
        or len(name) > 200
    ):
        raise InputError(
            f"{name!r} cannot name a {kind}. Use up to 200 printable characters, without spaces at the ends."
        )


class Change:
    """A change in the making. Nothing is visible to readers until ``changing`` ends."""

    def __init__(self, folder: Path, manifest: Manifest | None, spelling: str, compact: bool = False) -> None:
        self._folder, self._manifest, self._spelling = folder, manifest, spelling
        self._compact = compact
        self._truth: Labels | None = None

    @staticmethod
    def no_pool(spelling: str) -> InputError:
        return InputError(
            f"Pool '{spelling}' does not exist yet. Start it with its truth: "
            f"select-team import --pool {shlex.quote(spelling)} --truth FILE"
        )

    @property
    def manifest(self) -> Manifest:
        if self._manifest is None:
            raise self.no_pool(self._spelling)
        return self._manifest

    @property
    def pool(self) -> StoredPool:
        """The pool with the change so far."""
        return StoredPool(self._folder, self.manifest, self._spelling, self._truth)

    def set_truth(self, truth: Labels, source: str, sample_note: str | None = None) -> None:
        """Set or replace the truth, and derive every model's correctness again."""
        was_voc = self._manifest is not None and self._manifest.truth.metric == "voc07"
        models = self._models_for(truth) if self._manifest else {}
        fields: dict[str, Any] = {"metric": truth.metric} | {
            kind: tables.write_table(self._folder, kind, table)
            for kind, table in tables.truth_tables(truth).items()
        }
        self._truth = truth
        self._manifest = Manifest(
            format_version=CLASSIFIER_VERSION if truth.task == CLASSIFICATION else FIRST_VERSION,
            truth=TruthRecord(source=source, **fields),
            models=models,
            conditions=self._manifest.conditions if self._manifest else {},
            sample_note=sample_note,
            cost_unit=self._manifest.cost_unit if self._manifest else UNSET,
        )
        pool = self.pool
        for name, model in models.items():
            runs = {}
            for condition, run in model.runs.items():
                if pool.damage(name, condition):
                    runs[condition] = replace(run, derived=None)
                elif run.classifier:
                    outputs = pool.outputs(name, condition, probabilities=False)
                    runs[condition] = replace(
                        run, derived=derive_accuracy(self._folder, outputs, pool.labels)
                    )
                else:
                    runs[condition] = rescored_detections(pool, name, condition, was_voc)
            self._put(name, replace(model, runs=runs))

    def _models_for(self, truth: Labels) -> dict[str, ModelRecord]:
        """The pool's models, with their classes as a new truth calls them."""
        pool, names = self.pool, {}
        if pool.models:
            pool.require_task(truth.task, "The new truth")
        if pool.models and pool.task == CLASSIFICATION:
            with suppress(DamagedFileError):  # Then the truth is being mended, under the same names.
                names = renamed_classes(pool, truth)
        return {
            name: replace(model, runs={c: with_class_names(run, names) for c, run in model.runs.items()})
            for name, model in pool.manifest.models.items()
        }

    def check_free(self, model: str, condition: str) -> None:
        if model in self.manifest.models and condition in self.manifest.models[model].runs:
            under = "" if condition == CLEAN else f" under condition '{condition}'"
            raise InputError(
                f"Pool '{self._spelling}' already has a model named '{model}'{under}. "
                "Pass --replace to overwrite it, or give it another name with NAME=..."
            )

    def add(self, new: NewPredictions | NewOutputs, overwrite: bool = False) -> None:
        """Store predictions. Clean ones also describe their model. Its cost stays unless they bring one."""
        check_name(new.model)
        check_name(new.condition, "condition")
        if not overwrite:
            self.check_free(new.model, new.condition)
        MODELS.check(len({*self.manifest.models, new.model}), f"Pool '{self._spelling}'")
        self._truth = self.pool.imported_labels
        if isinstance(new, NewOutputs):
            self.pool.require_task(CLASSIFICATION, f"Model '{new.model}'")
            run = store_outputs(self._folder, new, self._truth)
        else:
            self.pool.require_task(DETECTION, f"Model '{new.model}'")
            run = store_detections(self._folder, new, self.pool.truth, self._compact)
        model = self.manifest.models.get(new.model)
        if model is None or new.condition == CLEAN:
            model = replace(
                model or ModelRecord(runs={}), task=new.task, classes=new.classes, runner=new.runner
            )
        self._put(new.model, replace(model, runs={**model.runs, new.condition: run}))
        if new.cost is not None:
            self.set_costs({new.model: new.cost})

    def describe(self, condition: str, record: ConditionRecord) -> None:
        self._manifest = replace(self.manifest, conditions={**self.manifest.conditions, condition: record})

    def set_costs(self, costs: Mapping[str, float]) -> None:
        for name, cost in costs.items():
            if not (math.isfinite(cost) and cost >= 0):
                raise InputError(f"The cost of '{name}' is {cost}. A cost is a number of at least 0.")
            self._put(name, replace(self.pool.record(name), cost=float(cost)))

    def set_cost_unit(self, unit: str) -> None:
        """An empty text forgets the unit."""
        if unit:
            check_name(unit, "cost unit")
        self._manifest = replace(self.manifest, cost_unit=unit or UNSET)

    def remove(self, names: Iterable[str]) -> None:
        models = dict(self.manifest.models)
        for name in dict.fromkeys(names):
            if models.pop(name, None) is None:
                raise unknown("model", name, self.pool.models)
        used = {condition for model in models.values() for condition in model.runs}
        conditions = {name: record for name, record in self.manifest.conditions.items() if name in used}
        self._manifest = replace(self.manifest, models=models, conditions=conditions)

    def clear(self) -> None:
        """Forget everything, so that the pool starts again with ``set_truth``."""
        self._manifest = self._truth = None

    def copy(self, source: StoredPool, models: Iterable[str]) -> None:
        """Start a new pool from the truth and some models of another."""
        if self._manifest is not None:
            raise InputError(f"Pool '{self._spelling}' exists already. Choose another name, or delete it.")
        self._manifest = source.manifest
        self.remove(set(source.models) - set(models))
        for name in sorted(self.manifest.files()):
            write_file(self._folder / name, tables.read_checked(source.path / name, "Mend that pool first."))

    def _put(self, name: str, model: ModelRecord) -> None:
        self._manifest = replace(self.manifest, models={**self.manifest.models, name: model})


@contextmanager
def changing(pool: PoolName, compact: bool = False) -> Iterator[Change]:
    """Create or change a pool. A bundled pool is copied to the user's folder first.

    Other writers wait until the block ends. If it raises, the pool stays as it was. ``compact``
    compresses harder and far more slowly, for a pool that is shipped.
    """
    folder = folder_to_write(pool)
    spelling = pool if isinstance(pool, str) else os.path.abspath(pool)
    try:
        if not is_pool(folder) and folder.is_dir() and not all(map(is_pool_file, os.listdir(folder))):
            raise InputError(f"{folder} holds other files and is not a pool. Choose a new or empty folder.")
    except OSError as error:
        raise cannot_write(folder, error) from error
    with locked(folder):
        before = read_manifest(folder) if is_pool(folder) else None
        # Data files without a manifest may be all that is left of a pool: they are not ours to delete yet.
        found = set() if before else set(os.listdir(folder))
        change = Change(folder, before, spelling, compact)
        try:
            if before is None and existing_folder(pool):
                bundled = StoredPool.open(pool)
                change.copy(bundled, bundled.models)
            yield change
            sync(folder)
            write_file(folder / MANIFEST, change.manifest.encode())
            sync(folder)
        finally:
            sweep(folder, found)
