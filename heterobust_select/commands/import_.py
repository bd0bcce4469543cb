"""``select-team import``."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..data.errors import count
from ..data.options import MIN_PIXELS
from ..report.text import console, say, table
from .console import JsonOption, PoolOption, print_json, progress, split_names

if TYPE_CHECKING:
    from ..importing.flow import Imported


def _text(metavar: str, description: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=description, show_default=False)


def command(
    pool: PoolOption,
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME=]PATH", help="Each model's output: a file, folder, archive or pattern."
        ),
    ] = None,
    truth: Annotated[
        str | None, _text("PATH", "COCO JSON, VOC XML, YOLO labels, a table, an array or class folders.")
    ] = None,
    task: Annotated[
        str | None, _text("NAME", "detection or classification, where the truth does not show it.")
    ] = None,
    costs: Annotated[str | None, _text("CSV", "A table with the columns model and cost.")] = None,
    cost_unit: Annotated[str | None, _text("UNIT", "Shown beside every cost, such as ms.")] = None,
    ran_on: Annotated[
        str | None, _text("IDS|mentioned", "The images the models were run on. Default: all of the truth's.")
    ] = None,
    condition: Annotated[str, typer.Option(help="The attack or corruption that the images had.")] = "clean",
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite models of the same name.")] = False,
    file_format: Annotated[
        str | None,
        _text(
            "NAME",
            "coco, table, yolo, text, devkit, kaggle, image-json, score-maps, label-maps or rle; for "
            "classifiers, probabilities, logits or scores.",
            "--format",
        ),
    ] = None,
    box_format: Annotated[
        str | None, _text("NAME", "xyxy, xywh, cxcywh or yxyx; without models, the truth's.")
    ] = None,
    normalized: Annotated[
        bool | None, typer.Option("--normalized/--pixels", help="Coordinates are in 0-1, or in pixels.")
    ] = None,
    labels: Annotated[
        str | None,
        _text("NAME", "The numbering: ids, from0, from1, ids-1, ids+1, names, coco91, coco80-from0, ..."),
    ] = None,
    class_names: Annotated[
        str | None, _text("FILE", "The models' class names in label order; without models, the truth's.")
    ] = None,
    score_scale: Annotated[float | None, _text("N", "Divide scores by this: 100 for percentages.")] = None,
    sizes: Annotated[
        str | None, _text("DIR|FILE", "Images or their sizes, where the truth has none.")
    ] = None,
    knows: Annotated[
        list[str] | None, _text("A,B", "The classes the models know. They abstain on the others.")
    ] = None,
    min_pixels: Annotated[
        int, typer.Option(help="A segmenter's smallest component, in map pixels.")
    ] = MIN_PIXELS,
    background: Annotated[
        str | None, _text("CLASS", "A segmenter's background: a name, a number or none.")
    ] = None,
    resized: Annotated[
        str | None,
        _text("HOW:SIZE", "Boxes are in the model's input: stretch:640, letterbox:640 or longest:640."),
    ] = None,
    fuse_overlaps: Annotated[
        bool, typer.Option("--fuse-overlaps", help="Fuse files of one model that are on the same images.")
    ] = False,
    ignore_flag: Annotated[
        bool,
        typer.Option("--ignore-flag", help="Objects marked ignore count neither for nor against a model."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Create or extend a pool from files of truth and predictions.

    The format, box layout and label numbering are detected, and printed. The options override them.
    """
    from ..api.importing import import_files
    from ..importing.model_names import named_paths

    with progress() as shown:
        imported = import_files(
            pool,
            truth,
            named_paths(models or ()),
            task=task,
            costs=costs or None,
            cost_unit=cost_unit,
            ran_on=ran_on,
            condition=condition,
            replace=replace,
            format=file_format,
            box_format=box_format,
            normalized=normalized,
            labels=labels,
            class_names=class_names,
            score_scale=score_scale,
            sizes=sizes or None,
            knows=split_names(knows),
            min_pixels=min_pixels,
            background=background,
            resized=resized,
            fuse_overlaps=fuse_overlaps,
            ignore_flag=ignore_flag,
            progress=shown,
        )
    if as_json:
        print_json(imported)
    else:
        _print(imported, pool)


def _print(imported: "Imported", name: str) -> None:
    from ..pool.stored import stored_pool

    out, models, pool = console(), imported.models, stored_pool(name)
    if models:
        out.print(table(*imported.table()))
        say(out)
    for line in imported.lines():
        say(out, line, "dim")
    say(
        out,
        f"Pool {pool.name} has {count(len(pool.models), 'model')}, and truth for "
        f"{imported.contents()}. It is in {pool.path}",
    )
    if len(pool.models) > 1:
        say(out, f"Next: select-team --pool {pool.argument}")
