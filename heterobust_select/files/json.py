"""JSON and JSON Lines, decoded into typed records."""

import json
import re
from typing import Any

import msgspec
import numpy as np

from ..data.errors import InputError
from ..data.limits import JSON_DEPTH
from .archives import File
from .text import decode, utf8

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1
_CHUNK = 2**20
_START = re.compile(r"""\s*(\{\s*(["'}]|$)|\[\s*([\[\]{"0-9-]|$))""")


def is_json(file: File) -> bool:
    head = file.content[:4096].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    return bool(_START.match(head.decode("latin-1")))


def _outline(content: bytes, location: str) -> tuple[int, bool]:
    """How many lists and objects stand side by side, and whether all are closed. Refuses deep nesting."""
    if b"\\" in content:
        content = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(content.translate(None, _NOT_STRUCTURE).replace(b'""', b""), np.uint8)
    depth = quotes = values = 0
    for start in range(0, len(marks), _CHUNK):
        chunk = marks[start : start + _CHUNK]
        quoted = np.bitwise_xor.accumulate(chunk == ord('"')) ^ bool(quotes)
        steps = _STEP[chunk] * ~quoted
        depths = depth + np.cumsum(steps, dtype=np.int64)
        JSON_DEPTH.check(int(depths.max()), location)
        values += int(((depths == 1) & (steps == 1)).sum())
        depth, quotes = int(depths[-1]), int(quoted[-1])
    return values, depth <= 0


class JsonFile:
    """A JSON file. ``lines`` says that it is JSON Lines, and ``is_list`` that it holds rows."""

    def __init__(self, file: File) -> None:
        self.location = file.location
        self.content = utf8(file.content, file.location)
        values, self._closed = _outline(self.content, file.location)
        self.lines = values > 1
        self.is_list = self.lines or self.content[:4096].lstrip()[:1] == b"["

    def as_type(self, kind: Any) -> Any:
        """The document as ``kind``, or for a list or JSON Lines, as a list of them."""
        whole = list[kind] if self.is_list else kind
        try:
            if self.lines:
                return msgspec.json.Decoder(kind, strict=False).decode_lines(self.content)
            return msgspec.json.decode(self.content, type=whole, strict=False)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            pass
        # The slow way reads NaN and loosely spelled keys, and finds the place of whatever else is wrong.
        try:
            return msgspec.convert(self.plain(tidy_keys=True), whole, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            cause, _, path = str(error).partition(" - at ")
            path = re.sub(r"\[(\d+)\]", lambda at: f", row {int(at[1]) + 1}", path.strip("`$"), count=1)
            raise InputError(
                f"{self.location}{path.replace('.', ', ')}: {cause}. Mend or remove it."
            ) from error

    def plain(self, tidy_keys: bool = False) -> Any:
        """The document as lists and dicts."""
        hook = (lambda pairs: {key.strip().lower(): value for key, value in pairs}) if tidy_keys else None
        decoder, text = json.JSONDecoder(object_pairs_hook=hook), decode(self.content, self.location)
        values, at = [], 0
        try:
            if not self.lines:
                return decoder.decode(text)
            while start := re.compile(r"\S").search(text, at):
                value, at = decoder.raw_decode(text, start.start())
                values += value if isinstance(value, list) else [value]
        except json.JSONDecodeError as error:
            cut = error.pos >= len(text.rstrip()) or (not self._closed and len(text) - error.pos < 200)
            cause = "the file is cut short" if cut else f"this is not valid JSON ({error.msg})"
            raise InputError(
                f"{self.location}, line {error.lineno}, column {error.colno}: {cause}. Export it again."
            ) from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.location} cannot be read as JSON ({error}). Export it again.") from error
        return values
