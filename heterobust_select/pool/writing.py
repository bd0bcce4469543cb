"""Changing a pool. Every change is whole or absent, whenever the process dies.

Under a lock, a change adds its data files, replaces the manifest in one step, and only then deletes
the files that the manifest no longer lists.
"""

import math
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from msgspec.structs import replace

from ..data.detections import Detections
from ..data.errors import InputError, unknown
from ..data.files import cannot_write, write_file
from ..data.limits import MODELS
from ..data.names import image_order
from ..data.reading import Reading
from ..data.truth import Truth
from ..metrics.evaluator import Evaluator
from ..metrics.metric import get_metric
from . import tables
from .folder import LOCK, is_pool_file, sweep, sync
from .location import MANIFEST, PoolName, existing_folder, folder_to_write, is_pool
from .manifest import (
    CLEAN,
    ConditionRecord,
    Derived,
    Manifest,
    ModelRecord,
    PredictionsRecord,
    Task,
    TruthRecord,
    read_manifest,
)
from .stored import MATCHING_RULES, StoredPool
from .voc_pixels import fit_to_truth


@dataclass(frozen=True, kw_only=True)
class NewPredictions:
    """One model's detections under one condition, ready to be stored.

    ``coverage`` lists the images it was run on, and ``exact`` says that this is known, not assumed.
    The other fields are those of ``PredictionsRecord`` and ``ModelRecord``.
    """

    model: str
    detections: Detections
    coverage: Sequence[str]
    exact: bool
    source: str
    reading: Reading
    condition: str = CLEAN
    task: Task = "detection"
    cost: float | None = None
    classes: list[str] | None = None
    runner: dict[str, str | int | float | bool | None] | None = None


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
        return StoredPool(self._folder, self.manifest, self._spelling, self._truth)

    @property
    def truth(self) -> Truth:
        self._truth = self.pool.truth
        return self._truth

    def set_truth(self, truth: Truth, source: str, sample_note: str | None = None) -> None:
        """Set or replace the truth, and derive every model's correctness again."""
        was_voc = self._manifest is not None and self._manifest.truth.metric == "voc07"
        files = {
            kind: tables.write_table(self._folder, kind, table)
            for kind, table in tables.truth_tables(truth).items()
        }
        record = TruthRecord(source=source, metric="voc07" if truth.metric == "voc07" else "coco", **files)
        self._manifest = replace(
            self._manifest or Manifest(truth=record), truth=record, sample_note=sample_note
        )
        self._truth = truth
        pool = self.pool
        for name, model in pool.manifest.models.items():
            runs = {}
            for condition, run in model.runs.items():
                if pool.damage(name, condition):
                    runs[condition] = replace(run, derived=None)
                    continue
                found, reading = pool.detections(name, condition), run.reading
                if reading.one_based or not was_voc:
                    found, reading = fit_to_truth(found, reading, model.runner is not None, truth)
                if reading != run.reading:
                    run = replace(run, reading=reading, detections=self._write_detections(found))
                runs[condition] = replace(run, derived=self._derive(found, pool.coverage(name, condition)))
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
        coverage = sorted(set(new.coverage), key=image_order)
        lowest = float(new.detections.scores.min()) if len(new.detections) else None
        detections, reading = fit_to_truth(new.detections, new.reading, new.runner is not None, self.truth)
        run = PredictionsRecord(
            source=new.source,
            reading=replace(reading, min_score=lowest),
            detections=self._write_detections(detections),
            coverage=tables.write_table(self._folder, "coverage", tables.coverage_table(coverage)),
            exact=new.exact,
            rows=len(new.detections),
            derived=self._derive(detections, coverage),
        )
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

    def _write_detections(self, detections: Detections) -> str:
        return tables.write_table(
            self._folder, "detections", tables.detections_table(detections), self._compact
        )

    def _derive(self, detections: Detections, coverage: Sequence[str]) -> Derived:
        matches, correctness = Evaluator(self.truth, get_metric(self.truth.metric)).match(detections)
        table = tables.correctness_table(self.truth, correctness)
        return Derived(
            correctness=tables.write_table(self._folder, "correctness", table),
            rule=MATCHING_RULES[self.truth.metric],
            map=matches.on(self.truth.image_mask(coverage)).map(),
        )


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
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK).acquire()
    except OSError as error:
        raise cannot_write(folder, error) from error
    with lock:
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
