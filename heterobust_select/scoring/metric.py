"""A metric of any task, by its name."""

from collections.abc import Iterator
from functools import cache
from typing import Protocol

from ..data.errors import InputError
from ..data.options import ComparisonOptions
from ..pool.stored import StoredPool
from ..tasks import TASKS, TaskEntry


class Metric(Protocol):
    """What the search and the report need to know of a metric. Each task computes its own."""

    @property
    def name(self) -> str: ...

    @property
    def label(self) -> str:
        """What its figures are called: ``mAP``."""

    @property
    def sign(self) -> int:
        """-1 for a loss, which is negated so that higher is better. Multiply by it to get what users know."""

    @property
    def point(self) -> float:
        """The size of one point, which tolerances are given in."""

    @property
    def digits(self) -> int:
        """The decimals that it is shown with."""

    def as_map(self, value: float | None) -> float | None:
        """For a field called ``map``: the value, or None if it is no mAP."""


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


def metric_for(pool: StoredPool, options: ComparisonOptions) -> Metric:
    """The metric that a user named, which must be one of the pool's task. By default the truth's own."""
    name = (options.metric or pool.truth.metric).lower()
    try:
        return pool.task.load("metric")(name, options.max_dets)
    except InputError as error:
        if other := next((task for task, _ in _lookups(name)), None):
            raise InputError(
                f"--metric {name} is for {other.models}, and this pool holds {pool.task.models}. {error}"
            ) from None
        raise
