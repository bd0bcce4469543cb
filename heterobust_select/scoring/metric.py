"""A metric of any task, by its name."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from ..data.errors import InputError
from ..data.options import ComparisonOptions
from ..tasks import TASKS, TaskEntry

if TYPE_CHECKING:  # a deployed team imports this file, and is not to load pyarrow
    from ..pool.stored import StoredPool


class Metric:
    """What the search and the report need to know of a metric. Each task computes its own.

    Attributes:
        label: What its figures are called: ``mAP``.
        sign: -1 for a loss, which is negated so that higher is better. Multiplying by it undoes that.
        point: The size of one point, which tolerances are given in.
        digits: The decimals that it is shown with.
    """

    name: str
    label: str
    sign: int = 1
    point: float = 1.0
    digits: int = 2

    def as_map(self, value: float | None) -> float | None:
        """For a field called ``map``: the value, or None if it is no mAP."""
        return None


def _lookups(name: str) -> Iterator[tuple[TaskEntry, Metric]]:
    for task in TASKS.values():
        try:
            metric = task.load("metric")(name)
        except InputError:
            continue
        yield task, metric


@cache
def metric_named(name: str) -> Metric:
    """The metric of a result. No two tasks have one of the same name."""
    if found := next(_lookups(name), None):
        return found[1]
    raise InputError(f"Unknown metric '{name}'.")


def metric_for(pool: "StoredPool", options: ComparisonOptions) -> Metric:
    """The metric that a user named, which must be one of the pool's task. By default the truth's own."""
    name = (options.metric or pool.truth.metric).lower()
    try:
        return pool.task.load("metric")(name, options.max_dets)
    except InputError:
        if other := next((task for task, _ in _lookups(name) if task is not pool.task), None):
            raise InputError(
                f"--metric {name} is for {other.models}, and this pool holds {pool.task.models}. "
                f"Its default is {pool.truth.metric}."
            ) from None
        raise
