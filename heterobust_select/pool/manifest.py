"""The manifest: the one file of a pool that is ever replaced. It lists all the others."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from ..data.class_reading import ClassReading
from ..data.labels import ACCURACY
from ..data.reading import Reading
from ..files.versioned import read_versioned
from .location import MANIFEST

#: A pool takes the lowest version that can hold it, so that one of detectors opens in any release.
FIRST_VERSION, CLASSIFIER_VERSION = 1, 2
FORMAT_VERSION = CLASSIFIER_VERSION
CLEAN = "clean"

#: Data files are named after their content, never after anything a user typed.
FILE_PATTERN = r"^[a-z]+-[0-9a-f]{24}\.parquet$"
FileName = Annotated[str, msgspec.Meta(pattern=FILE_PATTERN)]
Task = Literal["detection", "segmentation", "classification"]


class TruthRecord(msgspec.Struct, frozen=True, kw_only=True):
    source: str
    metric: Literal["coco", "voc07", "accuracy"]
    images: FileName
    classes: FileName
    objects: FileName


class Derived(msgspec.Struct, frozen=True, kw_only=True):
    """What follows from a run and the truth. ``rule`` names the matching behind it."""

    correctness: FileName
    rule: str
    map: float | None
    accuracy: float | msgspec.UnsetType = msgspec.UNSET


class PredictionsRecord(msgspec.Struct, frozen=True, kw_only=True):
    """One model under one condition. ``exact`` says that the coverage is known, not assumed.

    For a classifier, ``detections`` is the file of its outputs, and ``classifier`` how they were read.
    """

    source: str
    reading: Reading = Reading()
    detections: FileName
    coverage: FileName
    exact: bool
    rows: Annotated[int, msgspec.Meta(ge=0)]
    derived: Derived | None = None
    classifier: ClassReading | msgspec.UnsetType = msgspec.UNSET

    @property
    def value(self) -> float | None:
        """The mAP or the accuracy, in points. None if nothing on its images can be scored."""
        if self.derived is None:
            return None
        return self.derived.map if self.derived.accuracy is msgspec.UNSET else self.derived.accuracy


class ModelRecord(msgspec.Struct, frozen=True, kw_only=True):
    """
    Attributes:
        classes: The classes it knows; None for all of them.
        runner: How to run it again, for a model that ``run`` added: its spec and options.
    """

    runs: dict[str, PredictionsRecord]
    task: Task = "detection"
    cost: Annotated[float, msgspec.Meta(ge=0)] | None = None
    classes: list[str] | None = None
    runner: dict[str, str | int | float | bool | None] | None = None


class ConditionRecord(msgspec.Struct, frozen=True, kw_only=True):
    """How a condition's images were made. All None if that is not known."""

    kind: str | None = None
    victim: str | None = None
    level: float | None = None
    seed: int | None = None


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """
    Attributes:
        sample_note: Shown with every result until the truth is replaced.
        cost_unit: The unit of all models' costs. Earlier releases pass over it.
    """

    format_version: int = FIRST_VERSION
    truth: TruthRecord
    models: dict[str, ModelRecord] = {}
    conditions: dict[str, ConditionRecord] = {}
    sample_note: str | None = None
    cost_unit: str | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        runs = (run for model in self.models.values() for run in model.runs.values())
        if any(bool(run.classifier) != (self.truth.metric == ACCURACY) for run in runs):
            raise ValueError("its truth and its models are for different tasks")

    def files(self) -> set[str]:
        runs = [run for model in self.models.values() for run in model.runs.values()]
        return {
            *(self.truth.images, self.truth.classes, self.truth.objects),
            *(name for run in runs for name in (run.detections, run.coverage)),
            *(run.derived.correctness for run in runs if run.derived),
        }

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self, order="deterministic"), indent=1) + b"\n"


def read_manifest(folder: Path) -> Manifest:
    remedy = "Restore it from a copy, or import into a new pool."
    return read_versioned(folder / MANIFEST, Manifest, FORMAT_VERSION, "pool manifest", remedy)
