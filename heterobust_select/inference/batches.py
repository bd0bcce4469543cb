"""Running a model on as many images at a time as fit in memory."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .devices import release_memory
from .model import OutOfMemoryError

#: From RGB images and what to call them in messages, to an output for each.
Predict = Callable[[Sequence[np.ndarray], Sequence[str]], list[Any]]

#: On a CPU, larger batches are no faster, and hide the time per image.
_CPU_BATCH, _ACCELERATOR_BATCH = 1, 8


def usual_batch(device: str) -> int:
    return _CPU_BATCH if device == "cpu" else _ACCELERATOR_BATCH


class Batches:
    """``size`` is halved whenever memory runs out."""

    def __init__(self, predict: Predict, size: int) -> None:
        self._predict, self.size = predict, size

    def run(self, images: Sequence[np.ndarray], locations: Sequence[str]) -> Iterator[tuple[Any, float]]:
        """Each image's output, and its share of its batch's milliseconds."""
        done = 0
        while done < len(images):
            batch, start, outputs = images[done : done + self.size], time.perf_counter(), None
            try:
                outputs = self._predict(batch, locations[done : done + self.size])
            except OutOfMemoryError:
                if len(batch) == 1:
                    raise
            if outputs is None:  # Outside the except block, the traceback no longer holds its tensors.
                self.size = len(batch) // 2
                release_memory()
                continue
            ms = 1000 * (time.perf_counter() - start) / len(batch)
            yield from ((output, ms) for output in outputs)
            done += len(batch)
