"""A folder of text labels as truth, with the classes and the validation split of its ``data.yaml``."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...data.errors import InputError, some
from ...data.names import image_suffix
from ...data.options import BOXES, BoxFormat
from ...files.archives import File, Source, open_source, read_file, stem
from ...files.images import Size
from ...files.metadata import class_names_in, read_yaml
from ...files.notes import Notes
from ...files.paths import suffix
from ...files.text import as_id, whole_number
from .dota import are_dota_labels, split_labels
from .image_sizes import measure
from .layouts import rotated_boxes
from .outlined import lacks_outlines
from .polygon_lines import read_polygon_labels
from .raw import RawBoxes, RawTruth, factorize
from .text import NO_BOXES, Lines, box_files, image_names, read_labels, split_lines

YAML = (".yaml", ".yml")
_CLASS_LISTS = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")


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
    return len(os.path.commonprefix([a.split("/")[-2::-1], b.split("/")[-2::-1]]))  # noqa: RUF071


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


def read_yolo_truth(
    source: Source, has_class_names: bool, config: File | None = None, shape: str = BOXES
) -> RawTruth:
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
    files = sorted(source.read(filter(wanted, labels)))
    is_dota = are_dota_labels(files)
    if is_dota and shape == BOXES:
        raise rotated_boxes(source.location, "these are DOTA's labels")
    lines = Lines(files, notes, split_labels if is_dota else split_lines)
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
    layout: BoxFormat
    if shape == BOXES:
        (kept, values, layout), outlines = read_labels(lines, _pose_width(config), notes), None
    elif _pose_width(config):
        raise lacks_outlines(f"{source.location}, a data set of poses,", shape)
    else:
        kept, outlines = read_polygon_labels(lines, shape, notes)
        values, layout = outlines.boxes()[0], "xyxy"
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
        outlines=outlines,
        notes=notes,
    )
    return RawTruth(rows, difficult=np.isin(kept, lines.difficult))


def read_yolo_config(config: File, has_class_names: bool, shape: str = BOXES) -> RawTruth:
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
        return read_yolo_truth(source, has_class_names, config, shape)
