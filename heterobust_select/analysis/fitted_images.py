"""Which images a team file was fitted on. The file does not say, but the report written with it does."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..teams.teamfile import TeamRecord

#: Within a report's folder, where a rerun keeps what it replaces.
PREVIOUS = "previous"


def team_digest(record: TeamRecord) -> str:
    """The SHA-256 of the team's file, as it was written."""
    return hashlib.sha256(record.encode()).hexdigest()


class FittedImages(NamedTuple):
    """By their ids. An older report lists only its held-out images, and ``fitted`` is then None."""

    fitted: list[str] | None
    not_fitted: list[str]


class _Row(msgspec.Struct):
    members: list[str]
    fusion: str | None
    weights: list[float]


class _Settings(msgspec.Struct):
    refit: bool = False


class _Point(msgspec.Struct):
    threshold: float


class EarlierReport(msgspec.Struct):
    """As much of ``report.json`` as tells which teams were written with it, and what they were fitted on."""

    recommended: _Row
    settings: _Settings
    holdout_ids: list[str]
    operating_point: _Point | None = None
    selection_ids: list[str] | None = None
    team_digests: list[str] | None = None

    def describes(self, record: TeamRecord) -> bool:
        if self.team_digests:
            return team_digest(record) in self.team_digests
        row, point = self.recommended, self.operating_point
        threshold = getattr(record, "threshold", None)
        return (
            {member.name: member.weight for member in record.members}
            == dict(zip(row.members, row.weights, strict=False))
            and row.fusion in (None, record.fusion)
            and (self.settings.refit or threshold == (point.threshold if point else None))
        )

    def images(self) -> FittedImages:
        if not self.settings.refit:
            return FittedImages(self.selection_ids, self.holdout_ids)
        return FittedImages(self.selection_ids and [*self.selection_ids, *self.holdout_ids], [])


def fitted_images(record: TeamRecord, folder: str | None) -> FittedImages | None:
    """From the team's own report, in the folder of its file or kept there by a rerun. None without one."""
    reports = _reports_in(Path(folder)) if folder else ()
    return next((report.images() for report in reports if report.describes(record)), None)


def _reports_in(folder: Path) -> Iterator[EarlierReport]:
    for path in (folder / "report.json", *sorted(folder.glob(f"{PREVIOUS}/*/report.json"), reverse=True)):
        try:
            yield msgspec.json.decode(path.read_bytes(), type=EarlierReport)
        except (OSError, msgspec.DecodeError):
            continue  # The reader is then told that the images are not known.
