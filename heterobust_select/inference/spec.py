"""Which model to run and how, as typed on the command line and as stored in a pool."""

import hashlib
import os
import re
import shlex
from pathlib import Path
from typing import Any, Literal

import msgspec

from ..data.errors import InputError
from ..pool.stored import StoredPool

_SIZE = re.compile(r"([1-9][0-9]{0,4})(?::([1-9][0-9]{0,4}))?")
_FACTORY = re.compile(r"(.+\.py):(\w+)", re.DOTALL)
_LIBRARY = re.compile(r"(hf|torchvision):(.+)", re.DOTALL)
_MOST_LABELS = 100_000
FORMS = "hf:ID, torchvision:NAME or file.py:factory"


class Spec(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """
    Attributes:
        target: A hub id or folder, a torchvision name, or the factory's file. Paths are absolute.
        size: ``SHORTEST`` or ``SHORTEST:LONGEST``.
        class_names: One name per line, by label number; an empty line for a number without a class.
        background: A segmenter's class that is no object. Found by its name if None.
        exif: How its images are turned. Later conditions must turn them the same way.
    """

    kind: Literal["hf", "torchvision", "factory"]
    target: str
    function: str | None = None
    weights: str | None = None
    size: str | None = None
    half: bool = False
    class_names: str | None = None
    background: str | None = None
    min_pixels: int | None = None
    exif: str = "auto"

    def __post_init__(self) -> None:
        _ = self.edges  # Refuses a bad size.

    @property
    def text(self) -> str:
        return f"{self.target}:{self.function}" if self.kind == "factory" else f"{self.kind}:{self.target}"

    @property
    def default_name(self) -> str:
        if self.weights or self.kind == "factory":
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

    def paths(self) -> dict[str, Path]:
        """The files and folders that it needs on this machine, by field."""
        local = self.kind == "factory" or (self.kind == "hf" and os.path.isabs(self.target))
        named = {"target": self.target if local else None, "weights": self.weights}
        paths = {field: Path(text) for field, text in named.items() if text}
        for path in paths.values():
            if not (os.path.isfile(path) or os.path.isdir(path)):
                raise InputError(f"{self.text} needs {path}, which does not exist. Check the path.")
        return paths

    def digest(self) -> str:
        """Of the content of ``paths``."""
        digest = hashlib.sha256()
        for file in (file for path in self.paths().values() for file in files_in(path)):
            try:
                with file.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
            except OSError as error:
                raise InputError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error
        return digest.hexdigest()[:24]

    def stored(self) -> dict[str, Any]:
        """For ``ModelRecord.runner``."""
        return {**msgspec.to_builtins(self), "digest": self.digest()}


def names_text(names: dict[int, str], place: object) -> str:
    """Class names by label number, as ``Spec.class_names`` holds them."""
    if not 0 <= min(names) <= max(names) < _MOST_LABELS:
        raise InputError(f"{place}: label numbers must lie between 0 and {_MOST_LABELS:,}. Mend them.")
    return "\n".join(names.get(label, "").replace("\n", " ") for label in range(max(names) + 1))


def files_in(path: Path) -> list[Path]:
    """The file itself, or a folder's own files. Its subfolders are a trainer's older checkpoints."""
    return sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]


def parse_spec(text: str) -> tuple[str | None, Spec | None]:
    """The name and the spec in ``[NAME=]SPEC``. Text without a spec is a name."""
    name, equals, rest = text.partition("=")
    whole = _FACTORY.fullmatch(text)
    if not equals or _LIBRARY.fullmatch(text) or (whole and os.path.isfile(whole[1])):
        name, equals, rest = "", "", text
    if found := _LIBRARY.fullmatch(rest):
        folder = os.path.expanduser(found[2])
        if found[1] == "torchvision":
            spec = Spec(kind="torchvision", target=found[2])
        else:
            local = os.path.isdir(folder) or folder.startswith(".") or os.path.isabs(folder)
            spec = Spec(kind="hf", target=os.path.abspath(folder) if local else found[2])
    elif found := _FACTORY.fullmatch(rest):
        spec = Spec(kind="factory", target=os.path.abspath(os.path.expanduser(found[1])), function=found[2])
    else:
        return text, None
    return name if equals else None, spec


def stored_spec(pool: StoredPool, name: str) -> Spec | None:
    """How ``run`` ran the model, or None if it was imported. This runs nothing."""
    runner = pool.record(name).runner
    try:
        return None if runner is None else msgspec.convert(runner, Spec)
    except msgspec.ValidationError as error:
        raise InputError(
            f"Pool {pool.path} has a damaged record of how '{name}' is run ({error}). Run it again with: "
            f"select-team run --pool {pool.argument} --replace --model {shlex.quote(name)}=SPEC --images DIR"
        ) from error
