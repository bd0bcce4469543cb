"""``select-team download``."""

from typing import Annotated

import typer

from ..report.text import console, say
from .console import JsonOption, print_json, progress


def command(
    pool: Annotated[str, typer.Argument(metavar="POOL", help="The bundled pool to complete: coco.")],
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="A mirror of the official file. The checksum must match."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Complete the bundled pool with COCO's official truth.

    This downloads annotations_trainval2017.zip (253 MB), checks its SHA-256, imports it and deletes it.
    """
    from ..api.download import download_truth

    with progress() as shown:
        result = download_truth(pool, url=url, progress=shown)
    if as_json:
        print_json(result)
    else:
        for line in (*result.lines(), f"Next: select-team --pool {pool}"):
            say(console(), line)
