"""The records of ``report.json`` for teams: a row, the alternatives, the team in use, a cascade."""

from string import ascii_uppercase

from msgspec import Struct

from ..scoring.task import OperatingPoint

#: The unit of cost where each model counts as 1.
MODELS = "models"
#: The recommendation is A, and its alternatives follow.
CHOICE_LETTERS = ascii_uppercase


class TeamRow(Struct, frozen=True, kw_only=True):
    """One team. ``value`` is on the selection images, and gains are over the best single model.

    Only a cascade has ``stages``, ``holdout_cost`` and ``worst_cost``. Its ``cost`` is the mean on the
    selection images, and ``fusion`` and ``weights`` are those of the images that go on.
    """

    members: list[str]
    map: float | None
    selection_gain: float
    holdout_map: float | None
    gain: float | None
    gain_low: float | None
    gain_high: float | None
    cost: float | None
    fusion: str | None
    iou: float | None
    weights: list[float]
    calibrated: bool
    tuned: bool
    focal_pairwise: float | None
    focal_nonpairwise: float | None
    raw_pairwise: float | None
    raw_nonpairwise: float | None
    value: float
    holdout_value: float | None
    focal_graded: float | None = None
    search_score: float | None = None
    stages: list[list[str]] | None = None
    holdout_cost: float | None = None
    worst_cost: float | None = None

    @property
    def name(self) -> str:
        return team_name(self.members, self.stages)


def team_name(members: list[str], stages: list[list[str]] | None) -> str:
    """``a + b``, or for a cascade ``a, then b + c``."""
    return ", then ".join(" + ".join(stage) for stage in stages or [members])


def cost_text(cost: float | None, unit: str | None = None) -> str:
    """Rounded to three digits, or to a whole number."""
    if cost is None:
        return "-"
    unit = "model" if (cost, unit) == (1, MODELS) else unit
    return (f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}") + (f" {unit}" if unit else "")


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


class RoutingPoint(Struct, frozen=True, kw_only=True):
    """The metric when a share of the images goes on: those with the most doubt, or as many at random."""

    share: float
    cost: float
    value: float
    random_value: float


class CascadeSummary(Struct, frozen=True, kw_only=True):
    """The best cascade, against the best fixed team that is allowed the same cost.

    Attributes:
        recommended: False if a fixed team did better on the selection images.
        first_fusion: The first stage's fusion, or None if it has one member.
        share, holdout_share: Of the selection and of the held-out images, the share that goes on.
        lead, lead_low, lead_high: Its held-out lead over ``fixed``, and that lead's 95% interval.
        routing: From no image going on to all, on the held-out images if there are any.
    """

    team: TeamRow
    recommended: bool
    first_fusion: str | None
    share: float
    holdout_share: float | None
    fixed: TeamRow
    lead: float | None
    lead_low: float | None
    lead_high: float | None
    routing: list[RoutingPoint]
