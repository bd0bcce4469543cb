"""The fixed fusions in one call, with no pool and no team file."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ...data.errors import InputError
from ...data.keywords import checked
from ...data.options import BOXES, DEFAULT_FUSION, LEARNED
from ...files.arguments import as_numbers
from ...teams.team import checked_weights
from ..data import ImageBoxes
from ..fusion.methods import CellBoxes, box_fusion, class_weights, fuse_columns, trace_columns
from ..shapes.kinds import checked_shape
from ..team.members import given_rows, join_folds
from ..team.outputs import FusedBoxes, strongest_first
from ..team.without_pool import read_models, unite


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
    shape: str = BOXES,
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
        shape: ``masks`` or ``rotated`` fuses those, into the result's ``masks`` or ``corners``. The fusion is
            then ``consensus``, ``strongest``, ``wbf`` or ``nms``.

    Example:
        >>> first, second = ([[0, 0, 10, 10]], [0.8], [3]), ([[2, 0, 12, 10]], [0.8], [3])
        >>> fuse_boxes([first, second], fusion="wbf").boxes.tolist()
        [[1.0, 0.0, 11.0, 10.0]]
    """
    if fusion == LEARNED:
        raise InputError("A learned fusion needs labelled images. Use select_team, and its team's fuse.")
    if math.isnan(floors or 0) or math.isnan(threshold or 0):
        raise InputError("floors or threshold is NaN. Give a number, or None.")
    rule = box_fusion(fusion, iou, quorum, checked_shape(shape))
    models = read_models(outputs, classes, shape)
    union = unite([fold for folds in models for fold in folds])
    positions = iter(union.positions)
    folds = [
        [ImageBoxes(fold.boxes, fold.scores, next(positions), fold.outlines) for fold in own]
        for own in models
    ]
    first_folds = list(accumulate(map(len, models[:-1]), initial=0))
    knows = np.logical_or.reduceat(union.knows, first_folds, axis=1)
    given = [1.0] * len(models) if weights is None else as_numbers("weights", weights)
    inputs = (
        [CellBoxes.of_image(join_folds(own)) for own in folds],
        class_weights(rule, np.array(checked_weights(given, len(models), "output")), knows),
        np.full(len(models), -np.inf if floors is None else floors),
    )
    fused = fuse_columns(rule, *inputs).as_image()
    return strongest_first(
        fused, threshold, union.labels, union.names, lambda: given_rows(trace_columns(rule, *inputs), folds)
    )
