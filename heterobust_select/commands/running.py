"""The commands that run a pool's models on images: ``run``, ``attack`` and ``vulnerability``."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..data.errors import InputError
from ..data.options import (
    AP_METRICS,
    ATTACK_EPSILON,
    ATTACK_STEP_SIZE,
    ATTACK_STEPS,
    ATTACK_TARGET,
    DEFAULT_SEED,
)
from ..data.progress import Progress
from ..report.progress import on_stderr
from ..report.text import console, paragraph, say, table
from .flags import POOL, REQUIRED, SHAPE, Flag, print_json, split_names, switch, with_flags

DEVICE = Flag("device", str, "cpu, cuda, cuda:1 or mps. Default: CUDA, else MPS, else the CPU.")
BATCH_SIZE = Flag(
    "batch_size", int, "Images at a time, halved when memory runs out. Default: 1 on a CPU, else 8.", least=1
)
NAMED_MODELS = Flag(
    "models", list[str], "How to run a model of the pool. May be repeated.", "NAME=SPEC", spelling="--model"
)
_IMAGES = Flag("images", Path, "The folder that holds the truth's images.", "DIR", default=REQUIRED)
_EXIF = Flag("exif", str, "apply or ignore EXIF orientation. Default: auto, which follows the truth's sizes.")
_SAMPLE = Flag("limit", int, "Use a seeded sample of N images.", "N", least=1)
_SAVE_IMAGES = Flag("save_images", Path, "Write the changed images there, as PNG files.", "DIR")
_SEED = Flag("seed", int, "Seeds every random choice.", default=DEFAULT_SEED, least=0, most=2**32 - 1)
_TRUST_CODE = switch("trust_code", "Run the factories and checkpoints that the pool names.")
_REPLACE = switch("replace", "Overwrite detections and saved images of the same name.")

_AN_AP_METRIC = f"An AP metric: {', '.join(AP_METRICS[:-1])} or {AP_METRICS[-1]}."
_ONLY_PRINTED = "It changes only what is printed. Default: the truth's own kind."
_SPECS = (
    "ultralytics:FILE, hf:ID, torchvision:NAME or file.py:factory. A name alone runs a model of the pool "
    "again. May be repeated."
)
_VIEWS = (
    "Also run these views, each as a model such as NAME-tiles2: auto, or any of flip, turn, zoom:0.75, "
    "tiles:2 (a grid) and tiles:640 (pixels). Combine them as in flip+zoom:0.75."
)
_CORRUPTIONS = "noise:8 (levels of 255), blur:2 (pixels), low-light:4 (stops) or jpeg:20 (quality)."
_EPSILON = f"The largest change of a value, of 255. Several: 4,8,16. Default: {ATTACK_EPSILON}."


@with_flags(
    POOL,
    replace(NAMED_MODELS, help=_SPECS, metavar="[NAME=]SPEC", default=REQUIRED),
    Flag("images", Path, "The images: a folder or a data.yaml. Default: --truth, if it has images.", "DIR"),
    Flag("truth", Path, "Start the pool with this truth, or replace its own."),
    SHAPE,
    Flag("weights", Path, "Your own weights for it.", "FILE"),
    Flag("class_names", Path, "The name of each label number, one to a line.", "FILE"),
    Flag("size", str, "The edges that images are resized to.", "SHORTEST[:LONGEST]"),
    Flag("background", str, "A segmenter's background class, or none."),
    Flag("min_pixels", int, "A segmenter's smallest object, in map pixels. Default: 200.", least=1),
    Flag("views", list[str], _VIEWS, "VIEW,VIEW"),
    switch("flip", "The same as --views flip."),
    DEVICE,
    Flag("half", bool, "Compute in 16 bits."),
    BATCH_SIZE,
    replace(_SAMPLE, help="Only the first N images."),
    _EXIF,
    Flag("corrupt", str, _CORRUPTIONS, "KIND:LEVEL"),
    Flag("condition", str, "The condition to store it under. Default: clean, or like noise-8."),
    _SAVE_IMAGES,
    _SEED,
    "scheduler",
    _TRUST_CODE,
    _REPLACE,
    Flag("metric", str, f"{_AN_AP_METRIC} For classifiers, accuracy. {_ONLY_PRINTED}"),
)
def run(as_json: bool, **options: Any) -> None:
    """Run models on images, into a pool."""
    from .. import run_models

    with running_models() as shown:
        results = run_models(progress=shown, **options)
    first = results[0]
    if as_json:
        fields = ("name", "detections", "images", "value", "map", "cost")
        rows = [{field: getattr(result, field) for field in fields} for result in results]
        print_json({"condition": first.condition, "models": rows})
        return
    out = console()
    out.print(table(first.table()[0], [row for result in results for row in result.table()[1]]))
    say(out, f"Stored in {first.path} under condition '{first.condition}'.")


@with_flags(
    POOL,
    Flag("victim", str, "The model whose gradients are used.", "NAME", default=REQUIRED),
    _IMAGES,
    Flag("kind", str, "vanishing or mislabeling.", default=REQUIRED),
    Flag("epsilon", list[str], _EPSILON, "E"),
    Flag("steps", int, "Gradient steps per image.", default=ATTACK_STEPS, least=1),
    Flag("step_size", float, "The size of a step, of 255.", default=ATTACK_STEP_SIZE),
    Flag("target", str, "Mislabel as the least-likely or the runner-up class.", default=ATTACK_TARGET),
    _SAMPLE,
    _SAVE_IMAGES,
    NAMED_MODELS,
    Flag("exclude", list[str], "Do not run this model.", "NAME"),
    _TRUST_CODE,
    DEVICE,
    BATCH_SIZE,
    _EXIF,
    _SEED,
    _REPLACE,
    Flag("metric", str, f"{_AN_AP_METRIC} {_ONLY_PRINTED}"),
)
def attack(pool: str, as_json: bool, **options: Any) -> None:
    """Attack one model, and test the others on those images."""
    from .. import attack_model

    options["epsilon"] = [_level(text) for text in split_names(options["epsilon"])] or ATTACK_EPSILON
    options["models"] = named_specs(options["models"])
    options["exclude"] = _split_models(pool, options["exclude"])
    with running_models() as shown:
        result = attack_model(pool, progress=shown, **options)
    if as_json:
        print_json(asdict(result.conditions[0]) | asdict(result))
        return
    out = console()
    for attacked in result.conditions:
        say(out, f"Condition '{attacked.condition}'", "bold")
        out.print(table(*attacked.table()))
    paragraph(out, result.caveat)


@with_flags(
    POOL,
    Flag("team", list[str], "The members. Each needs a loss.", "A,B", default=REQUIRED),
    _IMAGES,
    _SAMPLE,
    NAMED_MODELS,
    _TRUST_CODE,
    DEVICE,
    _EXIF,
    _SEED,
)
def vulnerability(
    pool: str, team: list[str], models: list[str] | None, as_json: bool, **options: Any
) -> None:
    """Measure how alike the members' gradients are. The more alike, the further one attack moves them all."""
    from .. import measure_vulnerability

    members = _split_models(pool, team)
    with running_models() as shown:
        result = measure_vulnerability(pool, members, models=named_specs(models), progress=shown, **options)
    if as_json:
        print_json(asdict(result))
        return
    out = console()
    heading, *figures = result.summary()
    out.print(table(*result.table()))
    say(out, heading, "bold")
    for line in figures:
        say(out, f"  {line}")
    paragraph(out, "The theorem assumes that the members' gradient norms are equal.")


@contextmanager
def running_models() -> Iterator[Progress]:
    """Progress on stderr, with whatever a model prints kept out of the JSON on stdout."""
    with on_stderr() as shown, redirect_stdout(sys.stderr):
        yield shown


def named_specs(typed: Sequence[str] | None) -> dict[str, str]:
    """The specs in ``--model NAME=SPEC`` options, by name."""
    from ..inference.spec import SPEC_FORMS, split_name

    specs = {}
    for text in typed or ():
        name, spec = split_name(text)
        if name is None or spec is None:
            raise InputError(f"--model is '{text}'. Write NAME=SPEC, where SPEC is {SPEC_FORMS}.")
        specs[name] = spec
    return specs


def _split_models(pool: str, typed: Sequence[str] | None) -> list[str]:
    """The names in comma-separated options. A missing pool is left for the library to report."""
    from ..pool.location import existing_folder
    from ..pool.stored import StoredPool

    return split_names(typed, StoredPool.open(pool).models if existing_folder(pool) else ())


def _level(text: str) -> int:
    whole = re.fullmatch(r"(\d{1,9})(\.0)?(/255)?", text)
    if not whole:
        raise InputError(f"--epsilon is '{text}'. Give whole 8-bit levels, such as 8 for 8/255.")
    return int(whole[1])
