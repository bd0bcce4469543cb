"""What may be wrong with a pool's detectors, judged from what the pool holds."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from ..data.errors import count, some
from ..pool.health import TOO_GOOD, Health, Notice, Problem, merged
from ..pool.manifest import CLEAN
from .data import Detections, is_solid
from .storage import DetectorPool

#: Evaluation runs keep scores down to 0.001-0.05; demos cut at 0.2 or more.
HIGH_CUT = 0.1
#: An mAP below this many points is what a misread file scores.
NEAR_ZERO = 1.0
#: An mAP above this many points is what the truth itself scores.
NEAR_PERFECT = 99.0
#: A detector finds nothing on a few images with objects. More than this share is worth a notice.
SILENT_SHARE = 0.02
_NO_SIZES = (
    "The truth is in 0-1 and has no image sizes, so models must be in 0-1 too, and the VOC metrics do not "
    "apply. For pixels, import it with --sizes and the folder of images."
)
_NEAR_ZERO_CAUSES = (
    "Likely causes: an own order of classes (--class-names, --labels), another box layout (--box-format), "
    "boxes in the pixels of a resized image (--resized), or other images than the truth's."
)
#: A fold has detections on at most this share of the images with objects.
_LARGEST_FOLD = 0.9
#: Two models that have detections on less than this share between them may be disjoint by chance.
_SMALLEST_PAIR = 0.3


class DetectorHealth(Health):
    pool: DetectorPool
    rounding = 0.02

    def notices(
        self, models: Iterable[str], condition: str = CLEAN, misread: Collection[str] = ()
    ) -> list[Notice]:
        pool, truth = self.pool, self.pool.truth
        problems: list[Problem] = []
        extents: dict[str, Extent] = {}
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
            problems += _scores(name, detections.scores, pool.record(name).kind == "segmentation")
            problems += _unscored(name, detections, label)
            points = record.map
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
            if points is not None and points < NEAR_ZERO and name not in pool.views:
                text = f"its mAP is near zero ({points:.2f}). {_NEAR_ZERO_CAUSES}"
                symptoms.append(
                    Problem(name, text, f"their mAP is near zero. {_NEAR_ZERO_CAUSES}", f"{points:.2f}")
                )
            elif points is not None and points > NEAR_PERFECT:
                text = f"its mAP is nearly perfect ({points:.2f}). {TOO_GOOD}"
                problems.append(
                    Problem(name, text, f"their mAP is nearly perfect. {TOO_GOOD}", f"{points:.2f}")
                )
        parts = list(parts_of_one(extents, np.bincount(truth.image, minlength=len(truth.image_ids)) > 0))
        explained = {name for notice in parts for name in notice.models}
        problems += [symptom for symptom in symptoms if symptom.model not in explained]
        return [*parts, *merged(problems)]

    def after_new_truth(self, models: Sequence[str]) -> list[Notice]:
        runs = {name: self.pool.predictions_record(name) for name in models}
        unfit = [
            name
            for name, run in runs.items()
            if None in run.reading.labels.values() or (run.map or 0) < NEAR_ZERO
        ]
        return [*([Notice(_NO_SIZES)] if self.pool.truth.is_normalized else []), *self.notices(unfit)]

    def quick_signature(self, model: str) -> float | None:
        return self.pool.predictions_record(model).rows or None

    def signature(self, model: str) -> np.ndarray:
        """Sorted columns do not depend on the order of the rows."""
        found = self.pool.detections(model)
        columns = np.sort([100 * found.scores, *found.boxes.T, *self.pool.truth.locate(found)])
        return np.append(columns[:, :: max(1, len(found) // 500)], columns.mean(axis=1))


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
            "That handicaps a model, alone and in a team: export it again with a threshold of 0.01 or lower."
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


def _silence(pool: DetectorPool, name: str, detected: np.ndarray) -> Iterator[Problem]:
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


class Extent(NamedTuple):
    """Masks of the truth's images and classes on which a model has detections, and its file's name.

    ``classes`` is None for a model that is known to have only some.
    """

    images: np.ndarray
    classes: np.ndarray | None
    source: str


def parts_of_one(extents: Mapping[str, Extent], with_objects: np.ndarray) -> Iterator[Notice]:
    """Each set of models that share no image, or have one class each, and the notice about it."""
    folds = {n: e.images for n, e in extents.items() if 0 < e.images[with_objects].mean() <= _LARGEST_FOLD}
    by_images = [
        group
        for group in _disjoint_sets(folds)
        if len(group) > 2 or sum(folds[name][with_objects].mean() for name in group) >= _SMALLEST_PAIR
    ]
    taken = {name for group in by_images for name in group}
    single = {
        n: e.classes
        for n, e in extents.items()
        if n not in taken and e.classes is not None and e.classes.sum() == 1
    }
    for groups, what in ((by_images, "other images"), (_disjoint_sets(single), "one class of its own")):
        for group in groups:
            sources = [extents[name].source for name in group]
            start = commonprefix(sources)  # noqa: RUF071 (these are names, not paths)
            end = commonprefix([source[len(start) :][::-1] for source in sources])[::-1]  # noqa: RUF071
            text = (
                f"{some(group, 20)} look like parts of one model, since each has {what}. Alone, each misses "
                f"the rest. Remove them, and import their files under one name: 'NAME={start}*{end}', with "
                "the quotes and their folder."
            )
            hint = "" if groups is by_images else " For a model of one class, pass --knows."
            yield Notice(text + hint, group)


def _disjoint_sets(masks: Mapping[str, np.ndarray]) -> list[list[str]]:
    """A model joins the set that it does not overlap. Of several, the one that is named most alike."""
    sets: list[tuple[list[str], np.ndarray]] = []
    for name in sorted(masks):
        free = [entry for entry in sets if not (entry[1] & masks[name]).any()]
        if free:
            names, union = max(free, key=lambda entry: SequenceMatcher(None, entry[0][0], name).ratio())
            names.append(name)
            union |= masks[name]
        else:
            sets.append(([name], masks[name].copy()))
    return [names for names, _ in sets if len(names) > 1]
