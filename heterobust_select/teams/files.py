"""Fusing the members' files: what ``fuse_files`` asks of each task, and what it gives back."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..data.display import summary_html
from ..data.errors import InputError, count
from ..data.progress import Progress
from ..files.paths import PathLike
from ..files.writing import write_bytes
from .team import BaseTeam, Threshold

#: The format that ``needs`` writes: one image id to a line.
ID_LIST = "ids"


class FuseOptions(NamedTuple):
    """The keywords of ``fuse_files``."""

    format: str | None
    fields: str | None
    filler: str | None
    ids: Any
    sizes: Any
    threshold: Threshold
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
    def write(self, fused: Any, images: list[str], threshold: float | None) -> int | None:
        """Write what the team fused. Returns the number of detections, if those are what is written."""

    def _check_needs(self) -> None:
        options = self.options
        if len(self.team.stages) == 1:
            raise InputError("--needs is for a cascade. This team runs all its members on every image.")
        given = (options.format, options.fields, options.filler, options.threshold)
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
    """

    out: str
    format: str
    members: list[str]
    images: int
    detections: int | None
    threshold: float | None
    going_on: int | None = None

    def summary(self) -> str:
        if self.format == ID_LIST:
            return (
                f"{self.going_on:,} of {count(self.images, 'image')} go on to the second stage. Wrote their "
                f"ids to {self.out}."
            )
        what, scores = written(self.images, self.detections, self.threshold)
        stage = "" if self.going_on is None else f" {self.going_on:,} of the images needed the second stage."
        members = ", ".join(self.members)
        return f"Wrote {what} to {self.out} ({self.format}), fused from {members}{scores}.{stage}"

    def _repr_html_(self) -> str:
        return summary_html("Fused predictions", [self.summary()])
