"""The entry point."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from pkgutil import resolve_name

import typer

from ..data.errors import InputError
from ..data.version import __version__
from ..kernels import before_large_jobs

#: Each command's module and function. A command imports the library only when it is run.
COMMANDS = {
    "search": "choosing:search",
    "import": "pools:import_",
    "download": "pools:download",
    "info": "pools:info",
    "remove": "pools:remove",
    "score": "choosing:score",
    "diversity": "choosing:diversity",
    "prune": "choosing:prune",
    "fuse": "deploying:fuse",
    "run": "running:run",
    "predict": "deploying:predict",
    "attack": "running:attack",
    "vulnerability": "running:vulnerability",
}

_NEW_OBJECTS_PER_COLLECTION = 200_000
_M_ARENA_MAX = -8  # from malloc.h

_HELP = """Pick the few detectors or classifiers worth running together, measure the gain, and run them.

The default command is `search`, and its name may be left out:

    select-team --pool coco --max-size 4

`select-team search --help` lists its options. `select-team --version` prints the version."""


def build_app(names: Sequence[str] = tuple(COMMANDS)) -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help=_HELP)(lambda: None)
    for name in names:
        app.command(name)(resolve_name(f"{__package__}.{COMMANDS[name]}"))
    return app


def _collect_garbage_rarely() -> None:
    """Imports make a million objects that live to the end. By default Python searches them for garbage again
    and again, and once more at exit, which takes a fifth of a short run."""
    gc.set_threshold(_NEW_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)


def _keep_one_heap() -> None:
    """Otherwise glibc keeps what a thread has freed for that thread alone, which in a large search adds up to
    gigabytes. It cannot be undone, so the library leaves it to its host."""
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def main(argv: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    if argv is None:
        _collect_garbage_rarely()
        before_large_jobs.append(_keep_one_heap)
        # Aerial images are that large. Pillow still refuses those of twice its limit.
        warnings.filterwarnings("ignore", r"Image size \(\d+ pixels\) exceeds limit")
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    if arguments[0] == "--version":
        print(f"select-team {__version__}")
        sys.exit(0)
    # A typer callback would swallow the search's flags, so it is a command whose name is inserted.
    if arguments[0].startswith("-") and arguments[0] not in ("--help", "-h"):
        arguments.insert(0, "search")
    app = build_app(arguments[:1]) if arguments[0] in COMMANDS else build_app()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="select-team", help_option_names=["--help", "-h"])
    except InputError as error:
        from ..report.text import console, say

        say(console(stderr=True), f"Error: {error.command_line_message}", "red")
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
