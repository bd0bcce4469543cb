"""Sentences that the terminal, the page and a notebook share."""

import shlex
from pathlib import PurePath

from ..analysis.result import Provenance, PruningReport, Report, TeamRow
from ..data.errors import count
from ..data.options import LEARNED
from ..metrics.metric import get_metric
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
    return get_metric(report.metric).label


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


def interval(low: float | None, high: float | None) -> str:
    return "-" if low is None else f"{low:+.2f} to {high:+.2f}"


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
    its_cost = "" if row.cost is None else f"Cost {cost(row.cost)}; "
    return [f"{its_cost}{method(row)}.{tuning(report)}", *report.verdict, operating_point(report)]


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
        f" {step} {verb} its selection {unit(report)} from {row.value:.2f} (rank {row.rank}) "
        f"to {chosen.value:.2f}{basis}."
    )


def operating_point(report: Report) -> str:
    point = report.operating_point
    precision, recall, where = point.precision, point.recall, "the images it was chosen on"
    if is_held_out(report):
        precision, recall, where = point.holdout_precision, point.holdout_recall, "held-out images"
    refit = " team.json was then fitted again on all images." if report.settings["refit"] else ""
    return (
        f"At its operating threshold of {point.threshold:.3f}, precision is {percent(precision)} and "
        f"recall {percent(recall)} on {where} (IoU {point.iou:g}).{refit}"
    )


def deploy_command(report: Report, team_file: PurePath) -> str:
    names = report.recommended.members
    files = [f"{name}={name.replace('/', '_')}.json" for name in names]
    if any(name.startswith("-") for name in names):
        files.insert(0, "--")
    return shlex.join(["select-team", "fuse", "--team", str(team_file), "--out", "fused.json", *files])


def kept(result: PruningReport) -> str:
    return f"Keep {len(result.keep)} of {len(result.keep) + len(result.drop)}: {', '.join(result.keep)}"


def pruning_verdict(result: PruningReport) -> list[str]:
    before, after = result.before, result.after
    if before.members == after.members:
        scored = "" if result.exact else " that was scored"
        return [
            f"They are the best team, with {result.value_after:.2f} {unit(result)} on selection images. "
            f"No smaller team{scored} comes within {result.tolerance:g} of it."
        ]
    lines = [
        f"They reach {result.value_after:.2f} {unit(result)} on selection images, within "
        f"{result.tolerance:g} of the best team, {team(before)}, at {result.value_before:.2f}."
    ]
    if result.holdout_loss_low is not None:
        lines.append(
            f"On held-out images, that team minus the kept one is {result.holdout_loss:+.2f} {unit(result)} "
            f"(95% interval {interval(result.holdout_loss_low, result.holdout_loss_high)})."
        )
    return lines
