"""The results of the search, ``prune`` and ``diversity`` as text: the tables, which a notebook shows too, and
how the terminal lays them out in 80 columns."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from math import inf
from pathlib import Path

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console

from ..analysis import figures
from ..analysis.diversity import DiversityReport
from ..analysis.result import PruningReport, Report, TeamRow
from ..analysis.verdict import Choice, instruction
from ..data.display import number, summary_html
from ..data.errors import count
from ..tasks import TASKS
from . import wording
from .chart_data import deciding_value
from .choices import (
    choices,
    is_passed_over,
    is_same_team,
    letter,
    notices,
    reasons,
    shortlist,
    without_a_search,
)
from .text import one_line, paragraph, say, table

TextRows = list[list[str]]
_PASSED_OVER = "~"
_GAP = "  "
_BETWEEN_MEMBERS = re.compile(r" (?=\+ )|(?<=[:,]) ")
_MOST_WARNINGS, _TEAMS_IN_NOTEBOOK = 6, 10
# The field behind each column, and its heading.
_TEAM_COLUMNS = {
    "focal_pairwise": "focal\npair",
    "focal_nonpairwise": "focal\nnon-pair",
    "raw_nonpairwise": "raw\nnon-pair",
    "majority_error": "vote\nerror",
    "good": "good",
    "bad": "bad",
}
_PAIR_COLUMNS = {
    "q": "Q",
    "rho": "rho",
    "kappa": "kappa",
    "disagreement": "dis-\nagree",
    "double_fault": "double\nfault",
    "error": "error",
}


def _name(report: Report, row: TeamRow) -> str:
    """A cascade's worst cost goes here, since the figures leave no room for it."""
    return f"{row.name}, at worst {figures.price(report, row.worst_cost)}" if row.stages else row.name


def _choice_table(report: Report) -> tuple[list[str], TextRows]:
    """The headings and rows of the recommendation, its alternatives and the team in use."""
    has_rates = TASKS[report.task].has_objects

    def cells(choice: Choice) -> list[str]:
        row = choice.row
        found = wording.shown_gain(report, row)
        gain = figures.figure(report, found.value if found else None, signed=True)
        if found and found.low is not None:
            gain += f" ({figures.interval_text(report, found.low, found.high)})"
        value = figures.figure(report, wording.value(report, row))
        cost = figures.price(report, figures.cost_or_size(report, row))
        rates = map(wording.percent, wording.precision_and_recall(report, choice.point)) if has_rates else ()
        return [choice.label, _name(report, row), gain, value, cost, *rates, choice.file or ""]

    rows = list(map(cells, choices(report)))
    gain = wording.gain_title(report) + (" (95%)" if "(" in rows[0][2] else "")
    value = figures.unit(report) if figures.is_held_out(report) else wording.on_selection(report)
    return ["", "team", gain, value, "cost", *(["prec.", "recall"] if has_rates else []), "file"], rows


def _team_table(report: Report, top: int) -> tuple[list[str], TextRows, TextRows]:
    """The headings, the leading teams with the recommendation, and what one would pick without a search."""
    held_out, loss = figures.is_held_out(report), figures.deciding_loss(report, report.recommended)

    def cells(label: str, name: str, row: TeamRow) -> list[str]:
        result = [label, name, "tuned" if row.tuned else row.fusion or "-"]
        if loss:
            result.append(f"{deciding_value(report, row):.{loss.digits}f}")
        result.append(figures.figure(report, row.value))
        if held_out:
            result += [figures.figure(report, row.holdout_value), _gain(report, row)]
        return [*result, figures.price(report, figures.cost_or_size(report, row))]

    headers = ["#", "team", "fusion", *([loss.label] if loss else [])]
    headers += ["selection", "held-out", "gain, 95%"] if held_out else [wording.on_selection(report)]
    teams = []
    for row in shortlist(report):
        if row.rank <= top or is_same_team(row, report.recommended):
            mark = letter(report, row) + (_PASSED_OVER if is_passed_over(report, row) else "")
            teams.append(cells(f"{mark} {row.rank}".strip(), _name(report, row), row))
    picks = [
        cells("", f"{label}: {letter(report, row) or row.name}", row)
        for label, row in without_a_search(report).items()
    ]
    return [*headers, "cost"], teams, picks


def _gain(report: Report, row: TeamRow) -> str:
    gain = figures.figure(report, row.gain, signed=True)
    if row.gain_low is None or row.gain_high is None or row.gain_low == row.gain_high:
        return gain
    return f"{gain} ±{figures.figure(report, (row.gain_high - row.gain_low) / 2)}"


def _shortlist_notes(report: Report) -> list[str]:
    passed_over = wording.passed_over(report)
    return [
        wording.reading_the_shortlist(report),
        *([f"{_PASSED_OVER} {passed_over}"] if passed_over else []),
    ]


def selection_html(report: Report) -> str:
    """For a notebook."""
    lines = [*reasons(report), *wording.switching(report), *wording.about_cascade(report)]
    notes = [wording.reading_the_choices(report), *wording.notes(report), f"{wording.scope(report)}."]
    headers, teams, picks = _team_table(report, _TEAMS_IN_NOTEBOOK)
    answer = summary_html(instruction(report).text, lines, *_choice_table(report))
    return answer + summary_html("", [*notes, *_shortlist_notes(report)], headers, teams + picks)


def dropped_table(report: PruningReport) -> tuple[list[str], TextRows]:
    rows = [[model.name, figures.figure(report, model.value), model.reason] for model in report.drop]
    return ["drop", f"{figures.unit(report)} alone", "why"], rows


def _wrapped_name(name: str, width: int) -> list[str]:
    """Broken between members, and within a member's name only if that is longer than a line."""
    lines: list[str] = []
    for part in _BETWEEN_MEMBERS.split(one_line(name)):
        if lines and cell_len(f"{lines[-1]} {part}") <= width:
            lines[-1] += f" {part}"
        else:
            lines += chop_cells(part, max(width, 2))
    return lines or [""]


def _team_rows(out: Console, headers: list[str], rows: TextRows, dimmed: Sequence[list[str]] = ()) -> None:
    """A table of teams, in which long names never share their lines with the figures.

    The first column is a label, the second a name, and the others are figures.
    """
    columns = zip(headers, *rows, *dimmed, strict=True)
    label_width, name_width, *widths = (max(cell_len(one_line(cell)) for cell in cells) for cells in columns)
    with_names = label_width + len(_GAP) + name_width + sum(widths)
    needed = with_names if with_names + len(widths) <= out.width else sum(widths)
    gap = " " if needed + len(_GAP) * len(widths) > out.width else _GAP
    figures_width = sum(widths) + len(gap) * len(widths)
    left_width = min(label_width + len(_GAP) + name_width, max(out.width - figures_width, 0))

    def labelled(label: str, name: str) -> str:
        return f"{label:>{label_width}}{_GAP}{one_line(name)}"

    def fits(row: list[str]) -> bool:
        return cell_len(labelled(*row[:2])) <= left_width

    def with_figures(row: list[str], with_name: bool) -> str:
        left = set_cell_size(labelled(*row[:2]) if with_name else "", left_width)
        cells = (one_line(cell).rjust(width) for cell, width in zip(row[2:], widths, strict=True))
        return gap.join([left, *cells]).rstrip()

    def show(group: TextRows, style: str = "") -> None:
        """Unless every name fits beside its figures, each has the whole width, with the figures below."""
        all_fit = all(map(fits, group))
        for row in group:
            if not all_fit:
                for i, line in enumerate(_wrapped_name(row[1], out.width - label_width - len(_GAP))):
                    say(out, labelled("" if i else row[0], line), style)
            say(out, with_figures(row, with_name=all_fit), style)

    heading = with_figures(headers, with_name=fits(headers))
    say(out, heading, "bold")
    say(out, "─" * min(cell_len(heading), out.width), "bold")
    show(rows)
    if dimmed:
        say(out)
    for row in dimmed:
        show([row], "dim")


def _choices(out: Console, report: Report) -> None:
    told = instruction(report)
    if told.caveat:
        paragraph(out, told.caveat, "bold yellow")
    for line in _wrapped_name(f"{told.verb} {told.choice.row.name}{told.ending}", out.width):
        say(out, line, "bold green")
    for line in (*reasons(report), wording.how_it_is_fused(told.choice)):
        paragraph(out, line)
    say(out)
    _team_rows(out, *_choice_table(report))
    paragraph(out, wording.reading_the_choices(report), "dim")
    if report.against:
        say(out)
        paragraph(out, f"Should we switch? {wording.should_we_switch(report, report.against)}", "bold")
    for line in wording.switching(report):
        paragraph(out, line)
    if lines := wording.about_cascade(report):
        say(out)
        paragraph(out, "The cascade", "bold")
        paragraph(out, "\n".join(lines))


def _robustness(out: Console, report: Report) -> None:
    for entry in filter(lambda entry: entry.rows, report.robustness):
        say(out)
        paragraph(out, f"Under {entry.condition}, on {count(entry.images, 'image')}", "bold")
        teams = [f"{wording.ROLES[row.role]}: {row.name}" for row in entry.rows]
        rows = []
        for i, row in enumerate(entry.rows):
            team = "  the same team" if i and teams[i] == teams[i - 1] else teams[i]
            clean, changed = figures.figure(report, row.clean_value), figures.figure(report, row.value)
            rows.append(["", team, row.fusion or "-", clean, changed, wording.percent(row.kept)])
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
    _team_rows(out, *_team_table(report, top))
    for note in _shortlist_notes(report):
        paragraph(out, note, "dim")
    _robustness(out, report)
    _warnings(out, others, None)
    say(out)
    say(out, f"Report: {folder / 'report.html'}")
    say(out, "Beside it: report.json, teams.csv, and the team files that its commands run.")
    if kept_in:
        say(out, f"The report and team files that it replaced: {kept_in}")


def show_pruning(out: Console, result: PruningReport, folder: Path) -> None:
    first, others = notices(result)
    paragraph(out, wording.pruning_headline(result), "bold green")
    for line in wording.pruning_verdict(result):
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


def diversity_headline(report: DiversityReport) -> str:
    return f"{count(len(report.models), 'model')} on {count(report.objects, TASKS[report.task].case)}"


def diversity_tables(report: DiversityReport, top: int) -> Iterator[tuple[list[str], TextRows]]:
    """The headings and rows of each size's most diverse teams, and of the most alike pairs."""

    def cells(names: list[str], row: object, columns: dict[str, str]) -> list[str]:
        return [", ".join(names), *(number(getattr(row, field), ".3f") for field in columns)]

    for size, teams in groupby(report.teams, key=lambda team: len(team.members)):
        rows = [cells(team.members, team, _TEAM_COLUMNS) for team in list(teams)[:top]]
        yield [f"most diverse teams of {size}", *_TEAM_COLUMNS.values()], rows
    pairs = sorted(report.pairs, key=lambda pair: inf if pair.kappa is None else -pair.kappa)
    rows = [cells([pair.a, pair.b], pair, _PAIR_COLUMNS) for pair in pairs[:top]]
    yield ["most alike pairs", *_PAIR_COLUMNS.values()], rows


def show_diversity(out: Console, report: DiversityReport, top: int) -> None:
    paragraph(out, f"{diversity_headline(report)}.")
    for headers, rows in diversity_tables(report, top):
        say(out)
        out.print(table(headers, rows))
    say(out)
    paragraph(out, "Focal scores compare teams of one size only. --json has every team and pair.", "dim")
