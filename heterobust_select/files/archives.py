"""An input as a list of files, be it one file, a folder or an archive. Nothing is unpacked to disk."""

import bz2
import gzip
import io
import lzma
import os
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

from ..data.errors import InputError
from ..data.limits import INPUT_BYTES
from .paths import COMPRESSED, PathLike, is_visible, matching_paths, on_disk, suffix, walk
from .text import decode_text

Opener = Callable[[], IO[bytes]]

_PACKERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
#: What the standard library's decompressors and archive readers raise on damaged input.
_DAMAGE = (
    *(OSError, EOFError, ValueError, OverflowError, IndexError, RuntimeError, struct.error),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError),
)
_CHUNK = 2**20
#: A longer stream is first read to its end without being kept, so that one past the limit costs no memory.
_HELD_UNMEASURED = 2**28


@dataclass(frozen=True, order=True)
class File:
    """One file's content. ``name`` is its path inside the input, and ``location`` names it in a message."""

    name: str
    location: str
    content: bytes

    @cached_property
    def text(self) -> str:
        return decode_text(self.content, self.location)


def stem(name: str) -> str:
    return os.path.splitext(COMPRESSED.sub("", name.rpartition("/")[2]))[0]


@contextmanager
def _refusing_damage(location: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {location}: {error.strerror}. Check the path.") from error
        raise InputError(f"{location} is damaged or cut short ({error}). Copy or export it again.") from error


@contextmanager
def _unpacked(opener: Opener) -> Iterator[IO[bytes]]:
    with opener() as stream:
        head = stream.read(6)
        stream.seek(0)
        unpack = next((how for magic, how in _PACKERS.items() if head.startswith(magic)), None)
        yield unpack(stream) if unpack else stream


def _content(opener: Opener, spent: int, location: str) -> bytes:
    limit = INPUT_BYTES.value
    with _unpacked(opener) as stream:
        held, size = io.BytesIO(), 0
        while chunk := stream.read(min(_CHUNK, limit + 1)):
            size += len(chunk)
            if spent + size > limit:
                INPUT_BYTES.check(spent + size, location)
            if size <= _HELD_UNMEASURED:
                held.write(chunk)
        if size <= _HELD_UNMEASURED:
            return held.getvalue()
        stream.seek(0)
        return stream.read(size)


class _Bounded:
    """Keeps tarfile, which believes every size in a header, within the limit."""

    def __init__(self, stream: IO[bytes], location: str) -> None:
        self._stream, self._location, self.tell = stream, location, stream.tell

    def read(self, size: int) -> bytes:
        INPUT_BYTES.check(self.tell() + size, self._location)
        return self._stream.read(max(size, 0))

    def seek(self, position: int) -> int:
        INPUT_BYTES.check(position, self._location)
        return self._stream.seek(position)

    def seekable(self) -> bool:
        return True


class Source:
    """The files of one input. ``single`` says that the user named one file, not a folder or an archive."""

    def __init__(self, location: str, openers: dict[str, Opener], single: bool = False) -> None:
        self.location, self._openers, self.single = location, openers, single
        self.names = sorted(openers)
        self._suffixes = {name: suffix(name) for name in self.names}

    def ending(self, *suffixes: str) -> list[str]:
        return [name for name, ending in self._suffixes.items() if ending in suffixes]

    def location_of(self, name: str) -> str:
        return self.location if self.single else f"{self.location.rstrip('/')}/{name}"

    def read(self, names: Iterable[str], together: bool = True) -> Iterator[File]:
        """The files in stored order. The size limit is on their sum, or on each if not ``together``."""
        wanted, spent = set(names), 0
        for name in (name for name in self._openers if name in wanted):
            with _refusing_damage(self.location_of(name)):
                content = _content(self._openers[name], spent, self.location)
            spent += len(content) if together else 0
            yield File(name, self.location_of(name), content)

    def one(self, name: str) -> File:
        return next(self.read([name]))


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _folder_members(path: Path) -> dict[str, Opener]:
    depth = len(path.parts)
    return {"/".join(file.parts[depth:]): partial(_open, file) for file in walk(path) if file.is_file()}


def _archive_members(opener: Opener, location: str, stack: ExitStack) -> dict[str, Opener] | None:
    """The files of a zip or tar, or None if it is neither."""
    stream = stack.enter_context(_unpacked(opener))
    head = stream.read(512)
    stream.seek(0)
    members: list[tuple[str, Any]]
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        zipped = stack.enter_context(zipfile.ZipFile(stream))
        members = [(i.filename, partial(zipped.open, i)) for i in zipped.infolist() if i.filename[-1:] != "/"]
    elif head[257:262] == b"ustar":
        bounded: Any = _Bounded(stream, location)
        tar = stack.enter_context(tarfile.open(fileobj=bounded, mode="r:"))  # noqa: SIM115
        members = [(info.name, partial(tar.extractfile, info)) for info in tar if info.isfile()]
        # tarfile takes a missing or damaged header for the end of the archive.
        bounded.seek(tar.offset)
        if bounded.read(512) != bytes(512):
            raise EOFError("the archive has no end mark")
        while stream.read(_CHUNK):  # a compressed stream is checked at its end
            INPUT_BYTES.check(stream.tell(), location)
    else:
        return None
    named = ((name.replace("\\", "/").removeprefix("./"), how) for name, how in members)
    return {name: how for name, how in named if is_visible(name)}


def exists(path: PathLike) -> bool:
    return bool(os.fspath(path)) and on_disk(Path(os.path.expanduser(path))) is not None


@contextmanager
def open_source(path: PathLike) -> Iterator[Source]:
    """Open a file, a folder, a pattern, an archive, or a place inside one: ``annotations.zip/val.json``."""
    location, whole = os.fspath(path), Path(os.path.expanduser(path))
    holder = on_disk(whole) if location else None
    missing = InputError(f"Cannot read '{location}': there is no such file or folder. Check the path.")
    if files := [Path(match).absolute() for match in matching_paths(path) if os.path.isfile(match)]:
        top = os.path.commonpath([file.parent for file in files])
        yield Source(location, {file.relative_to(top).as_posix(): partial(_open, file) for file in files})
        return
    if holder is None:
        raise missing
    members: dict[str, Opener] | None
    with ExitStack() as stack:
        with _refusing_damage(location):
            opener: Opener = partial(_open, holder)
            if holder.is_dir():
                members = _folder_members(holder)
            else:
                if not holder.is_file():  # a pipe can be read only once
                    with opener() as pipe:
                        held = io.BytesIO()
                        while chunk := pipe.read(_CHUNK):
                            INPUT_BYTES.check(held.tell() + held.write(chunk), location)
                    opener = partial(io.BytesIO, held.getvalue())
                members = None if suffix(holder) == ".npz" else _archive_members(opener, location, stack)
        inner = whole.relative_to(holder).as_posix()
        if members is None:
            if inner != ".":
                raise missing
            yield Source(location, {holder.name: opener}, single=True)
        elif inner == ".":
            yield Source(location, members)
        elif inner in members:
            yield Source(location, {whole.name: members[inner]}, single=True)
        elif below := {n[len(inner) + 1 :]: how for n, how in members.items() if n.startswith(inner + "/")}:
            yield Source(location, below)
        else:
            raise missing


def unzipped(file: File) -> Iterator[File]:
    """The files of a zip that is already in memory, such as an ``.npz``."""
    with ExitStack() as stack:
        with _refusing_damage(file.location):
            members = _archive_members(partial(io.BytesIO, file.content), file.location, stack)
        if not members:
            raise InputError(f"{file.location} is not a zip of arrays, or is empty. Export it again.")
        yield from Source(file.location, members).read(members, together=False)


def read_file(path: PathLike) -> File:
    """The one file that ``path`` names or holds."""
    with open_source(path) as source:
        if len(source.names) != 1:
            raise InputError(f"{source.location} holds {len(source.names):,} files. Name one of them.")
        return source.one(source.names[0])
