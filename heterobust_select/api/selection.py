"""What ``select_team`` returns, and writing it as a report."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ..analysis.against import Incumbent
from ..analysis.choice_result import Alternative, TeamInUse, team_file_of
from ..analysis.fitted_images import EarlierReport, fitted_images
from ..analysis.result import TEAM_COLUMNS, OperatingPoint, Report, TeamRow, from_json_content
from ..data.errors import InputError
from ..data.notebook import summary_html
from ..report import decision, wording
from ..report.outputs import write_selection
from ..report.tables import choice_table, team_table
from .arguments import FilePath, as_path
from .keywords import checked
from .team import Team

if TYPE_CHECKING:
    import pandas as pd

    from ..report.photos import Pictures

_TEAMS_DISPLAYED = 10


class Selection:
    """The recommended team, and all that was measured."""

    def __init__(
        self,
        team: Team,
        report: Report | Mapping[str, Any],
        pictures: "Pictures | None" = None,
        alternative_teams: Sequence[Team] = (),
    ) -> None:
        self._team, self._pictures, self._alternative_teams = team, pictures, list(alternative_teams)
        self._details = report if isinstance(report, Report) else from_json_content(report, Report)

    @property
    def team(self) -> Team:
        """The recommended team, ready to ``save`` or ``fuse``."""
        return self._team

    @property
    def details(self) -> Report:
        """All of ``report.json`` as typed records, as in ``details.classes[0].gain``."""
        return self._details

    @property
    def recommended(self) -> TeamRow:
        """Its ``members``, ``cost``, and held-out ``gain`` with ``gain_low`` and ``gain_high``."""
        return self.details.recommended

    @property
    def alternatives(self) -> list[Alternative]:
        """Cheaper teams to deploy instead: costliest first, and then one model."""
        return self.details.alternatives

    @property
    def alternative_teams(self) -> list[Team]:
        """The ``alternatives``, ready to ``save`` or ``fuse``."""
        return self._alternative_teams

    @property
    def against(self) -> TeamInUse | None:
        """The team in use, with the ``lead`` over it, and who is ``joining`` and ``leaving``."""
        return self.details.against

    @property
    def baselines(self) -> dict[str, TeamRow]:
        """``best_single``, ``top_k``, ``greedy``, ``most_diverse`` and ``whole_pool``."""
        return self.details.baselines

    @property
    def operating_point(self) -> OperatingPoint | None:
        """None for classifiers."""
        return self.details.operating_point

    @property
    def warnings(self) -> list[str]:
        return self.details.warnings

    @cached_property
    def report(self) -> dict[str, Any]:
        """The content of ``report.json``, as dicts and lists."""
        return msgspec.to_builtins(self.details)

    @cached_property
    def teams(self) -> "pd.DataFrame":
        """Every team scored, best first."""
        import pandas as pd

        return pd.DataFrame(msgspec.to_builtins(self.details.teams), columns=list(TEAM_COLUMNS))

    def __repr__(self) -> str:
        return f"<Selection of {self.recommended.name} from {len(self.details.teams)} teams>"

    def _repr_html_(self) -> str:
        report = self.details
        lines = [*report.verdict, *decision.switching(report), *decision.cascade(report)]
        headers, teams, baselines = team_table(report, _TEAMS_DISPLAYED)
        return "".join(
            [
                summary_html(f"Recommended: {report.recommended.name}", lines, *choice_table(report)),
                summary_html(
                    "", [*wording.notes(report), f"{wording.scope(report)}."], headers, teams + baselines
                ),
            ]
        )


def as_incumbent(against: Team | Selection | FilePath) -> Incumbent:
    """The team of ``against=``. Its file is read now, so a report may then take that file's place."""
    if isinstance(against, Selection):
        return Incumbent(against.team.fuser, msgspec.convert(against.report, EarlierReport).images())
    team = against if isinstance(against, Team) else Team.load(as_path("against", against))
    return Incumbent(team.fuser, fitted_images(team.record, team.folder))


@checked
def write_report(result: Selection, folder: FilePath) -> Path | None:
    """Write ``report.html``, ``report.json``, ``teams.csv`` and the team files, as the command does.

    Returns:
        Where the report and team files that were there are now kept, or None if none was replaced.
    """
    if not isinstance(result, Selection):
        raise InputError(f"result is a {type(result).__name__}. Give what select_team returned.")
    teams = {team_file_of(i): team.record for i, team in enumerate([result.team, *result.alternative_teams])}
    return write_selection(result.details, teams, result._pictures, as_path("folder", folder))
