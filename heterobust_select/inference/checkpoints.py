"""Finished pieces of a long job, kept on disk so that it resumes after a kill."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from ..data.files import write_file
from ..pool.location import PoolName, folder_to_write, is_pool, user_folder
from .decoding import ImageFile

FOLDER = ".unfinished"


def key_of(*parts: object) -> str:
    """A hash of ``parts``, each of which must have the same repr in every process."""
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:32]


def fingerprint(file: ImageFile) -> tuple[object, ...]:
    """Values that stay the same for as long as the image decodes to the same pixels."""
    try:
        status = os.stat(file.path)
    except OSError:
        return (file.id,)
    return file.id, os.path.abspath(file.path), file.size, file.upright, status.st_size, status.st_mtime_ns


class Checkpoints:
    """One job's folder. A piece's key covers all that it depends on, so an outdated one is never read."""

    def __init__(self, pool: PoolName, *job: str) -> None:
        target = folder_to_write(pool)
        # A pool that does not exist yet must not get a folder before it is whole.
        self.in_pool = is_pool(target)
        self._folder = (target if self.in_pool else user_folder()) / FOLDER / key_of(job)

    def path(self, key: str) -> Path:
        return self._folder / key

    def get(self, key: str) -> bytes | None:
        with suppress(OSError):
            return self.path(key).read_bytes()
        return None

    def put(self, key: str, content: bytes) -> None:
        write_file(self.path(key), content)

    def delete(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        with suppress(OSError):
            self._folder.parent.rmdir()
