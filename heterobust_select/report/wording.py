"""Sentences that the terminal, the page and a notebook share."""

import shlex
from pathlib import PurePath

from ..analysis.result import Provenance, Report
from ..analysis.rows import MODELS, TeamRow, cost_text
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


def unit(report: Provenance) -> str:
    """What the report's figures are called."""
    return metric_named(report.metric).label


def figure(report: Provenance, value: float | None, signed: bool = False) -> str:
    """A value of the report's metric, or with ``signed`` a gain."""
    return number(value, f"{'+' if signed else ''}.{metric_named(report.metric).digits}f")


def is_about_boxes(report: Provenance) -> bool:
    return TASKS[report.task].has_objects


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


def cost(value: float | None) -> str:
    return cost_text(value)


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
    return cost_text(value, report.cost_unit if has_costs(report) else MODELS)


def team_cost(report: Report, row: TeamRow) -> str:
    return price(report, cost_or_size(report, row))


def cost_title(report: Report) -> str:
    if not has_costs(report) or report.cost_unit == MODELS:
        return "models per image"
    return f"cost ({report.cost_unit})" if report.cost_unit else "cost"


def interval(report: Provenance, low: float | None, high: float | None) -> str:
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
        lines.append(f"held-out gain {gain(report, row)} ({interval(report, row.gain_low, row.gain_high)})")
    return "\n".join(lines)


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
        parts.append(
            f"{'mean ' if settings.get('cascade') else ''}cost up to {cost_text(max_cost, report.cost_unit)}"
        )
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
    parts = [name + ("" if iou is None else f" at IoU {iou:g}")]
    parts.append("calibrated scores" if calibrated else "raw scores")
    parts.append(
        "equal weights" if len(set(weights)) == 1 else "weights " + ", ".join(f"{w:g}" for w in weights)
    )
    return ", ".join(parts)


def method(row: TeamRow) -> str:
    """How a team is fused."""
    return fusion(row.fusion, row.iou, row.calibrated, row.weights) + (" (tuned)" if row.tuned else "")


def is_fitted(row: TeamRow) -> bool:
    return row.tuned or row.fusion == LEARNED


def form(row: TeamRow) -> str:
    """Which form of a team this is."""
    return "alone" if not row.fusion else f"{row.fusion}, tuned" if row.tuned else row.fusion


def reading_the_choices(report: Report) -> str:
    single, point = report.baselines["best_single"], report.operating_point
    images = (
        count(report.holdout_images, "held-out image")
        if is_held_out(report)
        else "selection images, which flatters them"
    )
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
    given, written = (".json", "fused.json") if is_about_boxes(report) else (".npy", "fused.csv")
    files = [f"{name}={name.replace('/', '_')}{given}" for name in names]
    if any(name.startswith("-") for name in names):
        files.insert(0, "--")
    return shlex.join(["select-team", "fuse", "--team", str(team_file), "--out", written, *files])
