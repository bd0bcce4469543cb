"""What a reader chooses between, and the one row that stands for a team wherever it is shown."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ..analysis.result import CHOICE_LETTERS, PruningReport, RankedTeam, Report, TeamRow, team_file_of
from ..scoring.task import OperatingPoint

IN_USE = "in use"


class Choice(NamedTuple):
    """A team to choose, under a letter. That of ``--against`` is ``IN_USE``, and has no file here."""

    label: str
    row: TeamRow
    point: OperatingPoint | None
    file: str | None


def choices(report: Report) -> list[Choice]:
    """The recommendation, its alternatives, and the team in use."""
    result = [Choice(CHOICE_LETTERS[0], report.recommended, report.operating_point, team_file_of(0))]
    for letter, row in zip(CHOICE_LETTERS[1:], report.alternatives, strict=False):
        result.append(Choice(letter, row, row.operating_point, row.team_file))
    if report.against:
        result.append(Choice(IN_USE, report.against, report.against.operating_point, None))
    return result


def identity(row: TeamRow) -> Hashable:
    """Rows that differ only in their fusion are one team. A cascade at another mean cost is another team."""
    return (*map(tuple, row.stages), row.cost) if row.stages else tuple(row.members)


class Headlines:
    """A team can have several rows: as the search fused it, tuned, and with a learned fusion. Its headline
    is the one that would be deployed, which the selection images settled."""

    def __init__(self, report: Report) -> None:
        offered = [choice for choice in choices(report) if choice.file]
        cascade = [report.cascade.team, report.cascade.fixed] if report.cascade else []
        rows = [*(choice.row for choice in offered), *cascade, *report.finalists]
        self._rows = {identity(row): row for row in reversed(rows)}
        self._letters = {identity(choice.row): choice.label for choice in offered}

    def of(self, row: TeamRow) -> TeamRow:
        return self._rows.get(identity(row), row)

    def letter(self, row: TeamRow) -> str:
        """Empty unless the team is one of the choices."""
        return self._letters.get(identity(row), "")

    def worth_a_row(self, ranking: Sequence[RankedTeam]) -> list[RankedTeam]:
        """A cascade can be ranked at several mean costs. Only its best is kept, and any that is a choice."""
        best = {row.name: row for row in reversed(ranking)}
        return [row for row in ranking if not row.stages or row is best[row.name] or self.letter(row)]

    def rows(self) -> list[TeamRow]:
        return list(self._rows.values())


class Notices(NamedTuple):
    """A report's warnings. ``others`` are about models in none of the choices, and ``first`` is the rest."""

    first: list[str]
    others: list[str]


def notices(report: Report | PruningReport) -> Notices:
    """A warning that is not known to be about other models alone comes first."""
    if isinstance(report, PruningReport):
        members = set(report.keep)
    else:
        members = {name for choice in choices(report) for name in choice.row.members}
    result = Notices([report.sample_note] if report.sample_note else [], [])
    for text in report.warnings:
        about = report.models_by_warning.get(text)
        (result.others if about and members.isdisjoint(about) else result.first).append(text)
    return result
