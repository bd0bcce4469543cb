"""What the team files of all tasks have in common. Each task has its own record of the whole file."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import msgspec
from msgspec.structs import replace

from ..data.errors import some
from ..data.truth import Truth
from ..files.versioned import VersionedFormat
from ..tasks import DEFAULT_TASK, TASKS
from .precision import PrecisionCurve

#: The version that brought each part. A new file has the latest, and one that was read keeps its own.
FIRST_VERSION, LEARNED_VERSION, CASCADE_VERSION, MISSING_MEMBERS_VERSION = 1, 2, 3, 4
SHAPE_VERSION = MISSING_MEMBERS_VERSION
FORMAT_VERSION = MISSING_MEMBERS_VERSION
TEAM_FILE = VersionedFormat("team file", FORMAT_VERSION, "Use the team.json that select-team wrote.")

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class ClassRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    id: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    name: str


class TeamRecord(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The content of a team file. Every member has a ``name``, ``weight``, ``calibration`` and ``runner``."""

    #: The fields that are left out where they are None: earlier releases refuse one that they do not know.
    optional_sections: ClassVar[tuple[str, ...]] = ("cascade", "precision")

    if TYPE_CHECKING:  # Each task declares these fields itself, in the order of its file.
        format_version: int
        fusion: str
        members: Sequence[Any]
        classes: Sequence[ClassRecord]
        cascade: Any
        precision: PrecisionCurve | None

    def __post_init__(self) -> None:
        if len({member.name for member in self.members}) < len(self.members):
            raise ValueError("two members have the same name")
        if len({entry.name for entry in self.classes}) < len(self.classes):
            raise ValueError("two classes have the same name")
        if len({entry.id for entry in self.classes}) < len(self.classes):
            raise ValueError("two classes have the same id")
        if not self.active_members:
            raise ValueError("every weight is 0")

    @property
    def active_members(self) -> list[Any]:
        """Those that have a weight, by name."""
        return sorted((member for member in self.members if member.weight > 0), key=lambda m: m.name)

    @property
    def needs_sizes(self) -> bool:
        """Whether some member's files can be read only with the sizes of their images."""
        return False

    def check_first_stage(self, first: Collection[str]) -> None:
        everyone = [member.name for member in self.active_members]
        if self.format_version < CASCADE_VERSION:
            raise ValueError(f"a cascade needs format version {CASCADE_VERSION}")
        if not first or len(set(first)) < len(first) or not set(first) < set(everyone):
            raise ValueError(
                f"the first stage must have some of {some(everyone)}, once each, and leave one to the second "
                f"stage; it has {some(first) or 'none'}"
            )

    def check_edits(self, path: Path) -> None:
        """Refuse, or warn of, what a slip in editing the file by hand leads to."""

    def encode(self) -> bytes:
        content = msgspec.to_builtins(self)
        for section in self.optional_sections:
            if content[section] is None:
                del content[section]
        return msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n"


class _Head(msgspec.Struct):
    task: str = DEFAULT_TASK


def decode_team(content: bytes, location: object) -> TeamRecord:
    name = TEAM_FILE.decode(content, _Head, location).task
    if name not in TASKS:
        raise TEAM_FILE.damaged(location, f"this release has no task '{name}'")
    return TEAM_FILE.decode(content, TASKS[name].load("team").record_type, location)


def read_team(path: Path) -> TeamRecord:
    record = decode_team(TEAM_FILE.read(path), path)
    record.check_edits(path)
    return record


def class_records(truth: Truth) -> list[ClassRecord]:
    return [ClassRecord(*entry) for entry in truth.names_by_id.items()]


def with_each(members: Sequence[Any], field: str, values: Iterable[object]) -> list[Any]:
    """Members' records, each with its value in this field."""
    return [replace(member, **{field: value}) for member, value in zip(members, values, strict=True)]


def without_home(runner: Mapping[str, Any]) -> dict[str, Any]:
    """A team file is passed around, so its paths leave out the user's name."""
    home = os.path.expanduser("~")
    shortened = dict(runner)
    for field in ("target", "weights"):
        path = Path(str(runner.get(field)))
        if path.is_relative_to(home):
            shortened[field] = f"~/{path.relative_to(home).as_posix()}"
    return shortened
