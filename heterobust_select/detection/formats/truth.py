"""Truth in any format, told apart by content."""

import re
from collections.abc import Callable

from ...data.errors import InputError, some
from ...data.names import image_suffix
from ...files.archives import File, Source, open_source, stem
from ...files.box_headings import SCORE
from ...files.frames import Frame, Input, as_input
from ...files.json import JsonFile, is_json
from ...files.notes import unknown_format
from ...files.paths import suffix
from ...files.table import is_text
from ...files.text import normalize_heading
from ..data import BoxTruth
from .box_table import has_header, read_table_truth
from .coco import read_coco_truth
from .json_rows import as_frame, unknown_json
from .lines import box_files
from .objects import build_truth
from .raw import RawTruth
from .voc import is_xml, read_voc_truth
from .yolo import YAML, read_yolo_config, read_yolo_truth

_WHOLE_FILES = (".json", ".csv", ".tsv", ".parquet", ".pq")


def read_truth(truth: Input, notice: Callable[[str], None] | None = None) -> BoxTruth:
    """COCO JSON, VOC XML, text labels or a table, as the file alone has it."""
    raw = read_raw_truth(truth)
    built, notices = build_truth(raw)
    for text in notices:
        if notice:
            notice(text)
    return built


def read_raw_truth(truth: Input, has_class_names: bool = False) -> RawTruth:
    given = as_input(truth, "truth")
    if isinstance(given, Frame):
        return read_table_truth(given)
    with open_source(given) as source:
        if not source.single and (names := source.ending(".xml")):
            raw = read_voc_truth(source.read(names), source.location)
        elif not source.single and _is_text_labels(source):
            return read_yolo_truth(source, has_class_names)
        else:
            names = [_the_file(source)]
            raw = _read_file(source.one(names[0]), has_class_names)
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


def _read_file(file: File, has_class_names: bool) -> RawTruth:
    if suffix(file.name) in YAML:
        return read_yolo_config(file, has_class_names)
    if not is_text(file):
        return read_table_truth(file)
    if suffix(file.name) == ".xml" or is_xml(file):
        return read_voc_truth([file], file.location)
    if suffix(file.name) != ".json" and not is_json(file):
        return read_table_truth(file)
    document = JsonFile(file)
    if not document.is_list:
        if not re.search('"annotations"', document.text, re.IGNORECASE):
            raise unknown_json(document.plain(), file.location)
        return read_coco_truth(document)
    if set(SCORE) & set(map(normalize_heading, document.first_row())):
        raise InputError(
            f"{file.location} is a list with scores, as detections are. Truth is a COCO file with 'images', "
            "'annotations' and 'categories': pass that as --truth."
        )
    return read_table_truth(as_frame(document.plain(), file.location))
