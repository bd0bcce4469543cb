"""The records of ``alternatives`` and ``against`` in ``report.json``. docs/report.md explains each field."""

from string import ascii_uppercase

from ..scoring.task import OperatingPoint
from .team_row import TeamRow

#: The recommendation is A, and its alternatives follow.
CHOICE_LETTERS = ascii_uppercase


def team_file_of(choice: int) -> str:
    """``team.json`` for the recommendation, then ``team-b.json`` and so on."""
    return f"team-{CHOICE_LETTERS[choice].lower()}.json" if choice else "team.json"


class OtherChoice(TeamRow, frozen=True, kw_only=True):
    """With the recommended team's held-out lead over it, and that lead's 95% interval."""

    lead: float | None
    lead_low: float | None
    lead_high: float | None
    operating_point: OperatingPoint | None


class Alternative(OtherChoice, frozen=True, kw_only=True):
    """A cheaper team to deploy instead. ``team_file`` is relative to the report's folder."""

    team_file: str


class TeamInUse(OtherChoice, frozen=True, kw_only=True):
    """The team of ``--against``, as its file fuses the pool's predictions.

    Attributes:
        joining, leaving: The members that come and go with a switch to the recommendation.
        meets_constraints: Whether its members, size and cost are such as the search allowed.
        is_recommended: Whether its file holds exactly what the new ``team.json`` does.
        fitted_on_holdout: How many of the held-out images it was fitted on. None if that is not known.
    """

    joining: list[str]
    leaving: list[str]
    meets_constraints: bool
    is_recommended: bool
    fitted_on_holdout: int | None
