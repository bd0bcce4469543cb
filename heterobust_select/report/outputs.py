"""The files of a report."""

import csv
import io
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..analysis.result import TEAM_COLUMNS, PruningReport, Report
from ..data.files import cannot_write, spreadsheet_text, write_files
from ..deployment.classifier_file import ClassifierTeamRecord
from ..deployment.teamfile import TeamRecord
from .text import json_text

if TYPE_CHECKING:
    from .photos import Pictures


def prepare_folder(folder: Path) -> Path:
    """Find out before a long search, not after it, that its results could not be written."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise cannot_write(folder, error) from error
    return folder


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
    report: Report, team: TeamRecord | ClassifierTeamRecord, pictures: "Pictures | None", folder: Path
) -> None:
    from .page import report_page  # matplotlib is slow to import

    write_files(
        {
            folder / "report.json": json_text(report),
            folder / "teams.csv": teams_csv(report),
            folder / "team.json": team.encode(),
            folder / "report.html": report_page(report, pictures),
        }
    )


def write_pruning(report: PruningReport, folder: Path) -> None:
    from .page import pruning_page

    write_files({folder / "prune.json": json_text(report), folder / "prune.html": pruning_page(report)})
