"""A report's figures and costs as text, for its verdict and for all that shows it."""

from math import isclose
from typing import NamedTuple

from ..data.display import number
from ..scoring.metric import Metric, metric_named
from .result import MODELS_AS_COST, Provenance, Report, TeamRow, cost_text


class Estimate(NamedTuple):
    """How far one team is ahead of another, with the 95% interval if there is one."""

    value: float
    low: float | None = None
    high: float | None = None

    def reversed(self) -> "Estimate":
        if self.low is None or self.high is None:
            return Estimate(0 - self.value)
        return Estimate(0 - self.value, 0 - self.high, 0 - self.low)  # -0.0 would keep its sign in print

    @property
    def is_ahead(self) -> bool:
        """Beyond doubt, as is ``is_behind``."""
        return self.low is not None and self.low > 0

    @property
    def is_behind(self) -> bool:
        return self.high is not None and self.high < 0

    @property
    def is_within_chance(self) -> bool:
        return self.low is not None and not (self.is_ahead or self.is_behind)


def unit(report: Provenance) -> str:
    """What the report's figures are called."""
    return metric_named(report.metric).label


def figure(report: Provenance, value: float | None, signed: bool = False) -> str:
    """A value of the report's metric, or with ``signed`` a gain."""
    return number(value, f"{'+' if signed else ''}.{metric_named(report.metric).digits}f")


def interval_text(report: Provenance, low: float | None, high: float | None) -> str:
    return "-" if low is None else f"{figure(report, low, True)} to {figure(report, high, True)}"


def lead_text(report: Provenance, lead: Estimate) -> str:
    bounds = "" if lead.low is None else f" (95% interval {interval_text(report, lead.low, lead.high)})"
    return f"{figure(report, lead.value, signed=True)} {unit(report)}{bounds}"


def is_held_out(report: Report) -> bool:
    return report.recommended.holdout_value is not None


def deciding_loss(report: Provenance, row: TeamRow) -> Metric | None:
    """Log loss, if teams like this one were chosen by that in place of the report's metric."""
    is_a_loss = metric_named(report.metric).sign < 0
    if is_a_loss or row.search_score is None or isclose(row.search_score, row.value):
        return None
    return metric_named("log-loss")


def has_costs(report: Report) -> bool:
    """If not, teams are compared by size, and a cascade costs the mean number of models that it runs."""
    return all(model.cost is not None for model in report.models)


def cost_or_size(report: Report, row: TeamRow) -> float | None:
    return row.cost if has_costs(report) or row.stages else len(row.members)


def price(report: Report, value: float | None) -> str:
    """A ``cost_or_size`` with its unit."""
    return cost_text(value, report.cost_unit if has_costs(report) else MODELS_AS_COST)


def team_cost(report: Report, row: TeamRow) -> str:
    """A cascade's mean cost is never given without its worst."""
    mean = price(report, cost_or_size(report, row))
    return mean if row.worst_cost is None else f"{mean} ({cost_text(row.worst_cost)} at worst)"
