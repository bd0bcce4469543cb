"""Running a classifier over images, into outputs for the pool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.errors import InputError, some
from ..data.labels import CLASSIFICATION
from ..formats.class_table import RawOutputs
from ..importing.class_numbering import ClassMatcher
from ..importing.classifiers import ClassifierReader
from ..pool.class_writing import NewOutputs
from ..pool.manifest import CLEAN
from ..pool.problems import merged
from .model import class_names
from .predictor import ModelInfo
from .runner import ModelRunner, median_cost
from .spec import Spec


@dataclass(frozen=True)
class ClassifierRunner(ModelRunner):
    """``others`` are the classes that only the pool's other models have."""

    others: Sequence[str] = ()

    def run(self, name: str, spec: Spec, condition: str = CLEAN) -> NewOutputs:
        info, results = self.results(name, spec)
        probabilities = np.array([found.probabilities for found in results.values()])
        raw = RawOutputs(f"'{name}'", ids=list(results), matrix=probabilities)
        reader = ClassifierReader(
            ClassMatcher(self.truth, self.others),
            condition,
            list(results),
            self._names(name, info),
            "probabilities",
        )
        read = reader.read(name, raw, spec.text)
        for notice in merged(read.problems):
            self.progress.notice(notice)
        cost = median_cost(results) if condition == CLEAN else None
        return replace(read.outputs, cost=cost, runner=spec.stored())

    def check_model(self, name: str, info: ModelInfo) -> None:
        if info.task != CLASSIFICATION:
            raise InputError(
                f"'{name}' gives boxes, but the truth has one class for each image. Run it into a pool of "
                "detectors."
            )
        if self._names(name, info) is None:
            self.progress.notice(
                f"No class of '{name}' ({some(class_names(info.classes).values(), 3)}) has a name of the "
                f"truth's ({some(self.truth.class_names, 3)}), so they are matched by their order."
            )

    def _names(self, name: str, info: ModelInfo) -> dict[int, str] | None:
        """The model's class names. None if only their order can match them to the truth's names."""
        names, truth = class_names(info.classes), self.truth
        if ClassMatcher(truth).by_name(names, True, f"'{name}'"):
            return names
        if not truth.has_class_names and len(names) >= len(truth.class_names):
            return names
        if len(names) == len(truth.class_names):
            return None
        raise InputError(
            f"'{name}' has {len(names):,} classes ({some(names.values(), 3)}), and none is one of the "
            f"truth's {len(truth.class_names):,} ({some(truth.class_names, 3)}). Give run --class-names a "
            "file with the truth's name for each label number, one per line."
        )
