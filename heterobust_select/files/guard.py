"""The one guard on output: no job writes over a file that it reads."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..data.errors import InputError
from ..data.names import image_suffix
from .paths import PathLike, matching_paths, on_disk, walk


class Inputs:
    """What a job reads. Ask ``refuse_overwriting`` before the work starts.

    Args:
        given: Files, folders, patterns and places inside archives. Anything else, such as a DataFrame or
            None, is passed over.
        images: One more of those. If it is a folder, only its images are read.
    """

    def __init__(self, *given: object, images: object = None) -> None:
        self._paths = _absolute(given)
        self._images = _absolute([images])

    def refuse_overwriting(self, targets: Iterable[PathLike]) -> None:
        """Refuse a target that is one of the files, under any name or through any link."""
        existing = {identity: path for path in targets if (identity := _identity(path))}
        if not existing:
            return
        for file, given in self._files():
            if (identity := _identity(file)) in existing:
                target = os.fspath(existing[identity])
                raise InputError(
                    f"{target} is one of the inputs{_known_as(target, file, given)}, and would be "
                    "overwritten. Write somewhere else, or move it."
                )

    def _files(self) -> Iterator[tuple[Path, Path]]:
        """Each file, with the input that it belongs to."""
        for given in self._paths:
            yield from ((file, given) for file in _files_of(given))
        for given in self._images:
            is_folder = given.is_dir()
            yield from (
                (file, given) for file in _files_of(given) if image_suffix(file.name) or not is_folder
            )


def _absolute(given: Iterable[object]) -> list[Path]:
    """With patterns expanded. Absolute, since the working folder may change before a result is written."""
    texts = [os.fspath(path) for path in given if isinstance(path, str | os.PathLike)]
    paths = (
        path for text in texts if text for path in matching_paths(text) or {text, os.path.expanduser(text)}
    )
    return [Path(path).absolute() for path in paths]


def _files_of(given: Path) -> Iterable[Path]:
    return walk(given) if os.path.isdir(given) else filter(None, [on_disk(given)])


def _identity(path: PathLike) -> tuple[int, int] | None:
    """None without such a file. ``new/../file`` is ``file``, since writing resolves it so."""
    real = os.path.realpath(path)
    if not os.path.isfile(real):
        return None
    status = os.stat(real)
    return status.st_dev, status.st_ino


def _known_as(target: str, file: Path, given: Path) -> str:
    if Path(target).absolute() != file:
        return f" (the same file as {file})"
    return "" if file == given else f" (part of {given})"
