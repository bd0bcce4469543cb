"""The options that ``run``, ``attack`` and ``vulnerability`` share."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from ..data.errors import InputError
from ..data.progress import Progress
from .console import progress, split_names

ImagesOption = Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds the truth's images.")]
DeviceOption = Annotated[
    str | None, typer.Option(help="cpu, cuda, cuda:1 or mps. Default: CUDA, else MPS, else the CPU.")
]
BatchOption = Annotated[
    int | None,
    typer.Option(min=1, help="Images at a time, halved when memory runs out. Default: 1 on a CPU, else 8."),
]
ExifOption = Annotated[
    str | None,
    typer.Option(help="apply or ignore EXIF orientation. Default: auto, which follows the truth's sizes."),
]
TrustOption = Annotated[
    bool, typer.Option("--trust-code", help="Run the factories and checkpoints that the pool names.")
]
NamedOption = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="NAME=SPEC", help="How to run a model of the pool. May be repeated."),
]
SampleOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Use a seeded sample of N images.")
]
SaveImagesOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write the changed images there, as PNG files.")
]
ReplaceOption = Annotated[
    bool, typer.Option("--replace", help="Overwrite detections and saved images of the same name.")
]


def named_specs(typed: Sequence[str] | None) -> dict[str, str]:
    """The specs in ``--model NAME=SPEC`` options, by name."""
    from ..inference.spec import FORMS, split_name

    specs = {}
    for text in typed or ():
        name, spec = split_name(text)
        if name is None or spec is None:
            raise InputError(f"--model is '{text}'. Write NAME=SPEC, where SPEC is {FORMS}.")
        specs[name] = spec
    return specs


def model_names(pool: str, typed: Sequence[str] | None) -> list[str]:
    """The names in comma-separated options. A missing pool is left for the library to report."""
    from ..pool.location import existing_folder
    from ..pool.stored import StoredPool

    return split_names(typed, StoredPool.open(pool).models if existing_folder(pool) else ())


@contextmanager
def running_models() -> Iterator[Progress]:
    """``progress``, with whatever a model prints kept out of the JSON on stdout."""
    with progress() as shown, redirect_stdout(sys.stderr):
        yield shown
