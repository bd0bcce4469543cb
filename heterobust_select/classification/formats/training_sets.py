"""Writing classes as a training set: a folder for each class, and soft labels."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...files.growing import GrowingRows, Row
from ...files.paths import PathLike
from ...labelling import AddImage, FreeNames, SetImage, TrainingSet, new_folder, writing_into

if TYPE_CHECKING:
    from ..team.team import FusedClasses

#: Ultralytics' classifiers train on such folders too.
TRAINING_SETS = ("folders", "yolo")
_SOFT_LABELS = "soft_labels.csv"


class ClassFolders(TrainingSet):
    """A class without images gets no folder, since torchvision refuses an empty one."""

    def __init__(self, out: PathLike, classes: Mapping[int, str]) -> None:
        self._folder = self.kept_in = new_folder(out)
        self.targets = [self._folder, self._folder / _SOFT_LABELS]
        self._classes = list(classes.values())

    @contextmanager
    def adding(self) -> Iterator[AddImage]:
        names = FreeNames(_SOFT_LABELS)
        folders = {name: names.take(name) for name in self._classes}
        headings = [f"prob_{name}" for name in self._classes]

        def add(image: SetImage, fused: "FusedClasses") -> None:
            [label] = fused.names
            name = names.take(folders[label], posixpath.splitext(image.name)[0]) + image.suffix()
            image.put_at(self._folder / name)
            row: Row = {"file_name": name, "label": label}
            if fused.confidence is not None:
                row["confidence"] = fused.confidence.item()
            if fused.probabilities is not None:
                row |= zip(
                    headings, (float(f"{p:.6g}") for p in fused.probabilities[0].tolist()), strict=True
                )
            add_rows([row])

        with writing_into(self._folder), GrowingRows(self._folder / _SOFT_LABELS).adding() as add_rows:
            yield add
