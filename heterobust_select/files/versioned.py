"""The JSON files that this package writes itself. Each states its ``format_version``."""

from pathlib import Path
from typing import TypeVar

import msgspec

from ..data.errors import InputError
from ..data.limits import INPUT_BYTES

T = TypeVar("T")


class _Version(msgspec.Struct):
    format_version: int


def read_versioned(path: Path, record: type[T], newest: int, kind: str, remedy: str) -> T:
    """The file as a ``record``, unless its format is later than version ``newest``.

    Args:
        kind: What the file is, for messages: ``team file``.
        remedy: What to do about a damaged one.
    """
    try:
        INPUT_BYTES.check(path.stat().st_size, str(path))
        text = path.read_text(encoding="utf-8-sig")
        version = msgspec.json.decode(text, type=_Version).format_version
        if version <= newest:
            return msgspec.json.decode(text, type=record)
    except OSError as error:
        raise InputError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not a {kind}, or is damaged: {error}. {remedy}") from error
    raise InputError(
        f"{path} is a {kind} of format version {version}, and this release reads up to version "
        f"{newest}. Upgrade heterobust-select to use it."
    )
