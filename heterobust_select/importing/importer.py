"""What an import asks of each task, and the inputs that all tasks read alike."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.errors import InputError, count, some, unknown
from ..data.options import MIN_PIXELS
from ..data.progress import Progress
from ..data.truth import Truth
from ..files.arguments import as_costs, is_table
from ..files.metadata import ClassNames, read_class_names, read_ids
from ..files.notes import Notes
from ..files.paths import PathLike
from ..files.roles import NO_ROLES, ColumnRoles, Columns
from ..files.table import Frame, Input, as_input, location_of
from ..files.text import as_id
from ..pool.health import Problem
from ..pool.manifest import CLEAN
from ..pool.stored import NewPredictions, StoredPool
from ..pool.writing import Change
from ..tasks import DEFAULT_TASK, TASKS, of_every_task
from .model_names import name_files

#: The value of ``ran_on`` that stands for the images that a file mentions.
MENTIONED = "mentioned"


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The keywords of ``import_files``."""

    costs: Any = None
    cost_unit: str | None = None
    ran_on: Any = None
    condition: str = CLEAN
    replace: bool = False
    columns: Columns = None
    format: str | None = None
    box_format: str | None = None
    normalized: bool | None = None
    labels: str | None = None
    class_names: ClassNames | None = None
    score_scale: float | None = None
    sizes: Any = None
    knows: Sequence[str] | None = None
    min_pixels: int = MIN_PIXELS
    background: str | int | None = None
    resized: str | None = None
    fuse_overlaps: bool = False
    ignore_flag: bool = False
    shape: str | None = None
    angle: str | None = None


class NewTruth(NamedTuple):
    truth: Truth
    source: str
    notes: Notes


class ReadModel(NamedTuple):
    predictions: NewPredictions
    notes: Notes
    problems: list[Problem]
    misread: bool = False  # one of the problems explains why its score will be too low
    replaces: bool = False  # it takes the place of a model of its name, even unasked


class Importer(ABC):
    """Reads the truth and the models of one import. Options that do not fit the task are refused at once.

    Attributes:
        inputs: Each model's files, tables or arrays, by the name that they were given under.
        roles: What ``--columns`` says.
    """

    def __init__(self, options: ImportOptions, models: Any = ()) -> None:
        self.options = options
        self.roles = ColumnRoles(options.columns)
        self._costs = as_costs(options.costs)
        self.class_names = None if options.class_names is None else read_class_names(options.class_names)
        if isinstance(models, Mapping):
            self.inputs = {name: self.inputs_of(given, f"model '{name}'") for name, given in models.items()}
            return
        # A DataFrame would pass for the list of its headings, and a path for that of its letters.
        paths = list(models) if isinstance(models, Iterable) and not is_table(models) else [None]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError(
                "models must be a list of paths, or a mapping from each name to a path, table or array."
            )
        self.inputs = {name: [path] for name, path in name_files(filter(None, paths)).items()}

    @staticmethod
    def recognises(truth: object, roles: ColumnRoles, /) -> bool:
        """Whether a truth is plainly one of this task. The default task takes those that none recognises."""
        return False

    @staticmethod
    @abstractmethod
    def images_of(truth: Path) -> tuple[Path, Iterable[Path]] | None:
        """The folder and the files of the images, if this is a truth that comes with them."""

    @staticmethod
    @abstractmethod
    def is_one_input(paths: list[str]) -> bool:
        """Whether the files that a pattern names are read together, and not each as a fold."""

    @staticmethod
    @abstractmethod
    def describe(record: Any) -> str:
        """How a stored model was read, in words."""

    @abstractmethod
    def inputs_of(self, given: Any, what: str) -> list[Any]:
        """One model's input, or its folds. ``what`` is for messages."""

    def costs_of(self, models: Collection[str]) -> tuple[dict[str, float], list[str]]:
        """The costs that were given for these models, and notices."""
        if self._costs is None:
            return {}, []
        given = self.options.costs
        location = location_of(as_input(given, "costs")) if is_table(given) else "costs"
        if not self._costs.keys() & models:
            raise InputError(
                f"{location} names none of the pool's models ({some(sorted(models)) or 'it has none'}). "
                f"It names: {some(self._costs) or 'nothing'}. Use the names that the models were imported "
                "under."
            )
        others = sorted(self._costs.keys() - models)
        notices = [f"{location} has costs for models that the pool lacks: {some(others)}."] if others else []
        return {name: cost for name, cost in self._costs.items() if name in models}, notices

    def check(self, pool: str, before: StoredPool | None, has_truth: bool) -> None:
        """Refuse what would only be refused once the files are read."""

    def truth_among_inputs(self) -> Any:
        """An input that holds the truth too, and so can start a pool. None if there is none."""

    @abstractmethod
    def read_truth(self, given: Any) -> NewTruth: ...

    @abstractmethod
    def read_models(self, change: Change, progress: Progress) -> Iterator[ReadModel]:
        """One at a time, since they can be large. Each is in ``change`` before the next is read."""


def importer_for(
    task: str | None, truth: object, before: StoredPool | None, columns: Columns = None
) -> type[Importer]:
    """That of the task that the user named, that the truth shows, or that the pool has."""
    settled = before if before and (before.models or truth is None) else None
    if task is not None:
        if task not in TASKS:
            raise unknown("--task", task, TASKS)
        if settled:
            settled.require_task(task, "--task")
        return TASKS[task].load("importer")
    importers = () if truth is None else of_every_task("importer")
    otherwise = settled.task if settled else TASKS[DEFAULT_TASK]
    fitting = (one for one in importers if one.recognises(truth, ColumnRoles(columns)))
    return next(fitting, None) or otherwise.load("importer")


def images_of_truth(truth: Path) -> tuple[Path, Iterable[Path]] | None:
    return next(filter(None, (importer.images_of(truth) for importer in of_every_task("importer"))), None)


def source_of(paths: Iterable[PathLike | Frame]) -> str:
    # Pools get passed around, so they record a file's name and not where it was.
    return ", ".join(
        "DataFrame" if isinstance(path, Frame) else as_id(os.path.basename(os.path.abspath(path)))
        for path in paths
    )


def spelled_as_in(truth: Truth, spellings: Sequence[str], found: np.ndarray) -> list[str]:
    """The truth's id of each image that it has. ``found`` holds their positions there."""
    return [truth.image_ids[i] if i >= 0 else text for text, i in zip(spellings, found.tolist(), strict=True)]


def problem_with_images(model: str, text: str, number: int) -> list[Problem]:
    """No problem if it concerns no images. ``text`` has ``{}`` where their number goes."""
    images = count(number, "image")
    return [Problem(model, text.format(images), text.format("images"), images)] if number else []


def read_ran_on(
    truth: Truth, ran_on: "Input | Sequence[str | int] | None", roles: ColumnRoles = NO_ROLES
) -> list[str] | str | None:
    """None, ``MENTIONED``, or the listed images as the truth spells them."""
    if ran_on is None or (isinstance(ran_on, str) and ran_on == MENTIONED):
        return ran_on
    if isinstance(ran_on, Iterable) and not isinstance(ran_on, str) and not hasattr(ran_on, "columns"):
        location, ids = "ran_on", list(map(as_id, ran_on))
    else:
        location, ids = location_of(as_input(ran_on, "ran_on")), read_ids(ran_on, roles)
    if not truth.image_mask(ids).any():
        raise InputError(
            f"{location}: none of its images ({some(ids, 3)}) is among the truth's "
            f"({some(truth.image_ids, 3)}). List the ids or file names that the truth uses."
        )
    return spelled_as_in(truth, ids, truth.images.find_all(ids))
