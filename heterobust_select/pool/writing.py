"""Changing a pool. Every change is whole or absent, whenever the process dies.

Under a lock, a change adds its data files, replaces the manifest in one step, and only then deletes
the files that the manifest no longer lists.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock
from msgspec import UNSET
from msgspec.structs import replace

from ..data.errors import InputError, unknown
from ..data.limits import MODELS
from ..data.options import BOXES
from ..data.truth import Truth
from ..files.writing import TEMPORARY_SUFFIX, cannot_write, write_file
from . import tables
from .location import MANIFEST, PoolName, existing_folder, folder_to_write, is_pool
from .manifest import (
    CLEAN,
    FILE_PATTERN,
    SHAPE_VERSION,
    ConditionRecord,
    Manifest,
    ModelRecord,
    TruthRecord,
    read_manifest,
)
from .stored import NewPredictions, StoredPool, check_cost, pool_class

LOCK = ".lock"


def check_name(name: str, kind: str = "model") -> None:
    """Refuse a name that could not be typed again, or shown."""
    is_plain_text = isinstance(name, str) and name == name.strip() and name.isprintable()
    if not (is_plain_text and 0 < len(name) <= 200):
        raise InputError(
            f"{name!r} cannot name a {kind}. Use up to 200 printable characters, without spaces at the ends."
        )


class Change:
    """A change in the making. Nothing is visible to readers until ``changing`` ends."""

    def __init__(self, folder: Path, manifest: Manifest | None, spelling: str, compact: bool = False) -> None:
        self._folder, self._manifest, self._spelling = folder, manifest, spelling
        self._compact = compact
        self._truth: Truth | None = None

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
        return pool_class(self.manifest.task)(self._folder, self.manifest, self._spelling, self._truth)

    def set_truth(
        self, truth: Truth, source: str, sample_note: str | None = None, notices: Iterable[str] = ()
    ) -> None:
        """Set or replace the truth, and derive every model's correctness again."""
        before = self.pool if self._manifest else None
        kind = pool_class(truth.task)
        if before and before.models:
            before.require_task(truth.task, "The new truth")
            if truth.shape != before.shape:
                raise InputError(f"Pool '{self._spelling}' has the shape {before.shape}. Start another pool.")
        new_tables = kind.truth_tables(truth)
        files = {name: tables.write_table(self._folder, name, table) for name, table in new_tables.items()}
        shape = truth.shape if truth.shape and truth.shape != BOXES else UNSET
        self._manifest = Manifest(
            format_version=SHAPE_VERSION if shape else kind.format_version,
            task=truth.task,
            truth=TruthRecord(
                source=source, metric=truth.metric, shape=shape, notices=list(notices) or UNSET, **files
            ),
            models=before.models_for(truth) if before and before.models else {},
            conditions=before.manifest.conditions if before else {},
            sample_note=sample_note,
            cost_unit=before.manifest.cost_unit if before else UNSET,
        )
        self._truth = truth
        if before:
            self._rescore(before)

    def _rescore(self, before: StoredPool) -> None:
        pool = self.pool
        for name, model in pool.manifest.models.items():
            runs = {
                condition: replace(run, derived=None)
                if pool.damage(name, condition)
                else pool.rescored(name, condition, before)
                for condition, run in model.runs.items()
            }
            self._put(name, replace(model, runs=runs))

    def check_free(self, model: str, condition: str) -> None:
        if model in self.manifest.models and condition in self.manifest.models[model].runs:
            under = "" if condition == CLEAN else f" under condition '{condition}'"
            raise InputError(
                f"Pool '{self._spelling}' already has a model named '{model}'{under}. "
                "Pass --replace to overwrite it, or give it another name with NAME=..."
            )

    def add(self, new: NewPredictions, overwrite: bool = False) -> None:
        """Store predictions. Clean ones also describe their model. Its cost stays unless they bring one."""
        check_name(new.model)
        check_name(new.condition, "condition")
        if not overwrite:
            self.check_free(new.model, new.condition)
        MODELS.check(len({*self.manifest.models, new.model}), f"Pool '{self._spelling}'")
        self._truth = self.pool.imported_truth
        self.pool.require_task(new.task, f"Model '{new.model}'")
        run = replace(self.pool.store(new, self._compact), notices=list(dict.fromkeys(new.notices)) or UNSET)
        model = self.manifest.models.get(new.model, ModelRecord(runs={}))
        if new.model not in self.manifest.models or new.condition == CLEAN:
            model = replace(model, kind=new.kind, classes=new.classes, runner=new.runner)
        self._put(new.model, replace(model, runs={**model.runs, new.condition: run}))
        if new.cost is not None:
            self.set_costs({new.model: new.cost})

    def describe(self, condition: str, record: ConditionRecord) -> None:
        self._manifest = replace(self.manifest, conditions={**self.manifest.conditions, condition: record})

    def set_costs(self, costs: Mapping[str, float]) -> None:
        for name, cost in costs.items():
            check_cost(name, cost)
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


def is_pool_file(name: str) -> bool:
    return name in (LOCK, MANIFEST) or _is_data(name)


def _is_data(name: str) -> bool:
    return bool(re.match(FILE_PATTERN, name)) or (name.startswith(".") and name.endswith(TEMPORARY_SUFFIX))


def _acquire(folder: Path, attempts: int = 10) -> AcquireReturnProxy:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / LOCK).acquire()
    except FileNotFoundError:  # The writer before this one was refused, and took the new folder away.
        if attempts == 1:
            raise
        return _acquire(folder, attempts - 1)


@contextmanager
def locked(folder: Path, remedy: str = "Free some space or choose another place.") -> Iterator[None]:
    """Create a folder if need be, and hold its lock. If nothing is put there, no trace of this stays."""
    created = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        try:
            lock = _acquire(folder)
        except OSError as error:
            raise InputError(f"Cannot write {folder}: {error.strerror or error}. {remedy}") from error
        with lock:
            try:
                yield
            finally:
                # Only its holder may delete a lock file. Whoever waits for it then makes a new one.
                with suppress(OSError):
                    if os.listdir(folder) == [LOCK]:
                        (folder / LOCK).unlink()
    finally:
        for path in created:
            with suppress(OSError):  # It is not empty.
                path.rmdir()


def sweep(folder: Path, spared: set[str]) -> None:
    """Delete the data files that the manifest on disk does not list."""
    with suppress(OSError, InputError):
        keep = spared | (read_manifest(folder).files() if is_pool(folder) else set())
        for name in filter(_is_data, set(os.listdir(folder)) - keep):
            (folder / name).unlink()


def sync(folder: Path) -> None:
    """Make renames in the folder survive a power cut, where the system can."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
