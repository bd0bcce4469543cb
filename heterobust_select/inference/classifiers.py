"""Loading the members of a team of classifiers, so that each gives what it gave when the team was chosen."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..data import class_scores
from ..data.class_matching import distinct_names, match_names
from ..data.class_outputs import ClassOutputs
from ..data.errors import InputError, some
from ..data.labels import CLASSIFICATION
from ..data.progress import Progress
from ..deployment.classifier_member import ClassifierMember
from ..deployment.classifier_team import ClassifierTeam
from .detectors import load_models
from .members import LoadedMember, Members
from .model import Model, class_names, reraising
from .team_specs import MemberSource


def load_classifiers(
    sources: Mapping[str, MemberSource], team: ClassifierTeam, device: str | None, progress: Progress
) -> Members:
    loaded = {}
    for name, model in load_models(sources, device, progress):
        member, source = team.member(name), sources[name]
        loaded[name] = (
            _from_model(model, member, team) if model else _from_function(source.model, source.flip, member)
        )
    return Members(loaded)


def _positions(model: Model, member: ClassifierMember, team: ClassifierTeam) -> np.ndarray:
    """The team's position of each of the model's classes: by name, or else as the member was imported."""
    own, reading = distinct_names(class_names(model.classes)), member.reading
    by_name = match_names(own, dict(enumerate(team.classes.values())))
    if len(by_name) == len(own) == len(set(reading.classes)):
        return np.array([by_name[number] for number in own])
    if not by_name and len(own) == len(reading.labels):
        return member.columns
    raise InputError(
        f"{model.source} has {len(own):,} classes ({some(own.values(), 3)}), but '{member.record.name}' was "
        f"imported with {len(reading.classes):,} ({some(reading.classes, 3)}). Give the model that the "
        "team was chosen with."
    )


def _from_model(model: Model, member: ClassifierMember, team: ClassifierTeam) -> LoadedMember:
    if model.task != CLASSIFICATION:
        raise InputError(
            f"{model.source} gives boxes, but '{member.record.name}' is a classifier. Give its model."
        )
    positions, form = _positions(model, member, team), member.reading.form

    def predict(images: Sequence[np.ndarray], locations: Sequence[str]) -> list[ClassOutputs]:
        # In single precision, as ``run`` stores them.
        values = np.array(model.predict(images, locations), np.float32)
        outputs = class_scores.from_matrix(values, "probabilities", 1.0, model.source)
        outputs = class_scores.among_classes(outputs, positions, len(team.classes))
        # The member's calibration was fitted to as much of the output as was imported.
        if not member.reading.has_probabilities:
            outputs = ClassOutputs(outputs.label, outputs.confidence if form == "top-1" else None)
        return [outputs.take(np.array([row])) for row in range(len(images))]

    return LoadedMember(predict, model.device)


def _from_function(
    function: Callable[[np.ndarray], Any], flip: bool, member: ClassifierMember
) -> LoadedMember:
    def one(image: np.ndarray, location: str) -> ClassOutputs:
        who = f"The function of '{member.record.name}'"
        remedy = "It gets one (H, W, 3) uint8 RGB array, and returns what Team.fuse takes for one image."
        with reraising(f"{who} failed on {location}", remedy):
            output = function((image[:, ::-1] if flip else image).copy())
        outputs = member.read(output)
        if len(outputs.label) != 1:
            raise InputError(f"{who} gave {len(outputs.label):,} results for {location}. {remedy}")
        return outputs

    return LoadedMember(lambda images, locations: list(map(one, images, locations)))
