"""``select-team run``."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ..report.text import console, number, say, table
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
    seed: SeedOption = 0,
    scheduler: SchedulerOption = None,
    trust_code: TrustOption = False,
    replace: ReplaceOption = False,
    metric: MetricOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a model on images, into a pool."""
    from ..data.errors import InputError
    from ..formats.class_names import read_class_names
    from ..inference.job import RunJob
    from ..inference.runner import Hardware
    from ..inference.spec import names_text
    from ..metrics.evaluator import Evaluator
    from ..metrics.metric import get_metric
    from ..pool.manifest import CLEAN, ConditionRecord
    from ..robustness import saving
    from ..robustness.corruptions import Corruption

    get_metric(metric or "coco")
    corruption = None if corrupt is None else Corruption.parse(corrupt, seed)
    if corruption and condition == CLEAN:
        raise InputError("Corrupted images are not clean. Leave out --condition, or give another name.")
    if save_images and not corruption:
        raise InputError("--save-images writes corrupted images. Add --corrupt, or leave it out.")
    condition = condition or (corruption.condition if corruption else CLEAN)
    record = ConditionRecord(kind=corruption.kind, level=corruption.level, seed=seed) if corruption else None
    options = {
        "weights": os.path.abspath(weights) if weights else None,
        "class_names": names_text(read_class_names(class_names), class_names) if class_names else None,
        "size": size,
        "half": half,
        "background": background,
        "min_pixels": min_pixels,
        "exif": exif,
    }
    with running_models() as progress:
        job = RunJob(pool, truth, condition, record, replace, progress)
        name, spec = job.choose(model, options, trust_code)
        files = job.files(images, spec.exif, limit)
        if save_images:
            saving.check_destination(save_images, images, files, replace)
        run = job.run(name, spec, files, Hardware(device, batch_size, scheduler), corruption)
        if save_images:
            saving.save_images(save_images, files, corruption, progress)
        stored = job.store(run)
        covered = stored.covered([name], [condition])
        matches, _ = Evaluator(stored.truth, get_metric(metric or stored.truth.metric)).match(run.detections)
        mean_ap, cost = matches.on(covered).map(), stored.record(name).cost

    rows, seen = len(run.detections), int(covered.sum())
    if as_json:
        row = {"name": name, "detections": rows, "images": seen, "map": mean_ap, "cost": cost}
        print_json({"condition": condition, "models": [row]})
    else:
        out = console()
        cells = [name, f"{rows:,}", f"{seen:,}", number(mean_ap), number(cost, ".1f")]
        out.print(table(["Model", "Detections", "Images", "mAP", "Cost (ms)"], [cells]))
        say(out, f"Stored in {stored.path} under condition '{condition}'.")
