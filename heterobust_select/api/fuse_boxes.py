"""The fixed fusions in one call, with no pool and no team file."""

import math
import warnings
from collections.abc import Mapping, Sequence
from itertools import accumulate, islice
from typing import Any

import numpy as np

from ..data.errors import InputError, count
from ..data.limits import MAX_TEAM_SIZE
from ..data.options import DEFAULT_FUSION, LEARNED
from ..deployment.class_union import unite
from ..deployment.folds import given_rows, join_folds
from ..deployment.fused import FusedBoxes, strongest_first
from ..deployment.outputs import ModelOutput, read_folds, with_classes
from ..fusion.apply import Columns, fuse_columns, trace_columns
from ..fusion.methods import Fusion
from .arguments import as_numbers
from .keywords import checked


@checked
def fuse_boxes(
    outputs: Sequence[Any],
    *,
    fusion: str = DEFAULT_FUSION,
    weights: Sequence[float] | None = None,
    iou: float | None = None,
    quorum: int = 1,
    floors: float | None = None,
    threshold: float | None = None,
    classes: Sequence[Sequence[str] | Mapping[int, str] | None] | None = None,
) -> FusedBoxes:
    """Fuse several models' boxes on one image. They are in pixels, and their scores in 0-1.

    Args:
        outputs: One for each model, in any type that ``Team.fuse`` takes.
        fusion: ``consensus``, ``consensus-paper``, ``wbf``, ``nms`` or ``soft-nms``.
        iou: The fusion's IoU threshold, in place of its own.
        quorum: For consensus, how many models must agree on a box.
        floors: Input boxes with a lower score are left out.
        threshold: Fused boxes with a lower score are left out.
        classes: For each model, the names of its label numbers, or None. A model abstains on the classes
            that it lacks. Ultralytics' results bring their own.
    """
    if fusion == LEARNED:
        raise InputError("A learned fusion needs labelled images. Use select_team, and its team's fuse.")
    if math.isnan(floors or 0) or math.isnan(threshold or 0):
        raise InputError("floors or threshold is NaN. Give a number, or None.")
    rule, models = Fusion.of(fusion, iou, quorum), _read(outputs, classes)
    union = unite([fold for folds in models for fold in folds])
    positions = iter(union.positions)
    folds = [
        [(label, f.boxes, f.scores) for f, label in zip(own, islice(positions, len(own)), strict=True)]
        for own in models
    ]
    first_folds = list(accumulate(map(len, models[:-1]), initial=0))
    knows = np.logical_or.reduceat(union.knows, first_folds, axis=1)
    inputs = (
        [Columns(label, boxes, scores, scores) for label, boxes, scores in map(join_folds, folds)],
        rule.class_weights(_weights(weights, len(models)), knows),
        np.full(len(models), -np.inf if floors is None else floors),
    )
    label, boxes, scores = fuse_columns(rule, *inputs)
    order = strongest_first(scores, -np.inf if threshold is None else threshold)
    label = label[order]
    return FusedBoxes(
        (boxes.take(order, axis=0), scores[order], union.labels[label]),
        union.names,
        label,
        lambda: given_rows(trace_columns(rule, *inputs)[order], folds),
    )


def _read(outputs: Any, classes: Any) -> list[list[ModelOutput]]:
    """Each model's folds."""
    if not isinstance(outputs, list | tuple) or not 0 < len(outputs) <= MAX_TEAM_SIZE:
        raise InputError(f"outputs must be a list with the output of each of 1 to {MAX_TEAM_SIZE} models.")
    if classes is not None and (not isinstance(classes, list | tuple) or len(classes) != len(outputs)):
        raise InputError("classes must be a list with an entry for each output: its class names, or None.")
    models = []
    for i, output in enumerate(outputs):
        who = f"Output {i + 1}"
        folds = read_folds(output, who)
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
        text = "its strongest box has a negative width or height. Give corners, not x, y, width, height."
        warnings.warn(f"{who}: {text}", stacklevel=5)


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


def _weights(given: Any, models: int) -> np.ndarray:
    weights = [1.0] * models if given is None else as_numbers("weights", given)
    if len(weights) != models:
        raise InputError(f"weights has {count(len(weights), 'number')} for {count(models, 'output')}.")
    if not (all(0 <= weight < math.inf for weight in weights) and any(weights)):
        raise InputError("weights must be numbers of at least 0, and one of them above 0.")
    return np.array(weights)
