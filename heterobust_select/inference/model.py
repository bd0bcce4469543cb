"""Loading a model from its spec, and running it behind checks on its output.

docs/models.md says what a model has to offer. In short: ``classes``; ``detect``, ``segment`` or ``classify``;
and for attacks ``loss`` and ``class_scores``.
"""

import hashlib
import inspect
import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, cast

import numpy as np

from ..data.errors import InputError, count, unknown
from ..data.names import nameless
from ..data.options import BOXES, Shape
from ..data.views import PLAIN, Pass, View
from ..tasks import Part, of_every_task
from .devices import OutOfMemoryError, choose_device, release_memory, require, reraising, without_tf32
from .spec import Spec

SEE_DOCS = "See docs/models.md for what a model must offer."
#: From RGB images and what to call them in messages, to an output for each.
Predict = Callable[[Sequence[np.ndarray], Sequence[str]], list[Any]]
#: From the outputs of a view's passes over one image, to that image's.
Gather = Callable[[Sequence[Any], Sequence[Pass]], Any]

#: On a CPU, larger batches are no faster, and hide the time per image.
_CPU_BATCH, _ACCELERATOR_BATCH = 1, 8
#: What each library's models need. A task that can run them has a part of that name.
_PACKAGES = {
    "hf": ("torch", "torchvision", "transformers"),
    "torchvision": ("torch", "torchvision"),
    "ultralytics": ("ultralytics", "torch", "torchvision"),
}


class Model(ABC):
    """An adapter or a factory's object, with its output checked. Each task has a subclass for each kind.

    Attributes:
        classes: The name of each label number; None for a number that is not a class.
        device: Where the tensors for ``loss`` go.
        view: That of the spec it was loaded from. ``predict`` is always plain: ``Batches`` applies views.
        shape: What a detector's output is checked to be.
    """

    task: ClassVar[str]
    kind: ClassVar[str]
    #: That of the inner object, which takes a list of images.
    method: ClassVar[str]
    #: What it is called in messages, if it has one output channel for each class.
    channels_of: ClassVar[str | None] = None
    view = PLAIN
    shape: Shape = BOXES

    def __init__(self, inner: Any, source: str, device: str, file: str | None) -> None:
        self.inner, self.source, self.device, self._file = inner, source, device, file
        self.classes = _classes(getattr(inner, "classes", None), source)
        if self.channels_of and list(self.classes) != list(range(len(self.classes))):
            raise InputError(
                f"{source}: a {self.channels_of}'s classes must be numbered from 0, without gaps."
            )

    @abstractmethod
    def checked(self, output: Any, location: str) -> Any:
        """What the inner object gave for one image, as arrays."""

    def finished(self, output: Any, image: np.ndarray, spec: Spec) -> Any:
        """A checked output, as a pool has it."""
        return output

    @staticmethod
    @abstractmethod
    def gather(outputs: Sequence[Any], passes: Sequence[Pass]) -> Any:
        """From the finished outputs of a view's passes over one image, to that image's."""

    @abstractmethod
    def as_bytes(self, output: Any) -> bytes:
        """A finished output, as checkpoints hold it and the task's runner reads it."""

    def batches(self, spec: Spec, size: int | None) -> "Batches":
        """Gives finished outputs, under the spec's view."""

        def predict(images: Sequence[np.ndarray], locations: Sequence[str]) -> list[Any]:
            outputs = zip(self.predict(images, locations), images, strict=True)
            return [self.finished(output, image, spec) for output, image in outputs]

        return Batches(predict, self.device, size, spec.seen_through, self.gather)

    def offers(self, method: str) -> bool:
        return callable(getattr(self.inner, method, None))

    def call(self, method: str, location: str, *arguments: Any) -> Any:
        what, remedy = f"{self.source} failed on {location}", "Mend the model or its options."
        with reraising(what, remedy, self._file), without_tf32(self.device):
            return getattr(self.inner, method)(*arguments)

    def predict(self, images: Sequence[np.ndarray], locations: Sequence[str]) -> list[Any]:
        """Each image's checked output. ``locations`` are for messages."""
        others = f" or the {count(len(locations) - 1, 'image')} after it" if locations[1:] else ""
        # A model may write into its input. One that makes its own copy spares a huge image another.
        copies = images if getattr(self.inner, "copies_its_input", False) else map(np.ndarray.copy, images)
        outputs = self.call(self.method, locations[0] + others, list(copies))
        problem = f"{self.source}: {self.method}() gave something else than a list of results"
        with reraising(problem, SEE_DOCS, self._file):
            outputs = list(outputs)
            if len(outputs) != len(images):
                raise ValueError(f"{count(len(outputs), 'result')} for {count(len(images), 'image')}")
            return list(map(self.checked, outputs, (f"{self.source} on {at}" for at in locations)))


def model_kinds() -> list[type[Model]]:
    """In the order of their tasks."""
    return [kind for kinds in of_every_task("models") for kind in kinds]


def as_model(inner: Any, source: str, device: str = "cpu", file: str | None = None) -> Model:
    """The first task wins: a detector may well have a method of its own by the name of classify."""
    kinds = [kind for kind in model_kinds() if callable(getattr(inner, kind.method, None))]
    if not kinds or sum(kind.task == kinds[0].task for kind in kinds) > 1:
        raise InputError(
            f"{source} must give an object with either detect() or segment(), or for a classifier "
            f"classify(). {SEE_DOCS}"
        )
    return kinds[0](inner, source, device, file)


def label_names(classes: Mapping[int, str | None]) -> dict[int, str]:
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


def check_installed(spec: Spec) -> None:
    if spec.kind != "factory":
        require(spec.text, *_PACKAGES[spec.kind])


def load_model(spec: Spec, device: str | None = None) -> Model:
    """This runs a factory's or a checkpoint's code: the caller has made sure that the user wants it."""
    check_installed(spec)
    spec.paths()
    model = _from_factory(spec, device) if spec.kind == "factory" else _built_in(spec, choose_device(device))
    model.view, model.shape = spec.seen_through, spec.shape
    return model


def _built_in(spec: Spec, device: str) -> Model:
    remedy = "Check the name and the network. Without one, give a local folder to hf:, or --weights."
    if spec.kind == "ultralytics":
        remedy = (
            "Check the file, and install the runtime for its format, such as onnxruntime or ai-edge-litert."
        )
    with reraising(f"Cannot load {spec.text}", remedy):
        if spec.kind == "hf":
            from .from_transformers import for_any_task

            inner = for_any_task(spec, device)
        else:
            inner = next(of_every_task(cast(Part, spec.kind))).build(spec, device)
    return as_model(inner, spec.text, device)


def _from_factory(spec: Spec, device: str | None) -> Model:
    with reraising(f"Cannot load {spec.text}", "Mend the factory, or install what it imports.", spec.target):
        module = _execute(Path(spec.target))
        factory: Any = getattr(module, spec.function or "", None)
        if not callable(factory):
            own = [
                k for k, value in vars(module).items() if getattr(value, "__module__", 0) == module.__name__
            ]
            raise InputError(f"{spec.target}: {unknown('factory', spec.function or '', own)}")
        parameters = inspect.signature(factory).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        required = [key for key, parameter in parameters.items() if parameter.default is parameter.empty]
        if spec.edges and spec.edges[1]:
            raise InputError(f"--size is '{spec.size}', but a factory takes one number. Give only that.")
        given = {"weights": spec.weights, "size": spec.edges and spec.edges[0], "half": spec.half}
        options: dict[str, Any] = {key: value for key, value in given.items() if value}
        if "device" in parameters or device not in (None, "cpu"):
            options["device"] = choose_device(device)
        for key in (*given, "device"):
            if key in options and key not in parameters and not takes_any:
                raise InputError(f"{spec.text} has no parameter '{key}'. Add one, or leave out --{key}.")
            if key in required and key not in options:
                raise InputError(f"{spec.text} needs --{key}. Give it, or give that parameter a default.")
        inner = factory(**options)
        if spec.names:
            inner.classes = spec.names
        return as_model(inner, spec.text, options.get("device", "cpu"), spec.target)


def _execute(path: Path) -> ModuleType:
    """Run the file as Python runs a script: it can import its neighbours, and is never read from a cache."""
    module = ModuleType(f"heterobust_factory_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


class Batches:
    """Runs pictures ``size`` at a time, which is halved whenever memory runs out.

    Under a ``view``, the pictures are its passes over the images. Each is made only when its turn comes.
    """

    def __init__(self, predict: Predict, device: str, size: int | None, view: View, gather: Gather) -> None:
        self._predict, self._view, self._gather = predict, view, gather
        self.size = size or (_CPU_BATCH if device == "cpu" else _ACCELERATOR_BATCH)

    def run(self, images: Sequence[np.ndarray], locations: Sequence[str]) -> Iterator[tuple[Any, float]]:
        """Each image's output, and the milliseconds of its passes, with the making and gathering of those."""
        if self._view == PLAIN:
            yield from self._timed(zip(images, locations, strict=True))
            return
        passes = [self._view.passes((image.shape[1], image.shape[0])) for image in images]
        pictures = (
            (one.pixels(image), f"{location} ({self._view.text})")
            for image, location, own in zip(images, locations, passes, strict=True)
            for one in own
        )
        results = self._timed(pictures)
        for own in passes:
            outputs, times = zip(*islice(results, len(own)), strict=True)
            start = time.perf_counter()
            output = self._gather(outputs, own)
            yield output, sum(times) + 1000 * (time.perf_counter() - start)

    def _timed(self, pictures: Iterator[tuple[np.ndarray, str]]) -> Iterator[tuple[Any, float]]:
        """Each picture's output, and its share of its batch's milliseconds."""
        waiting: list[tuple[np.ndarray, str]] = []
        while True:
            start = time.perf_counter()
            waiting += islice(pictures, max(self.size - len(waiting), 0))
            if not (batch := waiting[: self.size]):
                return
            outputs = None
            try:
                outputs = self._predict([pixels for pixels, _ in batch], [location for _, location in batch])
            except OutOfMemoryError:
                if len(batch) == 1:
                    raise
            if outputs is None:  # Outside the except block, the traceback no longer holds its tensors.
                self.size = len(batch) // 2
                release_memory()
                continue
            ms = 1000 * (time.perf_counter() - start) / len(batch)
            del waiting[: len(batch)]
            yield from ((output, ms) for output in outputs)
