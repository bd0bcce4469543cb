"""What the figures of a report mean, in words. Held-out figures change these words, never the choice."""

from collections.abc import Sequence

from ..scoring.metric import Metric
from .rows import Alternative, TeamRow, cost_text


def _interval(metric: Metric, low: float | None, high: float | None) -> str:
    return "" if low is None else f" (95% interval {low:+.{metric.digits}f} to {high:+.{metric.digits}f})"


def _against_single(
    metric: Metric,
    team: TeamRow,
    single: TeamRow,
    any_team: bool,
    why_no_interval: str | None,
    limited: bool,
) -> str:
    name = single.name
    best = f"the best single model{' within the cost limit' if limited else ''}, {name}"
    if team.members == single.members:
        if not any_team:
            return f"No team was scored within the constraints, so run {name} alone."
        return f"No team beats {name} on the selection images, so run it alone."
    if team.gain is None:
        return (
            f"It is {team.selection_gain:+.{metric.digits}f} {metric.label} "
            f"against {best}. "
            "These figures are in-sample: they come from the images it was chosen on, which flatters it."
        )
    figure = (
        f"{team.gain:+.{metric.digits}f} {metric.label}{_interval(metric, team.gain_low, team.gain_high)}"
    )
    if team.gain_low is None or team.gain_high is None:
        return f"On held-out images it is {figure} against {name}. {why_no_interval}"
    if team.gain_low > 0:
        return f"On held-out images it beats {best}, by {figure}."
    if team.gain_high < 0:
        return f"On held-out images it does not beat {best}: {figure}. Prefer that model."
    return f"On held-out images it cannot be told from {best}: {figure}."


def _against_cheaper(metric: Metric, team: TeamRow, cheaper: Alternative, cost_unit: str | None) -> str:
    is_smaller = len(cheaper.members) < len(team.members) and not (team.stages or cheaper.stages)
    noun = "cascade" if cheaper.stages else "team" if cheaper.fusion else "model"
    kind = (
        "fixed"
        if team.stages and noun == "team"
        else "smaller"
        if is_smaller and noun == "team"
        else "cheaper"
    )
    other = f"{kind} {noun} {cheaper.name}"
    if team.cost is not None and cheaper.cost is not None:
        other += f" (cost {cost_text(cheaper.cost)} against {cost_text(team.cost, cost_unit)})"
    lead = f"{cheaper.lead:+.{metric.digits}f}{_interval(metric, cheaper.lead_low, cheaper.lead_high)}"
    file = f"That {noun}'s file is {cheaper.team_file}."
    if (cheaper.lead_high or 0) < 0:
        return f"The {other} does better: the held-out lead over it is {lead}. {file}"
    return f"It cannot be told from the {other}: its held-out lead is {lead}. {file}"


def verdict(
    metric: Metric,
    team: TeamRow,
    single: TeamRow,
    alternatives: Sequence[Alternative],
    any_team: bool,
    why_no_interval: str | None,
    cost_unit: str | None,
    limited: bool,
) -> list[str]:
    """Against the best single model, and against the cheapest of the alternatives that may do as well.

    ``limited`` says that the cost limit rules out a better single model.
    """
    as_good = [
        other
        for other in alternatives
        if other.members != single.members and other.lead_low is not None and other.lead_low <= 0
    ]
    return [
        _against_single(metric, team, single, any_team, why_no_interval, limited),
        *(
            _against_cheaper(metric, team, cheaper, cost_unit)
            for cheaper in sorted(as_good, key=lambda other: (other.cost or 0, len(other.members)))[:1]
        ),
    ]
