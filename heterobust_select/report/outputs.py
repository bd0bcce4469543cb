"""The files of a report."""

import csv
import io
import json
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.files import cannot_write, spreadsheet_text, write_file
from ..search.result import TEAM_COLUMNS, Selection
from .wording import Document

if TYPE_CHECKING:
    from .photos import Photos


def prepare_folder(folder: Path) -> Path:
    """Find out before a long search, not after it, that its results could not be written."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise cannot_write(folder, error) from error
    return folder


def _json(document: Document) -> str:
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " + ".join(value) if isinstance(value[0], str) else " ".join(map(str, value))
    return spreadsheet_text(value) if isinstance(value, str) else value


def teams_csv(report: Document) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(TEAM_COLUMNS)
    writer.writerows([_cell(row[column]) for column in TEAM_COLUMNS] for row in report["teams"])
    return text.getvalue()


def write_outputs(result: Selection, folder: Path, photos: "Photos | None" = None) -> None:
    from .page import report_page

    write_file(folder / "report.json", _json(result.report))
    write_file(folder / "teams.csv", teams_csv(result.report))
    result.team.save(folder / "team.json")
    write_file(folder / "report.html", report_page(result.report, photos))


def write_report(result: Selection, folder: str | os.PathLike[str]) -> None:
    """Write ``report.json``, ``teams.csv``, ``team.json`` and ``report.html``, as the main job does."""
    write_outputs(result, Path(folder))


def write_pruning(result: Document, folder: Path) -> None:
    from .page import pruning_page

    write_file(folder / "prune.json", _json(result))
    write_file(folder / "prune.html", pruning_page(result))
