"""The words and sentences that the terminal, the pages and a notebook share."""

from ..analysis.figures import (
    Estimate,
    cost_or_size,
    deciding_loss,
    figure,
    has_costs,
    is_held_out,
    lead_text,
    price,
    team_cost,
    unit,
)
from ..analysis.result import (
    MODELS_AS_COST,
    CascadeSummary,
    Provenance,
    PruningReport,
    Report,
    Setting,
    TeamInUse,
    TeamRow,
    cost_text,
)
from ..analysis.verdict import IN_USE, Choice, gain, instruction, is_best_single, lead, offered
from ..data.display import number
from ..data.errors import count
from ..data.options import LEARNED, OPTIONS
from ..scoring.metric import metric_named
from ..scoring.task import OperatingPoint
from .choices import is_passed_over, is_same_team, letter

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
    "recommended": "choice A",
    "with_victim": "best with the victim",
    "best_available": "best that was run",
}
ONE_VICTIM = "Only one member was attacked. This is no guarantee against an attack on the whole team."
CASCADE_CAUTIONS = (
    "The mean cost rises on harder images, since more of them go on. Allow for the worst cost.",
    "An attack that makes the first stage confident skips the second.",
)


def on_selection(report: Provenance, label: str = "") -> str:
    """The heading of the selection images' figures, by default those of the metric."""
    return f"{'selection' if report.holdout_images else 'in-sample'} {label or unit(report)}"


def ranked_by(report: Provenance, row: TeamRow) -> str:
    """How to read a table of teams like this one, where that is not plain."""
    if metric_named(report.metric).sign < 0:
        return f"Lower {unit(report)} is better, so a gain is how much it falls."
    if deciding_loss(report, row):
        return f"Lower log loss decides, since {unit(report)} is too coarse to tell close teams apart."
    return ""


def reading_the_shortlist(report: Report) -> str:
    lines = [f"Each team's {unit(report)} is as it would be deployed.", ranked_by(report, report.recommended)]
    if is_held_out(report):
        lines.append("The selection images rank them, so on held-out ones a team may pass another by chance.")
        lines.append(two_columns(report))
    else:
        lines.append("In-sample figures rank them, but flatter them all: read no gain from these.")
    return " ".join(filter(None, lines))


def passed_over(report: Report) -> str:
    """Why a team that scores higher is not the choice at its cost. Nothing if there is none."""
    if not any(is_passed_over(report, row) for row in report.shortlist):
        return ""
    return (
        "A team is passed over, though it scores higher on the selection images, if it leads the best single "
        "models together by no more than chance gives."
    )


def two_columns(report: Provenance) -> str:
    reads_higher = ", and mAP reads higher on fewer of them" if unit(report) == "mAP" else ""
    return (
        f"Selection and held-out {unit(report)} differ because they are taken on different "
        f"images{reads_higher}. Compare within a column, or compare gains."
    )


def cost_title(report: Report) -> str:
    if not has_costs(report) or report.cost_unit == MODELS_AS_COST:
        return "models per image"
    return f"cost ({report.cost_unit})" if report.cost_unit else "cost"


def percent(value: float | None) -> str:
    return number(value, ".0%")


def shown_on(report: Report) -> str:
    return "held-out images" if is_held_out(report) else "selection images (in-sample)"


def value(report: Report, row: TeamRow) -> float | None:
    """The metric on the images that the report's figures are ``shown_on``."""
    return row.holdout_value if is_held_out(report) else row.value


def gain_title(report: Report) -> str:
    return "gain" if is_held_out(report) else "cross-validated gain" if report.cv else "in-sample gain"


def shown_gain(report: Report, row: TeamRow) -> Estimate | None:
    """A choice's headline figure. An in-sample gain is shown only if the report has no other."""
    if is_best_single(report, row):
        return Estimate(0.0)
    return gain(report, row) if is_held_out(report) or report.cv else Estimate(row.selection_gain)


def precision_and_recall(report: Report, point: OperatingPoint | None) -> tuple[float | None, float | None]:
    if point is None:
        return None, None
    if is_held_out(report):
        return point.holdout_precision, point.holdout_recall
    return point.precision, point.recall


def settings(report: Provenance) -> dict[str, Setting]:
    """Those that are not at their defaults, and so took effect."""
    unset: dict[str, object] = {name: entry.default for name, entry in OPTIONS.items()}
    return {
        name: setting
        for name, setting in report.settings.items()
        if setting not in (unset.get(name), []) and name not in ("seed", "split_seed")
    }


def scope(report: Provenance) -> str:
    """What was measured, on what."""
    images = f"{count(report.selection_images, 'selection image')}, {report.holdout_images:,} held out"
    if not report.holdout_images:
        images = f"{count(report.selection_images, 'image')}, none held out"
    settings = report.settings
    parts = [images, f"metric {report.metric}{on_shape(report.shape)}"]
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
    return "; ".join([*parts, f"{scored} screened"])


def notes(report: Provenance) -> list[str]:
    return [f"Note: {text}" for text in (*report.warnings, report.sample_note) if text]


def on_shape(shape: str | None) -> str:
    """What follows a metric's name, unless its IoU is that of upright boxes."""
    return {"masks": " on masks", "rotated": " on rotated boxes"}.get(shape or "", "")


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
    if row.stages or not row.fusion:
        return "cascade" if row.stages else "one model"
    return f"{'tuned ' if row.tuned else ''}{row.fusion} fusion"


def reading_the_choices(report: Report) -> str:
    single, point = report.baselines["best_single"], report.operating_point
    if is_held_out(report):
        lines = [f"Figures are on the {count(report.holdout_images, 'held-out image')}."]
    elif report.cv:
        lines = ["Only A's gain was cross-validated. The other figures are in-sample, and may be luck."]
    else:
        lines = ["Figures are in-sample, which flatters them."]
    if is_held_out(report) or not report.cv:
        lines.append(f"Gains are over {single.name}.")
    if point:
        lines.append(f"Precision and recall are at each team's own threshold and IoU {point.iou:g}.")
    if len(report.conditions) > 1:
        rest = "; precision and recall are for clean images" if point else ""
        lines.append(f"The {unit(report)} is the {report.settings['robust']} of all conditions{rest}.")
    if any(row and row.stages for row in (report.recommended, *report.alternatives, report.against)):
        lines.append("A cascade's cost is its mean on the selection images.")
    if metric_named(report.metric).sign < 0:
        lines.append(ranked_by(report, single))
    if report.settings["refit"]:
        lines.append("The team files were then fitted again on all images.")
    return " ".join(lines)


def how_it_is_fused(choice: Choice) -> str:
    threshold = f"; operating threshold {choice.point.threshold:.3f}" if choice.point else ""
    return (
        f"Method: {method(choice.row)}{' for the images that go on' if choice.row.stages else ''}{threshold}."
    )


def _successor(report: Report) -> Choice:
    """The choice that the team in use is compared with."""
    choice = instruction(report).choice
    return offered(report)[0] if choice.label == IN_USE else choice


def should_we_switch(report: Report, in_use: TeamInUse) -> str:
    """The answer in a few words. It rests on the interval alone: what a gain is worth is for the reader."""
    new = _successor(report)
    if in_use.is_recommended and new.row is report.recommended:
        return "No: the team in use is the recommendation."
    found = lead(report, new.row, in_use)
    # What replaces the recommendation scores at least as high, so the recommendation's lead holds for it.
    if (found and found.is_ahead) or (in_use.lead_low or 0) > 0:
        return f"Yes, {new.called} is better."
    if not in_use.meets_constraints:
        return "Yes, if the constraints hold: the team in use does not meet them."
    if found is None or found.low is None:
        return "These images cannot tell."
    if in_use.fitted_on_holdout != 0 and found.is_behind:
        return "The team in use scores higher, but it may have seen these images."
    if in_use.fitted_on_holdout != 0:
        return "These images cannot tell: the team in use may have seen them."
    if found.is_behind:
        return "No, the team in use is better."
    before, after = (cost_or_size(report, row) for row in (in_use, new.row))
    if before is not None and after is not None and after < before:
        return "Only to save cost: the two cannot be told apart."
    return "No need: the two cannot be told apart."


def switching(report: Report) -> list[str]:
    """The lead over the team in use, and what a switch changes. Nothing without ``--against``."""
    if (in_use := report.against) is None:
        return []
    new = _successor(report)
    found = lead(report, new.row, in_use)
    where = "On held-out images" if found else "No image is held out. In-sample"
    measured = lead_text(report, found or Estimate(new.row.selection_gain - in_use.selection_gain))
    lines = [f"{where}, the lead of {new.called} over the team in use, {in_use.name}, is {measured}."]
    if in_use.is_recommended and new.row is report.recommended:
        return lines
    members, old_members = set(new.row.members), set(in_use.members)
    changes = [
        f"{label}: {', '.join(sorted(names))}."
        for label, names in (("Joining", members - old_members), ("Leaving", old_members - members))
        if names
    ] or ["The members stay the same."]
    before, after = team_cost(report, in_use), team_cost(report, new.row)
    if before != after and "-" not in (before, after):
        changes.append(f"The cost goes from {before} to {after}.")
    return [*lines, " ".join(changes)]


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
    return f"The cascade's mean cost is {mean}. At worst, an image costs {price(report, team.worst_cost)}."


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
        found = Estimate(summary.team.selection_gain - summary.fixed.selection_gain)
        return f"In-sample, the cascade's lead over {fixed}, is {lead_text(report, found)}."
    found = Estimate(summary.lead, summary.lead_low, summary.lead_high)
    doubt = ": too close to call" if found.is_within_chance else ""
    return f"On held-out images, the cascade's lead over {fixed}, is {lead_text(report, found)}{doubt}."


def cascade_standing(report: Report, summary: CascadeSummary) -> str:
    """Nothing if it is the team to run."""
    if is_same_team(summary.team, instruction(report).choice.row):
        return ""
    label = letter(report, summary.team)
    choice = f", choice {label}" if label else ""
    return f"The best cascade is {summary.team.name}{choice}. It is not the team to run."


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
        why = f"it is the team that the search chooses, with {reached}"
        why += f". No smaller choice comes within {tolerance} of it" if result.after.fusion else ""
    else:
        best = f"{result.before.name}, at {figure(result, result.value_before)}"
        why = f"it reaches {reached}, within {tolerance} of the team that the search chooses, {best}"
    lines = [_pruning_on_held_out(result), f"On the selection images {why}."]
    kept = result.after
    if kept.fusion and kept.gain is not None and (kept.gain <= 0 or (kept.gain_low or 0) < 0):
        found = lead_text(result, Estimate(kept.gain, kept.gain_low, kept.gain_high))
        lines.append(f"No gain over one model can be shown: on held-out images it is {found}.")
    if also := [name for name in result.kept_teams if name not in result.after.members]:
        lines.append(f"The kept team is {result.after.name}. Only --keep keeps {', '.join(also)}.")
    if result.views:
        bases = ", ".join(sorted(set(result.views.values())))
        lines.append(f"A kept view needs its model's checkpoint, so keep the files of {bases}.")
    return lines


def _pruning_on_held_out(result: PruningReport) -> str:
    if result.holdout_loss is None:
        return "No image was held out, so these figures are in-sample."
    reached = figure(result, result.after.holdout_value)
    text = f"On held-out images the kept models' team reaches {reached} {unit(result)}"
    if result.before.members == result.after.members:
        return f"{text}."
    found = Estimate(result.holdout_loss, result.holdout_loss_low, result.holdout_loss_high).reversed()
    text += f". Against the search's own choice that is {lead_text(result, found)}"
    if found.is_behind:
        return f"{text}: a real loss. If it matters, lower --tolerance, which keeps more models."
    return f"{text}{': no loss' if found.is_ahead else ': no clear loss' if found.is_within_chance else ''}."
