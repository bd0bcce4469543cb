"""Truth in any format, told apart by content, and from its rows to class ids, image sizes and pixels."""

import re
from collections.abc import Iterator

import numpy as np

from ...data.errors import InputError, count, some
from ...data.names import ClassIndex, as_shown, distinct_names, image_suffix, spelled_alike
from ...data.options import BOXES, BoxFormat
from ...files.archives import File, Source, open_source, stem
from ...files.headings import SCORES
from ...files.json import JsonFile, is_json
from ...files.paths import TABLE_SUFFIXES, suffix
from ...files.roles import NO_ROLES, ColumnRoles
from ...files.table import Frame, Input, as_input, is_text
from ...files.text import normalize_heading, whole_number
from ..data import BoxTruth, from_xyxy, is_solid
from ..shapes.outlines import Outlines
from .coco import read_coco_truth
from .json_rows import as_frame, unknown_json
from .layouts import LAYOUT_WORDS, looks_normalized, to_boxes
from .outlined import ASK_FOR_ANGLE, lacks_outlines
from .raw import ImageSizes, RawBoxes, RawTruth, unknown_format
from .table import has_header, read_table_truth
from .text import box_files
from .voc import is_xml, read_voc_truth
from .yolo import YAML, read_yolo_config, read_yolo_truth

_WHOLE_FILES = (".json", *TABLE_SUFFIXES)
#: A box leaves its image if it ends this far past the edge. More than the second share of boxes doing so
#: is worth a notice.
_OVERSHOOT, _LEAVING_SHARE = 1.1, 0.1
#: Without image sizes, this many boxes that all could be corners are no chance.
_FEWEST_LIKE_CORNERS = 30


def read_truth(truth: Input) -> BoxTruth:
    """COCO JSON, VOC XML, text labels or a table, as the file alone has it."""
    return build_truth(read_raw_truth(truth))[0]


def read_raw_truth(
    truth: Input, has_class_names: bool = False, roles: ColumnRoles = NO_ROLES, shape: str = BOXES
) -> RawTruth:
    raw = _read_source(truth, has_class_names, roles, shape)
    if shape != BOXES and raw.rows.outlines is None:
        raise lacks_outlines(raw.rows.location, shape)
    return raw


def _read_source(truth: Input, has_class_names: bool, roles: ColumnRoles, shape: str) -> RawTruth:
    given = as_input(truth, "truth")
    if isinstance(given, Frame):
        return read_table_truth(given, roles, shape)
    with open_source(given) as source:
        if not source.single and (names := source.ending(".xml")):
            raw = read_voc_truth(source.read(names), source.location)
        elif not source.single and _is_text_labels(source):
            return read_yolo_truth(source, has_class_names, shape=shape)
        else:
            names = [_the_file(source)]
            raw = _read_file(source.one(names[0]), has_class_names, roles, shape)
    others = (name for name in source.names if not image_suffix(name))
    raw.rows.notes.skip_files("files beside the truth", others, names)
    return raw


def _is_text_labels(source: Source) -> bool:
    """Beside a ``data.yaml``, any label file counts. Otherwise they must outnumber the annotation files."""
    return len(box_files(source)) > (0 if source.ending(*YAML) else len(source.ending(*_WHOLE_FILES)))


def _the_file(source: Source) -> str:
    """The one annotation file. In COCO's official zip, that is the validation split's instances."""
    names = source.names if len(source.names) == 1 else source.ending(*_WHOLE_FILES)
    official = [name for name in names if stem(name).startswith("instances_val")]
    if len(official) == 1 or len(names) == 1:
        return (official or names)[0]
    if not names:
        raise unknown_format(source.location, "it holds no COCO JSON, VOC XML, text labels or table")
    # Advise only a file that can be read.
    files = source.read(names, together=False)
    if usable := next((file for file in files if _looks_like_truth(file)), None):
        raise InputError(
            f"{source.location} holds several annotation files: {some(names)}. "
            f"Name one, as in --truth {usable.location}"
        )
    raise unknown_format(source.location, f"{some(names, 3)} are neither COCO JSON nor tables of boxes")


def _looks_like_truth(file: File) -> bool:
    return not is_text(file) or ('"annotations"' in file.text if is_json(file) else has_header(file))


def _read_file(file: File, has_class_names: bool, roles: ColumnRoles, shape: str) -> RawTruth:
    if suffix(file.name) in YAML:
        return read_yolo_config(file, has_class_names, shape)
    if not is_text(file):
        return read_table_truth(file, roles, shape)
    if suffix(file.name) == ".xml" or is_xml(file):
        return read_voc_truth([file], file.location)
    if suffix(file.name) != ".json" and not is_json(file):
        return read_table_truth(file, roles, shape)
    document = JsonFile(file)
    if not document.is_list:
        if not re.search('"annotations"', document.text, re.IGNORECASE):
            raise unknown_json(document.plain(), file.location)
        return read_coco_truth(document, shape)
    if set(SCORES) & set(map(normalize_heading, document.first_row())):
        raise InputError(
            f"{file.location} is a list with scores, as detections are. Truth is a COCO file with 'images', "
            "'annotations' and 'categories': pass that as --truth."
        )
    return read_table_truth(as_frame(document.plain(), file.location, roles), roles, shape)


def _classes(rows: RawBoxes, names: dict[int, str] | None) -> tuple[dict[int, str], np.ndarray]:
    """The classes by id, and the position among them of each of the rows' labels."""
    numbers = [whole_number(label) for label in rows.labels]
    if None not in numbers and (names or rows.format != "voc"):
        ids = [number for number in numbers if number is not None]
        if lacking := sorted(set(ids) - set(names or ids)):
            raise InputError(
                f"{rows.location}: objects have the class {some(lacking)}, which the list of classes lacks. "
                "Add it to the list, or remove those objects."
            )
        classes = dict(sorted((names or {i: str(i) for i in ids}).items()))
        return classes, np.searchsorted(list(classes), ids)
    labels = list(map(as_shown, rows.labels))
    classes = dict(names or enumerate(sorted(set(labels)), 1))
    found = ClassIndex(list(map(as_shown, classes.values()))).find_all(labels)
    if unlisted := [label for label, position in zip(labels, found, strict=True) if position < 0]:
        raise InputError(f"{rows.location}: the list of classes lacks {some(unlisted)}. Add them to it.")
    return classes, found


def build_truth(
    raw: RawTruth,
    class_names: dict[int, str] | None = None,
    sizes: ImageSizes | None = None,
    box_format: BoxFormat | None = None,
    ignore_flag: bool = False,
    angle: str | None = None,
) -> tuple[BoxTruth, list[str]]:
    """The truth, and the notices about it. The file's own class names and image sizes win over those given.

    Where boxes are in 0-1 and no size is known, every image is 1 x 1, which leaves each IoU as it is.
    """
    rows, area, object_ids = raw.rows, raw.area, raw.object_ids
    if not len(rows):
        raise InputError(
            f"{rows.location} holds no objects. Give the labelled boxes of the validation images."
        )
    classes, position = _classes(rows, rows.class_names or class_names)
    image_sizes = rows.image_sizes(sizes or ImageSizes())
    scale = None
    if looks_normalized(rows.values):
        unsized = image_sizes.min(axis=1) <= 0
        if unsized.all():
            image_sizes[:] = 1
        elif unsized[rows.image].any():
            lacking = [rows.images[i] for i in np.unique(rows.image[unsized[rows.image]])]
            raise InputError(
                f"{rows.location}: boxes are in 0-1, and the size of these images is unknown: "
                f"{some(lacking)}. Pass --sizes with a folder or table that has them all."
            )
        scale, area = image_sizes[rows.image], np.nan
    boxes, extents = to_boxes(rows.values, box_format or rows.box_format, scale)
    outlines = _outlines(rows, boxes, scale, image_sizes[rows.image], box_format, angle)
    if outlines:
        boxes, extents = from_xyxy(outlines.boxes)
    if object_ids is None or len(np.unique(object_ids)) < len(rows):
        object_ids = np.arange(1, len(rows) + 1)
    class_ids = np.array(list(classes), np.int64)
    try:
        truth = BoxTruth(
            metric="voc07" if rows.format == "voc" else "coco",
            image_ids=rows.images,
            file_names=[rows.file_names.get(image, "") for image in rows.images],
            image_sizes=image_sizes,
            class_ids=class_ids,
            class_names=_distinct_class_names(classes, class_ids[position]),
            object_ids=object_ids,
            image=rows.image,
            label=position[rows.label],
            boxes=boxes,
            sizes=extents,
            area=np.where(np.isnan(area), outlines.areas if outlines else extents.prod(axis=1), area),
            crowd=np.full(len(rows), raw.crowd | raw.ignore if ignore_flag else raw.crowd),
            difficult=np.full(len(rows), raw.difficult),
            outlines=outlines,
        )
    except InputError as error:
        raise InputError(f"{rows.location}: {error}") from error
    notices = [*rows.notes.notices, *_signs_of_misreading(truth, rows, box_format or rows.box_format)]
    if flagged := int((raw.ignore & truth.counted).sum()):
        notices.append(
            f"{count(flagged, 'object')} marked to be ignored must be found like any other, as in "
            "pycocotools. With --ignore-flag they count neither for nor against a model."
        )
    elif ignore_flag and not np.any(raw.ignore):
        notices.append("no object is marked 'ignore', so --ignore-flag changes nothing.")
    return truth, [f"The truth: {notice}" for notice in notices]


def _outlines(
    rows: RawBoxes,
    boxes: np.ndarray,
    scale: np.ndarray | None,
    sizes: np.ndarray,
    layout: BoxFormat | None,
    angle: str | None,
) -> Outlines | None:
    """There is nothing to check the truth's own angles against, so the user has to say how they are meant."""
    if rows.outlines is None:
        return None
    if rows.outlines.angles is not None:
        if angle is None and rows.outlines.angles.any():
            raise InputError(f"{rows.location}: tools differ in how they mean an angle. {ASK_FOR_ANGLE}")
        if layout is None and (rows.format, rows.box_format) == ("table", "xywh"):
            raise InputError(
                f"{rows.location}: beside an angle, x and y may be the centre or a corner. Import the truth "
                "alone, with --box-format cxcywh for the centre, or xywh for the top left corner before it "
                "is turned."
            )
        if (sizes == 1).all():
            raise InputError(
                f"{rows.location}: boxes in 0-1 can be turned only at their true size. Pass --sizes."
            )
    return rows.outlines.in_pixels(
        boxes,
        lambda values, layout: to_boxes(values, layout, scale)[0],
        sizes,
        angle,
        rows.notes.notices.append,
    )


def _distinct_class_names(classes: dict[int, str], used: np.ndarray) -> list[str]:
    """Some exporters list a class's parent under the same name. The first that has objects keeps it."""
    with_objects = set(used.tolist())
    keepers = {classes[i]: i for i in reversed(classes) if i in with_objects}
    return list((distinct_names(classes) | {i: name for name, i in keepers.items()}).values())


def _signs_of_misreading(truth: BoxTruth, rows: RawBoxes, layout: BoxFormat) -> Iterator[str]:
    """Signs that the truth is misread or mislabelled, for which the models would otherwise be blamed."""
    override = "If that is wrong, import the truth alone with --box-format"
    read_as = f"They are read as {LAYOUT_WORDS[layout]}. {override}"
    if inverted := np.flatnonzero((truth.sizes < 0).any(axis=1)).tolist():
        first = truth.image_ids[truth.image[inverted[0]]]
        yield (
            f"{count(len(inverted), 'inverted box')} of {len(truth):,}, the first on image {first}. No "
            f"detection can match such a box. {read_as}."
        )
    sizes = truth.image_sizes[truth.image]
    leaving = ((truth.boxes[:, 2:] > _OVERSHOOT * sizes) & (sizes > 0)).any(axis=1)
    could_be_corners = layout != "xyxy" and not truth.outlines and is_solid(rows.values).all()
    if leaving.mean() > _LEAVING_SHARE:
        remedy = f"{read_as} xyxy" if could_be_corners else "Check its image sizes and its box layout"
        yield f"{int(leaving.sum()):,} of {len(truth):,} boxes reach far past their image. {remedy}."
    elif could_be_corners and not sizes.any() and len(truth) >= _FEWEST_LIKE_CORNERS:
        yield f"all its boxes would also pass as corners. {read_as} xyxy."
    digits = [label for label in rows.labels if label.isdigit()]
    if len(set(map(whole_number, digits))) < len(digits):
        yield "labels such as 01 and 1 are read as one class id. If they are two classes, give them names."
    yield from spelled_alike(truth.class_names[i] for i in np.unique(truth.label).tolist())
