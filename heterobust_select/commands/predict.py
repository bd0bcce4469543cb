"""``select-team predict``."""

import warnings
from dataclasses import asdict
from typing import Annotated, Any

import typer

from ..report.text import console, say
from .console import JsonOption, print_json
from .fuse import parse_threshold
from .models import BatchOption, DeviceOption, named_specs, running_models


def command(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="An image, a folder of images or a video.")],
    team: Annotated[str, typer.Option(metavar="FILE", help="The team.json that the search wrote.")],
    out: Annotated[
        str, typer.Option(metavar="FILE", help="Where to write: .json, .jsonl, .csv, .tsv or .parquet.")
    ],
    draw: Annotated[
        str | None, typer.Option(metavar="PATH", help="Draw the boxes: an image, a folder or a video.")
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="NAME=SPEC", help="How to run a member. May be repeated."),
    ] = None,
    threshold: Annotated[
        str,
        typer.Option(
            metavar="T|auto", help="Leave out lower scores. auto is the team's own, and 0 keeps every box."
        ),
    ] = "auto",
    device: DeviceOption = None,
    batch_size: BatchOption = None,
    exif: Annotated[
        str | None,
        typer.Option(help="apply or ignore EXIF orientation. Default: apply, unless run ignored it."),
    ] = None,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Run the factories and checkpoints that the team file names.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a team on an image, a folder or a video. Needs no pool and no truth."""
    from ..api.predict import predict_files

    def as_notice(message: Any, *_: Any, **__: Any) -> None:
        progress.notice(str(message))

    with running_models() as progress, warnings.catch_warnings():
        warnings.showwarning = as_notice
        result = predict_files(
            team,
            source,
            out,
            draw=draw,
            models=named_specs(models),
            threshold=parse_threshold(threshold),
            device=device,
            batch_size=batch_size,
            exif=exif,
            trust_code=trust_code,
            progress=progress,
        )
    if as_json:
        print_json(asdict(result))
    else:
        say(console(), result.summary())
