"""``select-team attack``."""

import re
from dataclasses import asdict
from typing import Annotated

import typer

from ..data import defaults
from ..data.errors import InputError
from ..report.text import console, paragraph, say, table
from .console import AttackMetricOption, JsonOption, PoolOption, SeedOption, print_json, split_names
from .models import (
    BatchOption,
    DeviceOption,
    ExifOption,
    ImagesOption,
    NamedOption,
    ReplaceOption,
    SampleOption,
    SaveImagesOption,
    TrustOption,
    model_names,
    named_specs,
    running_models,
)

_EPSILON = f"The largest change of a value, of 255. Several: 4,8,16. Default: {defaults.EPSILON}."


def command(
    pool: PoolOption,
    victim: Annotated[str, typer.Option(metavar="NAME", help="The model whose gradients are used.")],
    images: ImagesOption,
    kind: Annotated[str, typer.Option(help="vanishing or mislabeling.")],
    epsilon: Annotated[list[str] | None, typer.Option(metavar="E", help=_EPSILON)] = None,
    steps: Annotated[int, typer.Option(min=1, help="Gradient steps per image.")] = defaults.STEPS,
    step_size: Annotated[float, typer.Option(help="The size of a step, of 255.")] = defaults.STEP_SIZE,
    target: Annotated[
        str, typer.Option(help="Mislabel as the least-likely or the runner-up class.")
    ] = defaults.TARGET,
    limit: SampleOption = None,
    save_images: SaveImagesOption = None,
    model: NamedOption = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Do not run this model.")] = None,
    trust_code: TrustOption = False,
    device: DeviceOption = None,
    batch_size: BatchOption = None,
    exif: ExifOption = None,
    seed: SeedOption = defaults.SEED,
    replace: ReplaceOption = False,
    metric: AttackMetricOption = None,
    as_json: JsonOption = False,
) -> None:
    """Attack one model, and test the others on those images."""
    from .. import attack_model

    with running_models() as progress:
        result = attack_model(
            pool,
            victim,
            epsilon=[_level(text) for text in split_names(epsilon)] or defaults.EPSILON,
            models=named_specs(model),
            exclude=model_names(pool, exclude),
            images=images,
            kind=kind,
            steps=steps,
            step_size=step_size,
            target=target,
            limit=limit,
            save_images=save_images,
            trust_code=trust_code,
            device=device,
            batch_size=batch_size,
            exif=exif,
            seed=seed,
            replace=replace,
            metric=metric,
            progress=progress,
        )
    if as_json:
        print_json(asdict(result.conditions[0]) | asdict(result))
        return
    out = console()
    for attacked in result.conditions:
        say(out, f"Condition '{attacked.condition}'", "bold")
        out.print(table(*attacked.table()))
    paragraph(out, result.caveat)


def _level(text: str) -> int:
    whole = re.fullmatch(r"(\d{1,9})(\.0)?(/255)?", text)
    if not whole:
        raise InputError(f"--epsilon is '{text}'. Give whole 8-bit levels, such as 8 for 8/255.")
    return int(whole[1])
