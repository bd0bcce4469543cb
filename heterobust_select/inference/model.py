"""What a model has to offer, and the checks on what it gives back. See docs/models.md.

A model is any object with ``classes`` and one of ``detect`` and ``segment``:

``classes``
    The class name of each label number, as a list or a dict. None marks a number that is never a class.
``detect(images) -> [(boxes, scores, labels), ...]``
    From (H, W, 3) uint8 RGB arrays: (N, 4) x1, y1, x2, y2 in that image's pixels, (N,) and (N,).
``segment(images) -> [scores, ...]``
    (C, h, w) probabilities per image, stretched over all of it. Channel c is label c.
``loss(image, boxes, labels)``, optional
    A scalar torch tensor that falls as the model comes closer to seeing just these objects in
    ``image``, a (3, H, W) float tensor in 0-1 that the loss is differentiable in.
``class_scores(image, boxes)``, optional
    (N, labels): how likely each class is for each box.
"""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..data.boxes import column, coordinates
from ..data.errors import InputError, count
from ..data.limits import BOXES_PER_IMAGE
from ..pool.manifest import Task
from .devices import INSTALL_TORCH, TORCH_PACKAGES, is_out_of_memory

#: The built-in adapters keep detections above this score. A higher cut would handicap them.
MIN_SCORE = 0.01

Boxes = tuple[np.ndarray, np.ndarray, np.ndarray]

_SEE = "See docs/models.md for what a model must offer."


class OutOfMemoryError(InputError):
    """The model ran out of memory. A smaller batch may fit."""


@contextmanager
def blaming(what: str, remedy: str, file: str | None = None) -> Iterator[None]:
    """Turn the failure of someone else's code into an InputError, with its last line in ``file``."""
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
        place = f" at {file}, line {lines[-1]}" if lines else ""
        cause = " ".join(str(error).split())[:400].rstrip(".")
        raise InputError(f"{what}{place} ({type(error).__name__}: {cause}). {remedy}") from error


def as_array(values: Any) -> np.ndarray:
    """Lists, arrays and torch tensors on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
        return values.numpy()
    return np.asarray(values)


class Model:
    """An adapter or a factory's object, whose every answer is checked.

    Attributes:
        classes: The name of each label number; None for a number that is not a class.
        device: Where the tensors for ``loss`` go.
    """

    def __init__(self, inner: Any, source: str, device: str = "cpu", file: str | None = None) -> None:
        self.inner, self.source, self.device, self._file = inner, source, device, file
        if self.offers("detect") == self.offers("segment"):
            raise InputError(f"{source} must give an object with either detect() or segment(). {_SEE}")
        self.task: Task = "detection" if self.offers("detect") else "segmentation"
        self.classes = _classes(getattr(inner, "classes", None), source)
        if self.task == "segmentation" and list(self.classes) != list(range(len(self.classes))):
            raise InputError(f"{source}: a segmenter's classes must be numbered from 0, without gaps.")

    def offers(self, method: str) -> bool:
        return callable(getattr(self.inner, method, None))

    def call(self, method: str, place: str, *arguments: Any) -> Any:
        with blaming(f"{self.source} failed on {place}", "Mend the model or its options.", self._file):
            return getattr(self.inner, method)(*arguments)

    def predict(self, images: Sequence[np.ndarray], places: Sequence[str]) -> list[Any]:
        """Per image, ``Boxes`` or a segmenter's scores. ``places`` names the images in messages."""
        method = "detect" if self.task == "detection" else "segment"
        place = places[0] + (f" or the {count(len(places) - 1, 'image')} after it" if places[1:] else "")
        # Copies, because a model may write into its input.
        answers = self.call(method, place, [image.copy() for image in images])
        with blaming(
            f"{self.source}: {method}() gave something else than a list of results", _SEE, self._file
        ):
            answers = list(answers)
            if len(answers) != len(images):
                raise ValueError(f"{count(len(answers), 'result')} for {count(len(images), 'image')}")
            check = self._boxes if self.task == "detection" else self._maps
            return [
                check(answer, f"{self.source} on {at}") for answer, at in zip(answers, places, strict=True)
            ]

    def _boxes(self, answer: Any, place: str) -> Boxes:
        if isinstance(answer, Mapping) or len(answer) != 3:
            raise InputError(f"{place}: a result must be the tuple (boxes, scores, labels). {_SEE}")
        boxes, scores, labels = map(as_array, answer)
        n = scores.size
        BOXES_PER_IMAGE.check(n, place)
        boxes = coordinates(boxes if boxes.size else boxes.reshape(0, 4), (n, 4), f"{place}: boxes")
        labels = column(labels, np.float64, (n,), f"{place}: labels")
        if strange := set(labels.tolist()) - set(self.classes):
            raise InputError(f"{place}: label {min(strange):g} is not among its classes. Add it to them.")
        return boxes, column(scores, np.float64, (n,), f"{place}: scores"), labels.astype(np.int64)

    def _maps(self, answer: Any, place: str) -> np.ndarray:
        scores = as_array(answer)
        if scores.ndim != 3 or len(scores) != len(self.classes) or not scores.size:
            raise InputError(
                f"{place}: the scores have shape {scores.shape}, but ({len(self.classes)}, height, width) "
                "was expected. Give one channel per class."
            )
        if not 0 <= scores.min() <= scores.max() <= 1.001:
            raise InputError(
                f"{place}: the scores run from {scores.min():g} to {scores.max():g}. "
                "Give probabilities: apply a softmax to logits."
            )
        return scores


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
            f"{source}: its 'classes' must be a list of names, or a dict of them by label. {_SEE}"
        )
    return {int(label): str(names[label]) if names[label] else None for label in sorted(names)}
