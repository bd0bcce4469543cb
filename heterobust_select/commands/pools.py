"""The commands that make and keep pools: ``import``, ``download``, ``info`` and ``remove``."""

from typing import TYPE_CHECKING, Any

from ..data.errors import count
from ..data.options import MIN_PIXELS
from ..report.progress import on_stderr
from ..report.text import console, say, table
from .flags import POOL, REQUIRED, SHAPE, Argument, Flag, print_json, split_names, switch, with_flags

if TYPE_CHECKING:
    from ..importing.flow import Imported

_FORMATS = (
    "coco, table, yolo, text, devkit, dota, kaggle, image-json, score-maps, label-maps or rle; for "
    "classifiers, probabilities, logits or scores."
)
_NUMBERINGS = "ids, from0, from1, ids-1, ids+1, names, coco91, coco80-from0, ..."
_ROLES = (
    "image, label, score, group, a box's parts such as x1, angle, prediction, confidence, probability, skip"
)
_RESIZINGS = "stretch:640, letterbox:640 or longest:640"


@with_flags(
    POOL,
    Argument("models", list[str], "Each model's output: a file, folder, archive or pattern.", "[NAME=]PATH"),
    Flag("truth", str, "COCO JSON, VOC XML, YOLO labels, a table, an array or class folders.", "PATH"),
    Flag("task", str, "detection or classification, where the truth does not show it.", "NAME"),
    SHAPE,
    Flag("costs", str, "A table with the columns model and cost.", "CSV"),
    Flag("cost_unit", str, "Shown beside every cost, such as ms.", "UNIT"),
    Flag("ran_on", str, "The images the models were run on. Default: all of the truth's.", "IDS|mentioned"),
    Flag("condition", str, "The attack or corruption that the images had.", default="clean"),
    switch("replace", "Overwrite models of the same name."),
    Flag("columns", list[str], f"What a table's columns are. Roles: {_ROLES}.", "ROLE=HEADING,..."),
    Flag("format", str, _FORMATS, "NAME"),
    Flag("box_format", str, "xyxy, xywh, cxcywh or yxyx; without models, the truth's.", "NAME"),
    Flag("angle", str, "degrees-clockwise, radians-counterclockwise and so on, for rotated boxes.", "NAME"),
    Flag("normalized", bool, "Coordinates are in 0-1, or in pixels.", spelling="--normalized/--pixels"),
    Flag("labels", str, f"The numbering: {_NUMBERINGS}", "NAME"),
    Flag("class_names", str, "The models' class names in label order; without models, the truth's.", "FILE"),
    Flag("score_scale", float, "Divide scores by this: 100 for percentages.", "N"),
    Flag("sizes", str, "Images or their sizes, where the truth has none.", "DIR|FILE"),
    Flag("knows", list[str], "The classes the models know. They abstain on the others.", "A,B"),
    Flag("min_pixels", int, "A segmenter's smallest component, in map pixels.", default=MIN_PIXELS),
    Flag("background", str, "A segmenter's background: a name, a number or none.", "CLASS"),
    Flag("resized", str, f"Boxes are in the model's input: {_RESIZINGS}.", "HOW:SIZE"),
    switch("fuse_overlaps", "Fuse files of one model that are on the same images."),
    switch("ignore_flag", "Objects marked ignore count neither for nor against a model."),
)
def import_(pool: str, as_json: bool, **options: Any) -> None:
    """Create or extend a pool from files of truth and predictions.

    The format, box layout and label numbering are detected, and printed. The options override them.
    """
    from .. import import_files
    from ..importing.model_names import named_paths

    options["models"] = named_paths(options["models"] or ())
    options["costs"] = options["costs"] or None
    options["sizes"] = options["sizes"] or None
    options["knows"] = split_names(options["knows"])
    with on_stderr() as shown:
        imported = import_files(pool, progress=shown, **options)
    if as_json:
        print_json(imported)
    else:
        _show_imported(imported, pool)


def _show_imported(imported: "Imported", name: str) -> None:
    from ..pool.stored import stored_pool

    out = console()
    pool = stored_pool(name)
    if imported.models:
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


@with_flags(
    Argument("pool", str, "The bundled pool to complete: coco.", "POOL", default=REQUIRED),
    Flag("url", str, "A mirror of the official file. The checksum must match.", "URL"),
)
def download(pool: str, url: str | None, as_json: bool) -> None:
    """Complete the bundled pool with COCO's official truth.

    This downloads annotations_trainval2017.zip (253 MB), checks its SHA-256, imports it and deletes it.
    """
    from .. import download_truth

    with on_stderr() as shown:
        result = download_truth(pool, url=url, progress=shown)
    if as_json:
        print_json(result)
    else:
        for line in (*result.lines(), f"Next: select-team --pool {pool}"):
            say(console(), line)


@with_flags(Flag("pool", str, "A pool's name or path. Default: list the pools."))
def info(pool: str | None, as_json: bool) -> None:
    """List the pools, or check the health of one."""
    from .. import describe_pool, list_pools
    from ..report.pools import show_pool, show_pools

    if as_json:
        print_json({"pools": list_pools()} if pool is None else describe_pool(pool))
    elif pool is None:
        show_pools(console(), list_pools())
    else:
        show_pool(console(), describe_pool(pool))


@with_flags(Argument("names", list[str], "The models to drop.", "NAME", default=REQUIRED), POOL)
def remove(names: list[str], pool: str, as_json: bool) -> None:
    """Drop models from a pool."""
    from .. import Pool

    opened = Pool.open(pool)
    opened.remove(*names)
    removed = sorted(set(names))
    if as_json:
        print_json({"removed": removed, "models": opened.models})
    else:
        say(
            console(),
            f"Removed {', '.join(removed)}. The pool has {count(len(opened.models), 'model')} left.",
        )
