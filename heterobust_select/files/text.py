"""Text and numbers, as people, Windows and spreadsheets write them."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence

import charset_normalizer
import numpy as np

from ..data.arrays import LARGEST_COORDINATE
from ..data.errors import InputError

#: Names a value in a message, given its position.
Where = Callable[[int], str]

_WHOLE = re.compile(r"\+?(-?[0-9]{1,18})([.,]0*)?")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}(\{mark}[0-9]{{3}})+") for mark in ",."}
_SPACED = re.compile(r"(?<=[0-9])[ '](?=[0-9]{3}(?![0-9]))")
_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def decode_text(content: bytes, location: str, encodings: Sequence[str] = ()) -> str:
    """The text of a file in one of these encodings, by default in any form of Unicode or in Windows-1252."""
    # A sample of one character leaves the library nothing to guess from, so valid UTF-8 always wins.
    match = charset_normalizer.from_bytes(
        content,
        cp_isolation=list(encodings) or [json.detect_encoding(content).removesuffix("-sig"), "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=np.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{location} is not text in a known encoding, or is damaged. Save it as UTF-8.")
    return str(match)


def stripped_lines(text: str) -> list[str]:
    return [line.strip() for line in re.split(r"\r\n?|\n", text)]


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


def merge_equal(texts: Sequence[str], codes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct ``texts``, and ``codes`` as positions among those."""
    distinct = {text: i for i, text in enumerate(dict.fromkeys(texts))}
    return list(distinct), np.array([distinct[text] for text in texts], np.int32)[codes]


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
