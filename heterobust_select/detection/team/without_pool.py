"""Reading several models' boxes where no pool says which classes there are, for ``fuse_boxes``."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ...data.errors import InputError, warn
from ...data.limits import MAX_TEAM_SIZE
from ...data.names import class_key
from ..fusion.methods import distinct
from .outputs import INVERTED_BOX, ModelOutput, read_folds, with_classes

_key = lru_cache(4096)(class_key)
_LARGEST_LABEL = 2**53  # above this, a float no longer tells whole numbers apart


class ClassUnion(NamedTuple):
    """The classes of several models as one list.

    Attributes:
        labels, names: (C,) what each class is called in the result.
        positions: For each output, its boxes' positions among the classes.
        knows: (C, outputs) False where an output's model is known to lack a class.
    """

    labels: np.ndarray
    names: Sequence[str]
    positions: list[np.ndarray]
    knows: np.ndarray


def unite(outputs: Sequence[ModelOutput]) -> ClassUnion:
    """By name where the outputs have names, and otherwise by number."""
    outputs = [_with_text_as_names(output) for output in outputs]
    if any(output.names or output.classes for output in outputs):
        return _by_name(outputs)
    labels, position = distinct(_whole_numbers(np.concatenate([output.labels for output in outputs])))
    ends = accumulate((len(output.labels) for output in outputs), initial=0)
    positions = [position[start:end] for start, end in pairwise(ends)]
    knows = np.ones((len(labels), len(outputs)), bool)
    return ClassUnion(labels, list(map(str, labels.tolist())), positions, knows)


def _with_text_as_names(output: ModelOutput) -> ModelOutput:
    if output.labels.dtype.kind not in "OU":
        return output
    labels = output.labels.tolist()
    if all(isinstance(label, str) for label in labels):
        return output._replace(labels=np.array(labels), names=output.names or labels)
    raise InputError("An output's labels are neither all numbers nor all class names. Give one or the other.")


def _whole_numbers(labels: np.ndarray) -> np.ndarray:
    kind = labels.dtype.kind
    if kind in "iub" or (kind == "f" and ((labels == labels.round()) & (abs(labels) < _LARGEST_LABEL)).all()):
        return labels.astype(np.int64)
    raise InputError("A label is not a whole number. Give (boxes, scores, labels), in that order.")


def _numbering(output: ModelOutput) -> list[tuple[int | None, str]]:
    """The label numbers that an output names."""
    if output.classes is not None:
        return list(output.classes.items())
    if output.names is None or output.labels.dtype.kind == "U":
        return [(None, name) for name in sorted(set(output.names or ()))]
    return sorted(set(zip(_whole_numbers(output.labels).tolist(), output.names, strict=True)))


def _by_name(outputs: list[ModelOutput]) -> ClassUnion:
    """A class keeps the spelling and the number of the first model that has it, if that number is free."""
    numbered = list(dict.fromkeys(entry for output in outputs for entry in _numbering(output)))
    outputs = [_named_by_others(output, i, numbered) for i, output in enumerate(outputs)]
    first: dict[str, tuple[int | None, str]] = {}
    by_boxes = [entry for output in outputs if not output.classes for entry in _numbering(output)]
    for number, name in numbered + by_boxes:
        first.setdefault(_key(name), (number, name))
    names, place = [name for _, name in first.values()], {key: i for i, key in enumerate(first)}
    knows = np.ones((len(names), len(outputs)), bool)
    for i, output in enumerate(outputs):
        if output.classes is not None:
            knows[:, i] = False
            knows[[place[_key(name)] for name in output.classes.values()], i] = True
    positions = [np.array([place[_key(name)] for name in o.names or ()], np.int64) for o in outputs]
    return ClassUnion(_labels([number for number, _ in first.values()], names), names, positions, knows)


def _named_by_others(output: ModelOutput, i: int, numbered: list[tuple[int | None, str]]) -> ModelOutput:
    if output.names is not None or not len(output.labels):
        return output
    problem = f"Output {i + 1} has label numbers, and others have class names."
    remedy = "Give its names in classes=."
    names = {number: name for number, name in numbered if number is not None}
    if any(number is None or _key(names[number]) != _key(name) for number, name in numbered):
        raise InputError(f"{problem} {remedy}")
    warn(f"{problem} It is taken to number the classes as they do. {remedy}")
    return output._replace(names=[names.get(n, str(n)) for n in _whole_numbers(output.labels).tolist()])


def _labels(numbers: list[int | None], names: list[str]) -> np.ndarray:
    """Numbers, with new ones after the highest where two classes share one. Names if there are no numbers."""
    highest = max((number for number in numbers if number is not None), default=None)
    if highest is None:
        return np.array(names)
    labels: dict[int, None] = {}
    for number in numbers:
        if number is None or number in labels:
            number = highest = highest + 1
        labels[number] = None
    return np.array(list(labels), np.int64)


def read_models(outputs: Any, classes: Any, shape: str) -> list[list[ModelOutput]]:
    """Each model's folds."""
    if not isinstance(outputs, list | tuple) or not 0 < len(outputs) <= MAX_TEAM_SIZE:
        raise InputError(f"outputs must be a list with the output of each of 1 to {MAX_TEAM_SIZE} models.")
    if classes is not None and (not isinstance(classes, list | tuple) or len(classes) != len(outputs)):
        raise InputError("classes must be a list with an entry for each output: its class names, or None.")
    models = []
    for i, output in enumerate(outputs):
        who = f"Output {i + 1}"
        folds = read_folds(output, who, shape)
        for fold in folds:
            _check_units(fold, who)
        own = classes[i] if classes else None
        models.append(folds if own is None else [_with_names(fold, own, who) for fold in folds])
    return models


def _check_units(output: ModelOutput, who: str) -> None:
    if not len(output.scores):
        return
    best = output.scores.argmax()
    lowest, highest = output.scores.item(output.scores.argmin()), output.scores.item(best)
    if lowest < 0 or highest > 1:
        raise InputError(f"{who} has scores from {lowest:g} to {highest:g}. Give them in 0-1.")
    x1, y1, x2, y2 = output.boxes[best].tolist()
    if x2 < x1 or y2 < y1:
        warn(f"{who}: {INVERTED_BOX}")


def _with_names(output: ModelOutput, given: Any, who: str) -> ModelOutput:
    names = dict(enumerate(given)) if isinstance(given, list | tuple | np.ndarray) else given
    if not isinstance(names, Mapping) or not all(
        isinstance(label, int | np.integer) and isinstance(name, str) for label, name in names.items()
    ):
        raise InputError(f"{who}: its classes must be a list of names, or a dict of them by label number.")
    if output.labels.dtype.kind not in "OU":
        return with_classes(output, names, who)
    numbers = {name: label for label, name in names.items()}
    labels = np.array([numbers.get(name, name) for name in map(str, output.labels.tolist())], object)
    return with_classes(output._replace(labels=labels), names, who)._replace(labels=labels.astype(np.int64))
