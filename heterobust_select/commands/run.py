"""``select-team run``."""

from pathlib import Path
from typing import Annotated

import typer

from ..data import defaults
from ..report.text import console, say, table
from .console import JsonOption, PoolOption, RunMetricOption, SchedulerOption, SeedOption, print_json
from .models import (
    BatchOption,
    DeviceOption,
    ExifOption,
    ReplaceOption,
    SaveImagesOption,
    TrustOption,
    running_models,
)

_MODEL = (
    "ultralytics:FILE, hf:ID, torchvision:NAME or file.py:factory. A name alone runs a model of the pool "
    "again. May be repeated."
)
_CORRUPT = "noise:8 (levels of 255), blur:2 (pixels), low-light:4 (stops) or jpeg:20 (quality)."


def command(
    pool: PoolOption,
    model: Annotated[list[str], typer.Option(metavar="[NAME=]SPEC", help=_MODEL)],
    images: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The images: a folder or a data.yaml. Default: --truth, if it has images."
        ),
    ] = None,
    truth: Annotated[
        Path | None, typer.Option(help="Start the pool with this truth, or replace its own.")
    ] = None,
    weights: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own weights for it.")] = None,
    class_names: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The name of each label number, one to a line.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="SHORTEST[:LONGEST]", help="The edges that images are resized to.")
    ] = None,
    background: Annotated[str | None, typer.Option(help="A segmenter's background class, or none.")] = None,
    min_pixels: Annotated[
        int | None, typer.Option(min=1, help="A segmenter's smallest object, in map pixels. Default: 200.")
    ] = None,
    flip: Annotated[
        bool, typer.Option("--flip", help="Also run on mirrored images, as the model NAME-flip.")
    ] = False,
    device: DeviceOption = None,
    half: Annotated[bool | None, typer.Option("--half/--no-half", help="Compute in 16 bits.")] = None,
    batch_size: BatchOption = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N images.")] = None,
    exif: ExifOption = None,
    corrupt: Annotated[str | None, typer.Option(metavar="KIND:LEVEL", help=_CORRUPT)] = None,
    condition: Annotated[
        str | None, typer.Option(help="The condition to store it under. Default: clean, or like noise-8.")
    ] = None,
    save_images: SaveImagesOption = None,
    seed: SeedOption = defaults.SEED,
    scheduler: SchedulerOption = None,
    trust_code: TrustOption = False,
    replace: ReplaceOption = False,
    metric: RunMetricOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run models on images, into a pool."""
    from ..api.run import run_models

    with running_models() as progress:
        results = run_models(
            pool,
            model,
            images=images,
            truth=truth,
            weights=weights,
            class_names=class_names,
            size=size,
            background=background,
            min_pixels=min_pixels,
            flip=flip,
            device=device,
            half=half,
            batch_size=batch_size,
            limit=limit,
            exif=exif,
            corrupt=corrupt,
            condition=condition,
            save_images=save_images,
            seed=seed,
            scheduler=scheduler,
            trust_code=trust_code,
            replace=replace,
            metric=metric,
            progress=progress,
        )
    first = results[0]
    if as_json:
        fields = ("name", "detections", "images", "value", "map", "cost")
        rows = [{field: getattr(result, field) for field in fields} for result in results]
        print_json({"condition": first.condition, "models": rows})
        return
    out = console()
    out.print(table(first.table()[0], [row for result in results for row in result.table()[1]]))
    say(out, f"Stored in {first.path} under condition '{first.condition}'.")
