"""``select-team run``."""

from pathlib import Path
from typing import Annotated

import typer

from ..report.text import console, say, table
from ..robustness import defaults
from .console import JsonOption, MetricOption, PoolOption, SchedulerOption, SeedOption, print_json
from .models import (
    BatchOption,
    DeviceOption,
    ExifOption,
    ImagesOption,
    ReplaceOption,
    SaveImagesOption,
    TrustOption,
    running_models,
)

_MODEL = "hf:ID, torchvision:NAME or file.py:factory. A name alone runs a model of the pool again."
_CORRUPT = "noise:8 (levels of 255), blur:2 (pixels), low-light:4 (stops) or jpeg:20 (quality)."


def command(
    pool: PoolOption,
    model: Annotated[str, typer.Option(metavar="[NAME=]SPEC", help=_MODEL)],
    images: ImagesOption,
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
    metric: MetricOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a model on images, into a pool."""
    from ..api.run import run_model
    from ..inference.spec import split_name

    with running_models() as progress:
        result = run_model(
            pool,
            *split_name(model),
            images=images,
            truth=truth,
            weights=weights,
            class_names=class_names,
            size=size,
            background=background,
            min_pixels=min_pixels,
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
    if as_json:
        row = {field: getattr(result, field) for field in ("name", "detections", "images", "map", "cost")}
        print_json({"condition": result.condition, "models": [row]})
        return
    out = console()
    out.print(table(*result.table()))
    say(out, f"Stored in {result.path} under condition '{result.condition}'.")
