"""What the figures of a report mean, in words. Held-out figures change these words, never the choice."""

from .rows import Row


def spelled(row: Row) -> str:
    return " + ".join(row["members"])


def _interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f" (95% interval {low:+.2f} to {high:+.2f})"


def _against_single(team: Row, single: Row, any_team: bool) -> str:
    name = spelled(single)
    if team["members"] == single["members"]:
        if not any_team:
            return f"No team was scored within the constraints, so run {name} alone."
        return f"No team beats {name} on the selection images, so run it alone."
    if team["gain"] is None:
        return (
            f"It is {team['selection_gain']:+.2f} mAP against the best single model, {name}. "
            "These figures are in-sample: they come from the images it was chosen on, which flatters it."
        )
    figure = f"{team['gain']:+.2f} mAP{_interval(team['gain_low'], team['gain_high'])}"
    if team["gain_low"] is None:
        return f"On held-out images it is {figure} against {name}. They are too few for an interval."
    if team["gain_low"] > 0:
        return f"On held-out images it beats the best single model, {name}, by {figure}."
    if team["gain_high"] < 0:
        return (
            f"On held-out images it does not beat the best single model, {name}: {figure}. Prefer that model."
        )
    return f"On held-out images it cannot be told from the best single model, {name}: {figure}."


def _against_rival(team: Row, rival: Row) -> str:
    kind = "smaller" if len(rival["members"]) < len(team["members"]) else "cheaper"
    costs = (
        ""
        if None in (team["cost"], rival["cost"])
        else f" (cost {rival['cost']:,g} against {team['cost']:,g})"
    )
    lead = f"{rival['lead']:+.2f}{_interval(rival['lead_low'], rival['lead_high'])}"
    if rival["lead_high"] < 0:
        return f"The {kind} team {spelled(rival)}{costs} does better: the held-out lead over it is {lead}."
    return f"It cannot be told from the {kind} team {spelled(rival)}{costs}: its held-out lead is {lead}."


def verdict(team: Row, single: Row, rivals: list[Row], any_team: bool) -> list[str]:
    """``rivals`` are the smaller or cheaper teams that it does not clearly beat, cheapest first."""
    return [_against_single(team, single, any_team), *(_against_rival(team, rival) for rival in rivals[:1])]
