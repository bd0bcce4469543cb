"""What may be wrong with a pool's models, judged from what the pool holds."""

from collections import defaultdict
from itertools import compress

import numpy as np

from ..data.boxes import is_solid
from ..data.detections import Detections
from ..data.errors import count, some
from .manifest import CLEAN
from .stored import StoredPool

#: Evaluation runs keep scores down to 0.001-0.05; demos cut at 0.2 or more.
HIGH_CUT = 0.1
#: An mAP below this many points is what a misread file scores.
NEAR_ZERO = 1.0
#: A detector finds nothing on a few images with objects. More than this share is worth a notice.
SILENT_SHARE = 0.02


def model_problems(pool: StoredPool, name: str, condition: str = CLEAN) -> list[str]:
    """One notice for each thing that handicaps the model or hints at a misread. Each starts with its name."""
    if damage := pool.damage(name, condition):
        return [f"{name}: {damage}"]
    detections, run = pool.detections(name, condition), pool.predictions_record(name, condition)
    if not len(detections):
        return [f"{name}: it has no detections, so every object counts as a miss."]
    problems = [
        *_scores(detections.scores, pool.record(name).task == "segmentation"),
        *_classes(pool, detections),
    ]
    if odd := int((~is_solid(detections.boxes)).sum()):
        problems.append(
            f"it has {count(odd, 'inverted or empty box')}. Those are scored as the metric's reference "
            "scores them when the model is alone, and are left out of fusion."
        )
    if condition == CLEAN and not run.exact:
        problems += _silence(pool, name, detections)
    points = run.derived.map if run.derived else None
    if points is None:
        problems.append("the truth has no objects on the images it covers, so it has no mAP.")
    elif condition == CLEAN and points < NEAR_ZERO:
        problems.append(
            f"its mAP is near zero ({points:.2f}). Likely causes: its own order of classes (--class-names, "
            "--labels), another box layout (--box-format), boxes in the pixels of a resized image, or "
            "other images than the truth's."
        )
    return [f"{name}: {problem}" for problem in problems]


def _scores(scores: np.ndarray, segmenter: bool) -> list[str]:
    low, high = float(scores.min()), float(scores.max())
    if low < 0 or high > 1:
        return [
            f"its scores run from {low:.3g} to {high:.3g}, outside 0-1. They are ranked as given, and "
            "fused only when calibrated."
        ]
    if low == high and len(scores) > 1:
        return [f"all its scores are {low:g}, so its detections cannot be ranked, which lowers its mAP."]
    if low >= HIGH_CUT and not segmenter:
        return [
            f"its scores are cut at {low:.2f}. The cut handicaps the model, alone and in a team: "
            "export it again with a cut of 0.01 or lower."
        ]
    return []


def _classes(pool: StoredPool, detections: Detections) -> list[str]:
    uses = np.bincount(detections.label, minlength=len(detections.class_names))
    lacking = np.flatnonzero((pool.truth.classes.find_all(detections.class_names) < 0) & (uses > 0))
    if not len(lacking):
        return []
    names = some(sorted(detections.class_names[i] for i in lacking.tolist()), 5)
    return [
        f"the truth lacks {len(lacking):,} of its classes ({names}), which leaves "
        f"{count(int(uses[lacking].sum()), 'detection')} unscored."
    ]


def _silence(pool: StoredPool, name: str, detections: Detections) -> list[str]:
    truth, covered = pool.truth, pool.covered([name])
    heard = truth.image_mask(compress(detections.image_ids, np.bincount(detections.image).tolist()))
    silent = covered & ~heard
    findable = np.zeros(len(covered), bool)
    findable[truth.image[truth.counted & pool.known_classes(name)[truth.label]]] = True
    share = (silent & findable).sum() / max(1, (covered & findable).sum())
    last = int(covered[np.flatnonzero(heard).max(initial=-1) + 1 :].sum())
    stops = last >= 5 and share**last < 1e-4  # too long a run of silent images to be chance
    if share <= SILENT_SHARE and not stops:
        return []
    tail = f", among them the last {last:,} in a row" if stops else ""
    return [
        f"it has no detections on {int(silent.sum()):,} of {count(int(covered.sum()), 'image')}{tail}. "
        "They count as misses. If it was not run on them, import it with --ran-on IDS or --ran-on mentioned."
    ]


def copies(pool: StoredPool) -> list[str]:
    """One notice for each set of models that hold the same predictions, in whatever order or format."""
    by_size = defaultdict(list)
    for name in pool.models_under(CLEAN):
        by_size[pool.predictions_record(name).rows].append(name)
    notices = []
    for size, names in by_size.items():
        groups: list[tuple[np.ndarray, list[str]]] = []
        for name in (name for name in names if size and len(names) > 1 and not pool.damage(name)):
            # Sorted columns do not depend on the order of the rows; text formats round the last digits.
            found = pool.detections(name)
            columns = np.sort([100 * found.scores, *found.boxes.T, *pool.truth.locate(found)])
            mark = np.append(columns[:, :: max(1, size // 500)], columns.mean(axis=1))
            group = next((group for other, group in groups if np.allclose(mark, other, 0, 0.02)), None)
            if group is None:
                groups.append((mark, group := []))
            group.append(name)
        notices += [
            f"{', '.join(group[:-1])} and {group[-1]} hold the same predictions. A team gains nothing from "
            f"a copy: drop it with select-team remove --pool {pool.argument} NAME"
            for _, group in groups
            if len(group) > 1
        ]
    return notices


def import_notices(pool: StoredPool, added: list[str], condition: str, new_truth: bool) -> list[str]:
    """What to say after an import: about the added models, and about those that new truth does not fit."""
    notices = [problem for name in added for problem in model_problems(pool, name, condition)]
    if added and condition == CLEAN:
        notices += copies(pool)
    if new_truth:
        if pool.truth.is_normalized:
            notices.append(
                "The truth is in 0-1 and has no image sizes, so models must be in 0-1 too, and the VOC "
                "metrics do not apply. For pixels, import it with --sizes and the folder of images."
            )
        for name in sorted(set(pool.models_under(CLEAN)) - set(added)):
            run = pool.predictions_record(name)
            unnamed = None in run.reading.labels.values()
            if unnamed or run.derived is None or (run.derived.map or 0) < NEAR_ZERO:
                notices += model_problems(pool, name)
    return notices
