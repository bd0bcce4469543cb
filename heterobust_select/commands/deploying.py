"""The commands that use a team file, and need no pool: ``fuse`` and ``predict``."""

import math
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from ..data.errors import InputError
from ..report.progress import on_stderr
from ..report.text import say
from .flags import REQUIRED, Argument, Flag, print_result, switch, with_flags
from .running import BATCH_SIZE, DEVICE, NAMED_MODELS, named_specs, running_models

_TEAM = Flag("team", str, "The team.json that the search wrote.", "FILE", default=REQUIRED)
_FIELDS = (
    "A PredictionString's fields, from label, name, score, x1, y1, x2, y2, x, y, w and h. "
    "Default: 'label score x1 y1 x2 y2'."
)
_PRECISION = Flag("precision", float, "In place of --threshold: the share that should be right, as 0.9.", "P")
_DOUBTS = Flag("doubts", str, "Also write a table of the images, the most doubtful first.", "FILE")
_TRAINING_SETS = "yolo or coco-dataset; for classifiers, folders"
_SIZES = "The images, a COCO file or a table of sizes: for inputs in 0-1, and a row for every image."


@with_flags(
    Argument(
        "inputs",
        list[str],
        "Each member's output. Repeat a name for its folds.",
        "NAME=PATH",
        default=REQUIRED,
    ),
    _TEAM,
    Flag("out", str, "Where to write: .json, .csv, .tsv, .parquet, or a folder.", "PATH", default=REQUIRED),
    Flag("format", str, f"coco, table, kaggle or dota. Or a training set: {_TRAINING_SETS}.", "NAME"),
    Flag("fields", str, _FIELDS, "ORDER"),
    Flag("filler", str, "The PredictionString of an image without detections.", "TEXT"),
    Flag("ids", str, "Images that must have a row: a list or a sample submission.", "FILE"),
    Flag("sizes", str, _SIZES, "DIR|FILE"),
    Flag("images", str, "The images that a training set links to. They also give the sizes.", "DIR"),
    Flag("threshold", str, "Leave out lower scores. auto is the team's operating threshold.", "T|auto"),
    _PRECISION,
    _DOUBTS,
    switch("allow_missing", "Fuse even if some members' files are not given."),
    switch("needs", "For a cascade: write the ids of the images that go on."),
)
def fuse(team: str, inputs: list[str], threshold: str | None, as_json: bool, **options: Any) -> None:
    """Fuse new predictions with a team. Needs no pool and no truth."""
    from .. import fuse_files
    from ..importing.model_names import named_paths

    with on_stderr() as shown:
        result = fuse_files(
            team, named_paths(inputs), threshold=_parsed(threshold), progress=shown, **options
        )
    print_result(result, as_json, lambda out, done: say(out, done.summary()))


@with_flags(
    Argument("source", str, "An image, a folder of images or a video.", "SOURCE", default=REQUIRED),
    _TEAM,
    Flag("out", str, "A .json, .jsonl, .csv, .tsv or .parquet file, or a folder.", "PATH", default=REQUIRED),
    Flag("format", str, f"Write a training set: {_TRAINING_SETS}.", "NAME"),
    Flag("draw", str, "Draw the boxes: an image, a folder or a video.", "PATH"),
    replace(NAMED_MODELS, help="How to run a member. May be repeated."),
    Flag(
        "threshold", str, "Leave out lower scores. auto is the team's own, and 0 keeps every box.", "T|auto"
    ),
    _PRECISION,
    _DOUBTS,
    Flag("step", int, "Take only every Nth frame or image.", "N"),
    DEVICE,
    BATCH_SIZE,
    Flag("exif", str, "apply or ignore EXIF orientation. Default: apply, unless run ignored it."),
    switch("trust_code", "Run the factories and checkpoints that the team file names."),
    threshold="auto",
    step=1,
)
def predict(models: list[str] | None, threshold: str, as_json: bool, **options: Any) -> None:
    """Run a team on an image, a folder or a video. Needs no pool and no truth."""
    from .. import predict_files

    specs = named_specs(models)
    with running_models() as shown, warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: shown.notice(str(message))
        result = predict_files(models=specs, threshold=_parsed(threshold), progress=shown, **options)
    print_result(result, as_json, lambda out, done: say(out, done.summary()))


def _parsed(threshold: str | None) -> float | Literal["auto"] | None:
    if threshold is None:
        return None
    if threshold == "auto":
        return "auto"
    with suppress(ValueError):
        if math.isfinite(value := float(threshold)):
            return value
    raise InputError(f"--threshold is '{threshold}'. Give a number, or auto.")
