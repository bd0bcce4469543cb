"""A team's output in files: what ``fuse_files`` asks of each task, and shares with ``predict_files``."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from ..data.display import summary_html
from ..data.errors import InputError, count
from ..data.progress import Progress
from ..files.arguments import as_path
from ..files.paths import TABLE_SUFFIXES, PathLike, suffix
from ..files.table import write_columns
from ..files.writing import check_compression, prepare_folder, write_bytes
from .precision import AtThreshold
from .team import BaseTeam, Threshold

#: The format that ``needs`` writes: one image id to a line.
ID_LIST = "ids"
#: A precision that was measured on less than this is several points off, either way.
_FEW_KEPT = 100


class FuseOptions(NamedTuple):
    """The keywords of ``fuse_files``."""

    format: str | None
    fields: str | None
    filler: str | None
    ids: Any
    sizes: Any
    images: Path | None
    threshold: Threshold
    precision: float | None
    doubts: Path | None
    allow_missing: bool
    needs: bool


class MemberOutputs(NamedTuple):
    """What the files hold, ready for ``BaseTeam.combine``."""

    members: list[str]  # those whose files were given
    outputs: dict[str, Any]
    images: list[str]  # the ids of those that get a row
    going_on: list[str] | None  # the ids that need the second stage; None without a cascade's first stage


class MemberFiles(ABC):
    """One call of ``fuse_files``. What does not fit the task is refused before anything is read."""

    #: The formats that are such.
    training_sets: ClassVar[Sequence[str]]

    def __init__(self, team: BaseTeam, out: PathLike, options: FuseOptions) -> None:
        self.team, self.out, self.options = team, out, options
        if options.needs:
            self._check_needs()
        self.format = ID_LIST if options.needs else self.output_format()

    @abstractmethod
    def output_format(self) -> str: ...

    @abstractmethod
    def read(self, files: Mapping[str, Sequence[str]], progress: Progress) -> MemberOutputs:
        """``files`` has each member's paths. Under ``needs``, the first stage's are enough."""

    @abstractmethod
    def write(self, fused: Any, images: list[str], threshold: float | None) -> tuple[int | None, int]:
        """Write what the team fused. Returns the ``detections`` and ``left_out`` of a ``FuseResult``."""

    def _check_needs(self) -> None:
        options = self.options
        if len(self.team.stages) == 1:
            raise InputError("--needs is for a cascade. This team runs all its members on every image.")
        given = (
            options.format,
            options.fields,
            options.filler,
            options.threshold,
            options.precision,
            options.doubts,
        )
        if options.allow_missing or any(option is not None for option in given):
            raise InputError(
                "--needs writes a list of image ids. Leave out the options for the fused output."
            )


def paths_by_member(inputs: object) -> dict[str, list[str]]:
    if not isinstance(inputs, Mapping):
        raise InputError("inputs must be a dict of each member's file, or list of files, by its name.")
    files = {}
    for name, given in inputs.items():
        paths = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError(f"inputs has {given!r} for {name!r}. Give a path, or a list of paths.")
        files[name] = list(map(os.fspath, paths))
    return files


def write_ids(out: PathLike, ids: Sequence[str]) -> None:
    if broken := [image for image in ids if len(image.splitlines()) > 1]:
        raise InputError(f"The id {broken[0]!r} has a line break, so no list can hold it. Rename that image.")
    write_bytes(out, "".join(f"{image}\n" for image in ids).encode())


def asked_precision(
    team: BaseTeam, precision: float | None, has_threshold: bool, progress: Progress
) -> AtThreshold | None:
    if precision is None:
        return None
    if has_threshold:
        raise InputError("--precision takes the place of --threshold. Give one of the two.")
    point = team.at_precision(precision)
    if point.kept < _FEW_KEPT:
        progress.notice(
            f"The threshold for a precision of {precision:g} rests on only {point.kept:,} of the team's "
            f"{team.task.gives}, so on new images it may be well off. Check a sample of the labels."
        )
    return point


def doubts_path(team: BaseTeam, doubts: PathLike | None, others: Iterable[Path]) -> Path | None:
    """Refuses, before any work is done, one that cannot be written. ``others`` are the job's other files."""
    if doubts is None:
        return None
    path = as_path("doubts", doubts)
    check_compression(path)
    if suffix(path) not in TABLE_SUFFIXES or os.path.isdir(path):
        raise InputError(f"--doubts is {path}. Give a file that ends in .csv, .tsv or .parquet.")
    if os.path.realpath(path) in map(os.path.realpath, others):
        raise InputError(f"--doubts is {path}, where the output goes too. Give it a file of its own.")
    team.require_scores("--doubts")
    prepare_folder(path.parent)
    return path


def write_doubts(path: Path, doubts: Mapping[str, float]) -> None:
    ranked = sorted(doubts, key=lambda image: -doubts[image])
    write_columns(path, {"image_id": ranked, "doubt": [doubts[image] for image in ranked]})


def none_confident(images: int) -> InputError:
    return InputError(
        f"Of {count(images, 'image')}, none has a label that is sure enough, so none was written. Ask for a "
        "lower --precision."
    )


def about_labels(precision: float | None, recall: float | None, left_out: int, doubts: str | None) -> str:
    """The last sentences of a summary."""
    rest = f" The other {count(left_out, 'image')} got no label." if left_out else ""
    if precision is not None:
        rest += (
            f" Where the team was chosen, that threshold gave a precision of {precision:.1%} and a recall of "
            f"{recall:.1%}."
        )
    return rest + (f" {doubts} has the most doubtful images first." if doubts else "")


def written(images: int, detections: int | None, threshold: float | None) -> tuple[str, str]:
    """What a file of fused output holds, and from which score on, for the middle of a sentence."""
    what = "the classes of" if detections is None else f"{count(detections, 'detection')} on"
    scores = "" if threshold is None else f", with scores of {threshold:.3g} or more"
    return f"{what} {count(images, 'image')}", scores


@dataclass(frozen=True)
class FuseResult:
    """What ``fuse_files`` wrote to ``out``.

    Attributes:
        images: With those that have no detections.
        detections: None for a team of classifiers.
        going_on: The number of images that need a cascade's second stage.
        precision, recall: If a precision was asked for, those of the threshold where the team was chosen.
        left_out: How many of the images got no class, because their confidence is below the threshold.
    """

    out: str
    format: str
    members: list[str]
    images: int
    detections: int | None
    threshold: float | None
    going_on: int | None = None
    precision: float | None = None
    recall: float | None = None
    left_out: int = 0
    doubts: str | None = None

    def summary(self) -> str:
        if self.format == ID_LIST:
            return (
                f"{self.going_on:,} of {count(self.images, 'image')} go on to the second stage. Wrote their "
                f"ids to {self.out}."
            )
        what, scores = written(self.images - self.left_out, self.detections, self.threshold)
        stage = "" if self.going_on is None else f" {self.going_on:,} of the images needed the second stage."
        members = ", ".join(self.members)
        labels = about_labels(self.precision, self.recall, self.left_out, self.doubts)
        return f"Wrote {what} to {self.out} ({self.format}), fused from {members}{scores}.{stage}{labels}"

    def _repr_html_(self) -> str:
        return summary_html("Fused predictions", [self.summary()])
