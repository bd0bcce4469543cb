"""Loading the members of a team of detectors, so that each gives what ``Team.fuse`` takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..data.errors import InputError
from ..data.progress import Progress
from ..data.reading import Reading
from ..deployment.outputs import ModelOutput, read_folds, with_classes
from .devices import choose_device
from .loading import check_installed, load_model
from .members import LoadedMember, Members
from .model import FlippedModel, Model, mirrored, reraising
from .predictor import BoxFinder
from .spec import FORMS, Spec
from .team_specs import MemberSource


def load_detectors(
    sources: Mapping[str, MemberSource],
    readings: Mapping[str, Reading],
    device: str | None,
    progress: Progress,
) -> Members:
    loaded = {}
    for name, model in load_models(sources, device, progress):
        source = sources[name]
        if model and model.task == "classification":
            raise InputError(f"{model.source} is a classifier, but '{name}' gives boxes. Give its model.")
        loaded[name] = (
            _from_model(model, source, readings[name])
            if model
            else _from_function(name, source.model, source.flip)
        )
    return Members(loaded)


def load_models(
    sources: Mapping[str, MemberSource], device: str | None, progress: Progress
) -> Iterator[tuple[str, Model | None]]:
    """Each member's model, or None for a plain function. A model and its flipped run share their weights."""
    for source in sources.values():
        if isinstance(source.model, Spec):
            check_installed(source.model)
    models: dict[object, Model | None] = {}
    for name, source in sources.items():
        progress.start(f"Loading {name}")
        key = source.model if isinstance(source.model, Spec) else id(source.model)
        if key not in models:
            models[key] = _model(name, source, device)
        model = models[key]
        yield name, FlippedModel(model) if model and source.flip else model


def _model(name: str, source: MemberSource, device: str | None) -> Model | None:
    """None for a plain function."""
    given, who = source.model, f"The model of '{name}'"
    if isinstance(given, Spec):
        return load_model(given, device)
    if _is_ultralytics(given):
        # Called as a function, it would take the image for BGR, and cut its scores at 0.25.
        from .from_ultralytics import Detector

        plain, device = Spec(kind="ultralytics", target=name), choose_device(device)
        spec = (
            replace(source.stored, target=name)
            if source.stored and source.stored.kind == plain.kind
            else plain
        )
        with reraising(f"{who} failed", "Check its file, and the device."):
            return Model(Detector(given, spec, device), who, device)
    if any(hasattr(given, method) for method in ("detect", "segment", "classify")):
        return Model(given, who, device or "cpu")
    if callable(given):
        return None
    raise InputError(f"{who} is {given!r:.60}. Give a function of an image, or one of {FORMS}.")


def _is_ultralytics(model: Any) -> bool:
    return any(kind.__module__ == "ultralytics.engine.model" for kind in type(model).__mro__)


def _from_model(model: Model, source: MemberSource, reading: Reading) -> LoadedMember:
    """Classes go by name, since an imported file may have numbered them otherwise than the model does."""
    finder = BoxFinder(model, source.stored.background if source.stored else None, reading.min_pixels)
    classes = {label: name for label, name in model.classes.items() if name}
    is_built_in = isinstance(source.model, Spec) and source.model.kind != "factory"
    # The built-in models give probabilities, even if the member was imported with percentages.
    scale = reading.score_scale if is_built_in or _is_ultralytics(source.model) else 1.0

    def predict(images: Sequence[np.ndarray], locations: Sequence[str]) -> list[ModelOutput]:
        outputs = []
        for boxes, scores, labels in finder.predict(images, locations):
            named = np.array([label in classes for label in labels.tolist()], bool)
            output = ModelOutput(boxes[named], scale * scores[named], labels[named])
            outputs.append(with_classes(output, classes, model.source))
        return outputs

    return LoadedMember(predict, model.device)


def _from_function(name: str, function: Callable[[np.ndarray], Any], flip: bool) -> LoadedMember:
    def one(image: np.ndarray, location: str) -> list[ModelOutput]:
        remedy = "It gets one (H, W, 3) uint8 RGB array, and returns what Team.fuse takes."
        with reraising(f"The function of '{name}' failed on {location}", remedy):
            output = function((image[:, ::-1] if flip else image).copy())
        folds = read_folds(output, f"Member '{name}' on {location}")
        return [fold._replace(boxes=mirrored(fold.boxes, image.shape[1])) if flip else fold for fold in folds]

    return LoadedMember(lambda images, locations: list(map(one, images, locations)))
