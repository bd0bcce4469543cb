"""A model behind checks on its output. docs/models.md says what a model has to offer.

In short: ``classes``; ``detect``, ``segment`` or ``classify``; and for attacks ``loss`` and ``class_scores``.
"""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..data.boxes import column, coordinates
from ..data.errors import InputError, count
from ..data.limits import BOXES_PER_IMAGE
from ..data.names import nameless
from ..data.tensors import as_array
from ..pool.manifest import Task
from .devices import INSTALL_TORCH, TORCH_PACKAGES, is_out_of_memory, without_tf32

#: The built-in adapters keep detections above this score. A higher cut would handicap them.
MIN_SCORE = 0.01

Boxes = tuple[np.ndarray, np.ndarray, np.ndarray]

_METHODS: dict[Task, str] = {"detection": "detect", "segmentation": "segment", "classification": "classify"}
_SEE_DOCS = "See docs/models.md for what a model must offer."
#: Characters kept of another library's error message.
_LONGEST_CAUSE = 400
#: A softmax in 16 bits can round to just above 1.
_HIGHEST_PROBABILITY = 1.001
#: Probabilities in 16 bits sum to 1 within this.
_SUM_TOLERANCE = 0.02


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


class Model:
    """An adapter or a factory's object, with its output checked.

    Attributes:
        classes: The name of each label number; None for a number that is not a class.
        device: Where the tensors for ``loss`` go.
    """

    def __init__(self, inner: Any, source: str, device: str = "cpu", file: str | None = None) -> None:
        self.inner, self.source, self.device, self._file = inner, source, device, file
        tasks = [task for task, method in _METHODS.items() if self.offers(method)]
        # A detector may well have a method of its own by the name of classify.
        if not tasks or tasks[:2] == ["detection", "segmentation"]:
            raise InputError(
                f"{source} must give an object with either detect() or segment(), or for a classifier "
                f"classify(). {_SEE_DOCS}"
            )
        self.task = tasks[0]
        self.classes = _classes(getattr(inner, "classes", None), source)
        if self.task != "detection" and list(self.classes) != list(range(len(self.classes))):
            kind = "segmenter" if self.task == "segmentation" else "classifier"
            raise InputError(f"{source}: a {kind}'s classes must be numbered from 0, without gaps.")

    def offers(self, method: str) -> bool:
        return callable(getattr(self.inner, method, None))

    def call(self, method: str, location: str, *arguments: Any) -> Any:
        what, remedy = f"{self.source} failed on {location}", "Mend the model or its options."
        with reraising(what, remedy, self._file), without_tf32(self.device):
            return getattr(self.inner, method)(*arguments)

    def predict(self, images: Sequence[np.ndarray], locations: Sequence[str]) -> list[Any]:
        """Per image, ``Boxes``, a segmenter's scores or probabilities. ``locations`` are for messages."""
        method = _METHODS[self.task]
        location = locations[0] + (
            f" or the {count(len(locations) - 1, 'image')} after it" if locations[1:] else ""
        )
        # Copies, because a model may write into its input.
        outputs = self.call(method, location, [image.copy() for image in images])
        with reraising(
            f"{self.source}: {method}() gave something else than a list of results", _SEE_DOCS, self._file
        ):
            outputs = list(outputs)
            if len(outputs) != len(images):
                raise ValueError(f"{count(len(outputs), 'result')} for {count(len(images), 'image')}")
            check = {"detect": self._boxes, "segment": self._maps, "classify": self._probabilities}[method]
            return [
                check(output, f"{self.source} on {at}") for output, at in zip(outputs, locations, strict=True)
            ]

    def _boxes(self, output: Any, location: str) -> Boxes:
        if isinstance(output, Mapping) or len(output) != 3:
            raise InputError(f"{location}: a result must be the tuple (boxes, scores, labels). {_SEE_DOCS}")
        boxes, scores, labels = map(as_array, output)
        n = scores.size
        BOXES_PER_IMAGE.check(n, location)
        boxes = coordinates(boxes if boxes.size else boxes.reshape(0, 4), (n, 4), f"{location}: boxes")
        labels = column(labels, np.float64, (n,), f"{location}: labels")
        if unnamed := set(labels.tolist()) - set(self.classes):
            raise InputError(f"{location}: label {min(unnamed):g} is not among its classes. Add it to them.")
        return boxes, column(scores, np.float64, (n,), f"{location}: scores"), labels.astype(np.int64)

    def _probabilities(self, output: Any, location: str) -> np.ndarray:
        values = column(as_array(output), np.float64, (len(self.classes),), f"{location}: probabilities")
        if values.min() < 0 or abs(values.sum() - 1) > _SUM_TOLERANCE:
            raise InputError(
                f"{location}: the probabilities run from {values.min():g} to {values.max():g}, and sum to "
                f"{values.sum():g}. Apply a softmax to logits."
            )
        return values

    def _maps(self, output: Any, location: str) -> np.ndarray:
        scores = as_array(output)
        if scores.ndim != 3 or len(scores) != len(self.classes) or not scores.size:
            raise InputError(
                f"{location}: the scores have shape {scores.shape}, but ({len(self.classes)}, height, width) "
                "was expected. Give one channel per class."
            )
        if not 0 <= scores.min() <= scores.max() <= _HIGHEST_PROBABILITY:
            raise InputError(
                f"{location}: the scores run from {scores.min():g} to {scores.max():g}. "
                "Give probabilities: apply a softmax to logits."
            )
        return scores


class FlippedModel(Model):
    """A model that sees each image mirrored, with its output mirrored back. It shares the model's weights."""

    def __init__(self, model: Model) -> None:
        super().__init__(model.inner, model.source, model.device, model._file)

    def predict(self, images: Sequence[np.ndarray], locations: Sequence[str]) -> list[Any]:
        outputs = super().predict([image[:, ::-1] for image in images], locations)
        if self.task == "classification":
            return outputs
        if self.task == "segmentation":
            return [scores[..., ::-1] for scores in outputs]
        pairs = zip(outputs, images, strict=True)
        return [(mirrored(boxes, image.shape[1]), *rest) for (boxes, *rest), image in pairs]

    def call(self, method: str, location: str, *arguments: Any) -> Any:
        if method in ("loss", "class_scores"):
            image, boxes, *rest = arguments
            arguments = (image.flip(2), mirrored(boxes, image.shape[2]), *rest)
        return super().call(method, location, *arguments)


def mirrored(boxes: Any, width: int) -> Any:
    """(N, 4) corners, as an array or a tensor, in the mirror image."""
    swapped = boxes[:, [2, 1, 0, 3]]
    swapped[:, ::2] = width - swapped[:, ::2]
    return swapped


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
            f"{source}: its 'classes' must be a list of names, or a dict of them by label. {_SEE_DOCS}"
        )
    return {int(label): str(names[label]) if names[label] else None for label in sorted(names)}
