"""The ways in which models number classes, and deciding which of them a file's labels follow."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError, some, unknown
from ...data.names import AMBIGUOUS, nameless
from ...files.text import whole_number
from ..data import BoxTruth
from ..formats.raw import NO_LABEL, RawBoxes
from .agreement import Context, TruthSample, sign_test
from .infer_boxes import BoxReading

# fmt: off
_COCO = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light",
    "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow",
    "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella", "handbag", "tie", "suitcase", "frisbee",
    "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard", "surfboard",
    "tennis racket", "bottle", "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple",
    "sandwich", "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch",
    "potted plant", "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard",
    "cell phone", "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase",
    "scissors", "teddy bear", "hair drier", "toothbrush",
)
_VOC = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable",
    "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor",
)
# fmt: on
_COCO_IDS = [i for i in range(1, 91) if i not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
COCO_CLASSES = dict(zip(_COCO_IDS, _COCO, strict=True))
#: The key of the numbering that the same model was read with earlier.
_AS_BEFORE = "as before"
#: The share of objects whose class a numbering must get right to overrule the ids, or an earlier reading.
_FLOOR, _FLOOR_OVER_PRIOR = 0.25, 0.6
#: A label is confused if this many, and this share, of its boxes lie on one other class. That is
#: reported once confused labels concern the last share of all objects found.
_FEWEST_CONFUSED, _CONFUSED_SHARE, _AFFECTED_SHARE = 4, 0.8, 0.05


class Numbering(NamedTuple):
    """One numbering, with its ``key`` for ``--labels``. ``own`` says that the names are the model's."""

    key: str
    words: str
    names: dict[int, str]
    own: bool = False


def _shifted(names: dict[int, str], by: int) -> dict[int, str]:
    return {number + by: name for number, name in names.items() if number + by >= 0}


def _counted(key: str, whose: str, names: Iterable[str], own: bool = False) -> list[Numbering]:
    table = dict(enumerate(names))
    return [
        Numbering(f"{key}0", f"{whose} numbered 0-{len(table) - 1}", table, own),
        Numbering(f"{key}1", f"{whose} numbered 1-{len(table)}", _shifted(table, 1), own),
    ]


def _variants(whose: str, names: dict[int, str], own: bool) -> list[Numbering]:
    return [
        Numbering("ids", f"{whose} class ids", names, own),
        *_counted("from", f"{whose} classes", (names[number] for number in sorted(names)), own),
        Numbering("ids-1", f"{whose} class ids minus 1", _shifted(names, -1), own),
        Numbering("ids+1", f"{whose} class ids plus 1", _shifted(names, 1), own),
    ]


def _numberings(truth: BoxTruth, own: dict[int, str] | None) -> list[Numbering]:
    """Every numbering that a model might use, the class ids first. ``own`` is its own list of classes."""
    if own:
        return _variants("the model's", own, True)
    names = truth.class_names
    digits = {number: name for name in names if (number := whole_number(name)) is not None}
    return [
        *_variants("the truth's", dict(zip(truth.class_ids.tolist(), names, strict=True)), False),
        Numbering("names", "names", digits),
        Numbering("coco91", "COCO's class ids 1-90", COCO_CLASSES, True),
        Numbering("coco91-1", "COCO's class ids minus 1", _shifted(COCO_CLASSES, -1), True),
        *_counted("coco80-from", "COCO's classes", _COCO, True),
        *_counted("voc20-from", "VOC's classes", _VOC, True),
        *_counted("listed-from", "the truth's classes in file order,", names),
        *_counted("sorted-from", "the truth's classes in name order,", sorted(names)),
    ]


class LabelReading(NamedTuple):
    """What a file's labels mean.

    Attributes:
        numbering, table: As ``Reading.numbering`` and ``Reading.labels``.
        names: The class name of each of the file's labels.
        known: The classes that the model knows, or None for all of the truth's.
    """

    numbering: str
    table: dict[str, str | None]
    names: list[str]
    known: list[str] | None


def _shares_a_class(names: dict[int, str], truth: BoxTruth) -> bool:
    return bool((truth.classes.find_all(names.values()) >= 0).any())


def _fitting_numberings(rows: RawBoxes, context: Context) -> list[Numbering]:
    truth, options, _, prior, _ = context
    own = options.class_names or rows.class_names
    if own and all(name == str(number) for number, name in own.items()):
        own = None
    if own and rows.names_from_rows and not options.class_names:
        if not _shares_a_class(own, truth):
            own = None
        elif options.labels in (None, "auto"):
            # Each row names its class, so no other numbering is tried. The model may know more classes.
            return [Numbering("ids", "named in each row", own)]
    every = _numberings(truth, own)
    if options.labels not in (None, "auto"):
        keys = (options.labels, f"{options.labels}-from0")
        if chosen := [numbering for numbering in every if numbering.key in keys]:
            return chosen
        raise unknown("--labels", str(options.labels), (numbering.key for numbering in every))
    if prior and not own:
        numbered = ((whole_number(text), name) for text, name in prior.labels.items())
        if table := {number: name for number, name in numbered if name and number is not None}:
            every.insert(0, Numbering(_AS_BEFORE, prior.numbering, table, own=True))
    return [every[0], *(n for n in every[1:] if _shares_a_class(n.names, truth))]


def _label_pairs(boxes_read: BoxReading, truth: BoxTruth) -> tuple[np.ndarray, np.ndarray]:
    """For each object that a box lies on: the label of the best such box, and the object's class."""
    rows, truth_sample = boxes_read.rows, TruthSample(truth)
    # The sample goes deep, because the top boxes may be of classes that the truth lacks.
    sample = truth_sample.sample(rows.scores, boxes_read.found[rows.image], times=50)
    boxes, objects = boxes_read.overlaps(truth_sample, sample)
    objects, best = np.unique(objects, return_index=True)
    return rows.label[sample[boxes[best]]], truth.label[objects]


def _choose(
    candidates: list[Numbering], rows: RawBoxes, pairs: tuple[np.ndarray, np.ndarray], context: Context
) -> Numbering:
    numbers = [whole_number(text) for text in rows.labels]
    uses = np.bincount(rows.label, minlength=len(numbers))
    uses[[number is None for number in numbers]] = 0
    sampled, wanted = pairs
    hits, named, scored = [], [], []
    for candidate in candidates:
        names = [None if number is None else candidate.names.get(number) for number in numbers]
        classes = np.array([-1 if name is None else context.truth.classes.find(name) for name in names])
        hits.append(classes[sampled] == wanted)
        named.append(int(uses[[name is not None for name in names]].sum()))
        scored.append(int(uses[classes >= 0].sum()))
    # The most right classes win. Ties go to a map that loses no boxes, names the most, and comes first.
    best = max(range(len(candidates)), key=lambda i: (hits[i].sum(), scored[i] >= scored[0], named[i], -i))
    # With no evidence against it, a numbering that has all the labels beats one that lacks some.
    if named[best] == uses.sum() and named[0] < uses.sum() and scored[best] >= scored[0]:
        return candidates[best]
    earlier = candidates[0].key == _AS_BEFORE
    if earlier and len(set(sampled.tolist())) < 3:  # an attack can swap two classes outright
        return candidates[0]
    verdict = sign_test(hits[best], hits[0], _FLOOR_OVER_PRIOR if earlier else _FLOOR)
    if verdict == "doubtful":
        context.notice(
            "too few boxes to be sure of the labels' numbering. They would fit the truth better with "
            f"--labels {candidates[best].key} ({candidates[best].words})."
        )
    return candidates[best if verdict == "better" else 0]


def _confusions(
    rows: RawBoxes, names: list[str], pairs: tuple[np.ndarray, np.ndarray], truth: BoxTruth
) -> list[str]:
    """Labels that mostly lie on another class than their own, if that concerns many objects."""
    found, affected = [], 0
    for position in np.unique(pairs[0]).tolist():
        counts = np.bincount(pairs[1][pairs[0] == position])
        usual = truth.class_names[int(counts.argmax())]
        judged = names[position] in truth.class_names or names[position] == nameless(rows.labels[position])
        is_confused = counts.max() >= max(_FEWEST_CONFUSED, _CONFUSED_SHARE * counts.sum())
        if judged and is_confused and usual != names[position]:
            found.append(f"{rows.labels[position]} is read as '{names[position]}' but lies on '{usual}'")
            affected += int(counts.max())
    return found if affected >= _AFFECTED_SHARE * len(pairs[0]) else []


def _as_in_truth(name: str, truth: BoxTruth, location: str) -> str:
    """A class name as the truth spells it, or as it is if the truth lacks it."""
    position = truth.classes.find(name)
    if position == AMBIGUOUS:
        raise InputError(
            f"{location}: class '{name}' fits several of the truth's. Spell it as the truth does."
        )
    return truth.class_names[position] if position >= 0 else name


def infer_numbering(boxes_read: BoxReading, context: Context) -> LabelReading:
    """The truth's class ids, unless another gives clearly more objects' best boxes the right class."""
    truth, options, _, prior, notice = context
    rows = boxes_read.rows
    if rows.labels == [NO_LABEL] and len(rows) and truth.classes.find(NO_LABEL) < 0:
        if len(truth.class_names) > 1:
            raise InputError(
                f"{rows.location} does not say each box's class. Name its column: --columns label=NAME"
            )
        return LabelReading("all one class", {NO_LABEL: truth.class_names[0]}, [truth.class_names[0]], None)
    numbers = [whole_number(text) for text in rows.labels]
    texts = [text for text, number in zip(rows.labels, numbers, strict=True) if number is None]
    foreign = [text for text in texts if truth.classes.find(text) < 0]
    candidates = _fitting_numberings(rows, context)
    numbering = candidates[0]
    pairs = _label_pairs(boxes_read, truth)
    if len(texts) < len(numbers):
        if foreign and len(foreign) == len(texts) and options.labels != "names":
            row = int((rows.label == rows.labels.index(foreign[0])).argmax()) + 1
            raise InputError(
                f"{rows.location}, row {row}: labels are numbers, except for {some(map(repr, foreign))}. "
                "Mend those, or pass --labels names if all of them are names."
            )
        numbering = _choose(candidates, rows, pairs, context)
        if numbering.key not in ("ids", _AS_BEFORE) and options.labels in (None, "auto"):
            notice(f"labels are read as {numbering.words}. --labels or --class-names overrides this.")
    elif texts and not (options.class_names or options.labels):
        numbering = Numbering("names", "names", {})

    classes = {
        number: _as_in_truth(name, truth, rows.location)
        for number, name in numbering.names.items()
        if number != rows.background and (rows.channels is None or number < rows.channels)
    }
    table: dict[str, str | None] = {str(number): name for number, name in classes.items()}
    table |= {str(number): None for number in numbers if number is not None and number not in classes}
    table |= {text: text for text in foreign}
    names = [
        _as_in_truth(text, truth, rows.location) if number is None else classes.get(number, nameless(number))
        for text, number in zip(rows.labels, numbers, strict=True)
    ]
    if prior is None and (confusions := _confusions(rows, names, pairs, truth)):
        notice(
            f"its classes seem to be in an order of its own: {some(confusions, 3)}. "
            "Pass --class-names with the model's list."
        )
    known = list(dict.fromkeys([*classes.values(), *names]))
    partial = (numbering.own or rows.from_masks) and not set(truth.class_names) <= set(known)
    return LabelReading(numbering.words, table, names, known if partial else None)
