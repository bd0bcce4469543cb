"""Writing files: whole or absent, and compressed if their name says so."""

import bz2
import gzip
import lzma
import os
import re
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from ..data.errors import InputError
from .paths import PathLike, suffix

TEMPORARY_SUFFIX = ".partial"
_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": partial(gzip.GzipFile, "", "wb", 6, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb"),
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


def submission_name(name: str) -> str:
    """A class name for a competition's scorer. One such as ``-1`` or ``+ve`` can call nothing, and stays."""
    return name if re.fullmatch(r"[+-][\w .]*", name) else spreadsheet_text(name)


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


@contextmanager
def compressing(path: PathLike) -> Iterator[BinaryIO]:
    """``replacing``, through the compression that the name asks for, if any."""
    check_compression(path)
    compressor = _COMPRESSORS.get(Path(path).suffix.lower(), nullcontext)
    with replacing(Path(path)) as file, compressor(file) as stream:
        yield stream


def write_bytes(path: PathLike, content: bytes) -> None:
    with compressing(path) as stream:
        stream.write(content)


def prepare_folder(folder: Path) -> Path:
    """Find out before a long search, not after it, that its results could not be written."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise cannot_write(folder, error) from error
    return folder
