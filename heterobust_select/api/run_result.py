"""What running a model stored in the pool."""

from dataclasses import dataclass
from pathlib import Path

from ..data.notebook import summary_html
from ..metrics.evaluator import Evaluator
from ..metrics.metric import get_ap_metric
from ..pool.stored import StoredPool
from ..report.text import number


@dataclass(frozen=True)
class RunResult:
    """What was stored in the pool at ``path``.

    Attributes:
        images: The truth's images that the model ran on. ``map`` is its mAP on those.
        cost: The median milliseconds per image of the model's clean run.
    """

    name: str
    condition: str
    detections: int
    images: int
    map: float | None
    cost: float | None
    path: Path

    @classmethod
    def of(cls, pool: StoredPool, name: str, condition: str, metric: str | None) -> "RunResult":
        found, covered = pool.detections(name, condition), pool.covered([name], [condition])
        matches, _ = Evaluator(pool.truth, get_ap_metric(metric or pool.truth.metric)).match(found)
        mean_ap, cost = matches.on(covered).map(), pool.record(name).cost
        return cls(name, condition, len(found), int(covered.sum()), mean_ap, cost, pool.path)

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headers and rows, as text."""
        counts = f"{self.detections:,}", f"{self.images:,}"
        row = [self.name, *counts, number(self.map), number(self.cost, ".1f")]
        return ["Model", "Detections", "Images", "mAP", "Cost (ms)"], [row]

    def _repr_html_(self) -> str:
        return summary_html(f"Stored under condition '{self.condition}'", [], *self.table())
