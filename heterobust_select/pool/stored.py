"""A pool, opened for reading."""

import hashlib
import os
import shlex
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ..data.class_outputs import ClassOutputs
from ..data.class_reading import ClassReading
from ..data.detections import Detections
from ..data.errors import InputError, unknown
from ..data.labels import ACCURACY, CLASSIFICATION, DETECTION, Labels, PoolTask
from ..data.truth import Truth
from ..metrics.evaluator import Correctness, Evaluator
from ..metrics.metric import get_metric
from . import class_tables, tables
from .location import PoolName, TemporaryFolder, folder_to_read
from .manifest import CLEAN, Manifest, ModelRecord, PredictionsRecord, read_manifest
from .tables import DamagedFileError

T = TypeVar("T")

#: The matching behind stored correctness, by the truth's kind. Correctness under another rule is rebuilt.
MATCHING_RULES = {
    "coco": "pycocotools, IoU 0.5, 100 per image and class",
    "voc07": "VOC devkit, IoU 0.5",
    ACCURACY: "top-1",
}


class StoredPool:
    """Truth, and each model's predictions and per-object correctness, as they were when opened.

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
        truth: Labels | None = None,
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

    @property
    def cost_unit(self) -> str | None:
        return self.manifest.cost_unit or None

    @property
    def task(self) -> PoolTask:
        return CLASSIFICATION if self.manifest.truth.metric == ACCURACY else DETECTION

    @cached_property
    def imported_labels(self) -> Labels:
        """The truth of either task, with its own classes only."""
        if self._truth is not None:
            return self._truth
        record = self.manifest.truth
        remedy = f"Import the truth again: select-team import --pool {self.argument} --truth FILE"
        files = [record.images, record.classes, record.objects]
        if self.task == CLASSIFICATION:
            return self._load(files, class_tables.labels_of, remedy)
        return self._load(files, lambda *parts: tables.truth_of(record.metric, *parts), remedy)

    @cached_property
    def labels(self) -> Labels:
        """The truth of either task. Classes that only a classifier has are among its classes, without
        images."""
        runs = (run for name in self.models for _, run in sorted(self.record(name).runs.items()))
        return class_tables.with_more_classes(
            self.imported_labels, (r.classifier for r in runs if r.classifier)
        )

    @property
    def other_classes(self) -> list[str]:
        """The classes that only classifiers have, and the truth lacks."""
        return sorted(set(self.labels.class_names) - set(self.imported_labels.class_names))

    @property
    def truth(self) -> Truth:
        """The truth with its boxes. Jobs that need them refuse a pool of classifiers by asking for this."""
        if not isinstance(self.labels, Truth):
            raise self._has_no_boxes()
        return self.labels

    def require_task(self, task: PoolTask, what: str) -> None:
        """Refuse ``what``, which is for ``task``, if the pool is for the other."""
        if task != self.task:
            kinds = {
                DETECTION: "detectors, which give boxes",
                CLASSIFICATION: "classifiers, which give no boxes",
            }
            raise InputError(
                f"{what} is for {task}, but pool '{self.name}' is for {kinds[self.task]}. Use another pool."
            )

    def _has_no_boxes(self) -> InputError:
        return InputError(
            f"This does not apply to pool '{self.name}': it needs detectors and their boxes, and the pool "
            "holds classifiers. Leave out the option, or use a pool of detectors. docs/classifiers.md says "
            "what applies."
        )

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
                f"Model '{model}' has no {self.predictions_noun} under condition '{condition}'. "
                "Add them with: "
                f"select-team import --pool {self.argument} --condition {shlex.quote(condition)} NAME=FILE"
            )
        return self.record(model).runs[condition]

    @property
    def predictions_noun(self) -> str:
        return "outputs" if self.task == CLASSIFICATION else "detections"

    def models_under(self, condition: str) -> list[str]:
        if condition not in self.conditions:
            raise unknown("condition", condition, self.conditions)
        return [name for name in self.models if condition in self.record(name).runs]

    def detections(self, model: str, condition: str = CLEAN) -> Detections:
        if self.task == CLASSIFICATION:
            raise self._has_no_boxes()
        run = self.predictions_record(model, condition)
        return self._load([run.detections], tables.detections_of, self._remedy(model, condition))

    def class_reading(self, model: str, condition: str = CLEAN) -> ClassReading:
        if reading := self.predictions_record(model, condition).classifier:
            return reading
        raise InputError(f"This needs a pool of classifiers, and pool '{self.name}' holds detectors.")

    def has_probabilities(self, model: str, condition: str = CLEAN) -> bool:
        return self.class_reading(model, condition).has_probabilities

    def outputs(self, model: str, condition: str = CLEAN, probabilities: bool = True) -> ClassOutputs:
        """A classifier's output on each image of ``labels``, with ``NO_CLASS`` where it has none.

        Args:
            probabilities: False leaves them out, which is much quicker.
        """
        reading, labels = self.class_reading(model, condition), self.labels
        wanted = probabilities and reading.has_probabilities
        return self._load(
            [self.predictions_record(model, condition).detections],
            lambda file: class_tables.outputs_of(file, reading.classes, labels, wanted),
            self._remedy(model, condition),
            tables.open_file,
        )

    def coverage(self, model: str, condition: str = CLEAN) -> list[str]:
        """The ids of the images that the model was run on, with or without truth."""
        run = self.predictions_record(model, condition)
        return self._load([run.coverage], tables.coverage_of, self._remedy(model, condition))

    def covered(self, models: Iterable[str], conditions: Iterable[str] = (CLEAN,)) -> np.ndarray:
        """A mask of the truth's images that all these models cover under all these conditions."""
        mask = np.ones(len(self.labels.image_ids), bool)
        # Models that cover the same images share one file.
        runs = {self.predictions_record(m, c).coverage: (m, c) for c in conditions for m in models}
        for model, condition in runs.values():
            mask &= self.labels.image_mask(self.coverage(model, condition))
        return mask

    def known_classes(self, model: str) -> np.ndarray:
        """A mask of the truth's classes that the model knows. It abstains on the others."""
        names = self.record(model).classes
        if names is None:
            return np.ones(len(self.labels.class_names), bool)
        return np.isin(np.arange(len(self.labels.class_names)), self.labels.classes.find_all(names))

    def matched(self, model: str, condition: str = CLEAN) -> Correctness:
        """The stored correctness. If its file is damaged or outdated, it is derived again."""
        derived = self.predictions_record(model, condition).derived
        if derived and derived.rule == MATCHING_RULES[self.labels.metric]:
            try:
                stored = self._load([derived.correctness], tables.correctness_of, "")
                if len(stored.score) == len(self.labels):
                    return stored
            except DamagedFileError:
                pass
        if self.task == CLASSIFICATION:
            return class_tables.correctness(self.outputs(model, condition, probabilities=False), self.labels)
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
