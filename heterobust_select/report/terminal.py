"""The search's and ``prune``'s results in the terminal. They fit 80 columns."""

from pathlib import Path

from rich.console import Console

from ..analysis.result import PruningReport, Report
from ..data.errors import count
from . import decision, pruning_wording, wording
from .choices import notices
from .tables import FITTED_MARK, Rows, choice_table, dropped_table, team_table
from .team_lines import TeamLines, wrapped_name
from .text import paragraph, say, table

_MOST_WARNINGS = 6


def _title(out: Console, text: str) -> None:
    for line in wrapped_name(text, out.width):
        say(out, line, "bold green")


def _team_rows(out: Console, headers: list[str], rows: Rows, dimmed: Rows | None = None) -> None:
    lines = TeamLines(headers, [*rows, *(dimmed or ())], out.width)
    for line in lines.heading():
        say(out, line, "bold")
    for line in lines.lines(rows):
        say(out, line)
    if dimmed:
        say(out)
        for line in (line for row in dimmed for line in lines.lines([row])):
            say(out, line, "dim")


def _choices(out: Console, report: Report) -> None:
    _title(out, f"Recommended: {report.recommended.name}")
    for line in (*report.verdict, wording.how_it_is_fused(report)):
        paragraph(out, line)
    say(out)
    _team_rows(out, *choice_table(report))
    paragraph(out, wording.reading_the_choices(report), "dim")
    if report.against:
        say(out)
        paragraph(out, f"Should we switch? {decision.should_we_switch(report, report.against)}", "bold")
    for line in decision.switching(report):
        paragraph(out, line)
    if lines := decision.cascade(report):
        say(out)
        paragraph(out, "The cascade", "bold")
        paragraph(out, "\n".join(lines))


def _teams(out: Console, report: Report, top: int) -> None:
    headers, rows, baselines = team_table(report, top)
    _team_rows(out, headers, rows, baselines)
    notes = [wording.ranked_by(report), wording.two_columns(report) if wording.is_held_out(report) else ""]
    if any(row[2].endswith(FITTED_MARK) for row in (*rows, *baselines)):
        notes.insert(0, f"{FITTED_MARK} Tuned or learned, after the teams were ranked by one fixed rule.")
    for note in filter(None, notes):
        paragraph(out, note, "dim")


def _robustness(out: Console, report: Report) -> None:
    for entry in filter(lambda entry: entry.rows, report.robustness):
        say(out)
        paragraph(out, f"Under {entry.condition}, on {count(entry.images, 'image')}", "bold")
        teams = [f"{wording.ROLES[row.role]}: {row.name}" for row in entry.rows]
        rows = [
            [
                "",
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
        _team_rows(out, ["", "team", "fusion", "clean", "changed", "kept"], rows)
    if any(entry.victim for entry in report.robustness):
        paragraph(out, wording.ONE_VICTIM, "dim")


def _warnings(out: Console, warnings: list[str], sample_note: str | None) -> None:
    """The note on a sample ends in a command, and so stays on one line."""
    if warnings:
        say(out)
    for text in warnings[:_MOST_WARNINGS]:
        if text == sample_note:
            say(out, text, "yellow")
        else:
            paragraph(out, f"Note: {text}", "yellow")
    if len(warnings) > _MOST_WARNINGS:
        say(out, f"The report has {count(len(warnings) - _MOST_WARNINGS, 'more note')}.", "yellow")


def show_selection(out: Console, report: Report, top: int, folder: Path, kept_in: Path | None = None) -> None:
    """``kept_in`` is where the report that this one replaced is kept."""
    first, others = notices(report)
    _choices(out, report)
    _warnings(out, first, report.sample_note)
    say(out)
    paragraph(out, f"Pool {report.pool}: {count(len(report.models), 'model')}; {wording.scope(report)}.")
    say(out)
    _teams(out, report, top)
    _robustness(out, report)
    _warnings(out, others, None)
    say(out)
    say(out, f"Report: {folder / 'report.html'}")
    say(out, "Beside it: report.json, teams.csv, and the team files for `predict` and `fuse`.")
    if kept_in:
        say(out, f"The report and team files that it replaced: {kept_in}")


def show_pruning(out: Console, result: PruningReport, folder: Path) -> None:
    first, others = notices(result)
    paragraph(out, pruning_wording.kept(result), "bold green")
    for line in pruning_wording.verdict(result):
        paragraph(out, line)
    _warnings(out, first, result.sample_note)
    say(out)
    paragraph(out, f"Pool {result.pool}: {wording.scope(result)}.")
    if result.drop:
        say(out)
        out.print(table(*dropped_table(result), left=(0, 2)))
    _warnings(out, others, None)
    say(out)
    say(out, f"Report: {folder / 'prune.html'}")
