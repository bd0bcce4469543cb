"""A classifier, behind checks on its output."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.arrays import as_array, column
from ...data.errors import InputError
from ...data.views import Pass
from ...inference.model import Model

#: Probabilities in 16 bits sum to 1 within this.
_SUM_TOLERANCE = 0.02


class ClassifierModel(Model):
    task = kind = "classification"
    method = "classify"
    channels_of = "classifier"

    def checked(self, output: Any, location: str) -> np.ndarray:
        values = column(as_array(output), np.float64, (len(self.classes),), f"{location}: probabilities")
        if values.min() < 0 or abs(values.sum() - 1) > _SUM_TOLERANCE:
            raise InputError(
                f"{location}: the probabilities run from {values.min():g} to {values.max():g}, and sum to "
                f"{values.sum():g}. Apply a softmax to logits."
            )
        return values

    @staticmethod
    def gather(outputs: Sequence[Any], passes: Sequence[Pass]) -> Any:
        """A classifier's views make one pass, and its output has no positions."""
        return outputs[0]

    def as_bytes(self, output: np.ndarray) -> bytes:
        return output.astype("<f4").tobytes()


MODEL_KINDS = (ClassifierModel,)
