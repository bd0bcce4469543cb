"""The sentences on switching from a team in use, and on a cascade."""

from ..analysis.result import Report
from ..analysis.rows import CascadeSummary, TeamInUse
from . import wording

CASCADE_CAUTIONS = (
    "The mean cost rises on harder images, since more of them go on. Allow for the worst cost.",
    "An attack that makes the first stage confident skips the second.",
)


def _lead(report: Report, lead: float | None, low: float | None, high: float | None) -> str:
    bounds = "" if low is None else f" (95% interval {wording.interval(report, low, high)})"
    return f"{wording.figure(report, lead, signed=True)} {wording.unit(report)}{bounds}"


def should_we_switch(report: Report, in_use: TeamInUse) -> str:
    """The answer in a few words. It rests on the interval alone: what a gain is worth is for the reader."""
    if in_use.is_recommended:
        return "No: the team in use is the recommendation."
    if in_use.lead_low is None or in_use.lead_high is None:
        return "These images cannot tell."
    if in_use.lead_low > 0:
        return "Yes, the recommendation is better."
    if not in_use.meets_constraints:
        return "Yes, if the constraints hold: the team in use does not meet them."
    if in_use.fitted_on_holdout != 0 and in_use.lead_high < 0:
        return "The team in use scores higher, but it may have seen these images."
    if in_use.fitted_on_holdout != 0:
        return "These images cannot tell: the team in use may have seen them."
    if in_use.lead_high < 0:
        return "No, the team in use is better."
    before, after = (wording.cost_or_size(report, row) for row in (in_use, report.recommended))
    if before is not None and after is not None and after < before:
        return "Only to save cost: the two cannot be told apart."
    return "No need: the two cannot be told apart."


def switching(report: Report) -> list[str]:
    """The lead over the team in use, and what a switch changes. Nothing without ``--against``."""
    in_use, team = report.against, report.recommended
    if in_use is None:
        return []
    if in_use.lead is None:
        lead = _lead(report, team.selection_gain - in_use.selection_gain, None, None)
        measured = (
            f"No image is held out. In-sample, the lead over the team in use, {in_use.name}, is {lead}."
        )
    else:
        lead = _lead(report, in_use.lead, in_use.lead_low, in_use.lead_high)
        measured = f"On held-out images, the lead over the team in use, {in_use.name}, is {lead}."
    if in_use.is_recommended:
        return [measured]
    changes = [
        f"{label}: {', '.join(names)}."
        for label, names in (("Joining", in_use.joining), ("Leaving", in_use.leaving))
        if names
    ] or ["The members stay the same."]
    before, after = wording.team_cost(report, in_use), wording.team_cost(report, team)
    if before != after and "-" not in (before, after):
        changes.append(f"The cost goes from {before} to {after}.")
    return [measured, " ".join(changes)]


def cascade_stages(report: Report, summary: CascadeSummary) -> str:
    first, second = (" + ".join(stage) for stage in summary.team.stages or ())
    share = summary.share if summary.holdout_share is None else summary.holdout_share
    return (
        f"The first stage, {first}, runs on every image. Where it is unsure, on {wording.percent(share)} of "
        f"the {wording.shown_on(report)}, the image goes on to {second}."
    )


def cascade_costs(report: Report, summary: CascadeSummary) -> str:
    team, chosen_on = summary.team, f"{wording.price(report, summary.team.cost)} on the selection images"
    later = (
        ""
        if team.holdout_cost is None
        else f"{wording.price(report, team.holdout_cost)} on held-out images, and "
    )
    worst = wording.price(report, team.worst_cost)
    return f"Its mean cost is {later}{chosen_on}. At worst, an image costs {worst}."


def cascade_rival(report: Report, summary: CascadeSummary) -> str:
    """What the fixed team is. With required models, it may be that none is as cheap as the cascade."""
    cost, limit = summary.fixed.cost or 0, report.settings["max_cost"]
    if cost <= (summary.team.cost or 0):
        return "the best fixed team within that cost"
    if summary.recommended and isinstance(limit, int | float):
        return "the best fixed team within the limit"
    return f"a fixed team that costs {wording.price(report, cost)}"


def cascade_lead(report: Report, summary: CascadeSummary) -> str:
    fixed = f"{cascade_rival(report, summary)}, {summary.fixed.name}"
    if summary.lead is None:
        lead = _lead(report, summary.team.selection_gain - summary.fixed.selection_gain, None, None)
        return f"In-sample, its lead over {fixed}, is {lead}."
    lead = _lead(report, summary.lead, summary.lead_low, summary.lead_high)
    is_unclear = summary.lead_low is not None and summary.lead_low <= 0 <= (summary.lead_high or 0)
    return (
        f"On held-out images, its lead over {fixed}, is {lead}{': too close to call' if is_unclear else ''}."
    )


def cascade_standing(report: Report, summary: CascadeSummary) -> str:
    if summary.recommended:
        return ""
    better = "scores higher" if wording.is_about_boxes(report) else "has the lower log loss"
    return f"The best cascade is {summary.team.name}. The recommendation {better} on the selection images."


def cascade(report: Report) -> list[str]:
    """All that there is to say of the best cascade. Nothing if none was found."""
    summary = report.cascade
    if summary is None:
        return []
    lines = [
        cascade_standing(report, summary),
        cascade_stages(report, summary),
        cascade_costs(report, summary),
        cascade_lead(report, summary),
        " ".join(CASCADE_CAUTIONS),
    ]
    return list(filter(None, lines))
