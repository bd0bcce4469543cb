"""The pool that Python users hold."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.errors import InputError
from ..pool.location import PoolName
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool

if TYPE_CHECKING:
    import pandas as pd


class Pool:
    """A zoo's truth, and each model's detections and per-object correctness."""

    def __init__(self, stored: StoredPool) -> None:
        self._stored = stored

    @classmethod
    def open(cls, pool: PoolName) -> "Pool":
        """Open a pool by name, or by path (a ``Path``, or text with a slash in it)."""
        return cls(stored_pool(pool))

    def __repr__(self) -> str:
        return repr(self._stored)

    @property
    def name(self) -> str:
        return self._stored.name

    @property
    def path(self) -> Path:
        return self._stored.path

    @property
    def models(self) -> list[str]:
        """The models' names, sorted."""
        return self._stored.models

    @property
    def conditions(self) -> list[str]:
        """``clean`` first, then every attack or corruption that some model has."""
        return self._stored.conditions

    def correctness(self, condition: str = CLEAN) -> "pd.DataFrame":
        return self._stored.correctness(condition)


#: What a public function takes as its pool: a ``Pool``, or its name or path.
PoolLike = Pool | StoredPool | PoolName


def stored_pool(pool: PoolLike) -> StoredPool:
    """The contents of a pool, however it was given."""
    if isinstance(pool, Pool):
        return pool._stored
    if isinstance(pool, StoredPool):
        return pool
    if not isinstance(pool, str | os.PathLike):
        raise InputError(f"pool is a {type(pool).__name__}. Give a Pool, or its name or path.")
    return StoredPool.open(pool)
