"""The files of a report: its JSON, its table, its team files and its self-contained HTML page."""

import csv
import io
import itertools
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..analysis import figures
from ..analysis.against import PREVIOUS, earlier_report
from ..analysis.result import (
    CHOICE_LETTERS,
    TEAM_COLUMNS,
    PruningReport,
    Report,
    TeamRow,
    cost_text,
    team_file_of,
)
from ..analysis.verdict import instruction, is_best_single, makeup
from ..data.display import number
from ..data.errors import InputError, count
from ..files.writing import cannot_write, spreadsheet_text, write_files
from ..scoring.metric import metric_named
from ..tasks import TASKS
from ..teams.teamfile import TeamRecord
from . import chart_data, charts, choices, svg, wording
from .text import json_text

if TYPE_CHECKING:
    from jinja2 import Environment

    from .photos import Crops

#: Longer tables are cut, so that a page stays under 5 MB. teams.csv and report.json are whole.
MOST_ROWS = 2000


def _cell(value: Any) -> Any:
    if isinstance(value, list) and isinstance(value[0], list):
        value = ", then ".join(" + ".join(stage) for stage in value)
    elif isinstance(value, list):
        value = " + ".join(value) if isinstance(value[0], str) else " ".join(map(str, value))
    return spreadsheet_text(value) if isinstance(value, str) else value


def teams_csv(report: Report) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(TEAM_COLUMNS)
    writer.writerows([_cell(getattr(row, column)) for column in TEAM_COLUMNS] for row in report.teams)
    return text.getvalue()


def write_selection(
    report: Report, teams: Mapping[str, TeamRecord], pictures: "Crops | None", folder: Path
) -> Path | None:
    """``teams`` are by file name. Returns what ``replace_and_keep`` does."""
    contents = {
        "report.json": json_text(report).encode(),
        "teams.csv": teams_csv(report).encode(),
        **{name: team.encode() for name, team in teams.items()},
        "report.html": report_page(report, pictures, teams).encode(),
    }
    return replace_and_keep(folder, contents, _earlier_team_files(folder))


def _earlier_team_files(folder: Path) -> list[str]:
    """The team files that the report now in the folder came with."""
    earlier = earlier_report(folder / "report.json")
    teams = len(earlier.team_digests or ()) if earlier else 0
    return [team_file_of(i) for i in range(min(teams, len(CHOICE_LETTERS)))]


def replace_and_keep(
    folder: Path, contents: Mapping[str, bytes], outdated: Iterable[str] = ()
) -> Path | None:
    """Write files by name and remove the ``outdated``, all or none, with a copy of all that was there.

    Returns:
        The folder of the copies, named after the time when those files were written. None if nothing is lost.
    """
    present = [folder / name for name in dict.fromkeys([*contents, *outdated]) if (folder / name).is_file()]
    try:
        old = {path.name: path.read_bytes() for path in present}
        loses_nothing = old.items() <= contents.items()
        kept_in = None if loses_nothing else _free_folder(folder, present[0].stat().st_mtime)
    except OSError as error:
        raise cannot_write(folder, error) from error
    # The last file is the first to take its place, so the copies are safe before anything is replaced.
    files = {folder / name: content for name, content in contents.items()}
    files |= {kept_in / name: content for name, content in old.items()} if kept_in else {}
    try:
        write_files(files)
    except InputError:
        for empty in (kept_in, kept_in.parent) if kept_in else ():
            with suppress(OSError):
                empty.rmdir()
        raise
    for name in old.keys() - contents.keys():
        (folder / name).unlink(missing_ok=True)
    return kept_in


def _free_folder(folder: Path, written: float) -> Path:
    name = time.strftime("%Y-%m-%d_%H%M%S", time.localtime(written))
    paths = (folder / PREVIOUS / (f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def write_pruning(report: PruningReport, folder: Path) -> None:
    page = _render("prune.html", report, report.after)
    replace_and_keep(folder, {"prune.json": json_text(report).encode(), "prune.html": page.encode()})


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # not until a report is written

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a page is rendered once, so folding its constants costs more than it saves
    )
    environment.globals.update(wording=wording, count=count, number=number, most_rows=MOST_ROWS)
    environment.globals.update(charts=charts, svg=svg, cost_text=cost_text, chart_data=chart_data)
    environment.globals.update(choices=choices, figures=figures, is_best_single=is_best_single, makeup=makeup)
    return environment


def _render(template: str, report: Report | PruningReport, chosen: TeamRow, **more: object) -> str:
    """Every template may use the report, and the words and number formats of its metric and team."""
    metric, page = metric_named(report.metric), _templates().get_template(template)
    return page.render(
        r=report,
        unit=metric.label,
        case=TASKS[report.task].case,
        has_objects=TASKS[report.task].has_objects,
        plain=f".{metric.digits}f",
        signed=f"+.{metric.digits}f",
        higher_is_better=metric.sign > 0,
        held_out=chosen.holdout_value is not None,
        loss=figures.deciding_loss(report, chosen),
        notices=choices.notices(report),
        **more,
    )


def report_page(
    report: Report, pictures: "Crops | None" = None, teams: Mapping[str, TeamRecord] | None = None
) -> str:
    """The ``teams``, by file name, tell which commands can run them."""
    return _render(
        "report.html",
        report,
        report.recommended,
        told=instruction(report),
        front=charts.CostFront(report),
        pictures=pictures,
        teams=teams or {},
    )
