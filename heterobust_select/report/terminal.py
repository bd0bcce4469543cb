"""The main job's and ``prune``'s results in the terminal. They fit 80 columns."""

from pathlib import Path

from rich.console import Console

from ..analysis.result import Provenance, PruningReport, Report
from ..data.errors import count
from . import wording
from .tables import dropped_table, team_table
from .text import paragraph, plain, say, table

_MOST_WARNINGS = 6


def _teams(out: Console, report: Report, top: int) -> None:
    headers, rows, baselines = team_table(report, top)
    teams = table(headers, rows, left=(1,))
    teams.add_section()
    for row in baselines:
        teams.add_row(*map(plain, row), style="dim")
    out.print(teams)
    if wording.is_held_out(report):
        paragraph(out, wording.two_columns(report), "dim")
    if note := wording.ranked_by(report):
        paragraph(out, note, "dim")


def _robustness(out: Console, report: Report) -> None:
    for entry in filter(lambda entry: entry.rows, report.robustness):
        say(out)
        paragraph(out, f"Under {entry.condition}, on {count(entry.images, 'image')}", "bold")
        teams = [f"{wording.ROLES[row.role]}: {', '.join(row.members)}" for row in entry.rows]
        rows = [
            [
                "  the same team" if i and teams[i] == teams[i - 1] else teams[i],
                row.fusion or "-",
                *(
                    wording.figure(report, row.clean_value),
                    wording.figure(report, row.value),
                    wording.percent(row.kept),
                ),
            ]
            for i, row in enumerate(entry.rows)
        ]
        out.print(table(["team", "fusion", "clean", "changed", "kept"], rows))
    if any(entry.victim for entry in report.robustness):
        paragraph(out, wording.ONE_VICTIM, "dim")


def _warnings(out: Console, result: Provenance) -> None:
    warnings = result.warnings
    if warnings or result.sample_note:
        say(out)
    for text in warnings[:_MOST_WARNINGS]:
        paragraph(out, f"Note: {text}", "yellow")
    if len(warnings) > _MOST_WARNINGS:
        say(out, f"The report has {count(len(warnings) - _MOST_WARNINGS, 'more note')}.", "yellow")
    if result.sample_note:
        say(out, result.sample_note, "yellow")


def show_selection(out: Console, report: Report, top: int, folder: Path) -> None:
    paragraph(out, f"Pool {report.pool}: {count(len(report.models), 'model')}; {wording.scope(report)}.")
    say(out)
    _teams(out, report, top)
    _robustness(out, report)
    say(out)
    paragraph(out, f"Recommended: {wording.team(report.recommended)}", "bold green")
    for line in wording.recommendation(report):
        paragraph(out, line)
    _warnings(out, report)
    say(out)
    say(out, f"Report: {folder / 'report.html'}")
    say(out, "Beside it: report.json, teams.csv, and team.json for `predict` and `fuse`.")


def show_pruning(out: Console, result: PruningReport, folder: Path) -> None:
    paragraph(out, f"Pool {result.pool}: {wording.scope(result)}.")
    say(out)
    paragraph(out, wording.kept(result), "bold green")
    for line in wording.pruning_verdict(result):
        paragraph(out, line)
    if result.drop:
        say(out)
        out.print(table(*dropped_table(result), left=(0, 2)))
    _warnings(out, result)
    say(out)
    say(out, f"Report: {folder / 'prune.html'}")
