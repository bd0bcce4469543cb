"""What ``select_team`` returns, and writing it as a report."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from ..analysis.result import TEAM_COLUMNS, OperatingPoint, Report, TeamRow, from_json_content
from ..data.errors import InputError
from ..data.notebook import summary_html
from ..report import wording
from ..report.outputs import write_selection
from ..report.tables import team_table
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
        self, team: Team, report: Report | Mapping[str, Any], pictures: "Pictures | None" = None
    ) -> None:
        self._team, self._pictures = team, pictures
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
        return f"<Selection of {wording.team(self.recommended)} from {len(self.details.teams)} teams>"

    def _repr_html_(self) -> str:
        report = self.details
        headers, teams, baselines = team_table(report, _TEAMS_DISPLAYED)
        lines = [*wording.recommendation(report), f"{wording.scope(report)}.", *wording.notes(report)]
        return summary_html(
            f"Recommended: {wording.team(report.recommended)}", lines, headers, teams + baselines
        )


@checked
def write_report(result: Selection, folder: FilePath) -> None:
    """Write ``report.json``, ``teams.csv``, ``team.json`` and ``report.html``, as the main job does."""
    if not isinstance(result, Selection):
        raise InputError(f"result is a {type(result).__name__}. Give what select_team returned.")
    write_selection(result.details, result.team.record, result._pictures, as_path("folder", folder))
