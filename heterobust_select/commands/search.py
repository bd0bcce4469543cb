"""``select-team search``, the default command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..data.options import OPTIONS
from ..report.text import console
from .console import JsonOption, PoolOption, print_json, progress
from .options import Out, Top, as_keywords, with_flags


@with_flags(OPTIONS)
def command(
    pool: PoolOption,
    against: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The team.json in use, to compare the recommendation with."),
    ] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The images, for a gallery in report.html.")
    ] = None,
    top: Top = 10,
    out: Out = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Rank the teams of a pool, and recommend one. This is the default command."""
    from ..api.select import select_team, write_report
    from ..files.writing import prepare_folder
    from ..pool.stored import stored_pool
    from ..report.terminal import show_selection

    opened = stored_pool(pool)
    folder = prepare_folder(out or Path("reports", opened.name))
    with progress() as shown:
        result = select_team(
            opened,
            against=against,
            images=images,
            journal_dir=folder / "journals",
            progress=shown,
            **as_keywords(options, opened),
        )
        shown.start("Writing the report")
        kept_in = write_report(result, folder)
        if against and kept_in and against.resolve().parent == folder.resolve():
            shown.notice(
                f"This report has replaced {against}. The team in use is now in {kept_in / against.name}: "
                "give that to --against next time."
            )
        for text in filter(None, [*result.warnings, result.details.sample_note] if as_json else ()):
            shown.notice(text)
    if as_json:
        print_json(result.details)
    else:
        show_selection(console(), result.details, top, folder, kept_in)
