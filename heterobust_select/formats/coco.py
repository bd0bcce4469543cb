"""COCO JSON: annotations, and results as a list, as JSON Lines or inside an annotation file."""

from collections import Counter
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np

from ..data.errors import InputError, some
from ..data.truth import Truth
from ..files.json import JsonFile
from ..files.text import as_id, require_finite
from .objects import build_truth
from .raw import ImageSizes, RawBoxes, Size, factorize

Id = int | str | float
Box = tuple[float, float, float, float]
Number = Annotated[int, msgspec.Meta(gt=-(2**62), lt=2**62)]


class Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    width: float | None = None
    height: float | None = None


class Category(msgspec.Struct, gc=False):
    id: Number
    name: Id | None = None


class Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Box
    score: float
    file_name: str | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Box
    id: Id | None = None
    area: float | None = None
    iscrowd: bool | float | None = None


class Lists(msgspec.Struct, kw_only=True):
    """What an annotation file says besides its annotations."""

    images: list[Image] = []
    categories: list[Category] = []

    def class_names(self, location: str) -> dict[int, str] | None:
        names = {c.id: as_id(c.id if c.name in (None, "") else c.name) for c in self.categories}
        if len({(c.id, c.name) for c in self.categories}) > len(names):
            raise InputError(f"{location}: two categories share an id. Give each its own.")
        return names or None

    def file_names(self) -> dict[str, str]:
        return {as_id(image.id): as_id(image.file_name) for image in self.images if image.file_name}

    def sizes(self) -> dict[str, Size]:
        sizes = {as_id(image.id): (image.width or 0, image.height or 0) for image in self.images}
        return {image: size for image, size in sizes.items() if 0 < size[0] < 1e9 and 0 < size[1] < 1e9}


class _Annotated(Lists, kw_only=True):
    annotations: list[Annotation]


def _rows(location: str, records: list[Any], scores: np.ndarray, lists: Lists) -> RawBoxes:
    values = np.fromiter(chain.from_iterable([r.bbox for r in records]), np.float64, 4 * len(records))
    images, image = factorize([r.image_id for r in records], (image.id for image in lists.images))
    labels, label = factorize([r.category_id for r in records])
    for field, texts, codes in (("image_id", images, image), ("category_id", labels, label)):
        for blank in {"", "nan", "inf", "-inf"} & set(texts):
            row = int((codes == texts.index(blank)).argmax()) + 1
            raise InputError(f"{location}, row {row}, {field}: the value is missing. Mend or remove the row.")
    return RawBoxes(
        format="coco",
        location=location,
        images=images,
        labels=labels,
        image=image,
        label=label,
        values=require_finite(values, lambda i: f"{location}, row {i // 4 + 1}, bbox").reshape(-1, 4),
        scores=require_finite(scores, lambda i: f"{location}, row {i + 1}, score"),
        box_format="xywh",
        file_names=lists.file_names(),
        sizes=lists.sizes(),
        class_names=lists.class_names(location),
    )


class _Shape(msgspec.Struct):
    image_id: Id | None = None


def records_of(document: JsonFile, kind: Any) -> tuple[list[Any], Lists]:
    """The results in a list, in JSON Lines, or under ``annotations``."""
    if document.is_list:
        return document.as_type(kind), Lists()
    if document.as_type(_Shape).image_id is not None:  # JSON Lines of one line
        return [document.as_type(kind)], Lists()
    whole = msgspec.defstruct("Results", [("annotations", list[kind])], bases=(Lists,), kw_only=True)
    found = document.as_type(whole)
    return found.annotations, found


def read_results(document: JsonFile) -> RawBoxes:
    records, lists = records_of(document, Result)
    rows = _rows(document.location, records, np.array([r.score for r in records], np.float64), lists)
    if records and records[0].file_name:  # Ultralytics
        named = {record.image_id: record.file_name for record in records}
        rows.file_names = {as_id(image): as_id(name) for image, name in named.items() if name}
    return rows


def read_coco_truth(document: JsonFile, class_names: dict[int, str] | None, sizes: ImageSizes) -> Truth:
    location = document.location
    if document.is_list:
        raise InputError(
            f"{location} is a list, as detections are. Truth is a COCO file with 'images', 'annotations' and "
            "'categories': pass that as --truth."
        )
    found = document.as_type(_Annotated)
    records: list[Annotation] = found.annotations
    rows = _rows(location, records, np.ones(len(records)), found)
    listed = Counter(image for image, _ in {(as_id(i.id), i.file_name) for i in found.images})
    if repeated := [image for image, times in listed.items() if times > 1]:
        raise InputError(f"{location}: different images share the id {some(repeated)}. Give each its own.")
    if listed and len(rows.images) > len(listed):
        row = int((rows.image >= len(listed)).argmax())
        raise InputError(
            f"{location}, annotations, row {row + 1}: image {rows.images[rows.image[row]]} is not among "
            "'images'. List it there, or remove its annotations."
        )
    ids = [record.id for record in records]
    usable = all(isinstance(i, int) and abs(i) < 2**62 for i in ids)
    areas = [record.bbox[2] * record.bbox[3] if record.area is None else record.area for record in records]
    area = require_finite(
        np.array(areas, np.float64), lambda i: f"{location}, annotations, row {i + 1}, area"
    )
    return build_truth(
        rows,
        class_names,
        sizes,
        object_ids=np.array(ids, np.int64) if usable else None,
        area=area,
        crowd=np.array([bool(record.iscrowd) for record in records], bool),
    )
