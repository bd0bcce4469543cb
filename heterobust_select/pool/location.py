"""Where pools live."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

import platformdirs

from ..data.errors import InputError, unknown

MANIFEST = "manifest.json"

PoolName = str | os.PathLike[str]


class TemporaryFolder:
    """A folder that is deleted once nothing refers to this object, or when Python exits."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="heterobust-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def user_folder() -> Path:
    configured = os.environ.get("HETEROBUST_CACHE")
    return Path(configured).expanduser() if configured else platformdirs.user_data_path("heterobust-select")


def bundled_folder() -> Path:
    """Inside an installed wheel, or ``cache/`` in a clone."""
    package = Path(__file__).resolve().parents[1]
    return package / "bundled" if (package / "bundled").is_dir() else package.parent / "cache"


def _is_path(pool: PoolName) -> bool:
    return not isinstance(pool, str) or "/" in pool or os.sep in pool or pool in (".", "..")


def is_pool(folder: Path) -> bool:
    return os.path.isfile(folder / MANIFEST)


def named_pools() -> dict[str, Path]:
    """Every pool that has a name. The user's own hide bundled ones."""
    return {
        manifest.parent.name: manifest.parent
        for folder in (bundled_folder(), user_folder())
        for manifest in sorted(folder.glob(f"*/{MANIFEST}"))
    }


def folder_to_write(pool: PoolName) -> Path:
    if not os.fspath(pool).strip():
        raise InputError("The pool's name is empty. Give a name, or a path with a slash in it.")
    return Path(pool).expanduser() if _is_path(pool) else user_folder() / pool


def existing_folder(pool: PoolName) -> Path | None:
    """The folder that ``pool`` is read from, or None if there is no such pool."""
    folders = [folder_to_write(pool)] + ([] if _is_path(pool) else [bundled_folder() / pool])
    return next(filter(is_pool, folders), None)


def folder_to_read(pool: PoolName) -> Path:
    if folder := existing_folder(pool):
        return folder
    create = "Create one with: select-team import --pool NAME --truth FILE DETECTIONS..."
    if _is_path(pool):
        raise InputError(f"{os.fspath(pool)} is not a pool: it has no {MANIFEST}. {create}")
    if is_pool(Path(pool)):
        raise InputError(f"Unknown pool '{pool}'. For the folder of that name, write --pool ./{pool}")
    raise InputError(f"{unknown('pool', str(pool), named_pools())} {create}")


def refuse_existing_pool(pool: PoolName) -> None:
    if existing_folder(pool):
        raise InputError(f"Pool '{pool}' exists already. Choose a new name: pruning overwrites no pool.")
