"""The files in a pool's folder: which are the pool's, deleting unlisted ones, and syncing."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ..data.errors import InputError
from ..data.files import TEMPORARY_SUFFIX
from .location import MANIFEST, is_pool
from .manifest import FILE_PATTERN, read_manifest

LOCK = ".lock"


def is_pool_file(name: str) -> bool:
    return name in (LOCK, MANIFEST) or _is_data(name)


def _is_data(name: str) -> bool:
    return bool(re.match(FILE_PATTERN, name)) or (name.startswith(".") and name.endswith(TEMPORARY_SUFFIX))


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
