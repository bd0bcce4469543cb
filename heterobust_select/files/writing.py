"""Writing files: whole or absent, never over an input, and compressed if their name says so."""

import bz2
import gzip
import lzma
import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ..data.errors import InputError
from .paths import PathLike, suffix

TEMPORARY_SUFFIX = ".partial"
_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=6, mtime=0),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
}
_ARCHIVES = (".7z", ".br", ".gzip", ".lz4", ".lzma", ".rar", ".tar", ".tgz", ".zip", ".zst", ".zstd")


def cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place."
    )


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write to, which takes the place of ``path`` once the block ends without an error."""
    path = Path(path)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
            with path.open("wb") as stream:
                yield stream
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}")
        try:
            with temporary.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


def write_file(path: Path, content: bytes | str) -> None:
    with replacing(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def write_files(contents: Mapping[Path, bytes | str]) -> None:
    """Files that belong together: none takes its place until all are on the disk."""
    with ExitStack() as pending:
        for path, content in contents.items():
            stream = pending.enter_context(replacing(path))
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            if path.is_file() or not path.exists():
                os.fsync(stream.fileno())


def spreadsheet_text(text: str) -> str:
    """``text`` for a CSV cell. A leading apostrophe keeps a spreadsheet from running it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r") else text


def spreadsheet_row(row: Iterable[object]) -> list[object]:
    return [spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row]


def check_compression(path: PathLike) -> None:
    """Refuse a name that promises a compression or an archive which is not written."""
    name = Path(path).name.lower()
    if suffix(name) in _ARCHIVES or Path(name).stem.endswith(tuple(_COMPRESSORS)):
        raise InputError(
            f"Cannot write {os.fspath(path)}: that kind of archive or compression is not offered. "
            f"For a compressed file, add one of {', '.join(_COMPRESSORS)} to its name."
        )


def write_bytes(path: PathLike, content: bytes) -> None:
    check_compression(path)
    compress = _COMPRESSORS.get(Path(path).suffix.lower())
    write_file(Path(path), compress(content) if compress else content)


def prepare_folder(folder: Path) -> Path:
    """Find out before a long search, not after it, that its results could not be written."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise cannot_write(folder, error) from error
    return folder


def refuse_overwriting(targets: Iterable[PathLike], inputs: Iterable[object]) -> None:
    """Refuse to write to a file that is one of the ``inputs``, under any name. Only paths count there."""

    def identity(path: PathLike) -> tuple[int, int]:
        status = os.stat(path)
        return status.st_dev, status.st_ino

    if existing := {identity(path): path for path in targets if os.path.isfile(path)}:
        for path in inputs:
            if isinstance(path, str | os.PathLike) and os.path.isfile(path) and identity(path) in existing:
                raise InputError(
                    f"{os.fspath(existing[identity(path)])} is one of the inputs, and would be overwritten. "
                    "Choose another file."
                )


class GrowingFile:
    """A file that is written over a long time. An earlier one of its name stays until the new one is whole.

    Attributes:
        growing: Where it is written: ``path`` itself, or beside the earlier file as ``boxes.partial.json``.
    """

    def __init__(self, path: Path) -> None:
        prepare_folder(path.parent)
        self.path = path
        ending = "".join(path.suffixes[-2:] if path.suffix.lower() in _COMPRESSORS else path.suffixes[-1:])
        stem = path.name.removesuffix(ending)
        self.growing = path.with_name(f"{stem}.partial{ending}") if os.path.isfile(path) else path
        self.targets = [self.path, self.growing]

    @contextmanager
    def writing(self) -> Iterator[Path]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            yield self.growing
            if self.growing != self.path:
                os.replace(self.growing, self.path)
        except OSError as error:
            raise cannot_write(self.growing, error) from error
