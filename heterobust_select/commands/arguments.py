"""Models as typed on the command line: ``[NAME=]PATH``."""

import os
from collections.abc import Iterable

from ..data.errors import InputError
from ..files.archives import exists
from ..formats.detections import expand_pattern
from ..importing.model_names import name_files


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
