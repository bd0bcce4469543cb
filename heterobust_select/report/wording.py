"""The words and sentences that the terminal, the pages and a notebook share."""

import shlex
from pathlib import PurePath

from ..analysis.result import (
    MODELS_AS_COST,
    CascadeSummary,
    Provenance,
    PruningReport,
    Report,
    TeamInUse,
    TeamRow,
    cost_text,
)
from ..data.display import number
from ..data.errors import count
from ..data.options import LEARNED
from ..scoring.metric import metric_named
from ..scoring.task import OperatingPoint
from ..tasks import TASKS

BASELINES = {
    "best_single": "best single",
    "top_k": "top singles",
    "greedy": "greedy",
    "most_diverse": "most diverse",
    "whole_pool": "whole pool",
}
ROLES = {
    "victim": "victim",
    "best_single": "best single",
    "recommended": "recommended",
    "with_victim": "best with the victim",
    "best_available": "best that was run",
}
ONE_VICTIM = "Only one member was attacked. This is no guarantee against an attack on the whole team."
CASCADE_CAUTIONS = (
    "The mean cost rises on harder images, since more of them go on. Allow for the worst cost.",
    "An attack that makes the first stage confident skips the second.",
)


def unit(report: Provenance) -> str:
    """What the report's figures are called."""
    return metric_named(report.metric).label


def figure(report: Provenance, value: float | None, signed: bool = False) -> str:
    """A value of the report's metric, or with ``signed`` a gain."""
    return number(value, f"{'+' if signed else ''}.{metric_named(report.metric).digits}f")


def selection_title(report: Provenance) -> str:
    return f"{unit(report)} on selection images"


def ranked_by(report: Provenance) -> str:
    """How to read the table of teams, where that is not plain."""
    if metric_named(report.metric).sign < 0:
        return f"Lower {unit(report)} is better, so a gain is how much it falls."
    if not TASKS[report.task].has_objects:
        return f"Teams are ranked by log loss: {unit(report)} is too coarse to tell close teams apart."
    return ""


def two_columns(report: Provenance) -> str:
    reads_higher = ", and mAP reads higher on fewer of them" if unit(report) == "mAP" else ""
    return (
        f"Selection and held-out {unit(report)} differ because they are taken on different "
        f"images{reads_higher}. Compare within a column, or compare gains."
    )


def has_costs(report: Report) -> bool:
    """If not, teams are compared by size, and a cascade costs the mean number of models that it runs."""
    return all(model.cost is not None for model in report.models)


def shows_costs(report: Report) -> bool:
    """Whether a table of teams needs a column of costs. A fixed team's size can be seen from its name."""
    return has_costs(report) or report.cascade is not None


def cost_or_size(report: Report, row: TeamRow) -> float | None:
    return row.cost if has_costs(report) or row.stages else len(row.members)


def price(report: Report, value: float | None) -> str:
    """A ``cost_or_size`` with its unit."""
    return cost_text(value, report.cost_unit if has_costs(report) else MODELS_AS_COST)


def team_cost(report: Report, row: TeamRow) -> str:
    return price(report, cost_or_size(report, row))


def cost_title(report: Report) -> str:
    if not has_costs(report) or report.cost_unit == MODELS_AS_COST:
        return "models per image"
    return f"cost ({report.cost_unit})" if report.cost_unit else "cost"


def interval_text(report: Provenance, low: float | None, high: float | None) -> str:
    return "-" if low is None else f"{figure(report, low, True)} to {figure(report, high, True)}"


def percent(value: float | None) -> str:
    return number(value, ".0%")


def is_held_out(report: Report) -> bool:
    return report.recommended.holdout_value is not None


def shown_on(report: Report) -> str:
    return "held-out images" if is_held_out(report) else "selection images"


def value(report: Report, row: TeamRow) -> float | None:
    """The metric on the images that the report's figures are ``shown_on``."""
    return row.holdout_value if is_held_out(report) else row.value


def gain(report: Report, row: TeamRow) -> str:
    """A team's headline figure: its lead over the best single model."""
    return figure(report, row.gain if is_held_out(report) else row.selection_gain, signed=True)


def gain_with_interval(report: Report, row: TeamRow) -> str:
    if row.gain_low == row.gain_high:
        return gain(report, row)
    return f"{gain(report, row)} ({interval_text(report, row.gain_low, row.gain_high)})"


def precision_and_recall(report: Report, point: OperatingPoint | None) -> tuple[float | None, float | None]:
    if point is None:
        return None, None
    if is_held_out(report):
        return point.holdout_precision, point.holdout_recall
    return point.precision, point.recall


def about_team(report: Report, row: TeamRow) -> str:
    """The tip of its point on a chart."""
    lines = [row.name, f"{team_cost(report, row)}; {form(row)}"]
    if row.gain_low != row.gain_high:
        lines.append(f"held-out gain {gain_with_interval(report, row)}")
    return "\n".join(lines)


def scope(report: Provenance) -> str:
    """What was measured, on what."""
    images = f"{count(report.selection_images, 'selection image')}, {report.holdout_images:,} held out"
    if not report.holdout_images:
        images = f"{count(report.selection_images, 'image')}, none held out"
    settings = report.settings
    parts = [images, f"metric {report.metric}"]
    if settings["robust"]:
        parts.append(f"{settings['robust']} of {count(len(report.conditions), 'condition')}")
    elif report.conditions != ["clean"]:
        parts.append(f"condition {report.conditions[0]}")
    if isinstance(classes := settings["classes"], list) and classes:
        parts.append(f"{count(len(classes), 'class')} only")
    if isinstance(max_cost := settings["max_cost"], int | float):
        cost = "mean cost" if settings.get("cascade") else "cost"
        parts.append(f"{cost} up to {cost_text(max_cost, report.cost_unit)}")
    if isinstance(required := settings["require"], list) and required:
        parts.append(f"teams and baselines with {' + '.join(required)}")
    scored = count(report.evaluations, "fixed team" if settings.get("cascade") else "team")
    return "; ".join([*parts, f"{scored} scored"])


def notes(report: Provenance) -> list[str]:
    return [f"Note: {text}" for text in (*report.warnings, report.sample_note) if text]


def fusion(name: str | None, iou: float | None, calibrated: bool, weights: list[float]) -> str:
    if not name:
        return "one model, not fused"
    if name == LEARNED:
        return "learned fusion"
    rule = name if iou is None else f"{name} at IoU {iou:g}"
    scores = "calibrated scores" if calibrated else "raw scores"
    weighing = "weights " + ", ".join(f"{w:g}" for w in weights)
    return f"{rule}, {scores}, {'equal weights' if len(set(weights)) == 1 else weighing}"


def method(row: TeamRow) -> str:
    """How a team is fused."""
    return fusion(row.fusion, row.iou, row.calibrated, row.weights) + (" (tuned)" if row.tuned else "")


def form(row: TeamRow) -> str:
    """Which form of a team this is."""
    return "alone" if not row.fusion else f"{row.fusion}, tuned" if row.tuned else row.fusion


def reading_the_choices(report: Report) -> str:
    single, point = report.baselines["best_single"], report.operating_point
    images = "selection images, which flatters them"
    if is_held_out(report):
        images = count(report.holdout_images, "held-out image")
    has_a_better = any(metric_named(report.metric).sign * (m.value - single.value) > 0 for m in report.models)
    within = " that is allowed" if has_a_better else ""
    lines = [f"Figures are on the {images}. Gains are over the best single model{within}, {single.name}."]
    if point:
        lines.append(f"Precision and recall are at each team's own threshold and IoU {point.iou:g}.")
    if len(report.conditions) > 1:
        rest = "; precision and recall are for clean images" if point else ""
        lines.append(f"The {unit(report)} is the {report.settings['robust']} of all conditions{rest}.")
    if any(row and row.stages for row in (report.recommended, *report.alternatives, report.against)):
        lines.append("A cascade's cost is its mean on the selection images.")
    if metric_named(report.metric).sign < 0:
        lines.append(ranked_by(report))
    if report.settings["refit"]:
        lines.append("The team files were then fitted again on all images.")
    return " ".join(lines)


def how_it_is_fused(report: Report) -> str:
    row, point = report.recommended, report.operating_point
    threshold = f"; operating threshold {point.threshold:.3f}" if point else ""
    text = f"Method: {method(row)}{' for the images that go on' if row.stages else ''}{threshold}."
    if row.fusion and not row.stages and all(other.members != row.members for other in report.teams):
        text += " It was scored outside the search's budget, so the table of teams lacks it."
    return text


def deploy_command(report: Report, team_file: PurePath) -> str:
    names = report.recommended.members
    given, written = (".json", "fused.json") if TASKS[report.task].has_objects else (".npy", "fused.csv")
    files = [f"{name}={name.replace('/', '_')}{given}" for name in names]
    if any(name.startswith("-") for name in names):
        files.insert(0, "--")
    return shlex.join(["select-team", "fuse", "--team", str(team_file), "--out", written, *files])


def _lead(report: Report, lead: float | None, low: float | None = None, high: float | None = None) -> str:
    bounds = "" if low is None else f" (95% interval {interval_text(report, low, high)})"
    return f"{figure(report, lead, signed=True)} {unit(report)}{bounds}"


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
    before, after = (cost_or_size(report, row) for row in (in_use, report.recommended))
    if before is not None and after is not None and after < before:
        return "Only to save cost: the two cannot be told apart."
    return "No need: the two cannot be told apart."


def switching(report: Report) -> list[str]:
    """The lead over the team in use, and what a switch changes. Nothing without ``--against``."""
    in_use, team = report.against, report.recommended
    if in_use is None:
        return []
    if in_use.lead is None:
        where = "No image is held out. In-sample"
        lead = _lead(report, team.selection_gain - in_use.selection_gain)
    else:
        where = "On held-out images"
        lead = _lead(report, in_use.lead, in_use.lead_low, in_use.lead_high)
    measured = f"{where}, the lead over the team in use, {in_use.name}, is {lead}."
    if in_use.is_recommended:
        return [measured]
    changes = [
        f"{label}: {', '.join(names)}."
        for label, names in (("Joining", in_use.joining), ("Leaving", in_use.leaving))
        if names
    ] or ["The members stay the same."]
    before, after = team_cost(report, in_use), team_cost(report, team)
    if before != after and "-" not in (before, after):
        changes.append(f"The cost goes from {before} to {after}.")
    return [measured, " ".join(changes)]


def cascade_stages(report: Report, summary: CascadeSummary) -> str:
    first, second = (" + ".join(stage) for stage in summary.team.stages or ())
    share = percent(summary.shown_share)
    return (
        f"The first stage, {first}, runs on every image. Where it is unsure, on {share} of "
        f"the {shown_on(report)}, the image goes on to {second}."
    )


def cascade_costs(report: Report, summary: CascadeSummary) -> str:
    team = summary.team
    mean = f"{price(report, team.cost)} on the selection images"
    if team.holdout_cost is not None:
        mean = f"{price(report, team.holdout_cost)} on held-out images, and {mean}"
    return f"Its mean cost is {mean}. At worst, an image costs {price(report, team.worst_cost)}."


def cascade_rival(report: Report, summary: CascadeSummary) -> str:
    """What the fixed team is. With required models, it may be that none is as cheap as the cascade."""
    cost, limit = summary.fixed.cost or 0, report.settings["max_cost"]
    if cost <= (summary.team.cost or 0):
        return "the best fixed team within that cost"
    if summary.recommended and isinstance(limit, int | float):
        return "the best fixed team within the limit"
    return f"a fixed team that costs {price(report, cost)}"


def cascade_lead(report: Report, summary: CascadeSummary) -> str:
    fixed = f"{cascade_rival(report, summary)}, {summary.fixed.name}"
    if summary.lead is None:
        lead = _lead(report, summary.team.selection_gain - summary.fixed.selection_gain)
        return f"In-sample, its lead over {fixed}, is {lead}."
    lead = _lead(report, summary.lead, summary.lead_low, summary.lead_high)
    is_unclear = summary.lead_low is not None and summary.lead_low <= 0 <= (summary.lead_high or 0)
    doubt = ": too close to call" if is_unclear else ""
    return f"On held-out images, its lead over {fixed}, is {lead}{doubt}."


def cascade_standing(report: Report, summary: CascadeSummary) -> str:
    if summary.recommended:
        return ""
    better = "scores higher" if TASKS[report.task].has_objects else "has the lower log loss"
    return f"The best cascade is {summary.team.name}. The recommendation {better} on the selection images."


def about_cascade(report: Report) -> list[str]:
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


def pruning_headline(result: PruningReport) -> str:
    return f"Keep {len(result.keep)} of {len(result.keep) + len(result.drop)}: {', '.join(result.keep)}"


def pruning_verdict(result: PruningReport) -> list[str]:
    """What the held-out images say, and then why these models were kept."""
    reached = f"{figure(result, result.value_after)} {unit(result)}"
    tolerance = f"{result.tolerance * metric_named(result.metric).point:g}"
    if result.before.members == result.after.members:
        others = "No smaller team" if result.exact else "No smaller team that was scored"
        why = f"they are the best team, with {reached}. {others} comes within {tolerance} of it."
    else:
        best = f"{result.before.name}, at {figure(result, result.value_before)}"
        why = f"they reach {reached}, within {tolerance} of the best team, {best}."
    return [_pruning_on_held_out(result), f"On the selection images {why}"]


def _pruning_on_held_out(result: PruningReport) -> str:
    loss, low, high = result.holdout_loss, result.holdout_loss_low, result.holdout_loss_high
    if loss is None:
        return "No image was held out, so these figures are in-sample."
    reached = figure(result, result.after.holdout_value)
    text = f"On held-out images the kept models reach {reached} {unit(result)}"
    if result.before.members == result.after.members:
        return f"{text}."
    text += f", which is {figure(result, -loss, signed=True)} against the best team"
    if low is None or high is None:
        return f"{text}."
    meaning = "a real loss" if low > 0 else "no loss" if high < 0 else "no clear loss"
    return f"{text} (95% interval {interval_text(result, -high, -low)}): {meaning}."
