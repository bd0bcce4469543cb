"""Running a team of classifiers, so that each member gives what it gave when the team was chosen."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...data.errors import InputError, some, unknown
from ...data.names import distinct_names, match_names
from ...files.growing import GrowingRows, Row, columns_of
from ...inference.model import Model, Predict, label_names
from ...inference.sources import ImageFiles, Picture, VideoFrames
from ...inference.team_runner import FUNCTION_REMEDY, OutputFile, TeamRunner, Write
from ...inference.team_specs import MemberSource
from ..data import ClassOutputs, among_classes, from_matrix
from ..formats.training_sets import TRAINING_SETS, ClassFolders
from ..formats.writers import write_arrays
from ..team.files import output_format
from ..team.members import ClassifierMember
from ..team.team import ClassifierTeam, FusedClasses, is_confident
from .models import ClassifierModel


def _positions(model: Model, member: ClassifierMember, team: ClassifierTeam) -> np.ndarray:
    """The team's position of each of the model's classes: by name, or else as the member was imported."""
    own = distinct_names(label_names(model.classes))
    reading = member.reading
    by_name = match_names(own, dict(enumerate(team.classes.values())))
    if len(by_name) == len(own) == len(set(reading.classes)):
        return np.array([by_name[number] for number in own])
    if not by_name and len(own) == len(reading.labels):
        return member.columns
    raise InputError(
        f"{model.source} has {len(own):,} classes ({some(own.values(), 3)}), but '{member.record.name}' was "
        f"imported with {len(reading.classes):,} ({some(reading.classes, 3)}). Give the model that the "
        "team was chosen with."
    )


class ClassifierTeamRunner(TeamRunner):
    team: ClassifierTeam
    gather = staticmethod(ClassifierModel.gather)

    def from_model(self, name: str, model: Model, source: MemberSource) -> Predict:
        member = self.team.member(name)
        positions = _positions(model, member, self.team)
        form = member.reading.form

        def predict(images: Sequence[np.ndarray], locations: Sequence[str]) -> list[ClassOutputs]:
            # In single precision, as ``run`` stores them.
            values = np.array(model.predict(images, locations), np.float32)
            outputs = from_matrix(values, "probabilities", 1.0, model.source)
            outputs = among_classes(outputs, positions, len(self.team.classes))
            # The member's calibration was fitted to as much of the output as was imported.
            if not member.reading.has_probabilities:
                outputs = ClassOutputs(outputs.label, outputs.confidence if form == "top-1" else None)
            return [outputs.take(np.array([row])) for row in range(len(images))]

        return predict

    def from_function(self, name: str, output: Any, location: str) -> ClassOutputs:
        outputs = self.team.member(name).read(output)
        if len(outputs.label) != 1:
            raise InputError(
                f"The function of '{name}' gave {len(outputs.label):,} results for {location}. "
                f"{FUNCTION_REMEDY}"
            )
        return outputs

    def is_left_out(self, fused: FusedClasses, threshold: float | None) -> bool:
        return threshold is not None and not is_confident(fused.confidence, threshold).item()

    def output_files(
        self, out: Path, format: str | None, draw: Path | None, source: ImageFiles | VideoFrames, is_cut: bool
    ) -> list[OutputFile]:
        if draw is not None:
            raise InputError("--draw does not apply to classifiers, which give no boxes. Leave it out.")
        if format not in (None, *TRAINING_SETS):
            raise unknown("--format for classifiers:", str(format), TRAINING_SETS)
        return [
            ClassFolders(out, self.team.classes) if format else ClassesFile(out, source, self.team, is_cut)
        ]


class ClassesFile(GrowingRows):
    """Each image's class, and for a file of arrays its probabilities."""

    def __init__(
        self, path: Path, source: ImageFiles | VideoFrames, team: ClassifierTeam, is_cut: bool
    ) -> None:
        self._as_arrays = output_format(team, path, None, is_cut) == "arrays"
        super().__init__(path)
        self._classes = team.classes
        self._place = source.place_column
        self._precision = np.dtype(np.float64)

    @contextmanager
    def opened(self) -> Iterator[Write]:
        def write(picture: Picture, fused: FusedClasses) -> None:
            row = {"image_id": picture.id, "label": fused.names[0], "class_id": fused.labels.item()}
            if fused.confidence is not None:
                row["confidence"] = fused.confidence.item()
            if self._as_arrays and fused.probabilities is not None:
                row["probs"] = fused.probabilities[0].tolist()
                self._precision = fused.probabilities.dtype
            add([row | {self._place: picture.place}])

        with self.adding() as add:
            yield write

    def write_whole(self, path: Path, rows: Iterator[Row]) -> None:
        if not self._as_arrays:
            return super().write_whole(path, rows)
        # The probabilities of many images and classes would fill the memory, so they wait in a file.
        with tempfile.TemporaryFile(dir=path.parent) as probs:

            def without_probs(row: Row) -> Row:
                probs.write(np.array(row.pop("probs", ()), self._precision).tobytes())
                return row

            columns = columns_of(map(without_probs, rows))
            arrays = {"ids": columns["image_id"], "classes": list(self._classes.values())}
            arrays |= {"pred": columns["class_id"]} | {
                key: columns[key] for key in columns.keys() & {"confidence"}
            }
            write_arrays(path, arrays, probs, self._precision)
