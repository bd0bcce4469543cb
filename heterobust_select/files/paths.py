"""Paths: their endings, and finding files below a folder or by a pattern."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

PathLike = str | os.PathLike[str]
COMPRESSED = re.compile(r"\.(gz|bz2|xz)$", re.IGNORECASE)
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", *PARQUET_SUFFIXES)
ARRAY_SUFFIXES = (".npy", ".npz")


def suffix(name: PathLike) -> str:
    """The extension in lower case, not counting that of a compression."""
    return os.path.splitext(COMPRESSED.sub("", os.fspath(name)))[1].lower()


def is_visible(name: str) -> bool:
    return not any(part.startswith((".", "__MACOSX")) and part != ".." for part in name.split("/"))


def walk(top: Path) -> Iterator[Path]:
    """The files in a folder and below it, without hidden ones. Links are followed, but never in a circle."""
    visited = set()
    for folder, below, names in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            below.clear()
            continue
        visited.add(real)
        below[:] = sorted(filter(is_visible, below))
        yield from (Path(folder, name) for name in sorted(filter(is_visible, names)))


def on_disk(path: Path) -> Path | None:
    """The path itself if it exists, or the archive that it points into."""
    return path if os.path.exists(path) else next(filter(os.path.isfile, path.parents), None)


def matching_paths(pattern: PathLike) -> list[str]:
    """The paths that a pattern such as ``results/det_*.txt`` names. None for a path that exists as it is."""
    text = os.path.expanduser(pattern)
    return (
        sorted(glob.glob(text, recursive=True)) if glob.has_magic(text) and not os.path.exists(text) else []
    )
