"""What one classifier says about some images."""

from typing import NamedTuple

import numpy as np

#: The label of an image that a classifier has no usable output for.
NO_CLASS = -1


class ClassOutputs(NamedTuple):
    """N images, with classes as positions among the C classes of a truth or a team.

    Attributes:
        label: (N,) int32, the likeliest class, or ``NO_CLASS``.
        confidence: (N,) its probability. None if the classifier gives labels alone.
        probabilities: (N, C) in single or double precision. None if it gives only its likeliest class.
    """

    label: np.ndarray
    confidence: np.ndarray | None = None
    probabilities: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "ClassOutputs":
        return ClassOutputs(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]
