"""A pool, opened for reading."""

import hashlib
import math
import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ..data.errors import InputError, unknown
from ..data.options import Shape
from ..data.truth import Correctness, Truth
from ..data.views import ViewOf, views_among
from ..tasks import TASKS, TaskEntry
from . import tables
from .location import MANIFEST, PoolName, TemporaryFolder, bundled_folder, folder_to_read
from .manifest import CLEAN, Manifest, ModelRecord, PredictionsRecord, Run, read_manifest
from .tables import DamagedFileError

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class NewPredictions:
    """One model's predictions under one condition, ready to be stored. Each task adds the predictions.

    The fields are those of ``PredictionsRecord`` and ``ModelRecord``.
    """

    task: ClassVar[str]
    model: str
    source: str
    kind: str
    condition: str = CLEAN
    notices: Sequence[str] = ()
    cost: float | None = None
    classes: list[str] | None = None
    runner: dict[str, str | int | float | bool | None] | None = None


class StoredPool(ABC, Generic[Run]):
    """Truth, and each model's predictions and per-object correctness, as they were when opened.

    Each task's subclass knows the tables of its truth and its predictions.

    Args:
        spelling: The name or path, as the user gave it.
        truth: The truth, if it is in memory already.
        temporary: For a temporary pool, its folder, which lasts as long as this object.
    """

    task: ClassVar[TaskEntry]
    format_version: ClassVar[int]
    record_type: ClassVar[type[PredictionsRecord]]
    #: The matching behind stored correctness, by the truth's metric. Under another rule, it is derived again.
    matching_rules: ClassVar[Mapping[str, str]]

    def __init__(
        self,
        path: Path,
        manifest: Manifest[Run],
        spelling: str,
        truth: Truth | None = None,
        temporary: TemporaryFolder | None = None,
    ) -> None:
        self.path, self.manifest, self.spelling = path, manifest, spelling
        self._truth, self._temporary = truth, temporary
        self.name = path.resolve().name
        #: The pool as it would be typed after ``--pool``.
        self.argument = shlex.quote(spelling)
        is_bundled = path.parent == bundled_folder() and spelling == self.name
        #: Where to change it. A bundled pool goes by its name: a change copies it to the user's folder.
        self.location: PoolName = spelling if is_bundled else path.absolute()

    @staticmethod
    def open(pool: PoolName, temporary: TemporaryFolder | None = None) -> "StoredPool":
        """Open a pool by name, or by path (a ``Path``, or text with a slash in it)."""
        path = folder_to_read(pool)
        manifest = read_manifest(path)
        spelling = pool if isinstance(pool, str) else os.path.abspath(pool)
        return pool_class(manifest.task)(path, manifest, spelling, temporary=temporary)

    @classmethod
    def require(cls, pool: "StoredPool") -> Self:
        """The pool, for a job that only this class's task has."""
        if not isinstance(pool, cls):
            raise pool.not_for([cls.task])
        return pool

    def reopened(self) -> "StoredPool":
        """The pool as it is now: this very object if nothing has changed."""
        path = folder_to_read(self.location)
        manifest = read_manifest(path)
        if (path, manifest) == (self.path, self.manifest):
            return self
        return pool_class(manifest.task)(path, manifest, self.spelling, temporary=self._temporary)

    def __repr__(self) -> str:
        return f"<Pool {self.name!r}: {len(self.models)} models>"

    @property
    def models(self) -> list[str]:
        """The models' names, sorted."""
        return sorted(self.manifest.models)

    @cached_property
    def views(self) -> dict[str, ViewOf]:
        """The models that are views of another, by name."""
        return views_among({name: model.runner for name, model in self.manifest.models.items()})

    @property
    def conditions(self) -> list[str]:
        """``clean`` first, then every attack or corruption that some model has."""
        names = {name for model in self.manifest.models.values() for name in model.runs}
        return [CLEAN, *sorted(names - {CLEAN})]

    @property
    def files(self) -> list[Path]:
        """The manifest, and all that it lists."""
        return [self.path / name for name in (MANIFEST, *self.manifest.files())]

    @property
    def cost_unit(self) -> str | None:
        return self.manifest.cost_unit or None

    @cached_property
    def imported_truth(self) -> Any:
        """The truth as it was imported, in its task's class."""
        if self._truth is not None:
            return self._truth
        record = self.manifest.truth
        remedy = f"Import the truth again: select-team import --pool {self.argument} --truth FILE"
        return self._load([record.images, record.classes, record.objects], self.truth_of, remedy)

    @cached_property
    def truth(self) -> Truth:
        """The truth that models are measured against. A task may add the classes that only models have."""
        return self.imported_truth

    def require_task(self, task: str, what: str) -> None:
        """Refuse ``what``, which is for ``task``, if the pool is for another."""
        if task != self.task.name:
            raise InputError(
                f"{what} is for {task}, but pool '{self.name}' is for {self.task.models}, which give "
                f"{self.task.gives}. Use another pool."
            )

    def not_for(self, tasks: Sequence[TaskEntry]) -> InputError:
        """The error for a job or an option that only these other tasks have."""
        wanted = " or ".join(task.models for task in tasks)
        gives = " or ".join(task.gives for task in tasks)
        return InputError(
            f"This does not apply to pool '{self.name}': it needs {wanted} and their {gives}, and the pool "
            f"holds {self.task.models}. Leave out the option, or use a pool of {wanted}."
        )

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever anything in the pool does. The task's name adds nothing to its truth's files."""
        return hashlib.sha256(replace(self.manifest, task=msgspec.UNSET).encode()).hexdigest()[:16]

    def record(self, model: str) -> ModelRecord[Run]:
        if model not in self.manifest.models:
            raise unknown("model", model, self.models)
        return self.manifest.models[model]

    def predictions_record(self, model: str, condition: str = CLEAN) -> Run:
        if condition not in self.record(model).runs:
            self.models_under(condition)
            raise InputError(
                f"Model '{model}' has no {self.task.predictions} under condition '{condition}'. "
                "Add them with: "
                f"select-team import --pool {self.argument} --condition {shlex.quote(condition)} NAME=FILE"
            )
        return self.record(model).runs[condition]

    def models_under(self, condition: str) -> list[str]:
        if condition not in self.conditions:
            raise unknown("condition", condition, self.conditions)
        return [name for name in self.models if condition in self.record(name).runs]

    def coverage(self, model: str, condition: str = CLEAN) -> list[str]:
        """The ids of the images that the model was run on, with or without truth."""
        run = self.predictions_record(model, condition)
        return self._load([run.coverage], tables.coverage_of, self._remedy(model, condition))

    def covered(self, models: Iterable[str], conditions: Iterable[str] = (CLEAN,)) -> np.ndarray:
        """A mask of the truth's images that all these models cover under all these conditions."""
        mask = np.ones(len(self.truth.image_ids), bool)
        # Models that cover the same images share one file.
        runs = {self.predictions_record(m, c).coverage: (m, c) for c in conditions for m in models}
        for model, condition in runs.values():
            mask &= self.truth.image_mask(self.coverage(model, condition))
        return mask

    def known_classes(self, model: str) -> np.ndarray:
        """A mask of the truth's classes that the model knows. It abstains on the others."""
        names = self.record(model).classes
        if names is None:
            return np.ones(len(self.truth.class_names), bool)
        return np.isin(np.arange(len(self.truth.class_names)), self.truth.classes.find_all(names))

    def matched(self, model: str, condition: str = CLEAN) -> Correctness:
        """The stored correctness. If its file is damaged or outdated, it is derived again."""
        derived = self.predictions_record(model, condition).derived
        if derived and derived.rule == self.matching_rules[self.truth.metric]:
            try:
                stored = self._load([derived.correctness], tables.correctness_of, "")
                if len(stored.score) == len(self.truth):
                    return stored
            except DamagedFileError:
                pass
        return self.match(model, condition)

    def damage(self, model: str, condition: str = CLEAN) -> str | None:
        """What is wrong with the model's files and how to mend it, or None if they are sound."""
        run = self.predictions_record(model, condition)
        try:
            for name in (run.detections, run.coverage):
                tables.read_checked(self.path / name, self._remedy(model, condition))
        except DamagedFileError as error:
            self._refuse_if_changed()
            return str(error)
        return None

    @property
    def shape(self) -> Shape | None:
        """That of its truth's objects. None if they have no positions."""
        return None

    def check_shape(self, given: str | None, has_new_truth: bool) -> None:
        """A pool keeps its shape, unless it has no models and gets a new truth."""
        if given not in (None, self.shape) and (self.models or not has_new_truth):
            own = f"has --shape {self.shape}" if self.shape else f"is of {self.task.models}"
            raise InputError(
                f"Pool '{self.name}' {own}, and a pool has one shape. For --shape {given}, start another "
                "pool with its own --truth."
            )

    @staticmethod
    @abstractmethod
    def truth_tables(truth: Any) -> dict[str, pa.Table]:
        """The tables ``images``, ``classes`` and ``objects`` of a truth."""

    @abstractmethod
    def truth_of(self, images: pa.Table, classes: pa.Table, objects: pa.Table) -> Truth: ...

    @abstractmethod
    def store(self, new: Any, compact: bool) -> Run:
        """Write the files of this task's ``NewPredictions``. ``Change.add`` lists them."""

    @abstractmethod
    def match(self, model: str, condition: str) -> Correctness:
        """Correctness from the model's predictions."""

    def models_for(self, truth: Any) -> dict[str, ModelRecord[Run]]:
        """The models' records, as they are carried over to a new truth."""
        return self.manifest.models

    @abstractmethod
    def rescored(self, model: str, condition: str, before: "StoredPool") -> Run:
        """A model's record under this pool's truth, which has just replaced that of ``before``."""

    def correctness_frame(self, condition: str) -> Any:
        """The DataFrame of ``Pool.correctness``."""
        import pandas as pd

        truth, models = self.truth, self.models_under(condition)
        covered = np.array([self.covered([name], [condition])[truth.image] for name in models], bool)
        model, row = np.nonzero(covered.reshape(len(models), len(truth)))
        matched = np.array([self.matched(name, condition) for name in models]).reshape(-1, 2, len(truth))
        return pd.DataFrame(
            {
                "model": np.array(models, object)[model],
                "object_id": truth.object_ids[row],
                "image_id": np.array(truth.image_ids, object)[truth.image[row]],
                "label": np.array(truth.class_names, object)[truth.label[row]],
                "ignored": ~truth.counted[row],
                "score": matched[model, 0, row],
                "iou": matched[model, 1, row],
            }
        )

    def _remedy(self, model: str, condition: str) -> str:
        name = shlex.quote(model)
        flag = "" if condition == CLEAN else f" --condition {shlex.quote(condition)}"
        return (
            f"It belongs to model '{model}'. Mend it with: select-team import --pool {self.argument}{flag} "
            f"--replace {name}=FILE, or drop it with: select-team remove --pool {self.argument} {name}"
        )

    def _load(
        self,
        files: list[str],
        convert: Callable[..., T],
        remedy: str,
        read: Callable[[Path, str], object] = tables.read_table,
    ) -> T:
        try:
            return convert(*(read(self.path / name, remedy) for name in files))
        except DamagedFileError:
            self._refuse_if_changed()
            raise
        except (AttributeError, KeyError, TypeError, ValueError, OSError, pa.ArrowException) as error:
            raise DamagedFileError(f"{self.path / files[-1]} cannot be used ({error}). {remedy}") from error

    def _refuse_if_changed(self) -> None:
        if not self.manifest.files() <= read_manifest(self.path).files():
            raise InputError(f"Pool {self.path} was changed while it was being read. Try again.")


def pool_class(task: object) -> type[StoredPool]:
    return TASKS[str(task)].load("pool")


class PoolHandle(Protocol):
    """The public ``Pool``, as far as the jobs below it need to know."""

    _stored: StoredPool


#: What a public function takes as its pool: a ``Pool``, or its name or path.
PoolLike = PoolHandle | StoredPool | PoolName


def pool_location(pool: PoolLike) -> PoolName:
    """The name or path under which to change a pool, which need not exist. A ``Pool`` sees the change."""
    if isinstance(pool, str | os.PathLike):
        return pool
    stored = getattr(pool, "_stored", pool)
    if not isinstance(stored, StoredPool):
        raise InputError(f"pool is a {type(pool).__name__}. Give a Pool, or its name or path.")
    return stored.location


def stored_pool(pool: PoolLike) -> StoredPool:
    """The contents of a pool, however it was given. Those of a ``Pool`` are what is on disk now."""
    if isinstance(pool, StoredPool):
        return pool
    if isinstance(pool, str | os.PathLike) or not hasattr(pool, "_stored"):
        return StoredPool.open(pool_location(pool))
    pool._stored = pool._stored.reopened()
    return pool._stored


def check_cost(model: str, cost: float) -> None:
    if not (math.isfinite(cost) and cost >= 0):
        raise InputError(f"The cost of '{model}' is {cost}. A cost is a number of at least 0.")
