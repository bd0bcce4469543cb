"""Running a classifier over images, into outputs for the pool."""

from dataclasses import dataclass, replace

import numpy as np

from ...data.errors import InputError, some
from ...data.views import View
from ...inference.model import label_names
from ...inference.predictor import LoadedModelInfo
from ...inference.runner import ModelRunner, RunResult, median_cost
from ...inference.spec import Spec
from ...pool.health import health_of, merged
from ...pool.stored import NewPredictions
from ..data import ACCURACY, ClassTruth
from ..formats.table import RawOutputs
from ..importing.infer import ClassifierReader
from ..importing.numbering import ClassMatcher
from ..storage import ClassifierPool


@dataclass(frozen=True)
class ClassifierRunner(ModelRunner):
    truth: ClassTruth

    def run(self, name: str, spec: Spec, condition: str) -> NewPredictions:
        info, results = self.results(name, spec)
        probabilities = np.array([np.frombuffer(found.rows, "<f4") for found in results.values()])
        raw = RawOutputs(f"'{name}'", ids=list(results), matrix=probabilities)
        others = self.pool.other_classes if isinstance(self.pool, ClassifierPool) else []
        matcher = ClassMatcher(self.truth, others)
        reader = ClassifierReader(matcher, condition, list(results), self._names(name, info), "probabilities")
        read = reader.read(name, raw, spec.text)
        for notice in merged(read.problems):
            self.progress.notice(notice.text)
        return replace(read.predictions, cost=median_cost(results, condition), runner=spec.stored())

    @staticmethod
    def check_metric(name: str) -> None:
        if name.lower() != ACCURACY:
            raise InputError(
                f"run shows a classifier's accuracy. Leave out --metric, and use score for {name}."
            )

    @staticmethod
    def check_view(view: View) -> None:
        if view.tiles:
            raise InputError(
                f"{view.text} does not suit a classifier. Use flip, turn, or a zoom such as zoom:1.15."
            )

    @staticmethod
    def auto_views(image_side: int, input_side: int) -> list[str]:
        return ["flip", "zoom:1.15", "flip+zoom:0.85"]

    def result(self, pool: ClassifierPool, name: str, condition: str, metric: str | None) -> RunResult:
        for notice in health_of(pool).notices([name], condition):
            self.progress.notice(notice.text)
        return super().result(pool, name, condition, metric)

    def check_model(self, name: str, spec: Spec, info: LoadedModelInfo) -> None:
        if self._names(name, info) is None:
            self.progress.notice(
                f"No class of '{name}' ({some(label_names(info.classes).values(), 3)}) has a name of the "
                f"truth's ({some(self.truth.class_names, 3)}), so they are matched by their order."
            )

    def _names(self, name: str, info: LoadedModelInfo) -> dict[int, str] | None:
        """The model's class names. None if only their order can match them to the truth's names."""
        names = label_names(info.classes)
        truth = self.truth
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
