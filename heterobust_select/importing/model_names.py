"""Naming models after their files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ..data.errors import InputError, some
from ..files.archives import PathLike
from ..formats.detections import expand_pattern

_EXTENSIONS = re.compile(
    r"(?<=.)(\.(jsonl?|ndjson|csv|tsv|txt|parquet|pq|np[yz]|png|zip|tar|tgz|gz|bz2|xz))+$", re.IGNORECASE
)


def _by_folder(name: str, paths: list[str]) -> list[str]:
    """Names for files that are called alike: those of the nearest folders that tell them apart."""
    folders = [Path(os.path.abspath(path)).parts[-2::-1] for path in paths]
    for level in zip(*folders, strict=False):
        if len(set(level)) == len(paths):
            return list(level)
    shared = len(Path(os.path.commonpath([Path(*parts[::-1]) for parts in folders])).parts)
    names = ["-".join(parts[::-1][shared:]) or name for parts in folders]
    if len(set(names)) < len(paths):
        raise InputError(f"{some(paths)} would all be named '{name}'. Give each a name with NAME=PATH.")
    return names


def name_files(paths: Iterable[PathLike]) -> dict[str, str]:
    """Each file under its own name without extensions, or under its folder's if files are called alike."""
    by_stem = defaultdict(list)
    for path in (match for given in paths for match in expand_pattern(os.fspath(given))):
        by_stem[_EXTENSIONS.sub("", os.path.basename(os.path.abspath(path)))].append(path)
    named: dict[str, str] = {}
    for stem, alike in by_stem.items():
        for name, path in zip([stem] if len(alike) == 1 else _by_folder(stem, alike), alike, strict=True):
            if name in named:
                raise InputError(f"{path} and {named[name]} would both be named '{name}'. Use NAME=PATH.")
            named[name] = path
    return named
