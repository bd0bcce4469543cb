"""Sentences that the terminal, the page and a notebook share."""

import shlex
from pathlib import PurePath

from ..analysis.result import Provenance, PruningReport, Report, TeamRow
from ..data.errors import count
from ..data.labels import DETECTION
from ..data.options import LEARNED
from ..metrics.by_name import metric_named
from .text import number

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


def unit(report: Provenance) -> str:
    """What the report's figures are called."""
    return metric_named(report.metric).label


def figure(report: Provenance, value: float | None, signed: bool = False) -> str:
    """A value of the report's metric, or with ``signed`` a gain."""
    return number(value, f"{'+' if signed else ''}.{metric_named(report.metric).digits}f")


def is_about_boxes(report: Provenance) -> bool:
    return report.task == DETECTION


def case(report: Provenance) -> str:
    """What a model is right or wrong about."""
    return "object" if is_about_boxes(report) else "image"


def ranked_by(report: Provenance) -> str:
    """How to read the table of teams, where that is not plain."""
    if metric_named(report.metric).sign < 0:
        return f"Lower {unit(report)} is better, so a gain is how much it falls."
    if not is_about_boxes(report):
        return f"Teams are ranked by log loss: {unit(report)} is too coarse to tell close teams apart."
    return ""


def two_columns(report: Provenance) -> str:
    reads_higher = ", and mAP reads higher on fewer of them" if unit(report) == "mAP" else ""
    return (
        f"Selection and held-out {unit(report)} differ because they are taken on different "
        f"images{reads_higher}. Compare within a column, or compare gains."
    )


def team(row: TeamRow) -> str:
    return " + ".join(row.members)


def cost(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def interval(report: Provenance, low: float | None, high: float | None) -> str:
    return "-" if low is None else f"{figure(report, low, True)} to {figure(report, high, True)}"


def percent(value: float | None) -> str:
    return number(value, ".0%")


def is_held_out(report: Report) -> bool:
    return report.recommended.holdout_value is not None


def scope(report: Provenance) -> str:
    """What was measured, on what."""
    images = f"{count(report.selection_images, 'selection image')}, {report.holdout_images:,} held out"
    if not report.holdout_images:
        images = f"{count(report.selection_images, 'image')}, none held out"
    settings, parts = report.settings, [images, f"metric {report.metric}"]
    if settings["robust"]:
        parts.append(f"{settings['robust']} of {count(len(report.conditions), 'condition')}")
    elif report.conditions != ["clean"]:
        parts.append(f"condition {report.conditions[0]}")
    if isinstance(classes := settings["classes"], list) and classes:
        parts.append(f"{count(len(classes), 'class')} only")
    if isinstance(max_cost := settings["max_cost"], int | float):
        parts.append(f"cost up to {cost(max_cost)}")
    if isinstance(required := settings["require"], list) and required:
        parts.append(f"teams and baselines with {' + '.join(required)}")
    return "; ".join([*parts, f"{count(report.evaluations, 'team')} scored"])


def notes(report: Provenance) -> list[str]:
    return [f"Note: {text}" for text in (*report.warnings, report.sample_note) if text]


def fusion(name: str | None, iou: float | None, calibrated: bool, weights: list[float]) -> str:
    if not name:
        return "one model, not fused"
    if name == LEARNED:
        return "learned fusion"
    parts = [name + ("" if iou is None else f" at IoU {iou:g}")]
    parts.append("calibrated scores" if calibrated else "raw scores")
    parts.append(
        "equal weights" if len(set(weights)) == 1 else "weights " + ", ".join(f"{w:g}" for w in weights)
    )
    return ", ".join(parts)


def method(row: TeamRow) -> str:
    """How a team is fused."""
    return fusion(row.fusion, row.iou, row.calibrated, row.weights) + (" (tuned)" if row.tuned else "")


def form(row: TeamRow) -> str:
    """Which form of a finalist this is."""
    return "alone" if not row.fusion else f"{row.fusion}, tuned" if row.tuned else row.fusion


def recommendation(report: Report) -> list[str]:
    """What there is to say about the recommended team, after its name."""
    row = report.recommended
    its_cost = "Method: " if row.cost is None else f"Cost {cost(row.cost)}; "
    return [
        f"{its_cost}{method(row)}.{tuning(report)}",
        *report.verdict,
        *filter(None, [operating_point(report)]),
    ]


def tuning(report: Report) -> str:
    """Why the recommendation's figures are not those of the first row of the table."""
    chosen = report.recommended
    row = next((row for row in report.teams if row.members == chosen.members), None)
    if row is None and len(chosen.members) > 1:
        return " It was scored outside the search's budget, so the table of teams lacks it."
    if row is None or not (chosen.tuned or chosen.fusion == LEARNED):
        return ""
    step, basis = ("Learning", ", out of fold") if chosen.fusion == LEARNED else ("Tuning", "")
    verb = "lifts" if chosen.value >= row.value else "lowers"
    return (
        f" {step} {verb} its selection {unit(report)} from {figure(report, row.value)} (rank {row.rank}) "
        f"to {figure(report, chosen.value)}{basis}."
    )


def operating_point(report: Report) -> str:
    point = report.operating_point
    refit = "team.json was then fitted again on all images." if report.settings["refit"] else ""
    if point is None:
        return refit
    precision, recall, where = point.precision, point.recall, "the images it was chosen on"
    if is_held_out(report):
        precision, recall, where = point.holdout_precision, point.holdout_recall, "held-out images"
    return (
        f"At its operating threshold of {point.threshold:.3f}, precision is {percent(precision)} and "
        f"recall {percent(recall)} on {where} (IoU {point.iou:g}). {refit}"
    ).rstrip()


def deploy_command(report: Report, team_file: PurePath) -> str:
    names = report.recommended.members
    given, written = (".json", "fused.json") if is_about_boxes(report) else (".npy", "fused.csv")
    files = [f"{name}={name.replace('/', '_')}{given}" for name in names]
    if any(name.startswith("-") for name in names):
        files.insert(0, "--")
    return shlex.join(["select-team", "fuse", "--team", str(team_file), "--out", written, *files])


def kept(result: PruningReport) -> str:
    return f"Keep {len(result.keep)} of {len(result.keep) + len(result.drop)}: {', '.join(result.keep)}"


def pruning_verdict(result: PruningReport) -> list[str]:
    reached = f"{figure(result, result.value_after)} {unit(result)} on selection images"
    tolerance = f"{result.tolerance * metric_named(result.metric).point:g}"
    if result.before.members == result.after.members:
        scored = "" if result.exact else " that was scored"
        return [
            f"They are the best team, with {reached}. No smaller team{scored} comes within {tolerance} of it."
        ]
    best = f"{team(result.before)}, at {figure(result, result.value_before)}"
    lines = [f"They reach {reached}, within {tolerance} of the best team, {best}."]
    if result.holdout_loss_low is not None:
        lead = f"{figure(result, result.holdout_loss, signed=True)} {unit(result)}"
        bounds = interval(result, result.holdout_loss_low, result.holdout_loss_high)
        lines.append(f"On held-out images, that team leads the kept one by {lead} (95% interval {bounds}).")
    return lines
