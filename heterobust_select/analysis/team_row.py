"""The record that stands for one team, wherever a report shows it."""

from msgspec import Struct

#: The unit of cost where each model counts as 1.
MODELS = "models"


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
