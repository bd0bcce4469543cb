"""What may be wrong with a pool's models, worded once for all the models that share a cause."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from .manifest import CLEAN
from .stored import StoredPool

TOO_GOOD = (
    "Check that the truth was not read in place of the predictions (--columns says which column is which), "
    "and that these images were not trained on."
)


class Notice(NamedTuple):
    """A sentence for the user, and the models that it is about."""

    text: str
    models: Sequence[str] = ()


class Problem(NamedTuple):
    """Something about one model, which others may have too.

    Attributes:
        text: What to say if it concerns this model alone.
        shared: What to say of several, without any one's figures. None if that is ``text`` too.
        figure: What then follows this model's name.
    """

    model: str
    text: str
    shared: str | None = None
    figure: str = ""


def merged(problems: Iterable[Problem]) -> list[Notice]:
    """One notice for each cause. It starts with the names of the models."""
    by_cause: dict[str, list[Problem]] = {}
    for problem in dict.fromkeys(problems):
        by_cause.setdefault(problem.shared or problem.text, []).append(problem)
    notices = []
    for shared, alike in by_cause.items():
        names = (f"{one.model} ({one.figure})" if one.figure else one.model for one in alike)
        text = f"{', '.join(names)}: {shared}" if len(alike) > 1 else f"{alike[0].model}: {alike[0].text}"
        notices.append(Notice(text, [one.model for one in alike]))
    return notices


class Health(ABC):
    """The checks on one pool's models. They go by what the pool holds, and each task has its own."""

    #: By how much two ``signature``s of the same predictions may differ. Text formats round the last digits.
    rounding: ClassVar[float]

    def __init__(self, pool: StoredPool) -> None:
        self.pool = pool

    @abstractmethod
    def notices(
        self, models: Iterable[str], condition: str = CLEAN, misread: Collection[str] = ()
    ) -> list[Notice]:
        """One for each thing that handicaps some of these models or hints at a misread.

        Args:
            misread: Models whose low score has been explained already.
        """

    def from_import(self, models: Iterable[str], conditions: Iterable[str] = (CLEAN,)) -> list[Notice]:
        """What was said about how the truth and these models were read, when they were imported."""
        wanted = set(conditions)
        kept = (
            Problem(name, text)
            for name in models
            for condition, run in self.pool.record(name).runs.items()
            if condition in wanted
            for text in run.notices or ()
        )
        return [*map(Notice, self.pool.manifest.truth.notices or ()), *merged(kept)]

    def after_new_truth(self, models: Sequence[str]) -> list[Notice]:
        """About a new truth, and about those of the pool's earlier models that it does not fit."""
        return self.notices(models)

    @abstractmethod
    def quick_signature(self, model: str) -> float | None:
        """A figure of the manifest that copies share. None for a model that counts as no copy."""

    @abstractmethod
    def signature(self, model: str) -> np.ndarray:
        """Numbers that copies share, in whatever order or format they were imported."""

    def copies(self) -> list[Notice]:
        """One notice for each set of models that hold the same predictions."""
        alike = defaultdict(list)
        for name in self.pool.models_under(CLEAN):
            alike[self.quick_signature(name)].append(name)
        suspects = [names for figure, names in alike.items() if figure is not None and len(names) > 1]
        return [
            Notice(
                f"{', '.join(group[:-1])} and {group[-1]} hold the same predictions. A team gains nothing "
                f"from a copy: drop it with select-team remove --pool {self.pool.argument} NAME",
                group,
            )
            for names in suspects
            for group in self._same_predictions(names)
        ]

    def _same_predictions(self, names: list[str]) -> list[list[str]]:
        groups: list[tuple[np.ndarray, list[str]]] = []
        for name in (name for name in names if not self.pool.damage(name)):
            mark = self.signature(name)
            group = next((group for other, group in groups if np.allclose(mark, other, 0, self.rounding)), [])
            if not group:
                groups.append((mark, group))
            group.append(name)
        return [group for _, group in groups if len(group) > 1]


def health_of(pool: StoredPool) -> Health:
    return pool.task.load("health")(pool)
