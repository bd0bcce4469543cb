"""The records of ``cascade`` in ``report.json``. docs/cascades.md explains each field."""

from msgspec import Struct

from .team_row import TeamRow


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
