"""The ways in which models number classes."""

from collections.abc import Iterable
from typing import NamedTuple

from ...files.text import whole_number
from ..data import BoxTruth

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


class LabelMap(NamedTuple):
    """``key`` is its value for ``--labels``. ``own`` says that the names are the model's, not the truth's."""

    key: str
    words: str
    names: dict[int, str]
    own: bool = False


def _shifted(names: dict[int, str], by: int) -> dict[int, str]:
    return {number + by: name for number, name in names.items() if number + by >= 0}


def _counted(key: str, whose: str, names: Iterable[str], own: bool = False) -> list[LabelMap]:
    table = dict(enumerate(names))
    return [
        LabelMap(
            f"{key}{first}", f"{whose} numbered {first}-{len(table) - 1 + first}", _shifted(table, first), own
        )
        for first in (0, 1)
    ]


def _variants(whose: str, names: dict[int, str], own: bool) -> list[LabelMap]:
    return [
        LabelMap("ids", f"{whose} class ids", names, own),
        *_counted("from", f"{whose} classes", (names[number] for number in sorted(names)), own),
        LabelMap("ids-1", f"{whose} class ids minus 1", _shifted(names, -1), own),
        LabelMap("ids+1", f"{whose} class ids plus 1", _shifted(names, 1), own),
    ]


def label_maps(truth: BoxTruth, own: dict[int, str] | None) -> list[LabelMap]:
    """Every numbering that a model might use, the class ids first. ``own`` is its own list of classes."""
    if own:
        return _variants("the model's", own, True)
    names = truth.class_names
    digits = {number: name for name in names if (number := whole_number(name)) is not None}
    return [
        *_variants("the truth's", dict(zip(truth.class_ids.tolist(), names, strict=True)), False),
        LabelMap("names", "names", digits),
        LabelMap("coco91", "COCO's class ids 1-90", COCO_CLASSES, True),
        LabelMap("coco91-1", "COCO's class ids minus 1", _shifted(COCO_CLASSES, -1), True),
        *_counted("coco80-from", "COCO's classes", _COCO, True),
        *_counted("voc20-from", "VOC's classes", _VOC, True),
        *_counted("listed-from", "the truth's classes in file order,", names),
        *_counted("sorted-from", "the truth's classes in name order,", sorted(names)),
    ]
