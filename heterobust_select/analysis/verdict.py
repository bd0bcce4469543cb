"""What the figures of a report mean, in words. Held-out figures change these words, never the choice."""

from ..metrics.by_name import AnyMetric
from .result import CheaperTeam, TeamRow


def _name(row: TeamRow) -> str:
    return " + ".join(row.members)


def _interval(metric: AnyMetric, low: float | None, high: float | None) -> str:
    return "" if low is None else f" (95% interval {low:+.{metric.digits}f} to {high:+.{metric.digits}f})"


def _against_single(
    metric: AnyMetric, team: TeamRow, single: TeamRow, any_team: bool, why_no_interval: str | None
) -> str:
    name = _name(single)
    if team.members == single.members:
        if not any_team:
            return f"No team was scored within the constraints, so run {name} alone."
        return f"No team beats {name} on the selection images, so run it alone."
    if team.gain is None:
        return (
            f"It is {team.selection_gain:+.{metric.digits}f} {metric.label} "
            f"against the best single model, {name}. "
            "These figures are in-sample: they come from the images it was chosen on, which flatters it."
        )
    figure = (
        f"{team.gain:+.{metric.digits}f} {metric.label}{_interval(metric, team.gain_low, team.gain_high)}"
    )
    if team.gain_low is None or team.gain_high is None:
        return f"On held-out images it is {figure} against {name}. {why_no_interval}"
    if team.gain_low > 0:
        return f"On held-out images it beats the best single model, {name}, by {figure}."
    if team.gain_high < 0:
        return (
            f"On held-out images it does not beat the best single model, {name}: {figure}. Prefer that model."
        )
    return f"On held-out images it cannot be told from the best single model, {name}: {figure}."


def _against_cheaper(metric: AnyMetric, team: TeamRow, cheaper: CheaperTeam) -> str:
    kind = "smaller" if len(cheaper.members) < len(team.members) else "cheaper"
    costs = "" if None in (team.cost, cheaper.cost) else f" (cost {cheaper.cost:,g} against {team.cost:,g})"
    lead = f"{cheaper.lead:+.{metric.digits}f}{_interval(metric, cheaper.lead_low, cheaper.lead_high)}"
    if cheaper.lead_high < 0:
        return f"The {kind} team {_name(cheaper)}{costs} does better: the held-out lead over it is {lead}."
    return f"It cannot be told from the {kind} team {_name(cheaper)}{costs}: its held-out lead is {lead}."


def verdict(
    metric: AnyMetric,
    team: TeamRow,
    single: TeamRow,
    alternatives: list[CheaperTeam],
    any_team: bool,
    why_no_interval: str | None,
) -> list[str]:
    """``alternatives`` are the teams that may do as well, cheapest first."""
    return [
        _against_single(metric, team, single, any_team, why_no_interval),
        *(_against_cheaper(metric, team, cheaper) for cheaper in alternatives[:1]),
    ]
