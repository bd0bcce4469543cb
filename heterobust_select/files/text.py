"""Text and numbers, as people, Windows and spreadsheets write them."""

import codecs
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from ..data.boxes import LARGEST_COORDINATE
from ..data.errors import InputError

#: Names a value in a message, given its position.
Where = Callable[[int], str]

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WHOLE = re.compile(r"\+?(-?[0-9]{1,18})([.,]0*)?")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}(\{mark}[0-9]{{3}})+") for mark in ",."}
_SPACED = re.compile(r"(?<=[0-9])[ '](?=[0-9]{3}(?![0-9]))")
_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def decode(content: bytes, location: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a mark. Other text is taken as Windows-1252."""
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), None)
    if encoding is None and len(content) > 1 and 0 in content[:2]:
        encoding = "utf-16-le" if content[0] else "utf-16-be"
    for attempt in [encoding] if encoding else ["utf-8-sig", "cp1252"]:
        try:
            text = content.decode(attempt)
        except UnicodeError:
            continue
        if "\0" not in text:
            return text
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{location}, line {line}: a NUL byte, so this is not text, or is damaged. Export it again."
        )
    raise InputError(f"{location} is not text in a known encoding, or is damaged. Save it as UTF-8.")


def text_lines(content: bytes, location: str) -> list[str]:
    return [line.strip() for line in re.split(r"\r\n?|\n", decode(content, location))]


def utf8(content: bytes, location: str) -> bytes:
    return content if content.isascii() and 0 not in content[:2] else decode(content, location).encode()


def normalize_heading(heading: str) -> str:
    """A column's or field's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold())


def whole_number(text: str) -> int | None:
    """3 for ``3``, ``03``, ``3.0`` and ``3.000e+00``; None for a name."""
    if found := _WHOLE.fullmatch(text):
        return int(found[1])
    if re.fullmatch(r"[0-9]\.[0-9]+[eE]\+[0-9]{1,2}", text) and float(text) < 1e15 and float(text) % 1 == 0:
        return int(float(text))
    return None


def as_id(value: object) -> str:
    """An id or label as text."""
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    return str(value).strip().encode(errors="replace").decode()


def _decimal_mark(text: str) -> str | None:
    """The decimal mark that this number must have, if it shows one."""
    last = max(text.rfind(","), text.rfind("."))
    return None if last < 0 or _GROUPED[text[last]].fullmatch(text) else text[last]


def parse_numbers(cells: Sequence[str], where: Where) -> np.ndarray:
    """The numbers of one file. They share a decimal mark, which settles what ``1,234`` means."""
    try:
        if "_" not in "".join(cells):
            return require_finite(np.fromiter(map(float, cells), np.float64, len(cells)), where)
    except InputError:
        raise
    except ValueError:
        pass
    texts = [unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-") for cell in cells]
    marks = list(map(_decimal_mark, texts))
    mark, other = ",." if marks.count(",") > marks.count(".") else ".,"
    values = np.empty(len(texts))
    for i, text in enumerate(texts):
        whole, point, fraction = _SPACED.sub("", text).partition(mark)
        if _GROUPED[other].fullmatch(whole):
            if mark not in marks:
                raise InputError(f"{where(i)}: '{text}' can be read in two ways. Write it without a comma.")
            whole = whole.replace(other, "")
        plain = f"{whole}.{fraction}" if point else whole
        if other in whole or not _PLAIN.fullmatch(plain):
            cause = f"'{text[:40]}' is not a finite number" if text else "the value is missing"
            if text.count(other) == 1 and _PLAIN.fullmatch(text.replace(other, ".")):
                cause = f"'{text[:40]}' has another decimal mark than the rest of the file"
            raise InputError(f"{where(i)}: {cause}. Mend or remove it.")
        values[i] = float(plain)
    return require_finite(values, where)


def require_finite(values: np.ndarray, where: Where) -> np.ndarray:
    """``values``, if all are finite and of a usable size. ``where`` gets a position in the flat array."""
    bad = ~(np.abs(values) <= LARGEST_COORDINATE / 4)
    if bad.any():
        i = int(bad.argmax())
        value = values.flat[i]
        cause = f"{value:g} is too large" if np.isfinite(value) else "NaN or infinity"
        raise InputError(f"{where(i)}: {cause}. Mend or remove it.")
    return values
