"""Examples like Figure 4 of the paper: objects that the team finds and its strongest member misses, and
the other way round. Each model is cut at its own operating threshold."""

from collections.abc import Sequence

import numpy as np

from ...analysis.holdout import HoldoutEvaluator
from ...analysis.result import Example, Gallery, Panel
from ...pool.manifest import CLEAN
from ...scoring.task import model_names
from ...search.run import SearchOutcome
from ..data import BoxTruth, Detections, box_iou
from ..shapes.outlines import Outlines
from ..storage import DetectorPool
from .deployed import evaluator_of, fuse_pool

_EXAMPLES, _MOST_BOXES = 4, 30


def gallery(outcome: SearchOutcome, holdout: HoldoutEvaluator, image_ids: Sequence[str]) -> Gallery | None:
    """Drawn from the clean images in ``image_ids``: the held-out ones among them, if there are any."""
    task, team, comparison = outcome.task, outcome.recommended, outcome.task.comparison
    if not team.is_fused or CLEAN not in comparison.conditions:
        return None
    evaluator = evaluator_of(comparison)
    pool = DetectorPool.require(comparison.pool)
    truth, names = pool.truth, model_names(task, team.members)
    pictured = truth.image_mask(image_ids) & comparison.images
    held_out = holdout.exists and task.can_score(pictured & holdout.images)
    images = pictured & holdout.images if held_out else pictured

    outputs, correct = [], []  # of each member, and last of the team
    for candidate in [*(outcome.objective.candidate((model,)) for model in team.members), team]:
        deployed = task.build_team(candidate)
        output = fuse_pool(deployed, pool, CLEAN, images)
        outputs.append(output.take(output.scores >= deployed.threshold))
        correct.append(evaluator.match(outputs[-1])[1])
    found = [~np.isnan(own.score) for own in correct]

    def examples(objects: np.ndarray) -> list[Example]:
        """Of the largest objects, which are easy to see, and one to an image."""
        objects = objects[np.argsort(-truth.sizes[objects].prod(axis=1), kind="stable")]
        objects = objects[np.sort(np.unique(truth.image[objects], return_index=True)[1])]
        return [
            Example(
                image_id=truth.image_ids[truth.image[row]],
                label=truth.class_names[truth.label[row]],
                box=truth.boxes[row].tolist(),
                path=_path(truth.outlines, row) if truth.outlines else None,
                panels=[
                    _panel(name, truth, row, output, own.score[row], own.iou[row])
                    for name, own, output in zip([*names, None], correct, outputs, strict=True)
                ],
            )
            for row in objects[:_EXAMPLES]
        ]

    strongest = int(np.argmax(outcome.objective.single_values()[list(team.members)]))
    rescued = np.flatnonzero(truth.counted & found[-1] & ~found[strongest])
    lost = np.flatnonzero(truth.counted & found[strongest] & ~found[-1])
    return Gallery(
        against=names[strongest],
        held_out=held_out,
        images=int(images.sum()),
        rescued_objects=len(rescued),
        rescued=examples(rescued),
        lost_objects=len(lost),
        lost=examples(lost),
    )


def _panel(
    name: str | None, truth: BoxTruth, object_row: int, output: Detections, score: float, iou: float
) -> Panel:
    """The strongest detections of an object's image and class. ``score`` and ``iou`` are those of the one
    that found it, or NaN."""
    images, labels = truth.locate(output)
    rows = np.flatnonzero((images == truth.image[object_row]) & (labels == truth.label[object_row]))
    rows = rows[np.argsort(-output.scores[rows], kind="stable")]
    boxes = np.column_stack([output.boxes[rows], output.scores[rows]])
    found_by, outlines = None, output.outlines
    if outlines and truth.outlines:
        ious = outlines.ious(rows, truth.outlines, np.full(len(rows), object_row))
    else:
        ious = box_iou(boxes[:, :4], truth.boxes[[object_row]])
    if not np.isnan(score):
        found_by = np.where(boxes[:, 4] == score, np.abs(ious - iou), np.inf).argmin()
    return Panel(
        name=name,
        found=found_by is not None,
        boxes=boxes[:_MOST_BOXES].tolist(),
        found_by=None if found_by is None else boxes[found_by].tolist(),
        paths=[_path(outlines, row) for row in rows[:_MOST_BOXES]] if outlines else None,
        found_by_path=_path(outlines, rows[found_by]) if outlines and found_by is not None else None,
    )


def _path(outlines: Outlines, row: int) -> str:
    """As SVG draws it."""
    lines = (
        " ".join(f"{value:.6g}" for value in points.ravel().tolist()) for points in outlines.polygons(row)
    )
    return "".join(f"M{line}Z" for line in lines)
