"""The manifest: the one file of a pool that is ever replaced. It lists all the others."""

from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from ..data.errors import InputError
from ..data.options import Shape
from ..files.versioned import VersionedFormat
from ..tasks import DEFAULT_TASK, TASKS
from .location import MANIFEST

#: Each task has its own version for a pool that needs none of these.
COLUMNS_AND_VIEWS_VERSION = SHAPE_VERSION = 3
FORMAT_VERSION = COLUMNS_AND_VIEWS_VERSION
_FORMAT = VersionedFormat(
    "pool manifest", FORMAT_VERSION, "Restore it from a copy, or import into a new pool."
)
#: For a manifest that does not name its task, that of its truth's metric.
_TASK_BY_METRIC = {"coco": "detection", "voc07": "detection", "accuracy": "classification"}
CLEAN = "clean"

#: Data files are named after their content, never after anything a user typed.
FILE_PATTERN = r"^[a-z]+-[0-9a-f]{24}\.parquet$"
FileName = Annotated[str, msgspec.Meta(pattern=FILE_PATTERN)]


class TruthRecord(msgspec.Struct, frozen=True, kw_only=True):
    """``notices`` are about how the truth was read. ``shape`` is stated for masks and rotated boxes."""

    source: str
    metric: str
    images: FileName
    classes: FileName
    objects: FileName
    shape: Shape | msgspec.UnsetType = msgspec.UNSET
    notices: list[str] | msgspec.UnsetType = msgspec.UNSET


class Derived(msgspec.Struct, frozen=True, kw_only=True):
    """What follows from a run and the truth. ``rule`` names the matching behind it."""

    correctness: FileName
    rule: str
    map: float | None

    @property
    def value(self) -> float | None:
        return self.map


class PredictionsRecord(msgspec.Struct, frozen=True, kw_only=True):
    """One model under one condition. Each task has its own kind of this record.

    Attributes:
        reading: How the model's output was read.
        detections: The file of its predictions, whatever those are.
        exact: The coverage is known, not assumed.
        notices: What the import said about how it was read, which the predictions no longer show.
    """

    source: str
    reading: Any
    detections: FileName
    coverage: FileName
    exact: bool
    rows: Annotated[int, msgspec.Meta(ge=0)]
    derived: Derived | None = None
    notices: list[str] | msgspec.UnsetType = msgspec.UNSET

    @property
    def value(self) -> float | None:
        """The truth's own metric, in points. None if nothing on its images can be scored."""
        return self.derived.value if self.derived else None

    @property
    def map(self) -> float | None:
        return self.derived.map if self.derived else None

    @property
    def own_reading(self) -> Any:
        """The reading, in whichever field its task keeps it."""
        return self.reading

    @property
    def lowest_score(self) -> float | None:
        return None

    @property
    def form(self) -> str | None:
        """What the model gives, such as ``logits``, in a task that has several forms."""
        return None


Run = TypeVar("Run", bound=PredictionsRecord)


class ModelRecord(msgspec.Struct, Generic[Run], frozen=True, kw_only=True):
    """One model, with its predictions under each condition.

    Attributes:
        kind: Its task, or a kind of model within that, such as ``segmentation``.
        classes: The classes it knows; None for all of them.
        runner: How to run it again, for a model that ``run`` added: its spec and options.
    """

    runs: dict[str, Run]
    kind: str = msgspec.field(name="task", default=DEFAULT_TASK)
    cost: Annotated[float, msgspec.Meta(ge=0)] | None = None
    classes: list[str] | None = None
    runner: dict[str, str | int | float | bool | None] | None = None

    @property
    def own_run(self) -> Run:
        """The one whose reading a team takes over: the clean one, if there is one."""
        return self.runs[CLEAN if CLEAN in self.runs else min(self.runs)]


class ConditionRecord(msgspec.Struct, frozen=True, kw_only=True):
    """How a condition's images were made. All None if that is not known."""

    kind: str | None = None
    victim: str | None = None
    level: float | None = None
    seed: int | None = None


class Manifest(msgspec.Struct, Generic[Run], frozen=True, kw_only=True):
    """All that a pool holds. It takes the lowest format version that can hold its truth and models.

    Attributes:
        sample_note: Shown with every result until the truth is replaced.
        cost_unit: The unit of all models' costs.
    """

    format_version: int
    task: str | msgspec.UnsetType = msgspec.UNSET
    truth: TruthRecord
    models: dict[str, ModelRecord[Run]] = {}
    conditions: dict[str, ConditionRecord] = {}
    sample_note: str | None = None
    cost_unit: str | msgspec.UnsetType = msgspec.UNSET

    def files(self) -> set[str]:
        runs = [run for model in self.models.values() for run in model.runs.values()]
        return {
            *(self.truth.images, self.truth.classes, self.truth.objects),
            *(name for run in runs for name in (run.detections, run.coverage)),
            *(run.derived.correctness for run in runs if run.derived),
        }

    def encode(self) -> bytes:
        readings = [run.own_reading for model in self.models.values() for run in model.runs.values()]
        is_told = any(
            getattr(reading, name, None) for reading in readings for name in ("columns", "of_first")
        )
        has_views = any("view" in (model.runner or ()) for model in self.models.values())
        stated = replace(self, format_version=COLUMNS_AND_VIEWS_VERSION) if is_told or has_views else self
        return msgspec.json.format(msgspec.json.encode(stated, order="deterministic"), indent=1) + b"\n"


class _Head(msgspec.Struct):
    truth: TruthRecord
    task: str | None = None


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    content = _FORMAT.read(path)
    head = _FORMAT.decode(content, _Head, path)
    name = head.task or _TASK_BY_METRIC.get(head.truth.metric, DEFAULT_TASK)
    if name not in TASKS:
        raise InputError(f"{path} is for the task '{name}'. Upgrade heterobust-select to use it.")
    pool = TASKS[name].load("pool")
    if head.truth.metric not in pool.matching_rules:
        raise _FORMAT.damaged(path, f"'{head.truth.metric}' is no metric of a truth for {name}")
    manifest: Any = Manifest
    return replace(_FORMAT.decode(content, manifest[pool.record_type], path), task=name)
