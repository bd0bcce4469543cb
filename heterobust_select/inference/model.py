"""A model behind checks on its output. docs/models.md says what a model has to offer.

In short: ``classes``; ``detect``, ``segment`` or ``classify``; and for attacks ``loss`` and ``class_scores``.
"""

import copy
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from ..data.errors import InputError, count
from ..data.names import nameless
from ..tasks import of_every_task
from .devices import INSTALL_TORCH, TORCH_PACKAGES, is_out_of_memory, release_memory, without_tf32
from .spec import Spec

#: The built-in adapters keep detections above this score. A higher cut would handicap them.
MIN_SCORE = 0.01


SEE_DOCS = "See docs/models.md for what a model must offer."
#: Characters kept of another library's error message.
_LONGEST_CAUSE = 400
#: From RGB images and what to call them in messages, to an output for each.
Predict = Callable[[Sequence[np.ndarray], Sequence[str]], list[Any]]

#: On a CPU, larger batches are no faster, and hide the time per image.
_CPU_BATCH, _ACCELERATOR_BATCH = 1, 8


class OutOfMemoryError(InputError):
    """The model ran out of memory. A smaller batch may fit."""


@contextmanager
def reraising(what: str, remedy: str, file: str | None = None) -> Iterator[None]:
    """Turn a failure of a model's code into an InputError that names its last line in ``file``."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name in TORCH_PACKAGES:
            raise InputError(f"{what}: {error.name} is not installed. {INSTALL_TORCH}") from error
        if is_out_of_memory(error):
            raise OutOfMemoryError(f"{what}: out of memory. Lower --size, or change --device.") from error
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        location = f" at {file}, line {lines[-1]}" if lines else ""
        cause = " ".join(str(error).split())[:_LONGEST_CAUSE].rstrip(".")
        raise InputError(f"{what}{location} ({type(error).__name__}: {cause}). {remedy}") from error


class Model(ABC):
    """An adapter or a factory's object, with its output checked. Each task has a subclass for each kind.

    Attributes:
        classes: The name of each label number; None for a number that is not a class.
        device: Where the tensors for ``loss`` go.
        is_flipped: It sees each image mirrored, and its output is mirrored back.
    """

    task: ClassVar[str]
    kind: ClassVar[str]
    #: That of the inner object, which takes a list of images.
    method: ClassVar[str]
    #: What it is called in messages, if it has one output channel for each class.
    channels_of: ClassVar[str | None] = None
    is_flipped = False

    def __init__(self, inner: Any, source: str, device: str = "cpu", file: str | None = None) -> None:
        self.inner, self.source, self.device, self._file = inner, source, device, file
        self.classes = _classes(getattr(inner, "classes", None), source)
        if self.channels_of and list(self.classes) != list(range(len(self.classes))):
            raise InputError(
                f"{source}: a {self.channels_of}'s classes must be numbered from 0, without gaps."
            )

    @abstractmethod
    def checked(self, output: Any, location: str) -> Any:
        """What the inner object gave for one image, as arrays."""

    @abstractmethod
    def mirrored(self, output: Any, width: int) -> Any:
        """A checked output, as it is in the mirror image."""

    @abstractmethod
    def as_bytes(self, output: Any, image: np.ndarray, spec: Spec) -> bytes:
        """A checked output, as checkpoints hold it and the task's runner reads it."""

    def flipped(self) -> "Model":
        """It shares this model's weights."""
        other = copy.copy(self)
        other.is_flipped = True
        return other

    def offers(self, method: str) -> bool:
        return callable(getattr(self.inner, method, None))

    def call(self, method: str, location: str, *arguments: Any) -> Any:
        what, remedy = f"{self.source} failed on {location}", "Mend the model or its options."
        with reraising(what, remedy, self._file), without_tf32(self.device):
            return getattr(self.inner, method)(*arguments)

    def predict(self, images: Sequence[np.ndarray], locations: Sequence[str]) -> list[Any]:
        """Each image's checked output. ``locations`` are for messages."""
        others = f" or the {count(len(locations) - 1, 'image')} after it" if locations[1:] else ""
        # Copies, because a model may write into its input.
        copies = [(image[:, ::-1] if self.is_flipped else image).copy() for image in images]
        outputs = self.call(self.method, locations[0] + others, copies)
        problem = f"{self.source}: {self.method}() gave something else than a list of results"
        with reraising(problem, SEE_DOCS, self._file):
            outputs = list(outputs)
            if len(outputs) != len(images):
                raise ValueError(f"{count(len(outputs), 'result')} for {count(len(images), 'image')}")
            outputs = [
                self.checked(one, f"{self.source} on {at}")
                for one, at in zip(outputs, locations, strict=True)
            ]
        if not self.is_flipped:
            return outputs
        return [self.mirrored(one, image.shape[1]) for one, image in zip(outputs, images, strict=True)]


def kinds_offered(inner: Any) -> list[type[Model]]:
    """The kinds of model whose method an object has, in the order of their tasks."""
    kinds = chain.from_iterable(of_every_task("models"))
    return [kind for kind in kinds if callable(getattr(inner, kind.method, None))]


def as_model(inner: Any, source: str, device: str = "cpu", file: str | None = None) -> Model:
    """The first task wins: a detector may well have a method of its own by the name of classify."""
    kinds = kinds_offered(inner)
    if not kinds or sum(kind.task == kinds[0].task for kind in kinds) > 1:
        raise InputError(
            f"{source} must give an object with either detect() or segment(), or for a classifier "
            f"classify(). {SEE_DOCS}"
        )
    return kinds[0](inner, source, device, file)


def class_names(classes: Mapping[int, str | None]) -> dict[int, str]:
    """A name for every label, also for those that have none."""
    return {label: name or nameless(label) for label, name in classes.items()}


def _classes(names: Any, source: str) -> dict[int, str | None]:
    if isinstance(names, list | tuple | np.ndarray):
        names = dict(enumerate(names))
    if not (
        isinstance(names, Mapping)
        and all(isinstance(label, int | np.integer) and label >= 0 for label in names)
        and all(name is None or isinstance(name, str) for name in names.values())
        and any(names.values())
    ):
        raise InputError(
            f"{source}: its 'classes' must be a list of names, or a dict of them by label. {SEE_DOCS}"
        )
    return {int(label): str(names[label]) if names[label] else None for label in sorted(names)}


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
