"""YOLO labels as truth, with the classes and the validation split of their ``data.yaml``."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from ..data.errors import InputError, some
from ..data.names import image_suffix
from ..data.truth import Truth
from ..files.archives import File, Source, open_source, read_file, stem, suffix
from ..files.text import as_id, parse_numbers, whole_number
from .box_text import image_names, split_lines
from .class_names import class_names_in, read_yaml
from .image_sizes import measure
from .objects import build_truth
from .raw import ImageSizes, RawBoxes, Size, factorize

YAML = (".yaml", ".yml")
_CLASS_LISTS = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
_NOT_BOXES = ("classes", "labels", "names", "readme", "license", "log", "train", "val", "valid", "test")


def box_files(source: Source) -> list[str]:
    """The text files that may hold boxes."""
    return [name for name in source.ending(".txt") if stem(name).lower().partition(".")[0] not in _NOT_BOXES]


def _label_path(image: str) -> str:
    """Where an image's labels are: ``labels`` takes the place of the last ``images`` in its path."""
    head, found, tail = f"/{image}".rpartition("/images/")
    return (f"{head}/labels/{tail}" if found else tail).lstrip("/")


def _splits(config: dict[Any, Any]) -> list[str]:
    """The validation entries, without the ``../`` and ``./`` that exporters put in front of them."""
    value = config.get("val") or config.get("valid") or []
    entries = [entry for entry in (value if isinstance(value, list) else [value]) if isinstance(entry, str)]
    return [posixpath.normpath("/" + entry.replace("\\", "/")).lstrip("/") for entry in entries]


def _shared_end(a: str, b: str) -> int:
    """How many folders two files have in common, counted from the files up."""
    pairs = zip(a.split("/")[-2::-1], b.split("/")[-2::-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _listed(source: Source, entry: str) -> set[str]:
    """The files of the images that a text file lists. Where splits share a name, the closest path counts."""
    by_stem = defaultdict(list)
    for name in source.names:
        by_stem[stem(name)].append(name)
    found: set[str] = set()
    for file in source.read(name for name in by_stem[stem(entry)] if suffix(name) == ".txt"):
        for line in file.text.splitlines():
            path = _label_path(line.strip().replace("\\", "/"))
            fit = {name: _shared_end(_label_path(name), path) for name in by_stem[stem(path)]}
            found.update(name for name in fit if fit[name] == max(fit.values()))
    return found


def _in_split(source: Source, config: dict[Any, Any]) -> Callable[[str], bool]:
    """Whether an image or label file belongs to the validation split."""
    entries, labels = _splits(config), [f"/{name}" for name in box_files(source)]
    if not any(entries):
        return lambda name: True
    folders, listed = [], set()
    for entry in entries:
        if suffix(entry) == ".txt":
            listed |= _listed(source, entry)
            continue
        # The entry may be a full path on another machine, so its longest ending that exists here counts.
        parts = _label_path(f"{entry}/").strip("/").split("/")
        endings = ("/" + "/".join(parts[i:]) + "/" for i in range(max(1, len(parts) - 1)))
        folders += [end for end in endings if any(end in name for name in labels)][:1]
    return lambda name: name in listed or any(folder in f"/{_label_path(name)}" for folder in folders)


def _boxes(files: list[File]) -> tuple[list[int], list[str], np.ndarray]:
    """Each object's file, class and centre and size. A polygon gives the box around it."""
    owners, labels, locations, ends = [], [], [], [0]
    cells: list[str] = []
    for owner, file in enumerate(files):
        for number, fields in split_lines(file):
            if len(fields) < 5 or len(fields) % 2 == 0 or whole_number(fields[0]) is None:
                raise InputError(
                    f"{file.location}, line {number}: a label is a class number and 4 numbers, or a polygon. "
                    "Mend or remove the line. Files with scores are detections, not truth."
                )
            owners.append(owner)
            labels.append(fields[0])
            locations.append(f"{file.location}, line {number}")
            cells += fields[1:]
            ends.append(len(cells))
    numbers = parse_numbers(cells, lambda i: locations[int(np.searchsorted(ends, i, "right")) - 1])
    values = np.empty((len(owners), 4))
    for row in range(len(owners)):
        points = numbers[ends[row] : ends[row + 1]]
        if len(points) > 4:
            low, high = points.reshape(-1, 2).min(axis=0), points.reshape(-1, 2).max(axis=0)
            points = np.append((low + high) / 2, high - low)
        values[row] = points
    return owners, labels, values


def _beside(folder: Path) -> tuple[dict[int, str] | None, dict[str, Size]]:
    """The class list above a folder of labels, and the sizes in the matching folder of images."""
    lists = (above / name for above in list(folder.parents)[:2] for name in _CLASS_LISTS)
    found = next(filter(os.path.isfile, lists), None)
    head, _, tail = f"{folder.as_posix()}/".rpartition("/labels/")
    sizes = {}
    if head and os.path.isdir(images := f"{head}/images/{tail}"):
        with open_source(images) as source:
            sizes = measure(source, filter(image_suffix, source.names))
    return class_names_in(read_file(found)) if found else None, sizes


def read_yolo_truth(
    source: Source, class_names: dict[int, str] | None, sizes: ImageSizes, config: File | None = None
) -> Truth:
    """The labels in a folder or archive. An image without a label file has no objects."""
    lists = [name for kind in _CLASS_LISTS for name in source.names if posixpath.basename(name) == kind]
    if config is None and (lists := lists or source.ending(*YAML)):
        config = source.one(lists[0])
    wanted = _in_split(source, read_yaml(config) if config and suffix(config.name) in YAML else {})
    files = sorted(source.read(filter(wanted, box_files(source))))
    if not files:
        raise InputError(
            f"{(config or source).location}: found no label files for its 'val' split under "
            f"{source.location}. Mend 'path' and 'val', or give the folder of labels as --truth."
        )
    measured = measure(source, (name for name in source.names if image_suffix(name) and wanted(name)))
    names = class_names or (class_names_in(config) if config else None)
    if not measured and os.path.isdir(source.location):
        above, measured = _beside(Path(source.location).resolve())
        names = names or above

    images = image_names([file.name for file in files])
    by_path = {posixpath.splitext(file.name)[0]: image for file, image in zip(files, images, strict=True)}
    pictures = {
        by_path.get(posixpath.splitext(_label_path(name))[0], as_id(stem(name))): name for name in measured
    }
    if len(pictures) < len(measured):
        clashing = set(measured) - set(pictures.values())
        raise InputError(
            f"{source.location}: {some(clashing, 3)} would collide with other images. Rename them."
        )
    owners, texts, values = _boxes(files)
    labels, label = factorize(texts)
    rows = RawBoxes(
        format="yolo",
        location=source.location,
        images=list(dict.fromkeys([*images, *pictures])),
        labels=labels,
        image=np.array(owners, np.int32),
        label=label,
        values=values,
        scores=np.ones(len(values)),
        box_format="cxcywh",
        file_names={image: as_id(name) for image, name in pictures.items()},
        sizes={image: measured[name] for image, name in pictures.items()},
    )
    return build_truth(rows, names, sizes)


def read_yolo_config(config: File, class_names: dict[int, str] | None, sizes: ImageSizes) -> Truth:
    """The data set that a ``data.yaml`` on disk describes."""
    settings, here = read_yaml(config), Path(os.path.expanduser(config.location)).parent
    entry, path = settings.get("val"), settings.get("path")
    entry = entry[0] if isinstance(entry, list) and entry else entry
    entry, root = entry if isinstance(entry, str) else "", here / path if isinstance(path, str) else here
    root = root if os.path.isdir(root) else here
    if entry.startswith(("../", "/")) and os.path.exists(root / entry):  # the split lies outside that folder
        above = Path(os.path.normpath((root / entry).absolute())).as_posix()
        root = Path(f"{above}/".rpartition("/images/")[0] or above).parent
    with open_source(root) as source:
        return read_yolo_truth(source, class_names, sizes, config)
