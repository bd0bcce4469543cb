"""What may be wrong with a pool's models, judged from what the pool holds."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from ..data.boxes import is_solid
from ..data.detections import Detections
from ..data.errors import count, some
from ..data.labels import CLASSIFICATION
from .class_health import classifier_problems, same_outputs
from .manifest import CLEAN
from .parts import Extent, parts_of_one
from .problems import Problem, merged
from .stored import StoredPool

#: Evaluation runs keep scores down to 0.001-0.05; demos cut at 0.2 or more.
HIGH_CUT = 0.1
#: An mAP below this many points is what a misread file scores.
NEAR_ZERO = 1.0
#: A detector finds nothing on a few images with objects. More than this share is worth a notice.
SILENT_SHARE = 0.02
_NEAR_ZERO_CAUSES = (
    "Likely causes: an own order of classes (--class-names, --labels), another box layout (--box-format), "
    "boxes in the pixels of a resized image (--resized), or other images than the truth's."
)


def model_notices(
    pool: StoredPool, models: Iterable[str], condition: str = CLEAN, misread: Collection[str] = ()
) -> list[str]:
    """One notice for each thing that handicaps some of these models or hints at a misread.

    Args:
        misread: Models whose low mAP has been explained already.
    """
    if pool.task == CLASSIFICATION:
        return merged(problem for name in models for problem in _of_classifier(pool, name, condition))
    truth, problems, extents = pool.truth, [], {}
    symptoms: list[Problem] = []
    for name in models:
        if damage := pool.damage(name, condition):
            problems.append(Problem(name, damage))
            continue
        detections, record = pool.detections(name, condition), pool.predictions_record(name, condition)
        if not len(detections):
            problems.append(Problem(name, "there are no detections, so every object counts as a miss."))
            continue
        image, label = truth.locate(detections)
        problems += _scores(name, detections.scores, pool.record(name).task == "segmentation")
        problems += _unscored(name, detections, label)
        points = record.derived.map if record.derived else None
        if points is None:
            problems.append(
                Problem(name, "the truth has no objects on the images covered, so there is no mAP.")
            )
        if condition != CLEAN or name in misread:
            continue
        images = np.bincount(image[image >= 0], minlength=len(truth.image_ids)) > 0
        classes = np.bincount(label[label >= 0], minlength=len(truth.class_names)) > 0
        is_specialist = pool.record(name).classes is not None
        extents[name] = Extent(images, None if is_specialist else classes, record.source)
        if not record.exact:
            symptoms += _silence(pool, name, images)
        if points is not None and points < NEAR_ZERO:
            text = f"its mAP is near zero ({points:.2f}). {_NEAR_ZERO_CAUSES}"
            symptoms.append(
                Problem(name, text, f"their mAP is near zero. {_NEAR_ZERO_CAUSES}", f"{points:.2f}")
            )
    parts = list(parts_of_one(extents, np.bincount(truth.image, minlength=len(truth.image_ids)) > 0))
    explained = {name for names, _ in parts for name in names}
    problems += [symptom for symptom in symptoms if symptom.model not in explained]
    return [*(text for _, text in parts), *merged(problems)]


def _of_classifier(pool: StoredPool, name: str, condition: str) -> Iterable[Problem]:
    damage = pool.damage(name, condition)
    return [Problem(name, damage)] if damage else classifier_problems(pool, name, condition)


def _scores(name: str, scores: np.ndarray, segmenter: bool) -> Iterator[Problem]:
    low, high = float(scores.min()), float(scores.max())
    if low < 0 or high > 1:
        span, effect = f"{low:.3g} to {high:.3g}", "They are ranked as given, and fused only when calibrated."
        text = f"its scores run from {span}, outside 0-1. {effect}"
        yield Problem(name, text, f"their scores lie outside 0-1. {effect}", span)
    elif low == high and len(scores) > 1:
        text = f"all its scores are {low:g}, so its detections cannot be ranked, which lowers its mAP."
        yield Problem(
            name, text, "each has one score for all its detections, which lowers its mAP.", f"{low:g}"
        )
    elif low >= HIGH_CUT and not segmenter:
        effect = (
            "The cut handicaps the model, alone and in a team: export it again with a cut of 0.01 or lower."
        )
        text = f"its scores are cut at {low:.2f}. {effect}"
        yield Problem(name, text, f"their scores are cut. {effect}", f"at {low:.2f}")


def _unscored(name: str, detections: Detections, label: np.ndarray) -> Iterator[Problem]:
    """``label`` holds each detection's position among the truth's classes."""
    if lacking := sorted(detections.class_names[i] for i in np.unique(detections.label[label < 0]).tolist()):
        rows = count(int((label < 0).sum()), "detection")
        which = f"{len(lacking):,} of its classes ({some(lacking, 5)})"
        text = f"the truth lacks {which}, which leaves {rows} unscored."
        shared = "the truth lacks some of their classes, whose detections are not scored."
        yield Problem(name, text, shared, f"{rows}: {some(lacking, 2)}")
    if odd := int((~is_solid(detections.boxes)).sum()):
        effect = (
            "Those are scored as the metric's reference scores them when the model is alone, and are left "
            "out of fusion."
        )
        text = f"it has {count(odd, 'inverted or empty box')}. {effect}"
        yield Problem(name, text, f"they have inverted or empty boxes. {effect}", f"{odd:,}")


def _silence(pool: StoredPool, name: str, detected: np.ndarray) -> Iterator[Problem]:
    """``detected`` marks the images with detections. Silence on an image without objects is no fault."""
    truth = pool.truth
    findable = np.zeros(len(detected), bool)
    findable[truth.image[truth.counted & pool.known_classes(name)[truth.label]]] = True
    findable &= pool.covered([name])
    silent = int((findable & ~detected).sum())
    share = silent / max(1, findable.sum())
    last = int(findable[np.flatnonzero(detected).max(initial=-1) + 1 :].sum())
    stops = last >= 5 and share**last < 1e-4  # too long a run of silent images to be chance
    if share > SILENT_SHARE or stops:
        figure = f"{silent:,} of {count(int(findable.sum()), 'image')}"
        tail = f", among them the last {last:,} in a row" if stops else ""
        # Counting only the images that a file mentions would forgive the model its misses.
        effect = (
            "They count as misses. If a model was not run on every image, list those that it was run on, "
            "with or without detections, in --ran-on FILE."
        )
        text = f"it has no detections on {figure} with objects{tail}. {effect}"
        yield Problem(
            name, text, f"they have no detections on some images with objects. {effect}", figure + tail
        )


def copies(pool: StoredPool) -> list[str]:
    """One notice for each set of models that hold the same predictions, in whatever order or format."""
    same = same_outputs if pool.task == CLASSIFICATION else _same_detections
    return [
        f"{', '.join(group[:-1])} and {group[-1]} hold the same predictions. A team gains nothing from "
        f"a copy: drop it with select-team remove --pool {pool.argument} NAME"
        for group in same(pool, pool.models_under(CLEAN))
    ]


def _same_detections(pool: StoredPool, models: Iterable[str]) -> Iterator[list[str]]:
    by_size = defaultdict(list)
    for name in models:
        by_size[pool.predictions_record(name).rows].append(name)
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
        yield from (group for _, group in groups if len(group) > 1)


def import_notices(
    pool: StoredPool, added: list[str], condition: str, new_truth: bool, misread: Collection[str] = ()
) -> list[str]:
    """What to say after an import: about the added models, and about those that new truth does not fit."""
    notices = model_notices(pool, added, condition, misread)
    if added and condition == CLEAN:
        notices += copies(pool)
    if new_truth and pool.task == CLASSIFICATION:
        notices += model_notices(pool, [name for name in pool.models_under(CLEAN) if name not in added])
    elif new_truth:
        if pool.truth.is_normalized:
            notices.append(
                "The truth is in 0-1 and has no image sizes, so models must be in 0-1 too, and the VOC "
                "metrics do not apply. For pixels, import it with --sizes and the folder of images."
            )
        earlier = {
            name: pool.predictions_record(name) for name in pool.models_under(CLEAN) if name not in added
        }
        unfit = [
            name
            for name, run in earlier.items()
            if None in run.reading.labels.values()
            or run.derived is None
            or (run.derived.map or 0) < NEAR_ZERO
        ]
        notices += model_notices(pool, unfit)
    return notices
