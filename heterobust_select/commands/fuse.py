"""``select-team fuse``."""

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from ..data.errors import InputError
from ..report.text import console, say
from .console import JsonOption, print_json, progress


def parse_threshold(text: str | None) -> float | Literal["auto"] | None:
    if text is None or text == "auto":
        return None if text is None else "auto"
    try:
        if abs(value := float(text)) < float("inf"):
            return value
    except ValueError:
        pass
    raise InputError(f"--threshold is '{text}'. Give a number, or auto.")


def command(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="NAME=PATH", help="Each member's output. Repeat a name for its folds."),
    ],
    team: Annotated[str, typer.Option(metavar="FILE", help="The team.json that the search wrote.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="Where to write: .json, .csv, .tsv or .parquet.")],
    out_format: Annotated[
        str | None,
        typer.Option(
            "--format", metavar="NAME", help="coco, table or kaggle. Default: by --out's extension."
        ),
    ] = None,
    fields: Annotated[
        str | None,
        typer.Option(
            metavar="ORDER",
            help="A PredictionString's fields, from label, name, score, x1, y1, x2, y2, x, y, w and h. "
            "Default: 'label score x1 y1 x2 y2'.",
        ),
    ] = None,
    filler: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The PredictionString of an image without detections."),
    ] = None,
    ids: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Images that must have a row: a list or a sample submission."),
    ] = None,
    sizes: Annotated[
        str | None,
        typer.Option(
            metavar="DIR|FILE",
            help="The images, a COCO file or a table of sizes: for inputs in 0-1, and a row for every image.",
        ),
    ] = None,
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="T|auto", help="Leave out lower scores. auto is the team's operating threshold."
        ),
    ] = None,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Fuse even if some members' files are not given.")
    ] = False,
    needs: Annotated[
        bool, typer.Option("--needs", help="For a cascade: write the ids of the images that go on.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Fuse new predictions with a team. Needs no pool and no truth."""
    from ..api.fuse import fuse_files
    from ..importing.model_names import named_paths

    with progress() as shown:
        fused = fuse_files(
            team,
            named_paths(inputs),
            out,
            format=out_format,
            fields=fields,
            filler=filler,
            ids=ids,
            sizes=sizes,
            threshold=parse_threshold(threshold),
            allow_missing=allow_missing,
            needs=needs,
            progress=shown,
        )
    if as_json:
        print_json(asdict(fused))
    else:
        say(console(), fused.summary())
