"""What fusing one image gives."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..data.errors import InputError


class FusedBoxes(tuple[np.ndarray, np.ndarray, np.ndarray]):
    """The tuple ``(boxes, scores, labels)``, strongest first, with a few things more."""

    def __new__(cls, columns: tuple[np.ndarray, np.ndarray, np.ndarray], *_: Any) -> "FusedBoxes":
        return super().__new__(cls, columns)

    def __init__(
        self,
        columns: tuple[np.ndarray, np.ndarray, np.ndarray],
        class_names: Sequence[str],
        positions: np.ndarray,
        trace: Callable[[], np.ndarray],
    ) -> None:
        """``positions`` are the boxes' among ``class_names``. ``trace`` works out the sources."""
        self._class_names, self._positions, self._trace = class_names, positions, trace

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return FusedBoxes, (tuple(self), self._class_names, self._positions, self.sources.copy)

    @property
    def boxes(self) -> np.ndarray:
        """(N, 4) x1, y1, x2, y2 in pixels."""
        return self[0]

    @property
    def scores(self) -> np.ndarray:
        return self[1]

    @property
    def labels(self) -> np.ndarray:
        return self[2]

    @cached_property
    def names(self) -> list[str]:
        """Each box's class name."""
        return [self._class_names[position] for position in self._positions.tolist()]

    @cached_property
    def sources(self) -> np.ndarray:
        """(N, members) the row of each member's output that a box was made from, or -1.

        Of several rows of one member, it is the strongest. Folds are numbered on through their list.
        """
        return self._trace()

    def to_supervision(self) -> Any:
        """A ``supervision.Detections``, with ``class_name`` and ``sources`` in its ``data``."""
        try:
            from supervision import Detections
        except ImportError as error:
            raise InputError(f"to_supervision: {error}. Run: pip install supervision") from error
        ids = self.labels if self.labels.dtype.kind == "i" else self._positions
        data = {"class_name": np.array(self.names, str), "sources": self.sources}
        return Detections(self.boxes, confidence=self.scores, class_id=ids, data=data)


def strongest_first(scores: np.ndarray, cut: float) -> np.ndarray:
    """The rows with a score of at least ``cut``."""
    return (-scores).argsort(kind="stable")[: np.count_nonzero(scores >= cut)]
