"""The JSON files that this package writes itself. Each states its ``format_version``."""

from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from ..data.errors import InputError
from ..data.limits import INPUT_BYTES

T = TypeVar("T")


class _Version(msgspec.Struct):
    format_version: int


class VersionedFormat(NamedTuple):
    """A kind of file, the ``newest`` version that this release reads, and what to do about a damaged one."""

    kind: str
    newest: int
    remedy: str

    def read(self, path: Path) -> bytes:
        try:
            INPUT_BYTES.check(path.stat().st_size, str(path))
            return path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read the {self.kind} {path}: {error.strerror}.") from error

    def decode(self, content: bytes, record: type[T], location: object) -> T:
        try:
            text = content.decode("utf-8-sig")
            version = msgspec.json.decode(text, type=_Version).format_version
            if version <= self.newest:
                return msgspec.json.decode(text, type=record)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise self.damaged(location, error) from error
        raise InputError(
            f"{location} is a {self.kind} of format version {version}, and this release reads up to version "
            f"{self.newest}. Upgrade heterobust-select to use it."
        )

    def damaged(self, location: object, cause: object) -> InputError:
        return InputError(f"{location} is not a {self.kind}, or is damaged: {cause}. {self.remedy}")
