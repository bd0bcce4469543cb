"""Examples like Figure 4 of the paper: objects that the team finds and its strongest member misses, and
the other way round. Each model is cut at its own best-F1 threshold."""

from collections.abc import Sequence

import numpy as np

from ..data.detections import Detections
from ..pool.manifest import CLEAN
from .contest import Contest
from .deploying import output_of
from .field import Recipe
from .holdout import Holdout
from .rows import Row

_EXAMPLES, _MOST_BOXES = 4, 30


def gallery(contest: Contest, holdout: Holdout, team: Recipe, image_ids: Sequence[str]) -> Row | None:
    """Drawn from the clean images in ``image_ids``: the held-out ones among them, if there are any."""
    arena, pool, truth = contest.arena, contest.arena.pool, contest.arena.pool.truth
    if len(team.members) < 2 or CLEAN not in arena.conditions:
        return None
    pictured = truth.image_mask(image_ids) & arena.images
    held_out = holdout.exists and arena.has_objects(pictured & holdout.images)
    images = pictured & holdout.images if held_out else pictured

    outputs, found = [], []
    for recipe in [*(contest.ledger.recipe((model,)) for model in team.members), team]:
        threshold = arena.match(recipe, contest.split.selection, CLEAN).best_threshold()
        output = output_of(arena.team(recipe), pool, CLEAN, images)
        outputs.append(output.take(output.scores >= threshold))
        found.append(~np.isnan(arena.evaluator.match(outputs[-1])[1].score))
    strongest = int(np.argmax(contest.ledger.singles[list(team.members)]))
    names = [*arena.named(team.members), None]

    def example(row: int) -> Row:
        image, label = truth.image[row], truth.label[row]
        panels = [
            {"name": name, "found": bool(hit[row]), "boxes": _boxes(contest, output, image, label)}
            for name, hit, output in zip(names, found, outputs, strict=True)
        ]
        place = {"image_id": truth.image_ids[image], "label": truth.class_names[label]}
        return {**place, "box": truth.boxes[row].tolist(), "panels": panels}

    result: Row = {"against": names[strongest], "held_out": held_out, "images": int(images.sum())}
    for kind, finder, misser in (("rescued", -1, strongest), ("lost", strongest, -1)):
        rows = np.flatnonzero(truth.counted & found[finder] & ~found[misser])
        result[f"{kind}_objects"] = len(rows)
        rows = rows[np.argsort(-truth.sizes[rows].prod(axis=1), kind="stable")]  # large ones are easy to see
        rows = rows[np.sort(np.unique(truth.image[rows], return_index=True)[1])]
        result[kind] = [example(row) for row in rows[:_EXAMPLES]]
    return result


def _boxes(contest: Contest, output: Detections, image: int, label: int) -> list[list[float]]:
    """Rows of x1, y1, x2, y2, score."""
    images, labels = contest.arena.pool.truth.locate(output)
    rows = np.flatnonzero((images == image) & (labels == label))
    rows = rows[np.argsort(-output.scores[rows], kind="stable")[:_MOST_BOXES]]
    return np.column_stack([output.boxes[rows], output.scores[rows]]).tolist()
