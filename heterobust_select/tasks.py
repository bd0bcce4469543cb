"""The table of tasks. Shared code reaches a task's folder through it alone, and never asks which task it has.

docs/development.md says what each part does, and how to add a task.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

from .data.errors import count

TaskName = Literal["detection", "classification"]
Part = Literal[
    "pool", "health", "metric", "importer", "team", "member files", "search", "deployed", "gallery",
    "models", "runner", "team runner", "hf", "torchvision", "ultralytics",
]  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class TaskEntry:
    """A task's parts, and the words in which messages and tables speak of it.

    Attributes:
        name: Also that of its folder.
        parts: Where each part is in that folder. It is imported on first use.
        has_objects: An image holds any number of objects. Otherwise it is right or wrong as a whole.
        value_heading: Of a column with one model's figure under the truth's own ``metric``.
        info_columns: What ``info`` shows of each model. The last is that figure.
    """

    name: TaskName
    parts: Mapping[Part, str]
    has_objects: bool
    models: str
    a_model: str
    gives: str
    predictions: str
    truth: str
    value_heading: str
    info_columns: tuple[str, ...]

    def load(self, part: Part) -> Any:
        return resolve_name(f"{__package__}.{self.name}.{self.parts[part]}")

    def contents(self, images: int, objects: int, classes: int) -> str:
        """What a truth holds, in words."""
        with_objects = f" with {count(objects, 'object')}" if self.has_objects else ""
        return f"{count(images, 'image')}{with_objects} of {count(classes, 'class')}"

    @property
    def case(self) -> str:
        """What a model is right or wrong about."""
        return "object" if self.has_objects else "image"


TASKS: dict[str, TaskEntry] = {
    "detection": TaskEntry(
        name="detection",
        parts={
            "pool": "storage:DetectorPool",
            "health": "health:DetectorHealth",
            "metric": "metrics.metric:get_metric",
            "importer": "importing.importer:DetectorImporter",
            "team": "team.team:DetectorTeam",
            "member files": "team.files:DetectorFiles",
            "search": "scoring.task:DetectionTask",
            "deployed": "scoring.deployed:DeployedDetectors",
            "gallery": "scoring.gallery:gallery",
            "models": "running.models:MODEL_KINDS",
            "runner": "running.runner:DetectorRunner",
            "team runner": "running.team_runner:DetectorTeamRunner",
            "hf": "running.from_transformers",
            "torchvision": "running.from_torchvision",
            "ultralytics": "running.from_ultralytics",
        },
        has_objects=True,
        models="detectors",
        a_model="gives boxes",
        gives="boxes",
        predictions="detections",
        truth="boxes",
        value_heading="mAP ({metric})",
        info_columns=("detections", "images", "classes", "lowest score", "mAP"),
    ),
    "classification": TaskEntry(
        name="classification",
        parts={
            "pool": "storage:ClassifierPool",
            "health": "health:ClassifierHealth",
            "metric": "metrics:get_metric",
            "importer": "importing.importer:ClassifierImporter",
            "team": "team.team:ClassifierTeam",
            "member files": "team.files:ClassifierFiles",
            "search": "scoring.task:ClassificationTask",
            "deployed": "scoring.deployed:DeployedClassifiers",
            "models": "running.models:MODEL_KINDS",
            "runner": "running.runner:ClassifierRunner",
            "team runner": "running.team_runner:ClassifierTeamRunner",
            "hf": "running.from_transformers",
        },
        has_objects=False,
        models="classifiers",
        a_model="is a classifier",
        gives="classes",
        predictions="outputs",
        truth="one class for each image",
        value_heading="Accuracy",
        info_columns=("outputs", "images", "accuracy"),
    ),
}
#: Of a truth that no task recognises, and of a team file that names none.
DEFAULT_TASK: TaskName = "detection"
#: An oracle table has a column of right and wrong for each of this task's models.
ORACLE_TASK: TaskName = "classification"


def of_every_task(part: Part) -> Iterator[Any]:
    """The part of each task that has it, for an input whose task is not known yet."""
    return (task.load(part) for task in TASKS.values() if part in task.parts)
