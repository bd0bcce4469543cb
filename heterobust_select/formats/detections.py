"""A model's output in any format, told apart by content."""

from collections.abc import Sequence

from ..data.errors import InputError, some
from ..data.names import ClassIndex
from ..files.archives import File, PathLike, Source, open_source, stem, suffix
from ..files.frames import Frame
from ..files.json import JsonFile, is_json
from ..files.table import is_text
from .box_table import has_header, read_box_table
from .box_text import read_text, split_lines
from .coco import read_results
from .raw import RawBoxes, ReadOptions
from .voc import is_xml
from .yolo import box_files

_JSON = (".json", ".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv", ".parquet", ".pq")
_ARRAYS = (".npz", ".npy")
_LINE_FORMATS = ("yolo", "text", "devkit")
_MAP_FORMATS = ("score-maps", "label-maps")


def _kind_of_file(file: File) -> str:
    if file.content.startswith((b"\x93NUMPY", b"\x89PNG")) or suffix(file.name) in (*_ARRAYS, ".png"):
        return "maps"
    if not is_text(file):
        return "table"
    if file.content.startswith(b"\x80"):
        raise InputError(
            f"{file.location} is a pickle, which is never opened. Export it as COCO JSON or CSV."
        )
    if suffix(file.name) in _JSON or is_json(file):
        return "coco"
    if is_xml(file):
        raise InputError(f"{file.location} is XML, which holds truth and no scores. Pass it as --truth.")
    if suffix(file.name) in _TABLES or has_header(file):
        return "table"
    return (
        "lines" if suffix(file.name) == ".txt" or any(len(f) == 6 for _, f in split_lines(file)) else "table"
    )


def _files_by_kind(source: Source) -> dict[str, list[str]]:
    """The kinds of output in a folder or archive, the likeliest first: plots and logs may lie beside it."""
    whole, pictures = source.ending(*_JSON, *_TABLES), source.ending(".png")
    kinds = [
        ("maps", source.ending(*_ARRAYS)),
        ("file", [name for name in whole if stem(name) == "predictions"]),
        ("lines", box_files(source)),
        ("file", whole if len(pictures) < 20 else []),
        ("maps", pictures),
        ("file", whole or (source.names if len(source.names) == 1 else [])),
    ]
    found: dict[str, list[str]] = {}
    for kind, names in kinds:
        if names:
            found.setdefault(kind, names)
    return found


def _read_json(file: File, options: ReadOptions, classes: int) -> RawBoxes:
    document = JsonFile(file)
    masks_only = '"counts"' in document.text and '"bbox"' not in document.text
    if options.format == "rle" or (masks_only and not options.format):
        from .coco_rle import read_rle

        return read_rle(document, options, classes)
    return read_results(document)


def read_detections(path: PathLike | Frame, options: ReadOptions, classes: Sequence[str]) -> RawBoxes:
    """The rows of a file, folder, archive or DataFrame. ``classes`` are the truth's or the team's."""
    if isinstance(path, Frame):
        return read_box_table(path)
    forced = options.format
    kind = "lines" if forced in _LINE_FORMATS else "maps" if forced in _MAP_FORMATS else forced and "file"
    with open_source(path) as source:
        names = source.names
        if not source.single:
            kinds = _files_by_kind(source)
            kind = kind or next(iter(kinds), None)
            names = kinds.get(kind or "", [])
            if not names:
                raise InputError(
                    f"{source.location} holds no {forced or 'known kind of'} output. Give COCO JSON, "
                    "a table, text files of boxes, score maps or label maps."
                )
            if kind == "file" and len(names) > 1:
                raise InputError(
                    f"{source.location} holds several files: {some(names)}. Name each model's own, as in "
                    f"{source.location_of(names[0])}"
                )
        files = source.read(names, together=kind != "maps")
        if len(names) == 1:
            file = next(files)
            files = iter([file])
            if not forced:
                kind = _kind_of_file(file)
            if forced == "table" or kind == "table":
                return read_box_table(file)
            if kind in ("file", "coco"):
                return _read_json(file, options, len(classes))
        if kind == "lines":
            known = ClassIndex(list(dict.fromkeys([*classes, *(options.class_names or {}).values()])))
            return read_text(files, source.location, forced, known)
        from .segmentation import read_maps  # scipy is slow to import

        return read_maps(files, names, source.location, options, len(classes))
