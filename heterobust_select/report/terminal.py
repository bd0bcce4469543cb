"""The main job's and ``prune``'s results in the terminal. They fit 80 columns."""

from pathlib import Path

from rich.console import Console

from ..data.errors import count
from . import wording
from .text import number, paragraph, plain, say, table
from .wording import Document

_MOST_WARNINGS = 6


def _team_cells(row: Document, held_out: bool, costs: bool) -> list[str]:
    if held_out:
        half = "" if not row["gain_low"] else f" ±{(row['gain_high'] - row['gain_low']) / 2:.2f}"
        figures = [number(row["holdout_map"]), number(row["gain"], "+.2f") + half]
    else:
        figures = [number(row["selection_gain"], "+.2f")]
    cost = [wording.cost(row["cost"])] if costs else []
    return [number(row["map"]), *figures, *cost, number(row["focal_nonpairwise"])]


def _teams(out: Console, report: Document, top: int) -> None:
    held_out, costs = wording.is_held_out(report), any(m["cost"] is not None for m in report["models"])
    headers = ["mAP", *(["held-out", "gain, 95%"] if held_out else ["gain"]), *["cost"] * costs, "focal"]
    rows = [
        [str(r["rank"]), ", ".join(r["members"]), *_team_cells(r, held_out, costs)]
        for r in report["teams"][:top]
    ]
    teams = table(["#", "team", *headers], rows, left=(1,))
    teams.add_section()
    for key, label in wording.BASELINES.items():
        row = report["baselines"][key]
        members = count(len(row["members"]), "model") if key == "whole_pool" else ", ".join(row["members"])
        teams.add_row(
            *map(plain, ["", f"{label}: {members}", *_team_cells(row, held_out, costs)]), style="dim"
        )
    out.print(teams)
    if held_out:
        paragraph(out, wording.TWO_COLUMNS, "dim")


def _robustness(out: Console, report: Document) -> None:
    for entry in filter(lambda entry: entry["rows"], report["robustness"]):
        say(out)
        paragraph(out, f"Under {entry['condition']}, on {count(entry['images'], 'image')}", "bold")
        teams = [f"{wording.ROLES[row['role']]}: {', '.join(row['members'])}" for row in entry["rows"]]
        rows = [
            [
                "  the same team" if i and teams[i] == teams[i - 1] else teams[i],
                row["fusion"] or "-",
                *(number(row["clean_map"]), number(row["map"]), wording.percent(row["kept"])),
            ]
            for i, row in enumerate(entry["rows"])
        ]
        out.print(table(["team", "fusion", "clean", "changed", "kept"], rows))
    if any(entry["victim"] for entry in report["robustness"]):
        paragraph(out, wording.ONE_VICTIM, "dim")


def _warnings(out: Console, result: Document) -> None:
    warnings = result["warnings"]
    if warnings or result["sample_note"]:
        say(out)
    for text in warnings[:_MOST_WARNINGS]:
        paragraph(out, f"Note: {text}", "yellow")
    if len(warnings) > _MOST_WARNINGS:
        say(out, f"The report has {count(len(warnings) - _MOST_WARNINGS, 'more note')}.", "yellow")
    if result["sample_note"]:
        say(out, result["sample_note"], "yellow")


def show_selection(out: Console, report: Document, top: int, folder: Path) -> None:
    paragraph(
        out, f"Pool {report['pool']}: {count(len(report['models']), 'model')}; {wording.scope(report)}."
    )
    say(out)
    _teams(out, report, top)
    _robustness(out, report)
    team = report["recommended"]
    say(out)
    paragraph(out, f"Recommended: {wording.team(team)}", "bold green")
    cost = "" if team["cost"] is None else f"Cost {wording.cost(team['cost'])}; "
    paragraph(out, f"{cost}{wording.method(team)}.{wording.tuning(report)}")
    for line in (*report["verdict"], wording.operating_point(report)):
        paragraph(out, line)
    _warnings(out, report)
    say(out)
    say(out, f"Report: {folder / 'report.html'}")
    say(out, "Beside it: report.json, teams.csv, and team.json for `select-team fuse`.")


def show_pruning(out: Console, result: Document, folder: Path) -> None:
    paragraph(out, f"Pool {result['pool']}: {wording.scope(result)}.")
    say(out)
    total = len(result["keep"]) + len(result["drop"])
    paragraph(out, f"Keep {len(result['keep'])} of {total}: {', '.join(result['keep'])}", "bold green")
    for line in wording.pruning_verdict(result):
        paragraph(out, line)
    if result["drop"]:
        say(out)
        rows = [[row["name"], number(row["map"]), row["reason"]] for row in result["drop"]]
        out.print(table(["drop", "mAP", "why"], rows, left=(0, 2)))
    _warnings(out, result)
    say(out)
    say(out, f"Report: {folder / 'prune.html'}")
