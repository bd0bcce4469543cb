"""Models as typed on the command line: ``[NAME=]PATH``."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ..data.errors import InputError, some
from ..files.archives import PathLike, exists

_EXTENSIONS = re.compile(
    r"(?<=.)(\.(jsonl?|ndjson|csv|tsv|txt|parquet|pq|np[yz]|png|zip|tar|tgz|gz|bz2|xz))+$", re.IGNORECASE
)


def _split(typed: str) -> tuple[str | None, str]:
    """A name or a path may have an equals sign in it, so the split is where the rest exists."""
    splits = [(typed[:i], typed[i + 1 :]) for i, letter in enumerate(typed) if letter == "=" and i]
    if not splits or os.path.exists(typed):
        return None, typed
    whole = [(None, typed)] if exists(typed) else []
    return next((split for split in splits if exists(split[1])), (whole or splits)[0])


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


def named_paths(arguments: Iterable[PathLike]) -> dict[str, list[str]]:
    """Each model's files. Several files under one typed name are its folds."""
    typed, untyped = defaultdict(list), defaultdict(list)
    for argument in arguments:
        name, path = _split(argument) if isinstance(argument, str) else (None, os.fspath(argument))
        if name is None:
            untyped[_EXTENSIONS.sub("", os.path.basename(os.path.abspath(path)))].append(path)
        else:
            typed[name].append(path)
    models = dict(typed)
    for stem, paths in untyped.items():
        for name, path in zip([stem] if len(paths) == 1 else _by_folder(stem, paths), paths, strict=True):
            if name in models:
                raise InputError(f"{path} and {models[name][0]} would both be named '{name}'. Use NAME=PATH.")
            models[name] = [path]
    return models
