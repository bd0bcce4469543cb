"""A pool, opened for reading."""

import hashlib
import os
import shlex
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..data.detections import Detections
from ..data.errors import InputError, unknown
from ..data.truth import Truth
from ..metrics.evaluator import Correctness, Evaluator
from ..metrics.metric import get_metric
from . import tables
from .location import PoolName, TemporaryFolder, folder_to_read
from .manifest import CLEAN, Manifest, ModelRecord, PredictionsRecord, read_manifest
from .tables import DamagedFileError

T = TypeVar("T")

#: The matching behind stored correctness, by the truth's kind. Correctness under another rule is rebuilt.
MATCHING_RULES = {"coco": "pycocotools, IoU 0.5, 100 per image and class", "voc07": "VOC devkit, IoU 0.5"}


class StoredPool:
    """Truth, and each model's detections and per-object correctness, as they were when opened.

    Args:
        spelling: The name or path, as the user gave it.
        truth: The truth, if it is in memory already.
        temporary: For a temporary pool, its folder, which lasts as long as this object.
    """

    def __init__(
        self,
        path: Path,
        manifest: Manifest,
        spelling: str,
        truth: Truth | None = None,
        temporary: TemporaryFolder | None = None,
    ) -> None:
        self.path, self.manifest, self.spelling = path, manifest, spelling
        self._truth, self._temporary = truth, temporary
        self.name = path.resolve().name
        #: The pool as it would be typed after ``--pool``.
        self.argument = shlex.quote(spelling)

    @classmethod
    def open(cls, pool: PoolName) -> "StoredPool":
        """Open a pool by name, or by path (a ``Path``, or text with a slash in it)."""
        path = folder_to_read(pool)
        return cls(path, read_manifest(path), pool if isinstance(pool, str) else os.path.abspath(pool))

    def reopened(self, pool: PoolName) -> "StoredPool":
        """The pool as it is now at ``pool``: this very object if nothing has changed."""
        path = folder_to_read(pool)
        manifest = read_manifest(path)
        if (path, manifest) == (self.path, self.manifest):
            return self
        return StoredPool(path, manifest, self.spelling, temporary=self._temporary)

    def __repr__(self) -> str:
        return f"<Pool {self.name!r}: {len(self.models)} models>"

    @property
    def models(self) -> list[str]:
        """The models' names, sorted."""
        return sorted(self.manifest.models)

    @property
    def conditions(self) -> list[str]:
        """``clean`` first, then every attack or corruption that some model has."""
        names = {name for model in self.manifest.models.values() for name in model.runs}
        return [CLEAN, *sorted(names - {CLEAN})]

    @cached_property
    def truth(self) -> Truth:
        if self._truth is not None:
            return self._truth
        record = self.manifest.truth
        remedy = f"Import the truth again: select-team import --pool {self.argument} --truth FILE"
        files = [record.images, record.classes, record.objects]
        return self._load(files, lambda *parts: tables.truth_of(record.metric, *parts), remedy)

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever anything in the pool does."""
        return hashlib.sha256(self.manifest.encode()).hexdigest()[:16]

    def record(self, model: str) -> ModelRecord:
        if model not in self.manifest.models:
            raise unknown("model", model, self.models)
        return self.manifest.models[model]

    def predictions_record(self, model: str, condition: str = CLEAN) -> PredictionsRecord:
        if condition not in self.record(model).runs:
            self.models_under(condition)
            raise InputError(
                f"Model '{model}' has no detections under condition '{condition}'. Add them with: "
                f"select-team import --pool {self.argument} --condition {shlex.quote(condition)} NAME=FILE"
            )
        return self.record(model).runs[condition]

    def models_under(self, condition: str) -> list[str]:
        if condition not in self.conditions:
            raise unknown("condition", condition, self.conditions)
        return [name for name in self.models if condition in self.record(name).runs]

    def detections(self, model: str, condition: str = CLEAN) -> Detections:
        run = self.predictions_record(model, condition)
        return self._load([run.detections], tables.detections_of, self._remedy(model, condition))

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
        if derived and derived.rule == MATCHING_RULES[self.truth.metric]:
            try:
                stored = self._load([derived.correctness], tables.correctness_of, "")
                if len(stored.score) == len(self.truth):
                    return stored
            except DamagedFileError:
                pass
        evaluator = Evaluator(self.truth, get_metric(self.truth.metric))
        return evaluator.match(self.detections(model, condition))[1]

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

    def _remedy(self, model: str, condition: str) -> str:
        name = shlex.quote(model)
        flag = "" if condition == CLEAN else f" --condition {shlex.quote(condition)}"
        return (
            f"It belongs to model '{model}'. Mend it with: select-team import --pool {self.argument}{flag} "
            f"--replace {name}=FILE, or drop it with: select-team remove --pool {self.argument} {name}"
        )

    def _load(self, files: list[str], convert: Callable[..., T], remedy: str) -> T:
        try:
            return convert(*(tables.read_table(self.path / name, remedy) for name in files))
        except DamagedFileError:
            self._refuse_if_changed()
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DamagedFileError(f"{self.path / files[-1]} cannot be used ({error}). {remedy}") from error

    def _refuse_if_changed(self) -> None:
        if not self.manifest.files() <= read_manifest(self.path).files():
            raise InputError(f"Pool {self.path} was changed while it was being read. Try again.")
