"""Tables with one box to a row, under the usual column names."""

import re

import numpy as np

from ...data.errors import InputError, some
from ...files.archives import File
from ...files.box_headings import SCORE, box_columns
from ...files.coco_lists import Size
from ...files.delimited import find_header
from ...files.frames import Frame
from ...files.image_columns import (
    FRAME,
    ImageColumn,
    file_names,
    image_column,
    main_image_column,
    varies_within,
)
from ...files.notes import HAS_SCORES, WAY_IN, Notes
from ...files.table import Table, read_table
from ...files.text import whole_number
from ...files.totals import drop_totals
from .box_columns import read_boxes
from .kaggle import PREDICTIONS, read_prediction_strings
from .raw import NO_LABEL, RawBoxes, RawTruth

NAME = ("classname", "categoryname", "labelname", "label", "name", "class", "category", "labels", "cls")
_NUMBER = ("categoryid", "classid", "labelid", "catid", "classindex", "classidx", "class", "cls", "label")
WIDTH, HEIGHT = ("imagewidth", "imgwidth", "imgw", "width"), ("imageheight", "imgheight", "imgh", "height")
#: The truth's optional columns of 0 and 1.
_FLAGS = {
    "crowd": ("iscrowd", "crowd", "isgroupof"),
    "difficult": ("difficult", "isdifficult"),
    "ignore": ("ignore", "ignored", "isignore", "ignoreflag"),
}
#: A table with several values in one of these holds more than one model's output or one set of labels.
_MIXED = ("model", "modelname", "detector", "annotator", "annotatorid", "radid", "split", "subset")
#: A table of this many rows is not expected to have exactly one box on each image.
_FEWEST_TO_DOUBT_IDS = 10


def is_box_header(keys: list[str]) -> bool:
    return PREDICTIONS in keys or box_columns(keys) is not None


def has_header(file: File) -> bool:
    return find_header(file, is_box_header) is not None


def _open(source: File | Frame) -> Table:
    advice = f"Its format is not known otherwise. {WAY_IN}"
    return read_table(source, is_box_header, "the box (x1,y1,x2,y2 or x,y,w,h or bbox)", advice=advice)


def read_box_table(source: File | Frame) -> RawBoxes:
    table = _open(source)
    if box_columns(table.keys) is None:
        return read_prediction_strings(table)
    if (score := table.find(SCORE)) is None:
        raise InputError(
            f"{table.location} has no score column. Add one, or if this is truth, pass it as --truth. "
            f"Its columns are: {some(table.headings, 40)}."
        )
    return _read(table, score, {})


def read_table_truth(source: File | Frame) -> RawTruth:
    table = _open(source)
    optional = {"area": ("area",), **_FLAGS}
    columns = {role: column for role, keys in optional.items() if (column := table.find(keys)) is not None}
    rows = _read(table, None, columns)
    if (score := table.find(SCORE)) is not None and len(table.factorize(score, required=False)[0]) > 2:
        rows.notes.notices.append(HAS_SCORES)
    area = columns.pop("area", None)
    return RawTruth(
        rows,
        area=None if area is None or table.blank(area).any() else table.numbers([area])[:, 0],
        **{role: table.flags(column, required=False) for role, column in columns.items()},
    )


def _read(table: Table, score: int | None, more_columns: dict[str, int]) -> RawBoxes:
    """The rows with a box, which are all that ``table`` keeps. Without ``score``, they are truth."""
    notes, box = Notes(), box_columns(table.keys)
    if box is None:
        raise InputError(f"{table.location} holds predictions, not truth. {WAY_IN}")
    if (main := main_image_column(table, NAME + _NUMBER)) is None:
        raise InputError(
            f"{table.location} lacks a column for the image. Name it image_id, file_name or frame. "
            f"Its columns are: {some(table.headings, 40)}."
        )
    drop_totals(table, main, NAME + _NUMBER)
    images = image_column(table, main, is_truth=score is None)
    names, name_columns = file_names(table, images)
    sizes, size_columns = _image_sizes(table, images, box.keys)

    # A row with an image and no box says that the image has none.
    numeric = [column for key in box.keys if (column := table.find([key])) is not None]
    boxed = ~np.all([table.blank(column) for column in numeric + ([] if score is None else [score])], axis=0)
    if not boxed.all():
        notes.used["images without boxes"] = f"{int((~boxed).sum()):,} rows"
        table.keep(boxed)
    boxes = read_boxes(table, box, score, notes)

    name, number = (table.find([key for key in keys if key != table.keys[main]]) for keys in (NAME, _NUMBER))
    class_columns = [column for column in dict.fromkeys([name, number]) if column is not None]
    labels, label = table.factorize(class_columns[0]) if class_columns else ([NO_LABEL], np.zeros(len(table)))
    class_names = None
    if score is None and len(class_columns) == 2:
        class_names = _numbered(labels, label, table.texts(class_columns[1], required=False))
    if class_names:
        numbers = {text: number for number, text in class_names.items()}
        labels = [str(numbers[text]) for text in labels]

    roles = {
        "image": images.columns,
        "file name": [column for column in name_columns if column not in images.columns],
        "class": class_columns if class_names else class_columns[:1],
        "score": [] if score is None else [score],
        "box": boxes.columns,
        "image size": size_columns,
        **{role: [column] for role, column in more_columns.items()},
    }
    notes.used |= {role: ", ".join(table.headings[c] for c in cs) for role, cs in roles.items() if cs}
    used = {column for columns in roles.values() for column in columns}
    _note_unused(
        table, [c for c in range(len(table.keys)) if c not in used], main, images.codes[boxed], notes
    )
    return RawBoxes(
        format="table",
        location=table.location,
        images=images.ids,
        labels=labels,
        image=images.codes[boxed],
        label=label.astype(np.int32),
        values=boxes.values,
        scores=boxes.scores,
        box_format=boxes.layout,
        file_names=names,
        sizes=sizes,
        class_names=class_names,
        notes=notes,
    )


def _numbered(names: list[str], codes: np.ndarray, numbers: list[str]) -> dict[int, str] | None:
    """The class names by number, if each has exactly one."""
    pairs = {(whole_number(text), names[i]) for i, text in set(zip(codes.tolist(), numbers, strict=True))}
    table = {number: name for number, name in pairs if number is not None}
    return table if len(pairs) == len(table) == len(names) else None


def _image_sizes(table: Table, images: ImageColumn, taken: list[str]) -> tuple[dict[str, Size], list[int]]:
    """The image sizes in columns that are not ``taken`` by the box, and those columns."""
    width, height = (table.find([key for key in keys if key not in taken]) for keys in (WIDTH, HEIGHT))
    if width is None or height is None or table.blank(width).any() or table.blank(height).any():
        return {}, []
    values, sizes = table.numbers([width, height]), np.zeros((len(images.ids), 2))
    sizes[images.codes] = values
    if (sizes[images.codes] != values).any():  # they vary within an image, so they are the boxes' sizes
        return {}, []
    found = zip(images.ids, sizes.tolist(), strict=True)
    return {image: (w, h) for image, (w, h) in found if w > 0 and h > 0}, [width, height]


def _note_unused(table: Table, unused: list[int], main: int, image: np.ndarray, notes: Notes) -> None:
    """List the unused columns and rows, with a notice for each column that may have mattered."""
    notes.skip_all(table.skipped)
    notes.skip("columns that are not used", filter(None, (table.headings[column] for column in unused)))
    for column in unused:
        if table.holds_lists(column):
            continue
        heading, values = table.headings[column], table.factorize(column, required=False)[0]
        if table.keys[column] in _MIXED and len(values) > 1:
            notes.notices.append(
                f"column '{heading}' has several values ({some(values, 3)}), and all their rows are read "
                "together. If they do not belong together, give each its own table."
            )
        elif table.keys[main] in FRAME and table.holds_text(column) and varies_within(image, table, column):
            is_class = table.keys[column] in NAME
            if not is_class and any(re.search(r"[^\W\deE]", text) for text in values):
                notes.notices.append(
                    f"column '{heading}' is not used, and differs within one {table.headings[main]}. If it "
                    "tells clips apart, name it video: frames of the same number are now one image."
                )
    if table.keys[main] == "id" and len(np.unique(image)) == len(image) >= _FEWEST_TO_DOUBT_IDS:
        notes.notices.append(
            f"column '{table.headings[main]}' is read as the image, but no two rows share one. If it numbers "
            "the boxes, name the column of the images image_id."
        )
