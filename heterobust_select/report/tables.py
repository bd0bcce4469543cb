"""The tables that the terminal and a notebook share, as text."""

from ..analysis.result import PruningReport, Report, TeamRow
from ..data.errors import count
from . import wording
from .text import number

Rows = list[list[str]]


def team_table(report: Report, top: int) -> tuple[list[str], Rows, Rows]:
    """The headings, the best teams' rows, and the baselines' rows."""
    held_out, has_costs = wording.is_held_out(report), any(m.cost is not None for m in report.models)

    def cells(row: TeamRow) -> list[str]:
        gains = (
            [wording.figure(report, row.holdout_value), _gain(report, row)]
            if held_out
            else [wording.figure(report, row.selection_gain, signed=True)]
        )
        cost = [wording.cost(row.cost)] if has_costs else []
        return [wording.figure(report, row.value), *gains, *cost, number(row.focal_nonpairwise)]

    baselines = []
    for key, label in wording.BASELINES.items():
        row = report.baselines[key]
        members = count(len(row.members), "model") if key == "whole_pool" else ", ".join(row.members)
        baselines.append(["", f"{label}: {members}", *cells(row)])
    gains = ["held-out", "gain, 95%"] if held_out else ["gain"]
    headers = ["#", "team", wording.unit(report), *gains, *(["cost"] if has_costs else []), "focal"]
    return headers, [[str(r.rank), ", ".join(r.members), *cells(r)] for r in report.teams[:top]], baselines


def _gain(report: Report, row: TeamRow) -> str:
    gain = wording.figure(report, row.gain, signed=True)
    if row.gain_low is None or row.gain_high is None or row.gain_low == row.gain_high:
        return gain
    return f"{gain} ±{wording.figure(report, (row.gain_high - row.gain_low) / 2)}"


def dropped_table(report: PruningReport) -> tuple[list[str], Rows]:
    return ["drop", wording.unit(report), "why"], [
        [model.name, wording.figure(report, model.value), model.reason] for model in report.drop
    ]
