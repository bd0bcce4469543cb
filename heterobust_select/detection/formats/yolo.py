"""Truth as one text file to an image, with the classes and the validation split of its ``data.yaml``.

A line is a YOLO label of any task, or a class name and a box.
"""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from ...data.errors import InputError, count, some
from ...data.names import image_suffix
from ...data.options import BoxFormat
from ...files.archives import File, Source, open_source, read_file, stem
from ...files.images import Size
from ...files.metadata import class_names_in, read_yaml
from ...files.notes import Notes
from ...files.paths import suffix
from ...files.text import as_id, whole_number
from ..data import is_solid
from .image_sizes import measure
from .layouts import LARGEST_SHARE, LAYOUT_WORDS, UPRIGHT_HULL, looks_normalized
from .raw import RawBoxes, RawTruth, factorize, unknown_format
from .text import (
    NO_BOXES,
    Lines,
    as_pose,
    box_files,
    image_names,
    polygon_boxes,
    read_lines,
    widths_without_track_ids,
)

YAML = (".yaml", ".yml")
_CLASS_LISTS = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
#: Boxes are corners if this share of them has the second corner below and right of the first.
_ORDERED_SHARE = 0.9


def _label_path(image: str) -> str:
    """Where an image's labels are: ``labels`` takes the place of the last ``images`` in its path."""
    head, found, tail = f"/{image}".rpartition("/images/")
    return (f"{head}/labels/{tail}" if found else tail).lstrip("/")


def _val_entries(settings: dict[Any, Any]) -> list[str]:
    value = settings.get("val") or settings.get("validation") or settings.get("valid") or []
    entries = value if isinstance(value, list) else [value]
    return [entry.replace("\\", "/") for entry in entries if isinstance(entry, str)]


def _shared_end(a: str, b: str) -> int:
    """How many folders two files have in common, counted from the files up."""
    pairs = zip(a.split("/")[-2::-1], b.split("/")[-2::-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _listed(source: Source, entry: str) -> set[str]:
    """The files of the images that a text file lists. Of those with one name, the closest path counts."""
    by_stem = defaultdict(list)
    for name in source.names:
        by_stem[stem(name)].append(name)

    def closest(names: list[str], path: str) -> list[str]:
        fit = {name: (_shared_end(_label_path(name), path), -name.count("/")) for name in names}
        return [name for name in names if fit[name] == max(fit.values())]

    found: set[str] = set()
    for file in source.read(closest([n for n in by_stem[stem(entry)] if suffix(n) == ".txt"], entry)):
        for line in file.text.splitlines():
            path = _label_path(line.strip().replace("\\", "/"))
            found.update(closest(by_stem[stem(path)], path))
    return found


def _in_split(source: Source, labels: list[str], settings: dict[Any, Any]) -> Callable[[str], bool]:
    """Whether an image or label file belongs to the validation split."""
    # Exporters put ../ and ./ in front of the entries.
    entries = [posixpath.normpath("/" + entry).lstrip("/") for entry in _val_entries(settings)]
    if not any(entries):
        return lambda name: True
    home = posixpath.basename(str(settings.get("path", "")).replace("\\", "/").rstrip("/"))
    folders, listed = [], set()
    paths = [f"/{name}" for name in labels]
    for entry in entries:
        if suffix(entry) == ".txt":
            listed |= _listed(source, entry)
            continue
        # The entry may be a full path on another machine, so its longest ending that exists here counts.
        parts = _label_path(f"{entry}/").strip("/").split("/")
        for end in ("/" + "/".join(parts[i:]) + "/" for i in range(max(1, len(parts) - 1))):
            if above := {path.partition(end)[0] for path in paths if end in path}:
                # A copy may lie deeper down, as backup/val does, or beside the folder that 'path' names.
                folders.append(min(above, key=lambda a: (a.count("/"), not a.endswith(f"/{home}"), a)) + end)
                break
    return lambda name: name in listed or f"/{_label_path(name)}".startswith(tuple(folders))


def _beside(folder: Path) -> tuple[File | None, dict[str, Size]]:
    """The class list above a folder of labels, and the sizes in the matching folder of images."""
    lists = (above / name for above in list(folder.parents)[:2] for name in _CLASS_LISTS)
    found = next(filter(os.path.isfile, lists), None)
    head, _, tail = f"{folder.as_posix()}/".rpartition("/labels/")
    sizes = {}
    if head and os.path.isdir(images := f"{head}/images/{tail}"):
        with open_source(images) as source:
            sizes = measure(source, filter(image_suffix, source.names))
    return read_file(found) if found else None, sizes


def _settings(config: File | None) -> dict[Any, Any]:
    return read_yaml(config) if config and suffix(config.name) in YAML else {}


def _pose_width(config: File | None) -> int | None:
    """How many numbers follow the class on a line of a pose data set."""
    if config is None or (shape := _settings(config).get("kpt_shape")) is None:
        return None
    sides = [whole_number(str(side)) for side in shape] if isinstance(shape, list) else []
    if len(sides) != 2 or not sides[0] or sides[1] not in (2, 3):
        raise InputError(f"{config.location}: kpt_shape must be [points, 2] or [points, 3]. Mend it.")
    return 4 + sides[0] * sides[1]


def read_yolo_truth(source: Source, has_class_names: bool, config: File | None = None) -> RawTruth:
    """The labels in a folder or archive. An image without a label file has no objects.

    Args:
        has_class_names: The user gave class names, which then stand in place of the folder's own list.
    """
    lists = [name for kind in _CLASS_LISTS for name in source.names if posixpath.basename(name) == kind]
    if config is None and (lists := lists or source.ending(*YAML)):
        config = source.one(min(lists, key=lambda name: (suffix(name) not in YAML, name.count("/"))))
    notes = Notes()
    labels = box_files(source)
    settings = _settings(config)
    wanted = _in_split(source, labels, settings)
    lines = read_lines(sorted(source.read(filter(wanted, labels))), notes)
    if not lines.names:
        raise InputError(
            f"{(config or source).location}: found no label files for its 'val' split under "
            f"{source.location}. Mend 'path' and 'val', or give the folder of labels as --truth."
        )
    if settings.get("train") and not _val_entries(settings):
        notes.notices.append("its data.yaml has no 'val', so all its labels are read, training ones too.")
    measured = measure(source, (name for name in source.names if image_suffix(name) and wanted(name)))
    read = [*lines.names, *measured, *([config.name] if config else []), *_val_entries(settings)]
    notes.used["label files"] = f"{len(lines.names):,}"
    notes.skip_files("label files outside the validation split", labels, read)
    notes.skip_files(NO_BOXES, source.ending(".txt"), read)
    notes.skip_files("files of another kind", (n for n in source.names if not image_suffix(n)), read)
    if not measured and os.path.isdir(source.location):
        above, measured = _beside(Path(source.location).resolve())
        config = config or above

    images = image_names(lines.names)
    by_path = {posixpath.splitext(name)[0]: image for name, image in zip(lines.names, images, strict=True)}
    pictures = {
        by_path.get(posixpath.splitext(_label_path(name))[0], as_id(stem(name))): name for name in measured
    }
    if len(pictures) < len(measured):
        clashing = some(set(measured) - set(pictures.values()), 3)
        raise InputError(f"{source.location}: {clashing} would collide with other images. Rename them.")
    kept, values, layout = _boxes_of(lines, _pose_width(config), notes)
    classes, label = factorize([lines.words[row] for row in kept.tolist()])
    rows = RawBoxes(
        format="yolo",
        location=source.location,
        images=list(dict.fromkeys([*images, *pictures])),
        labels=classes,
        image=lines.file[kept],
        label=label,
        values=values,
        scores=np.ones(len(label)),
        box_format=layout,
        file_names={image: as_id(name) for image, name in pictures.items()},
        sizes={image: measured[name] for image, name in pictures.items()},
        class_names=class_names_in(config) if config and not has_class_names else None,
        notes=notes,
    )
    return RawTruth(rows, difficult=np.isin(kept, lines.difficult))


def read_yolo_config(config: File, has_class_names: bool) -> RawTruth:
    """The data set that a ``data.yaml`` on disk describes."""
    settings = read_yaml(config)
    here = Path(os.path.expanduser(config.location)).parent
    entry = next(iter(_val_entries(settings)), "")
    path = settings.get("path")
    # Ultralytics looks for 'path' in the working folder, and then in its folder of data sets.
    bases = (here, Path(), Path("datasets"), Path("../datasets")) if isinstance(path, str) else ()
    roots = [root for root in (*(base / str(path) for base in bases), here) if os.path.isdir(root)]
    places = (entry, _label_path(f"{entry}/"))
    root = next((root for root in roots if any(os.path.exists(root / place) for place in places)), roots[0])
    if entry.startswith(("../", "/")) and os.path.exists(root / entry):  # the split lies outside that folder
        above = Path(os.path.normpath((root / entry).absolute())).as_posix()
        root = Path(f"{above}/".rpartition("/images/")[0] or above).parent
    with open_source(root) as source:
        return read_yolo_truth(source, has_class_names, config)


def _boxes_of(lines: Lines, pose_width: int | None, notes: Notes) -> tuple[np.ndarray, np.ndarray, BoxFormat]:
    """The lines that count, their boxes, and the layout of those."""
    rows = np.arange(len(lines.words))
    if not len(rows):
        return rows, np.empty((0, 4)), "cxcywh"
    named = any(whole_number(word) is None for word in set(lines.words))
    values = _first_four(lines) if named else _yolo_boxes(lines, pose_width, notes)
    in_pixels = not looks_normalized(values) and values.max() > LARGEST_SHARE
    layout: BoxFormat = "cxcywh"
    if (named or in_pixels) and (lines.widths == 4).all():
        ordered = is_solid(values).mean() >= _ORDERED_SHARE
        layout = "xyxy" if ordered else "xywh" if named and in_pixels else "cxcywh"
        if not ordered:
            notes.notices.append(
                f"boxes are read as {LAYOUT_WORDS[layout]}, since they cannot be corners. To say otherwise, "
                "import the truth alone with --box-format."
            )
    notes.used["box"] = LAYOUT_WORDS[layout]
    if not named:
        # Ultralytics counts a repeated line once.
        keys = np.column_stack([lines.file, np.unique(lines.words, return_inverse=True)[1], values])
        rows = np.sort(np.unique(keys, axis=0, return_index=True)[1])
        if repeated := np.setdiff1d(np.arange(len(values)), rows).tolist():
            notes.skip("repeated lines", map(lines.where, repeated))
            notes.notices.append(f"{count(len(repeated), 'repeated line')} dropped, as Ultralytics does.")
    return rows, values[rows], layout


def _refuse_lines(lines: Lines, wrong: np.ndarray, expected: str) -> None:
    """Name the first wrong line. If most are wrong, it is the format."""
    if not wrong.any():
        return
    where, width = lines.where(int(wrong.argmax())), int(lines.widths[wrong.argmax()])
    if width == 5 and wrong.mean() > 0.5:
        raise InputError(f"{where}: 6 fields. Files with scores are detections, not truth.")
    if wrong.mean() > 0.5:
        raise unknown_format(where, f"lines of {width + 1} fields, where {expected} was expected")
    raise InputError(f"{where}: {width + 1} fields, but a label is {expected}. Mend or remove the line.")


def _first_four(lines: Lines) -> np.ndarray:
    _refuse_lines(lines, lines.widths != 4, "a class and 4 numbers")
    return lines.first(4)


def _yolo_boxes(lines: Lines, pose_width: int | None, notes: Notes) -> np.ndarray:
    if (lines.widths == 4).all():
        return lines.first(4)
    if pose_width:
        _refuse_lines(lines, ~np.isin(lines.widths, (4, pose_width)), f"a class and {pose_width} numbers")
        notes.skip("fields that are not used", ["key points"])
        return lines.first(4)
    widths = widths_without_track_ids(lines)
    if (np.abs(lines.numbers) > LARGEST_SHARE).sum() > (lines.widths - widths).sum():
        widths = lines.widths
        # Polygons in pixels differ in length. MOT and VisDrone have lines of one length, with flags in them.
        one_length = (widths == widths[0]).all()
        if one_length and (widths[0] % 2 or (np.abs(lines.first(widths[0])) <= 1).mean() > 0.2):
            _first_four(lines)
    elif (pose := as_pose(lines, lines.widths)) and not pose.scored and (pose.sure or widths[0] % 2):
        notes.notices.append(
            "each line is read as a box and key points. If these are polygons, they are misread: give the "
            "boxes around them."
        )
        notes.skip("fields that are not used", ["key points"])
        return lines.first(4)
    _refuse_lines(lines, (widths < 4) | (widths % 2 == 1), "a class and 4 numbers, or a polygon")
    if (widths < lines.widths).any():
        notes.skip("fields that are not used", ["track ids"])
    if (widths > 4).any():
        doubt = " If they are poses, give a data.yaml with kpt_shape." if (widths == widths[0]).all() else ""
        notes.notices.append(UPRIGHT_HULL + doubt)
    return np.where((widths > 4)[:, None], polygon_boxes(lines, widths), lines.first(4))
