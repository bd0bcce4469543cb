"""What running a model stored in the pool."""

from dataclasses import dataclass
from pathlib import Path

from ..data.labels import CLASSIFICATION
from ..data.notebook import summary_html
from ..metrics.evaluator import Evaluator
from ..metrics.metric import get_ap_metric
from ..pool.stored import StoredPool
from ..report.text import number


@dataclass(frozen=True)
class RunResult:
    """What was stored in the pool at ``path``.

    Attributes:
        images: The truth's images that the model ran on. ``value`` is its mAP or accuracy on those.
        detections, map: None for a classifier.
        cost: The median milliseconds per image of the model's clean run.
    """

    name: str
    condition: str
    detections: int | None
    images: int
    map: float | None
    cost: float | None
    path: Path
    value: float | None

    @classmethod
    def of(cls, pool: StoredPool, name: str, condition: str, metric: str | None) -> "RunResult":
        covered, cost = pool.covered([name], [condition]), pool.record(name).cost
        if pool.task == CLASSIFICATION:
            accuracy = pool.predictions_record(name, condition).value
            return cls(name, condition, None, int(covered.sum()), None, cost, pool.path, accuracy)
        found = pool.detections(name, condition)
        matches, _ = Evaluator(pool.truth, get_ap_metric(metric or pool.truth.metric)).match(found)
        mean_ap = matches.on(covered).map()
        return cls(name, condition, len(found), int(covered.sum()), mean_ap, cost, pool.path, mean_ap)

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headers and rows, as text."""
        figures = f"{self.images:,}", number(self.value), number(self.cost, ".1f")
        if self.detections is None:
            return ["Model", "Images", "Accuracy", "Cost (ms)"], [[self.name, *figures]]
        return ["Model", "Detections", "Images", "mAP", "Cost (ms)"], [
            [self.name, f"{self.detections:,}", *figures]
        ]

    def _repr_html_(self) -> str:
        return summary_html(f"Stored under condition '{self.condition}'", [], *self.table())
