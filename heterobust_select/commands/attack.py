"""``select-team attack``."""

from typing import Annotated, Any

import typer

from ..data.errors import InputError
from ..report.text import console, number, paragraph, say, table
from .console import JsonOption, MetricOption, PoolOption, SeedOption, print_json, split_names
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
    running_models,
)


def command(
    pool: PoolOption,
    victim: Annotated[str, typer.Option(metavar="NAME", help="The model whose gradients are used.")],
    images: ImagesOption,
    kind: Annotated[str, typer.Option(help="vanishing or mislabeling.")],
    epsilon: Annotated[
        list[str] | None,
        typer.Option(metavar="E", help="The largest change of a value, of 255. Several: 4,8,16. Default: 8."),
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="Gradient steps per image.")] = 10,
    step_size: Annotated[float, typer.Option(help="The size of a step, of 255.")] = 2.0,
    target: Annotated[
        str, typer.Option(help="Mislabel as the least-likely or the runner-up class.")
    ] = "least-likely",
    limit: SampleOption = None,
    save_images: SaveImagesOption = None,
    model: NamedOption = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Do not run this model.")] = None,
    trust_code: TrustOption = False,
    device: DeviceOption = None,
    batch_size: BatchOption = None,
    exif: ExifOption = None,
    seed: SeedOption = 0,
    replace: ReplaceOption = False,
    metric: MetricOption = None,
    as_json: JsonOption = False,
) -> None:
    """Attack one model, and test the others on those images."""
    from ..inference.choosing import named_specs
    from ..inference.devices import require
    from ..inference.runner import Hardware
    from ..metrics.metric import get_metric
    from ..pool.stored import StoredPool
    from ..robustness.attack import Attack, before_and_after
    from ..robustness.tog import Tog

    require("attack", "torch")
    togs = [Tog(kind, level, steps, step_size, target) for level in _levels(epsilon)]
    opened = StoredPool.open(pool)
    rule = get_metric(metric or opened.truth.metric)
    attack = Attack(
        pool=pool,
        victim=victim,
        images=images,
        togs=togs,
        named=named_specs(opened, model or ()),
        exclude=split_names(exclude, opened.models),
        trust_code=trust_code,
        hardware=Hardware(device, batch_size),
        exif=exif,
        limit=limit,
        seed=seed,
        save_to=save_images,
        overwrite=replace,
    )
    with running_models() as progress:
        stored = attack.carry_out(progress)
        results: list[dict[str, Any]] = [
            {"condition": name, "epsilon": tog.epsilon, "models": before_and_after(stored, name, rule)}
            for tog, name in zip(togs, map(attack.condition, togs), strict=True)
        ]

    if as_json:
        print_json({**results[0], "victim": victim, "conditions": results})
        return
    out = console()
    for result in results:
        say(out, f"Condition '{result['condition']}'", "bold")
        rows = [
            [m["name"], f"{m['images']:,}", number(m["clean_map"]), number(m["map"])]
            for m in result["models"]
        ]
        out.print(table(["Model", "Images", "Clean mAP", "Attacked mAP"], rows))
    paragraph(out, f"Only '{victim}' was attacked. This says nothing of an attack on a whole team.")


def _levels(typed: list[str] | None) -> list[int]:
    levels = []
    for text in split_names(typed) or ["8"]:
        whole = text.removesuffix("/255").removesuffix(".0")
        if not whole.isdecimal() or len(whole) > 9:
            raise InputError(f"--epsilon is '{text}'. Give whole 8-bit levels, such as 8 for 8/255.")
        levels.append(int(whole))
    return list(dict.fromkeys(levels))
