"""Which model to run and how, as a user types it and as a pool or a team file stores it.

Pools and team files get passed around, so code that they name runs only if the user asks for it.
"""

import hashlib
import os
import re
import shlex
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from ..data.errors import InputError
from ..data.options import BOXES, Shape
from ..data.views import FLIP, PLAIN, View

_SIZE = re.compile(r"([1-9][0-9]{0,4})(?::([1-9][0-9]{0,4}))?")
_FACTORY = re.compile(r"(.+\.py):(\w+)", re.DOTALL)
_LIBRARY = re.compile(r"(hf|torchvision|ultralytics):(.+)", re.DOTALL)
#: A spec holds one line for each label number up to the highest.
_MOST_LABELS = 100_000
SPEC_FORMS = "ultralytics:FILE, hf:ID, torchvision:NAME or file.py:factory"
#: The exports that hold only a graph and its weights. Checkpoints are pickles, and engines can hold plugins.
_WITHOUT_CODE = (".onnx", ".tflite")


class Spec(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A model, and the options that it is run with.

    Attributes:
        target: A hub id or folder, a torchvision name, or a file. Paths are absolute.
        size: ``SHORTEST`` or ``SHORTEST:LONGEST``.
        class_names: One name per line, by label number; an empty line for a number without a class.
        background: A segmenter's class that is no object. Found by its name if None.
        exif: How its images are turned. Later conditions must turn them the same way.
        flip, view: How it is shown each image. A flip alone is ``flip``, which every release reads.
        shape: What a detector gives: that of its pool or its team.
    """

    kind: Literal["hf", "torchvision", "ultralytics", "factory"]
    target: str
    function: str | None = None
    weights: str | None = None
    size: str | None = None
    half: bool = False
    class_names: str | None = None
    background: str | None = None
    min_pixels: int | None = None
    exif: str = "auto"
    flip: bool = False
    view: str | None = None
    shape: Shape = BOXES

    def __post_init__(self) -> None:
        _ = self.edges, self.seen_through  # Refuses a bad size or view.

    @property
    def seen_through(self) -> View:
        return View.parse(self.view or (FLIP if self.flip else None))

    def through(self, view: View) -> "Spec":
        is_flip = view.text == FLIP
        return replace(self, flip=is_flip, view=None if is_flip or view == PLAIN else view.text)

    @property
    def plain(self) -> "Spec":
        """What is loaded, for all its views."""
        return self.through(PLAIN)

    @property
    def text(self) -> str:
        return f"{self.target}:{self.function}" if self.kind == "factory" else f"{self.kind}:{self.target}"

    @property
    def default_name(self) -> str:
        if self.weights or self.kind in ("factory", "ultralytics"):
            return Path(self.weights or self.target).stem
        return Path(self.target).name

    @property
    def names(self) -> list[str] | None:
        return self.class_names.split("\n") if self.class_names else None

    @property
    def edges(self) -> tuple[int, int | None] | None:
        if self.size is None:
            return None
        found = _SIZE.fullmatch(self.size)
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise InputError(f"--size is '{self.size}'. Give the shortest edge, or both as in 480:800.")
        return int(found[1]), int(found[2]) if found[2] else None

    @property
    def runs_code(self) -> bool:
        """Whether loading it can execute what its files say."""
        if self.kind == "ultralytics":
            return not (self.target.lower().endswith(_WITHOUT_CODE) and os.path.isfile(self.target))
        return self.kind == "factory"

    def check_class_count(self, classes: int, alternative: str = "") -> None:
        """Refuse ``names`` that are not as many as the model's classes."""
        if self.names and len(self.names) != classes:
            raise InputError(
                f"--class-names lists {len(self.names)} classes, but {self.text} has {classes}. "
                f"Give one line per label number{alternative}."
            )

    def named_again(self, named: "Spec") -> "Spec":
        """The spec that the user ``named`` in place of this stored one, with the options that still apply."""
        if (self.kind, self.function) == (named.kind, named.function):
            return replace(self, target=named.target)
        return replace(named, shape=self.shape).through(self.seen_through)

    def local(self) -> dict[str, str]:
        """The files and folders that it needs on this machine, by field."""
        is_folder = self.kind == "hf" and (os.path.isabs(self.target) or self.target.startswith(("~", ".")))
        has_files = is_folder or self.kind in ("factory", "ultralytics")
        named = {"target": self.target if has_files else None, "weights": self.weights}
        return {field: text for field, text in named.items() if text}

    def paths(self) -> dict[str, Path]:
        """``local``, once all of it is found to exist."""
        paths = {field: Path(text) for field, text in self.local().items()}
        for path in paths.values():
            if not (os.path.isfile(path) or os.path.isdir(path)):
                raise InputError(f"{self.text} needs {path}, which does not exist. Check the path.")
        return paths

    def files(self) -> list[Path]:
        """Those that it is loaded from."""
        return [file for path in self.paths().values() for file in files_in(path)]

    def digest(self) -> str:
        """A hash of the content of ``files``."""
        digest = hashlib.sha256()
        for file in self.files():
            try:
                with file.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
            except OSError as error:
                raise InputError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error
        return digest.hexdigest()[:24]

    def stored(self) -> dict[str, str | int | float | bool | None]:
        """The spec and its digest, as ``ModelRecord.runner`` holds them."""
        return {**msgspec.to_builtins(self), "digest": self.digest()}


def names_text(names: dict[int, str]) -> str:
    """Class names by label number, as ``Spec.class_names`` holds them."""
    if min(names) < 0 or max(names) >= _MOST_LABELS:
        raise InputError(f"--class-names: label numbers must lie between 0 and {_MOST_LABELS:,}. Mend them.")
    return "\n".join(names.get(label, "").replace("\n", " ") for label in range(max(names) + 1))


def files_in(path: Path) -> list[Path]:
    """The file itself, or a folder's own files. Subfolders hold a trainer's older checkpoints."""
    return sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]


def split_name(text: str) -> tuple[str | None, str | None]:
    """The name and the spec in ``[NAME=]SPEC``, either of which may hold an equals sign.

    Text without a spec is a name.
    """
    name, equals, rest = text.partition("=")
    factory = _FACTORY.fullmatch(text)
    if _LIBRARY.fullmatch(text) or (factory and (not equals or os.path.isfile(factory[1]))):
        return None, text
    return (name, rest) if _LIBRARY.fullmatch(rest) or _FACTORY.fullmatch(rest) else (text, None)


def parse_spec(text: str) -> Spec:
    if found := _LIBRARY.fullmatch(text):
        if found[1] == "ultralytics":
            return Spec(kind="ultralytics", target=os.path.abspath(os.path.expanduser(found[2])))
        if found[1] == "torchvision":
            return Spec(kind="torchvision", target=found[2])
        folder = os.path.expanduser(found[2])
        local = os.path.isdir(folder) or folder.startswith(".") or os.path.isabs(folder)
        return Spec(kind="hf", target=os.path.abspath(folder) if local else found[2])
    if found := _FACTORY.fullmatch(text):
        return Spec(kind="factory", target=os.path.abspath(os.path.expanduser(found[1])), function=found[2])
    raise InputError(f"'{text}' does not say how to run a model. Give {SPEC_FORMS}.")


def refuse_untrusted(name: str, stored: Spec, hint: str = "") -> None:
    if stored.runs_code:
        weights = f" with the weights {stored.weights}" if stored.weights else ""
        action = "execute" if stored.kind == "factory" else "execute any code that is in"
        raise InputError(
            f"Running '{name}' would {action} {stored.text}{weights}. If you trust that, pass --trust-code, "
            f"or name it: --model {shlex.quote(f'{name}={stored.text}')}{hint}"
        )
