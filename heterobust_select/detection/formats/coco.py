"""COCO JSON: annotations, and results as a list, as JSON Lines or inside an annotation file."""

import re
from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from ...data.errors import InputError, some
from ...data.options import BOXES, BoxFormat
from ...files.json import CocoLists, Id, JsonFile
from ...files.notes import Notes
from ...files.text import as_id, require_finite, whole_number
from ..shapes.outlines import RawOutline
from .layouts import UPRIGHT_HULL, in_stated_layout, rotated_boxes
from .outlined import RawOutlines, lacks_outlines, refuse_angles
from .raw import HAS_SCORES, RawBoxes, RawTruth, factorize

#: Fields in which a result may name its class. The first two can mean nothing else.
_NAME_FIELDS = ("category_name", "class_name", "label_name", "category", "label", "name", "class")
_FEDERATED = ("neg_category_ids", "not_exhaustive_category_ids")
_FIVE_NUMBERS = re.compile(r'"bbox"\s*:\s*\[(?:[^\],]*,){4}[^\],]*\]')
#: CVAT keeps a box's rotation among its attributes.
_ANGLES = ("rotation", "angle", "theta")
_ROTATED = re.compile(rf'"({"|".join(_ANGLES)})"\s*:\s*"?-?[0.]*[1-9]')


class _CocoRow(msgspec.Struct, gc=False, kw_only=True):
    """What results and annotations share. ``bbox_mode`` is Detectron2's."""

    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    bbox_mode: Id | None = None
    bbox_format: Id | None = None


class _CocoResult(_CocoRow, gc=False, kw_only=True):
    score: float
    file_name: str | None = None


class _CocoAnnotation(_CocoRow, gc=False, kw_only=True):
    id: Id | None = None
    category_name: Id | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    ignore: Any = None
    difficult: Any = None


#: In place of the upright ``bbox``. Ultralytics gives a rotated box's corners as ``poly``.
_OUTLINE_FIELDS: list[Any] = [
    ("bbox", list[float] | None, None),
    ("segmentation", list[list[float]] | dict[str, Any] | None, None),
    ("poly", list[float] | None, None),
    ("attributes", Any, None),
]


def _of_shape(kind: Any, shape: str) -> Any:
    if shape == BOXES:
        return kind
    return msgspec.defstruct("Outlined", _OUTLINE_FIELDS, bases=(kind,), kw_only=True, gc=False)


def _angle(record: Any) -> float | None:
    """Detectron2's fifth number, or CVAT's attribute."""
    if len(record.bbox or ()) == 5:
        return record.bbox[4]
    angle = record.attributes.get("rotation") if isinstance(record.attributes, dict) else None
    return angle if isinstance(angle, int | float) and len(record.bbox or ()) == 4 else None


def _outline(record: Any, shape: str, where: str) -> RawOutline:
    given = [record.poly] if record.poly else record.segmentation
    if not given:
        raise lacks_outlines(where, shape)
    if isinstance(given, dict):
        return given
    if any(len(numbers) % 2 for numbers in given):
        raise InputError(f"{where}: a polygon has an odd number of coordinates. Mend or remove it.")
    return [require_finite(np.array(numbers), lambda _: where).reshape(-1, 2) for numbers in given]


def _outlined_rows(
    document: JsonFile, records: list[Any], scores: np.ndarray, lists: CocoLists, shape: str
) -> RawBoxes:
    """The rows of records that were read ``_of_shape``."""
    if shape == BOXES:
        return _rows(document, records, scores, lists)

    def where(row: int) -> str:
        return f"{document.location}, row {row + 1} (image {as_id(records[row].image_id)})"

    angles = [None if record.poly or record.segmentation else _angle(record) for record in records]
    if records and None not in angles:
        refuse_angles(document.location, shape)
        outlines = RawOutlines(shape, where, angles=require_finite(np.array(angles, np.float64), where))
        layout: BoxFormat = "cxcywh" if len(records[0].bbox) == 5 else "xywh"
        boxes, sizes, used = np.array([r.bbox[:4] for r in records]), np.zeros((len(records), 2)), "bbox"
    else:
        outlines = RawOutlines(shape, where, [_outline(r, shape, where(i)) for i, r in enumerate(records)])
        (boxes, sizes), layout, used = outlines.boxes(), "xyxy", "segmentation"
    for record, box in zip(records, boxes, strict=True):
        record.bbox, record.bbox_mode, record.bbox_format = box, None, None
    rows = _rows(document, records, scores, lists)
    rows.notes.used["box"] = "poly" if records and records[0].poly else used
    stated = {
        rows.images[i]: (w, h) for i, (w, h) in zip(rows.image[::-1], sizes[::-1].tolist(), strict=True) if w
    }
    return replace(rows, box_format=layout, outlines=outlines, sizes=stated | rows.sizes)


def _refuse_rotated(document: JsonFile) -> None:
    text = document.text
    if _FIVE_NUMBERS.match(text, max(text.find('"bbox"'), 0)):
        raise rotated_boxes(document.location, "'bbox' has five numbers")
    # An image may have a rotation of its own, so only the rows are searched.
    if any(key in text for key in _ANGLES) and (found := _ROTATED.search(text)):
        rows = document.plain()
        rows = rows.get("annotations", rows) if isinstance(rows, dict) else rows
        if _ROTATED.search(msgspec.json.encode(rows).decode()):
            raise rotated_boxes(document.location, f"'{found[1]}' is not 0")


def _rows(document: JsonFile, records: list[Any], scores: np.ndarray, lists: CocoLists) -> RawBoxes:
    location = document.location
    values = np.fromiter(chain.from_iterable([r.bbox for r in records]), np.float64, 4 * len(records))
    images, image = factorize([r.image_id for r in records], (image.id for image in lists.images))
    labels, label = factorize([r.category_id for r in records])
    for field, texts, codes in (("image_id", images, image), ("category_id", labels, label)):
        if blanks := [i for i, text in enumerate(texts) if text in ("", "nan", "inf", "-inf")]:
            row = int((codes == blanks[0]).argmax()) + 1
            raise InputError(f"{location}, row {row}, {field}: the value is missing. Mend or remove the row.")
    values = require_finite(values, lambda i: f"{location}, row {i // 4 + 1}, bbox").reshape(-1, 4)
    modes = []
    if '"bbox_' in document.text:
        modes = [r.bbox_format if r.bbox_mode is None else r.bbox_mode for r in records]
    mode_names = ["" if mode is None else as_id(mode) for mode in modes]
    layout, values = in_stated_layout(values, mode_names, "xywh", location)
    stated = ", bbox_mode" if any(mode is not None for mode in modes) else ""
    return RawBoxes(
        format="coco",
        location=location,
        images=images,
        labels=labels,
        image=image,
        label=label,
        values=values,
        scores=require_finite(scores, lambda i: f"{location}, row {i + 1}, score"),
        box_format=layout,
        file_names=lists.file_names(),
        sizes=lists.sizes(),
        class_names=lists.class_names(location),
        notes=Notes(used={"image": "image_id", "class": "category_id", "box": f"bbox{stated}"}),
    )


def _use_row_names(rows: RawBoxes, names: list[Id | None], field: str) -> None:
    """Take the class names that the rows carry. If a number has several, the names alone count."""
    texts = ["" if name is None else as_id(name) for name in names]
    distinct = set(zip(rows.label.tolist(), texts, strict=True))
    pairs = {(whole_number(rows.labels[i]), text) for i, text in distinct}
    by_number = {number: text for number, text in pairs if number is not None and text}
    if by_number and len(by_number) == sum(text != "" for _, text in pairs):
        rows.class_names, rows.names_from_rows = by_number, True
        rows.notes.used["class"] = f"category_id, {field}"
    elif texts and all(texts) and field in _NAME_FIELDS[:2]:
        rows.labels, rows.label = factorize(texts)
        rows.notes.used["class"] = field


class _Shape(msgspec.Struct):
    image_id: Id | None = None


def records_of(document: JsonFile, kind: Any) -> tuple[list[Any], CocoLists]:
    """The results in a list, in JSON Lines, or under ``annotations``."""
    if document.is_list:
        return document.as_type(kind), CocoLists()
    if document.as_type(_Shape).image_id is not None:  # JSON Lines of one line
        return [document.as_type(kind)], CocoLists()
    return _annotations(document, kind)


def _annotations(document: JsonFile, kind: Any) -> tuple[list[Any], CocoLists]:
    whole = msgspec.defstruct("Annotated", [("annotations", list[kind])], bases=(CocoLists,), kw_only=True)
    found = document.as_type(whole)
    return found.annotations, found


def read_results(document: JsonFile, shape: str = BOXES) -> RawBoxes:
    if shape == BOXES:
        _refuse_rotated(document)
    first, kind = document.first_row("annotations"), _CocoResult
    field = next((key for key in _NAME_FIELDS if isinstance(first.get(key), str)), None)
    if field:
        named = [("own_name", Id | None, msgspec.field(default=None, name=field))]
        kind = msgspec.defstruct("Result", named, bases=(_CocoResult,), kw_only=True, gc=False)  # type: ignore[assignment]
    records, lists = records_of(document, _of_shape(kind, shape))
    rows = _outlined_rows(document, records, np.array([r.score for r in records], np.float64), lists, shape)
    if shape == BOXES and first.get("segmentation"):
        rows.notes.notices.append(UPRIGHT_HULL)
    rows.notes.used["score"] = "score"
    if records and records[0].file_name:  # Ultralytics
        files = {record.image_id: record.file_name for record in records}
        rows.file_names = {as_id(image): as_id(name) for image, name in files.items() if name}
        rows.notes.used["file name"] = "file_name"
    if field and not rows.class_names:
        _use_row_names(rows, [record.own_name for record in records], field)
    used = {*_CocoResult.__struct_fields__, *rows.notes.used["class"].split(", "), rows.notes.used["box"]}
    rows.notes.skip("fields that are not used", (key for key in first if key.lower() not in used))
    return rows


def read_coco_truth(document: JsonFile, shape: str = BOXES) -> RawTruth:
    if shape == BOXES:
        _refuse_rotated(document)
    location = document.location
    records, found = _annotations(document, _of_shape(_CocoAnnotation, shape))
    rows = _outlined_rows(document, records, np.ones(len(records)), found, shape)
    listed = Counter(image for image, _ in {(as_id(i.id), i.file_name) for i in found.images})
    if repeated := [image for image, times in listed.items() if times > 1]:
        raise InputError(f"{location}: different images share the id {some(repeated)}. Give each its own.")
    if listed and len(rows.images) > len(listed):
        row = int((rows.image >= len(listed)).argmax())
        raise InputError(
            f"{location}, annotations, row {row + 1}: image {rows.images[rows.image[row]]} is not among "
            "'images'. List it there, or remove its annotations."
        )
    if not rows.class_names:
        _use_row_names(rows, [record.category_name for record in records], "category_name")
    if federated := [key for key in _FEDERATED if key in document.text]:
        rows.notes.notices.append(
            f"its labels are federated, as in LVIS ({federated[0]}), which is not honoured. Every class is "
            "scored on every image, so a detection of a class that nobody looked for there counts as false."
        )
    if document.first_row("annotations").get("score") not in (None, 0, 1):
        rows.notes.notices.append(HAS_SCORES)
    ids = [record.id for record in records]
    usable = all(isinstance(i, int) and abs(i) < 2**62 for i in ids)
    area = np.array([record.area or 0 for record in records], np.float64)
    require_finite(area, lambda i: f"{location}, annotations, row {i + 1}, area")
    area[[record.area is None for record in records]] = np.nan
    marked = (1, "1", "true", "True")
    return RawTruth(
        rows,
        object_ids=np.array(ids, np.int64) if usable else None,
        area=area,
        crowd=np.array([bool(record.iscrowd) for record in records], bool),
        ignore=np.array([record.ignore in marked or record.difficult in marked for record in records], bool),
    )
