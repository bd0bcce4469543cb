"""Writing detections as a training set: YOLO's labels with a ``data.yaml``, or a COCO data set."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import msgspec
import numpy as np
import yaml

from ...data.errors import InputError
from ...data.names import image_suffix
from ...files.growing import GrowingFile
from ...files.paths import PathLike
from ...labelling import AddImage, FreeNames, SetImage, TrainingSet, new_folder, writing_into
from ..data import ImageBoxes, is_solid
from ..team.outputs import as_image_boxes
from .writers import coco_image_id, coco_rows

YOLO, COCO_DATASET = TRAINING_SETS = ("yolo", "coco-dataset")
_DESCRIPTION = "Labelled by a team of models, with select-team."
_ABOUT_VAL = "To measure a model, let 'val' name images that people labelled."


def training_set(
    format: str, out: PathLike, classes: Mapping[int, str], image_ids: Sequence[str] | None
) -> TrainingSet:
    """``image_ids`` are those of all its images, or None for the frames of a video."""
    return YoloSet(out, classes) if format == YOLO else CocoSet(Path(out), classes, image_ids)


class YoloSet(TrainingSet):
    """Classes are numbered from 0, in the team's order. A label has no room for a score."""

    labels_of = staticmethod(as_image_boxes)

    def __init__(self, out: PathLike, classes: Mapping[int, str]) -> None:
        self._folder = self.kept_in = new_folder(out)
        self.targets = [self._folder, self._folder / "data.yaml"]
        self._classes = classes

    @contextmanager
    def adding(self) -> Iterator[AddImage]:
        folder, names = self._folder, FreeNames()
        numbers = {class_id: number for number, class_id in enumerate(self._classes)}

        def add(image: SetImage, found: ImageBoxes) -> None:
            *above, stem = _without_suffix(image.name).split("/")
            # A label's path is its image's, with 'labels' in place of the last 'images'.
            name = names.take(*(f"{part}_" if part == "images" else part for part in above), stem)
            lines = (
                f"{numbers[label]} {' '.join(f'{share:.6f}' for share in shares.tolist())}\n"
                for label, shares in _yolo_rows(found, image.size)
            )
            # The label comes first: an image without one would count as having no objects.
            path = folder / "labels" / f"{name}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(lines))
            image.put_at(folder / "images" / f"{name}{image.suffix()}")

        settings = {"train": "images", "val": "images", "names": dict(enumerate(self._classes.values()))}
        with writing_into(folder):
            text = f"# {_DESCRIPTION}\n# {_ABOUT_VAL}\n{yaml.safe_dump(settings, sort_keys=False)}"
            (folder / "data.yaml").write_text(text)
            yield add


def _without_suffix(name: str) -> str:
    return posixpath.splitext(name)[0] if image_suffix(name) else name


def _yolo_rows(found: ImageBoxes, size: Sequence[float]) -> Iterator[tuple[int, np.ndarray]]:
    """Each label with its numbers in 0-1. Ultralytics drops an image whose labels reach outside it."""
    boxes = (found.boxes / np.tile(size, 2)).clip(0, 1)
    for row in np.flatnonzero(is_solid(boxes)).tolist():
        if found.outlines:
            shares = (_as_one_polygon(found.outlines.polygons(row)) / size).clip(0, 1).ravel()
        else:
            start, end = boxes[row].reshape(2, 2)
            shares = np.append((start + end) / 2, end - start)
        yield found.labels[row].item(), shares


def _as_one_polygon(lines: list[np.ndarray]) -> np.ndarray:
    """Further parts and holes are joined where they are nearest, by a way there and back that has no area."""
    polygon, *others = sorted(lines, key=len, reverse=True)
    for line in others:
        from scipy.spatial import KDTree

        distances, nearest = KDTree(polygon).query(line)
        own = int(distances.argmin())
        around = np.roll(line, -own, axis=0)
        polygon = np.vstack([polygon[: nearest[own] + 1], around, around[:1], polygon[nearest[own] :]])
    return polygon


class CocoSet(GrowingFile, TrainingSet):
    """Lists the user's images, and keeps each score. A video's frames go into a folder beside the file."""

    labels_of = staticmethod(as_image_boxes)

    def __init__(self, path: Path, classes: Mapping[int, str], image_ids: Sequence[str] | None) -> None:
        if path.suffix.lower() != ".json" or os.path.isdir(path):
            raise InputError(f"--out is {path}. A COCO data set is one file: end it in .json.")
        super().__init__(path)
        self._classes = classes
        self._frames = new_folder(path.with_name(f"{path.stem}-frames")) if image_ids is None else None
        numbers = (number for number in map(coco_image_id, image_ids or ()) if isinstance(number, int))
        self._free_ids = count(max(numbers, default=0) + 1)  # Most trainers need ids that are numbers.

    @contextmanager
    def adding(self) -> Iterator[AddImage]:
        encode, images, annotation_ids = msgspec.json.encode, list[bytes](), count(1)

        def add(image: SetImage, found: ImageBoxes) -> None:
            if self._frames:
                image.put_at(self._frames / image.name)
            number = own if isinstance(own := coco_image_id(image.id), int) else next(self._free_ids)
            sides = found.boxes[:, 2:] - found.boxes[:, :2]
            areas = found.outlines.areas if found.outlines else sides.prod(axis=1)
            for row, area in zip(coco_rows(str(number), found), areas.tolist(), strict=True):
                row = {"id": next(annotation_ids), **row, "area": area, "iscrowd": 0}
                file.write((b"\n" if row["id"] == 1 else b",\n") + encode(row))
            width, height = map(round, image.size)
            images.append(encode({"id": number, "file_name": image.name, "width": width, "height": height}))

        categories = [{"id": number, "name": name} for number, name in self._classes.items()]
        with self.writing() as path, path.open("wb") as file:
            start = encode({"info": {"description": _DESCRIPTION}, "categories": categories})
            file.write(start[:-1] + b',\n"annotations":[')
            try:
                yield add
            finally:
                file.write(b'],\n"images":[\n' + b",\n".join(images) + b"]}\n")
