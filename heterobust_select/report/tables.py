"""The tables that the terminal and a notebook share, as text."""

from collections.abc import Hashable

from ..analysis.result import PruningReport, Report
from ..analysis.rows import TeamRow
from ..data.display import number
from ..data.errors import count
from . import wording
from .choices import Choice, Headlines, choices, identity

Rows = list[list[str]]
#: Follows the selection figure of a team that is tuned or has a learned fusion.
FITTED_MARK = "*"


def choice_table(report: Report) -> tuple[list[str], Rows]:
    """The headings and rows of the recommendation, its alternatives and the team in use."""
    held_out, boxes = wording.is_held_out(report), wording.is_about_boxes(report)

    def cells(choice: Choice) -> list[str]:
        row = choice.row
        gain = wording.gain(report, row)
        if row.gain_low != row.gain_high:
            gain += f" ({wording.interval(report, row.gain_low, row.gain_high)})"
        rates = map(wording.percent, wording.precision_and_recall(report, choice.point)) if boxes else ()
        value, cost = wording.figure(report, wording.value(report, row)), wording.team_cost(report, row)
        return [choice.label, row.name, gain, value, cost, *rates, choice.file or ""]

    gain = "gain" if report.recommended.gain_low is None else "gain (95% interval)"
    rates = ["precision", "recall"] if boxes else []
    headers = [
        "",
        "team",
        gain if held_out else "in-sample gain",
        wording.unit(report),
        "cost",
        *rates,
        "file",
    ]
    return headers, list(map(cells, choices(report)))


def team_table(report: Report, top: int) -> tuple[list[str], Rows, Rows]:
    """The headings, the best teams' rows, and the baselines' rows. Each team shows its headline figures."""
    held_out, has_costs = wording.is_held_out(report), wording.shows_costs(report)
    headlines = Headlines(report)

    def cells(label: str, name: str, listed: TeamRow) -> list[str]:
        row = headlines.of(listed)
        value = wording.figure(report, row.value) + (FITTED_MARK if wording.is_fitted(row) else " ")
        gains = [wording.figure(report, row.holdout_value)] if held_out else []
        cost = [wording.cost(wording.cost_or_size(report, row))] if has_costs else []
        return [label, name, value, *gains, _gain(report, row), *cost, number(row.focal_nonpairwise)]

    roles: dict[Hashable, list[str]] = {}
    for role, row in report.baselines.items():
        roles.setdefault(identity(row), []).append(role)
    baselines = []
    for alike in roles.values():
        row, label = report.baselines[alike[0]], ", ".join(wording.BASELINES[role] for role in alike)
        name = count(len(row.members), "model") if alike == ["whole_pool"] else row.name
        baselines.append(cells("", f"{label}: {headlines.letter(row) or name}", row))
    gains = ["held-out", "gain, 95%"] if held_out else ["gain"]
    headers = ["#", "team", f"{wording.unit(report)} ", *gains, *(["cost"] if has_costs else []), "focal"]
    teams = [
        cells(f"{headlines.letter(row)} {row.rank}".strip(), row.name, row)
        for row in headlines.worth_a_row(report.teams)[:top]
    ]
    return headers, teams, baselines


def _gain(report: Report, row: TeamRow) -> str:
    if row.gain_low is None or row.gain_high is None or row.gain_low == row.gain_high:
        return wording.gain(report, row)
    return f"{wording.gain(report, row)} ±{wording.figure(report, (row.gain_high - row.gain_low) / 2)}"


def dropped_table(report: PruningReport) -> tuple[list[str], Rows]:
    return ["drop", wording.unit(report), "why"], [
        [model.name, wording.figure(report, model.value), model.reason] for model in report.drop
    ]
