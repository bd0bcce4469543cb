"""JSON and JSON Lines, decoded into typed records, such as a COCO file's lists of images and classes."""

import json
import os
import re
from contextlib import suppress
from itertools import accumulate
from typing import Annotated, Any

import msgspec

from ..data.errors import InputError
from ..data.limits import JSON_DEPTH
from .archives import File
from .images import Size
from .paths import PathLike, suffix
from .text import as_id
from .writing import write_bytes

_START = re.compile(r"""\s*(\{\s*(["'}]|$)|\[\s*([\[\]{"0-9-]|$))""")
_NOT_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*"?|[^\[\]{}"]+')
Id = int | str | float


def is_json(file: File) -> bool:
    return bool(_START.match(file.text))


class JsonFile:
    """A JSON document. ``is_list`` says that it holds rows: it is a list, or JSON Lines."""

    def __init__(self, file: File) -> None:
        self.location, self.text = file.location, file.text
        if os.environ.get(JSON_DEPTH.variable):
            self._check_depth()
        try:
            self._is_lines = len(msgspec.json.Decoder(msgspec.Raw).decode_lines(self.text)) > 1
        except (msgspec.DecodeError, RecursionError):
            self._is_lines = len(self._values()) > 1
        self.is_list = self._is_lines or bool(re.match(r"\s*\[", self.text))

    def as_type(self, kind: Any) -> Any:
        """The document as ``kind``, or for a list or JSON Lines, as a list of them."""
        whole = list[kind] if self.is_list else kind
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            if self._is_lines:
                return msgspec.json.Decoder(kind, strict=False).decode_lines(self.text)
            return msgspec.json.decode(self.text, type=whole, strict=False)
        # Python's slower parser reads NaN, so that its row can be named, and keys in any case.
        try:
            return msgspec.convert(self.plain(lower_keys=True), whole, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            cause, _, path = str(error).partition(" - at ")
            path = re.sub(r"\[(\d+)\]", lambda at: f", row {int(at[1]) + 1}", path.strip("`$"), count=1)
            where = self.location + path.replace(".", ", ")
            raise InputError(f"{where}: {cause}. Mend or remove it.") from error

    def first_row(self, key: str | None = None) -> dict[str, Any]:
        """The first object of a list, or of the list under ``key``. Empty if there is none."""
        opening = r"[\s\[]*" if self.is_list else rf'"{key}"\s*:\s*\[\s*'
        start = (re.match if self.is_list else re.search)(opening + r"(?=\{)", self.text)
        return json.JSONDecoder().raw_decode(self.text, start.end())[0] if start else {}

    def plain(self, lower_keys: bool = False) -> Any:
        """The document as lists and dicts."""
        values = self._values(lower_keys)
        if len(values) == 1:
            return values[0]
        return [row for value in values for row in (value if isinstance(value, list) else [value])]

    def _values(self, lower_keys: bool = False) -> list[Any]:
        hook = (lambda pairs: {key.strip().lower(): value for key, value in pairs}) if lower_keys else None
        decoder, end = json.JSONDecoder(object_pairs_hook=hook), 0
        values: list[Any] = []
        try:
            while (start := re.compile(r"\S").search(self.text, end)) or not values:
                value, end = decoder.raw_decode(self.text, start.start() if start else end)
                values.append(value)
        except json.JSONDecodeError as error:
            whole = self.text.rstrip().endswith(("]", "}")) and error.pos < len(self.text.rstrip())
            cause = f"this is not valid JSON ({error.msg})" if whole else "the file is cut short"
            raise InputError(
                f"{self.location}, line {error.lineno}, column {error.colno}: {cause}. Export it again."
            ) from error
        except (ValueError, RecursionError) as error:
            self._check_depth()
            raise InputError(f"{self.location} cannot be read as JSON ({error}). Export it again.") from error
        return values

    def _check_depth(self) -> None:
        steps = (1 if bracket in "[{" else -1 for bracket in _NOT_BRACKETS.sub("", self.text))
        JSON_DEPTH.check(max(accumulate(steps), default=0), self.location)


class _CocoImage(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    width: float | None = None
    height: float | None = None


class _CocoCategory(msgspec.Struct, gc=False):
    id: Annotated[int, msgspec.Meta(gt=-(2**62), lt=2**62)]
    name: Id | None = None


class CocoLists(msgspec.Struct, kw_only=True):
    """What an annotation file says besides its annotations."""

    images: list[_CocoImage] = []
    categories: list[_CocoCategory] = []

    def class_names(self, location: str) -> dict[int, str] | None:
        names = {c.id: as_id(c.id if c.name in (None, "") else c.name) for c in self.categories}
        if len({(c.id, c.name) for c in self.categories}) > len(names):
            raise InputError(f"{location}: two categories share an id. Give each its own.")
        return names or None

    def file_names(self) -> dict[str, str]:
        return {as_id(image.id): as_id(image.file_name) for image in self.images if image.file_name}

    def sizes(self) -> dict[str, Size]:
        sizes = {as_id(image.id): (image.width or 0, image.height or 0) for image in self.images}
        return {image: size for image, size in sizes.items() if 0 < size[0] < 1e9 and 0 < size[1] < 1e9}


def write_json_rows(path: PathLike, rows: list[dict[str, Any]]) -> None:
    """JSON Lines if the name says so, and otherwise a list."""
    encoder = msgspec.json.Encoder()
    as_lines = suffix(path) in (".jsonl", ".ndjson")
    write_bytes(path, encoder.encode_lines(rows) if as_lines else encoder.encode(rows) + b"\n")
