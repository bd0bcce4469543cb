"""Tables with one box to a row, and Kaggle submissions with one image to a row."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...data.errors import InputError, some
from ...data.options import BOXES, BoxFormat
from ...files.archives import File
from ...files.delimited import find_header
from ...files.headings import (
    FRAME,
    PREDICTIONS,
    SCORES,
    BoxColumns,
    ImageColumn,
    box_columns,
    file_names,
    image_column,
    main_image_column,
    varies_within,
)
from ...files.images import Size
from ...files.notes import Notes
from ...files.roles import NO_ROLES, ColumnRoles
from ...files.table import Frame, Table, drop_totals, load_table
from ...files.text import parse_numbers, whole_number
from .layouts import UPRIGHT_HULL, in_stated_layout, rotated_boxes
from .outlined import RawOutlines, refuse_angles
from .raw import (
    HAS_SCORES,
    NAME_COLUMNS,
    NO_LABEL,
    WAY_IN,
    RawBoxes,
    RawTruth,
    factorize,
    in_unit_range,
    unknown_format,
)
from .text import NUMERIC_FIELD

_LABELS = ("classname", "categoryname", "labelname", "label", "name", "class", "category", "labels", "cls")
_LABEL_IDS = ("categoryid", "classid", "labelid", "catid", "classindex", "classidx", "class", "cls", "label")
IMAGE_WIDTH = ("imagewidth", "imgwidth", "imgw", "width")
IMAGE_HEIGHT = ("imageheight", "imgheight", "imgh", "height")
#: The truth's optional columns of 0 and 1.
_FLAG_COLUMNS = {
    "crowd": ("iscrowd", "crowd", "isgroupof"),
    "difficult": ("difficult", "isdifficult"),
    "ignore": ("ignore", "ignored", "isignore", "ignoreflag"),
}
#: A table with several values in one of these holds more than one model's output or one set of labels.
_MIXED = ("model", "modelname", "detector", "annotator", "annotatorid", "radid", "split", "subset")
#: A table of this many rows is not expected to have exactly one box on each image.
_FEWEST_TO_DOUBT_IDS = 10
_LAYOUT_KEYS = ("bboxmode", "boxmode", "bboxformat", "boxformat")
ANGLE = re.compile(
    r"(bbox|box|bb|obb|attributes)?(angle|theta|rotation|rot)(angle)?(in)?(deg|degrees|rad|radians)?"
    r"|deg|degrees|rad|radians"
)
#: These may as well be the camera's or an object's direction in space.
_MAYBE_ANGLE = re.compile(r".*(angle|theta|rotat|orient|yaw).*|[ar]|phi")
#: The orders that competitions use, the likeliest first. The layout of the box is judged by the truth.
_ORDERS = (
    *("label score box", "score label box", "label box score", "box score label", "box label score"),
    *("score box", "box score"),
)


def is_box_header(keys: list[str]) -> bool:
    return PREDICTIONS in keys or box_columns(keys) is not None


def has_header(file: File, roles: ColumnRoles = NO_ROLES) -> bool:
    return find_header(file, lambda keys: is_box_header(roles.keys(keys))) is not None


def _open_table(source: File | Frame, roles: ColumnRoles) -> Table:
    needed = "the box (x1,y1,x2,y2 or x,y,w,h or bbox)"
    advice = f" {NAME_COLUMNS} Its format is not known otherwise. {WAY_IN}"
    return load_table(source, is_box_header, needed, advice=advice, roles=roles)


def read_box_table(source: File | Frame, roles: ColumnRoles, shape: str = BOXES) -> RawBoxes:
    table = _open_table(source, roles)
    if box_columns(table.keys) is None:
        return _read_prediction_strings(table)
    if (score := table.find(SCORES)) is None:
        raise table.lacks("has no score column. If this is truth, pass it as --truth", "score=NAME")
    return _read_rows(table, score, {}, shape)


def read_table_truth(source: File | Frame, roles: ColumnRoles, shape: str = BOXES) -> RawTruth:
    table = _open_table(source, roles)
    if box_columns(table.keys) is None:
        raise InputError(f"{table.location} holds predictions, not truth. {WAY_IN}")
    optional = {"area": ("area",), **_FLAG_COLUMNS}
    columns = {role: column for role, keys in optional.items() if (column := table.find(keys)) is not None}
    rows = _read_rows(table, None, columns, shape)
    if (score := table.find(SCORES)) is not None and len(table.distinct(score)) > 2:
        rows.notes.notices.append(HAS_SCORES)
    area = columns.pop("area", None)
    return RawTruth(
        rows,
        area=np.nan if area is None or table.blank(area).any() else table.numbers([area])[:, 0],
        **{role: table.flags(column, required=False) for role, column in columns.items()},
    )


def _read_rows(table: Table, score: int | None, more_columns: dict[str, int], shape: str) -> RawBoxes:
    """The rows with a box, which are all that ``table`` keeps. Without ``score``, they are truth."""
    if (box := box_columns(table.keys, table.roles.values())) is None:
        raise table.lacks("has no whole box with the parts that are named", "x=A,y=B,w=C,h=D")
    if (main := main_image_column(table, _LABELS + _LABEL_IDS)) is None:
        raise table.lacks("lacks a column for the image", "image=NAME")
    drop_totals(table, main, _LABELS + _LABEL_IDS)
    images = image_column(table, main, is_truth=score is None)
    names, name_columns = file_names(table, images)
    sizes, size_columns = _image_sizes(table, images, box.keys)

    # A row with an image and no box says that the image has none.
    box_at = [column for key in box.keys if (column := table.find([key])) is not None]
    boxed = ~np.all([table.blank(column) for column in box_at + ([] if score is None else [score])], axis=0)
    if not boxed.all():
        table.notes.used["images without boxes"] = f"{int((~boxed).sum()):,} rows"
        table.keep(boxed)
    image = images.codes[boxed]
    if _holds_several_boxes(table, box_at[0]):  # as torchvision gives them, which is as corners
        image, box = image[table.spread(box_at[0])], box._replace(layout="xyxy")
    values, scores = _boxes_and_scores(table, box_at, score)
    if shape == BOXES:
        (layout, values, layout_columns), outlines = _upright_boxes(table, values, box), None
    else:
        layout, values, layout_columns, outlines = _outlined_boxes(table, values, box, shape)

    name, number = (table.find(keys, taken=[table.keys[main]]) for keys in (_LABELS, _LABEL_IDS))
    class_columns = [column for column in dict.fromkeys([name, number]) if column is not None]
    labels, label = table.factorize(class_columns[0]) if class_columns else ([NO_LABEL], np.zeros(len(table)))
    class_names = None
    if score is None and len(class_columns) == 2:
        class_names = _names_by_number(labels, label, table.texts(class_columns[1], required=False))
    if class_names:
        numbers = {text: number for number, text in class_names.items()}
        labels = [str(numbers[text]) for text in labels]

    roles = {
        "image": images.columns,
        "file name": [column for column in name_columns if column not in images.columns],
        "class": class_columns if class_names else class_columns[:1],
        "score": [] if score is None else [score],
        "box": box_at + layout_columns,
        "image size": size_columns,
        **{role: [column] for role, column in more_columns.items()},
    }
    table.notes.used |= {role: ", ".join(table.headings[c] for c in cs) for role, cs in roles.items() if cs}
    used = {column for columns in roles.values() for column in columns}
    _note_unused(table, used, main, image)
    return RawBoxes(
        format="table",
        location=table.location,
        images=images.ids,
        labels=labels,
        image=image,
        label=label.astype(np.int32),
        values=values,
        scores=scores,
        box_format=layout,
        file_names=names,
        sizes=sizes,
        class_names=class_names,
        outlines=outlines,
        notes=table.notes,
    )


def _holds_several_boxes(table: Table, column: int) -> bool:
    """Whether its cells are lists of boxes, and not of one box's numbers or points."""
    first = table.columns[column].flatten()[:1].to_pylist() if table.holds_lists(column) else [0]
    return not first or np.shape(first) == (1, 4)


def _names_by_number(names: list[str], codes: np.ndarray, numbers: list[str]) -> dict[int, str] | None:
    """The class names by number, if each has exactly one."""
    pairs = {(whole_number(text), names[i]) for i, text in set(zip(codes.tolist(), numbers, strict=True))}
    table = {number: name for number, name in pairs if number is not None}
    return table if len(pairs) == len(table) == len(names) else None


def _image_sizes(table: Table, images: ImageColumn, taken: list[str]) -> tuple[dict[str, Size], list[int]]:
    """The image sizes in columns that are not ``taken`` by the box, and those columns."""
    width, height = table.find(IMAGE_WIDTH, taken), table.find(IMAGE_HEIGHT, taken)
    if width is None or height is None or table.blank(width).any() or table.blank(height).any():
        return {}, []
    values = table.numbers([width, height])
    sizes = np.zeros((len(images.ids), 2))
    sizes[images.codes] = values
    if (sizes[images.codes] != values).any():  # they vary within an image, so they are the boxes' sizes
        return {}, []
    found = zip(images.ids, sizes.tolist(), strict=True)
    return {image: (w, h) for image, (w, h) in found if w > 0 and h > 0}, [width, height]


def _note_unused(table: Table, used: set[int], main: int, image: np.ndarray) -> None:
    """List the unused columns, with a notice for each column that may have mattered."""
    table.notes.skip("columns that are not used", table.headings_except(used))
    for column, heading in enumerate(table.headings):
        if column in used or pa.types.is_nested(table.columns[column].type):
            continue
        values = table.distinct(column)
        if table.keys[column] in _MIXED and len(values) > 1:
            table.notes.notices.append(
                f"column '{heading}' has several values ({some(values, 3)}), and all their rows are read "
                "together. If they do not belong together, give each its own table."
            )
        elif table.keys[main] in FRAME and table.holds_text(column) and varies_within(image, table, column):
            is_class = table.keys[column] in _LABELS
            if not is_class and any(re.search(r"[^\W\deE]", text) for text in values):
                table.notes.notices.append(
                    f"column '{heading}' is not used, and differs within one {table.headings[main]}. If it "
                    f"tells clips apart, pass --columns group={heading}: equal frames are now one image."
                )
    numbers_the_rows = table.keys[main] == "id" and len(np.unique(image)) == len(image)
    if numbers_the_rows and len(image) >= _FEWEST_TO_DOUBT_IDS:
        table.notes.notices.append(
            f"column '{table.headings[main]}' is read as the image, but no two rows share one. If it numbers "
            "the boxes, name the column of the images: --columns image=NAME"
        )


def _boxes_and_scores(table: Table, columns: list[int], score: int | None) -> tuple[np.ndarray, np.ndarray]:
    """They share a decimal mark. Without a ``score`` column, each score is 1."""
    if score is not None and len(columns) > 1:
        numbers = table.numbers([*columns, score])
        return numbers[:, :-1], numbers[:, -1]
    values = table.lists(columns[0]) if len(columns) == 1 else table.numbers(columns)
    return values, np.ones(len(values)) if score is None else table.numbers([score])[:, 0]


def _upright_boxes(
    table: Table, values: np.ndarray, box: BoxColumns
) -> tuple[BoxFormat, np.ndarray, list[int]]:
    """The boxes' layout, their four numbers, and the column that states the layout, if there is one."""
    if values.shape[1] == 5:
        heading = table.headings[table.keys.index(box.keys[0])]
        raise rotated_boxes(table.location, f"'{heading}' has five numbers")
    if values.shape[1] > 4:
        table.notes.notices.append(UPRIGHT_HULL)
        points = values.reshape(len(values), values.shape[1] // 2, 2)
        return "xyxy", np.hstack([points.min(axis=1), points.max(axis=1)]), []
    _check_upright(table)
    if (stated := table.find(_LAYOUT_KEYS)) is None:
        return box.layout, values, []
    return *in_stated_layout(values, table.texts(stated, False), box.layout, table.location), [stated]


def _outlined_boxes(
    table: Table, values: np.ndarray, box: BoxColumns, shape: str
) -> tuple[BoxFormat, np.ndarray, list[int], RawOutlines | None]:
    """The same with the corners or the angles, if the table has either, and the column of the angles."""
    first = table.keys.index(box.keys[0])

    def where(row: int) -> str:
        return table.where(row, first)

    if values.shape[1] == 8 or not len(values):
        outlines = RawOutlines(shape, where, list(values.reshape(-1, 1, 4, 2)))
        return "xyxy", outlines.boxes()[0], [], outlines
    if values.shape[1] == 5:
        refuse_angles(table.location, shape)
        return "cxcywh", values[:, :4], [], RawOutlines(shape, where, angles=values[:, 4])
    named = table.named("angle") or [i for i, key in enumerate(table.keys) if ANGLE.fullmatch(key)]
    if len(named) != 1:
        if shape == "rotated" and any(map(_MAYBE_ANGLE.fullmatch, table.keys)):
            raise table.lacks("has no column that is plainly the angle", "angle=NAME")
        return box.layout, values, [], None
    refuse_angles(table.location, shape)
    return box.layout, values, named, RawOutlines(shape, where, angles=table.numbers(named)[:, 0])


def _check_upright(table: Table) -> None:
    for column, key in enumerate(table.keys):
        if not (ANGLE.fullmatch(key) or _MAYBE_ANGLE.fullmatch(key)) or pa.types.is_nested(
            table.columns[column].type
        ):
            continue
        texts = table.distinct(column)
        if any(re.fullmatch(r"[-+\u2212]?[0.,]*[1-9][-+0-9.,eE]*\s*(°|deg|rad)?", text) for text in texts):
            if ANGLE.fullmatch(key):
                raise rotated_boxes(table.location, f"column '{table.headings[column]}' is not 0")
            table.notes.notices.append(
                f"column '{table.headings[column]}' is not used. If it rotates the boxes, they are misread: "
                "give the upright boxes around them, or start a pool with --shape rotated."
            )


def _read_prediction_strings(table: Table) -> RawBoxes:
    column = table.keys.index(PREDICTIONS)
    main = main_image_column(table)
    if main is None:  # Competitions name the id as they like. A column without a name counts the rows.
        main = next((i for i, key in enumerate(table.keys) if key and i != column), None)
    if main is None:
        raise table.lacks("lacks a column for the image", "image=NAME")
    order, row, words, numbers = _best_split(table, column)
    images = image_column(table, main)
    notes = Notes({"image": table.headings[main], table.headings[column]: order})
    notes.skip("columns that are not used", table.headings_except([column, *images.columns]))
    labels, label = factorize(words)
    return RawBoxes(
        format="kaggle",
        location=table.location,
        images=images.ids,
        labels=labels,
        image=images.codes[row],
        label=label,
        values=numbers[:, 1:],
        scores=numbers[:, 0],
        box_format="xyxy" if "label" in order else "xywh",
        notes=notes,
    )


class _Split(NamedTuple):
    """Each detection's row and label, and (N, 5) its score and box, under one order of fields."""

    order: str
    row: np.ndarray
    labels: list[str]
    numbers: np.ndarray


def _best_split(table: Table, column: int) -> _Split:
    """The first order that gives scores in 0-1, or else the first that fits at all."""
    strings = [text.split() for text in table.texts(column, required=False)]
    first = None
    for order in _ORDERS:
        with suppress(InputError):
            split = _split_strings(table, column, strings, order)
            if split and in_unit_range(split.numbers[:, 0]):
                return split
            first = first or split
    if first:
        return first
    # Name the odd row if most rows fit an order, and otherwise the format.
    for order, width in (("label score box", 6), ("score box", 5)):
        odd = [row for row, words in enumerate(strings) if len(words) % width]
        if not odd:
            _split_strings(table, column, strings, order)  # raises for a word that is not a number
        elif 2 * len(odd) < sum(map(bool, strings)):
            cause = f"{len(strings[odd[0]])} words, but each detection has {width}"
            raise InputError(f"{table.where(odd[0], column)}: {cause}. Mend or remove the row.")
    raise unknown_format(table.location, "each detection in its strings is not a label, a score and a box")


def _split_strings(table: Table, column: int, strings: list[list[str]], order: str) -> _Split | None:
    """None if the order does not fit."""
    fields = order.replace("box", "box box box box").split()
    if any(len(words) % len(fields) for words in strings):
        return None
    row = np.repeat(np.arange(len(strings)), [len(words) // len(fields) for words in strings])
    cells = np.array([word for words in strings for word in words], object).reshape(-1, len(fields))
    labels = cells[:, fields.index("label")].tolist() if "label" in fields else [NO_LABEL] * len(row)
    if any(NUMERIC_FIELD.fullmatch(label) and whole_number(label) is None for label in set(labels)):
        return None
    numeric = cells[:, [fields.index("score"), *(i for i, name in enumerate(fields) if name == "box")]]
    numbers = parse_numbers(numeric.ravel().tolist(), lambda i: table.where(row[i // 5], column))
    return _Split(order, row, labels, numbers.reshape(-1, 5))
