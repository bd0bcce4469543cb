"""Models as typed on the command line, ``[NAME=]PATH``, and naming them after their files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ..data.errors import InputError, some
from ..files.archives import exists
from ..files.paths import PathLike, matching_paths
from ..tasks import of_every_task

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


def expand_pattern(path: str) -> list[str]:
    """The folds that a pattern such as ``oof_*.csv`` names. Files of one image or class stay one input."""
    matches = matching_paths(path)
    if not matches or any(importer.is_one_input(matches) for importer in of_every_task("importer")):
        return [path]
    return matches


def _split(typed: str) -> tuple[str | None, str]:
    """A name or a path may have an equals sign in it, so the split is where the rest exists."""
    splits = [(typed[:i], typed[i + 1 :]) for i, letter in enumerate(typed) if letter == "=" and i]
    if not splits or os.path.exists(typed):
        return None, typed
    whole = [(None, typed)] if exists(typed) else []
    return next((split for split in splits if exists(split[1])), (whole or splits)[0])


def named_paths(arguments: Iterable[str]) -> dict[str, list[str]]:
    """Each model's files. Several files under one typed name are its folds."""
    models: dict[str, list[str]] = {}
    unnamed = []
    for name, path in map(_split, arguments):
        if name is None:
            unnamed.append(path)
        else:
            models.setdefault(name, []).extend(expand_pattern(path))
    for name, path in name_files(unnamed).items():
        if name in models:
            raise InputError(f"{path} and {models[name][0]} would both be named '{name}'. Use NAME=PATH.")
        models[name] = [path]
    return models
