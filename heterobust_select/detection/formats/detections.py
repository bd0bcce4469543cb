"""A model's output in any format, told apart by content."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from ...data.errors import InputError, some
from ...data.names import ClassIndex
from ...data.options import BOXES
from ...files.archives import File, Source, open_source, read_file, stem
from ...files.json import JsonFile, is_json
from ...files.paths import ARRAY_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES, PathLike, suffix
from ...files.roles import NO_ROLES, ColumnRoles
from ...files.table import Frame, is_text
from ...files.text import normalize_heading
from .coco import read_results
from .json_rows import as_frame, is_for_one_image, read_image_json, unknown_json
from .outlined import RawOutlines, lacks_outlines
from .polygon_lines import read_polygon_text
from .raw import FORMATS, RawBoxes, ReadOptions, unknown_format
from .table import (
    ANGLE,
    has_header,
    read_box_table,
)
from .text import NO_BOXES, box_files, read_text, split_lines
from .voc import is_xml

#: With fewer pictures than this beside a JSON file or table, they are plots and not label maps.
_MOST_PLOTS = 20


def _kind_of_file(file: File, roles: ColumnRoles) -> str:
    if file.content.startswith((b"\x93NUMPY", b"\x89PNG")) or suffix(file.name) in (*ARRAY_SUFFIXES, ".png"):
        return "maps"
    if not is_text(file):
        return "table"
    if file.content.startswith(b"\x80"):
        raise InputError(
            f"{file.location} is a pickle, which is never opened. Export it as COCO JSON or CSV."
        )
    if suffix(file.name) in JSON_SUFFIXES or is_json(file):
        return "json"
    if is_xml(file):
        raise InputError(f"{file.location} is XML, which holds truth and no scores. Pass it as --truth.")
    if suffix(file.name) in TABLE_SUFFIXES or has_header(file, roles):
        return "table"
    is_lines = suffix(file.name) == ".txt" or any(len(fields) == 6 for _, fields in split_lines(file))
    return "lines" if is_lines else "table"


def _one_file_per_image(files: Iterator[File], roles: ColumnRoles = NO_ROLES) -> bool:
    """Judged by the first JSON file that is not an empty list."""
    first = next((file for file in files if file.text.strip() != "[]"), None)
    return first is None or is_for_one_image(JsonFile(first), roles)


def _files_by_kind(source: Source, roles: ColumnRoles) -> dict[str, list[str]]:
    """The kinds of output in a folder or archive, the likeliest first: plots and logs may lie beside it."""
    whole = source.ending(*JSON_SUFFIXES, *TABLE_SUFFIXES)
    pictures = source.ending(".png")
    texts = box_files(source)
    documents = source.ending(".json")
    per_image = len(documents) > max(1, len(texts)) and _one_file_per_image(
        source.read(documents, False), roles
    )
    kinds = [
        ("maps", source.ending(*ARRAY_SUFFIXES)),
        ("file", [name for name in whole if stem(name) == "predictions"]),
        ("image-json", documents if per_image else []),
        ("lines", texts),
        ("file", whole if len(pictures) < _MOST_PLOTS else []),
        ("maps", pictures),
        ("file", whole or (source.names if len(source.names) == 1 else [])),
        ("image-json", documents),
    ]
    found: dict[str, list[str]] = {}
    for kind, names in kinds:
        if names:
            found.setdefault(kind, names)
    return found


def _read_json(file: File, options: ReadOptions, classes: int) -> RawBoxes:
    document = JsonFile(file)
    masks_only = '"counts"' in document.text and '"bbox"' not in document.text
    if not options.format and not document.is_list and is_for_one_image(document):
        return read_image_json([file], file.location, options.roles, options.shape)
    if options.shape != BOXES and {"segmentation", "poly"} & set(document.first_row("annotations")):
        return read_results(document, options.shape)
    if options.format == "rle" or (masks_only and not options.format):
        from .segmentation import read_rle

        return read_rle(document, options, classes)
    keys = set(map(normalize_heading, document.first_row()))
    is_coco = {"imageid", "categoryid", "bbox", "score"} <= keys and not any(map(ANGLE.fullmatch, keys))
    is_coco = is_coco and not options.roles.among(list(document.first_row()))
    if document.is_list and not is_coco and re.search(r"[^\s\[\]]", document.text):
        return read_box_table(
            as_frame(document.plain(), file.location, options.roles), options.roles, options.shape
        )
    if not document.is_list and not re.search('"annotations"', document.text, re.IGNORECASE):
        fields = document.plain()  # JSON Lines of one line is a single row
        if not isinstance(fields, dict) or "bbox" not in map(normalize_heading, fields):
            raise unknown_json(fields, file.location)
    return read_results(document, options.shape)


def _choose_files(source: Source, options: ReadOptions) -> tuple[str, list[str]]:
    forced, roles = options.format, options.roles
    kinds = _files_by_kind(source, roles)
    kind = FORMATS[forced] if forced else next(iter(kinds), "")
    if not (names := kinds.get(kind)):
        if forced:
            raise InputError(f"{source.location} holds no {forced} output. Check --format.")
        raise unknown_format(source.location, f"it holds {some(source.names, 3) or 'no files'}")
    if kind == "file" and len(names) > 1:
        # Advise only a file that can be read.
        refusals = []
        for file in islice(source.read(names, together=False), _MOST_PLOTS):
            try:
                _read_files(
                    "file",
                    iter([file]),
                    [file.name],
                    file.location,
                    ReadOptions(roles=roles, shape=options.shape),
                    (),
                )
            except InputError as error:
                refusals.append(error)
                continue
            raise InputError(
                f"{source.location} holds several files: {some(names)}. Name each model's own, as in "
                f"{file.location}, or the folds of one model by a pattern in quotes: 'NAME=folder/*'."
            )
        raise refusals[0]
    return kind, names


def _read_files(
    kind: str,
    files: Iterator[File],
    names: list[str],
    location: str,
    options: ReadOptions,
    classes: Sequence[str],
) -> RawBoxes:
    if len(names) == 1:
        file = next(files)
        files = iter([file])
        if not options.format:
            kind = _kind_of_file(file, options.roles)
        if kind == "table" or options.format in ("table", "kaggle"):
            return read_box_table(file, options.roles, options.shape)
        if kind in ("file", "json"):
            return _read_json(file, options, len(classes))
    if kind == "image-json":
        return read_image_json(files, location, options.roles, options.shape)
    if kind == "lines" and options.shape != BOXES:
        return read_polygon_text(files, location, options.shape, options.format)
    if kind == "lines":
        known = ClassIndex(list(dict.fromkeys([*classes, *(options.class_names or {}).values()])))
        return read_text(files, location, options.format, known)
    from .segmentation import read_maps  # scipy is slow to import

    return read_maps(files, names, location, options, len(classes))


def read_detections(path: PathLike | Frame, options: ReadOptions, classes: Sequence[str]) -> RawBoxes:
    """The rows of a file, folder, archive or DataFrame. ``classes`` are the truth's or the team's."""
    if isinstance(path, Frame):
        return _of_shape(read_box_table(path, options.roles, options.shape), options.shape)
    with open_source(path) as source:
        kind, names = FORMATS.get(options.format or "", "file"), source.names
        if not source.single:
            kind, names = _choose_files(source, options)
        files = source.read(names, together=kind != "maps")
        rows = _read_files(kind, files, names, source.location, options, classes)
    for variant in filter(None, (rows, rows.alternative)):
        variant.notes.skip_files(NO_BOXES, source.ending(".txt") if kind == "lines" else (), names)
        variant.notes.skip_files("files of another kind", source.names, names)
    return _of_shape(rows, options.shape)


def _of_shape(rows: RawBoxes, shape: str) -> RawBoxes:
    if shape != BOXES and rows.outlines is None:
        if len(rows):
            raise lacks_outlines(rows.location, shape)
        rows.outlines = RawOutlines(shape, str)
    return rows


def is_one_output(paths: list[str]) -> bool:
    """Whether these files have one image or one class each."""
    kinds = {suffix(path) if os.path.isfile(path) else "" for path in paths}
    if kinds == {".txt"}:
        return not has_header(read_file(paths[0]))
    if kinds == {".json"}:
        return _one_file_per_image(map(read_file, paths))
    return kinds <= {".png", *ARRAY_SUFFIXES}
