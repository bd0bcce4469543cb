"""The files in a pool's folder: which are the pool's, locking, deleting unlisted ones, and syncing."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock

from ..data.errors import InputError
from ..files.writing import TEMPORARY_SUFFIX
from .location import MANIFEST, is_pool
from .manifest import FILE_PATTERN, read_manifest

LOCK = ".lock"


def is_pool_file(name: str) -> bool:
    return name in (LOCK, MANIFEST) or _is_data(name)


def _is_data(name: str) -> bool:
    return bool(re.match(FILE_PATTERN, name)) or (name.startswith(".") and name.endswith(TEMPORARY_SUFFIX))


def _acquire(folder: Path, attempts: int = 10) -> AcquireReturnProxy:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / LOCK).acquire()
    except FileNotFoundError:  # The writer before this one was refused, and took the new folder away.
        if attempts == 1:
            raise
        return _acquire(folder, attempts - 1)


@contextmanager
def locked(folder: Path, remedy: str = "Free some space or choose another place.") -> Iterator[None]:
    """Create a folder if need be, and hold its lock. If nothing is put there, no trace of this stays."""
    created = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    try:
        try:
            lock = _acquire(folder)
        except OSError as error:
            raise InputError(f"Cannot write {folder}: {error.strerror or error}. {remedy}") from error
        with lock:
            try:
                yield
            finally:
                # Only its holder may delete a lock file. Whoever waits for it then makes a new one.
                with suppress(OSError):
                    if os.listdir(folder) == [LOCK]:
                        (folder / LOCK).unlink()
    finally:
        for path in created:
            with suppress(OSError):  # It is not empty.
                path.rmdir()


def sweep(folder: Path, spared: set[str]) -> None:
    """Delete the data files that the manifest on disk does not list."""
    with suppress(OSError, InputError):
        keep = spared | (read_manifest(folder).files() if is_pool(folder) else set())
        for name in filter(_is_data, set(os.listdir(folder)) - keep):
            (folder / name).unlink()


def sync(folder: Path) -> None:
    """Make renames in the folder survive a power cut, where the system can."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
