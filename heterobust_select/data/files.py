"""Writing a file so that it is whole or absent, never half there."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import InputError

TEMPORARY_SUFFIX = ".partial"


def cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place."
    )


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write to, which takes the place of ``path`` once the block ends without an error."""
    path = Path(path)
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
            with path.open("wb") as stream:
                yield stream
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}")
        try:
            with temporary.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


def write_file(path: Path, content: bytes | str) -> None:
    with replacing(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def write_files(contents: Mapping[Path, bytes | str]) -> None:
    """Files that belong together: none takes its place until all are on the disk."""
    with ExitStack() as pending:
        for path, content in contents.items():
            stream = pending.enter_context(replacing(path))
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            if path.is_file() or not path.exists():
                os.fsync(stream.fileno())


def spreadsheet_text(text: str) -> str:
    """``text`` for a CSV cell. A leading apostrophe keeps a spreadsheet from running it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r") else text
