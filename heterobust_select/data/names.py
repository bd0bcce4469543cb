"""When two spellings mean the same image, or the same class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from .errors import some

_EXTENSION = re.compile(r"\.(jpe?g|png|bmp|gif|tiff?|webp|ppm|pgm|jp2|avif|heic|dcm)$", re.IGNORECASE)
_NUMBER = re.compile(r"([0-9]{1,100})(\.0+)?")
_SEPARATORS = re.compile(r"[\s_-]+")
_INVISIBLE = re.compile("[\\u00ad\\u200b\\u200e\\u200f\\u2060\\ufeff]")
_VOC_TO_COCO = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}
_NUMBER_ADDED = re.compile(r" \(-?[0-9]+\)$")


def as_shown(text: str) -> str:
    """``text`` without differences that nobody sees: kinds of space, invisible marks, composed accents."""
    if text.isascii() and "  " not in text:
        return text
    return " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())


def image_key(spelling: str) -> str:
    """What is left of an image id without folders, extension and leading zeros."""
    if spelling.isascii() and spelling.isdigit() and len(spelling) <= 100:
        return spelling.lstrip("0") or "0"
    stem = _EXTENSION.sub("", spelling.strip().replace("\\", "/").rpartition("/")[2])
    number = _NUMBER.fullmatch(stem)
    return str(int(number[1])) if number else as_shown(stem)


def image_suffix(spelling: str) -> str:
    """The extension of an image file in lower case, or nothing if ``spelling`` has none."""
    found = _EXTENSION.search(spelling.strip())
    return found[1].lower() if found else ""


def image_order(image_id: str) -> tuple[int, int, str]:
    """Sort key: numeric ids by value, as pycocotools sorts them, then the others as text."""
    number = _NUMBER.fullmatch(image_id)
    return (0, int(number[1]), image_id) if number else (1, 0, image_id)


def class_key(name: str) -> str:
    """A class name without case and separators, with VOC's names turned into COCO's."""
    folded = unicodedata.normalize("NFKC", as_shown(name)).casefold().rstrip(".")
    key = _SEPARATORS.sub("", folded).replace("tv/m", "tvm")
    return _VOC_TO_COCO.get(key, key) or name


def merge_spellings(names: Iterable[str]) -> list[str]:
    """Group names, each in the first spelling met of those that differ only in case, spaces or zeros."""
    first: dict[str, str] = {}

    def key(name: str) -> str:
        text = unicodedata.normalize("NFKC", as_shown(name)).strip().casefold()
        return str(int(number[1])) if (number := _NUMBER.fullmatch(text)) else text

    return [first.setdefault(key(name), name) for name in names]


def spelled_alike(class_names: Iterable[str]) -> list[str]:
    """A notice, if some classes differ only in case or separators."""
    alike = defaultdict(list)
    for name in class_names:
        alike[class_key(name)].append(repr(name))
    groups = [" and ".join(names) for names in alike.values() if len(names) > 1]
    return (
        [f"{some(groups, 4)} are separate classes. If they are meant as one, spell them alike."]
        if groups
        else []
    )


def nameless(number: int | str) -> str:
    """What a label is stored as when no list names it."""
    return f"label {number}"


#: What an index gives for a spelling that fits nothing, and for one that fits several entries.
UNKNOWN, AMBIGUOUS = -1, -2


def lookup(values: np.ndarray, positions: np.ndarray, otherwise: object) -> np.ndarray:
    """``values[positions]``, with ``otherwise`` where a position is ``UNKNOWN`` or ``AMBIGUOUS``."""
    # Those two are -1 and -2, so they index the two rows that are added at the end.
    padding = np.full((2, *values.shape[1:]), otherwise, values.dtype)
    return np.concatenate([values, padding])[positions]


def _folder(spelling: str) -> str:
    """``/a/b/`` for ``a/b/1.jpg``, and ``/`` without a folder."""
    return ("/" + spelling.replace("\\", "/").removeprefix("./").lstrip("/")).rpartition("/")[0] + "/"


def _table(entries: Iterable[tuple[str, int]]) -> dict[str, int]:
    table: dict[str, int] = {}
    for key, position in entries:
        table[key] = position if table.get(key, position) == position else AMBIGUOUS
    return table


class ImageIndex:
    """Finds images by id, file name or path. An exact spelling wins over a loose one."""

    def __init__(self, ids: Sequence[str], file_names: Sequence[str]) -> None:
        self._named = [(name.replace("\\", "/"), i) for i, name in enumerate(file_names) if name]
        self._ids = {image_id: i for i, image_id in enumerate(ids)}
        self._found: dict[str, int] = {}  # models spell their images alike, so each is looked for once

    @cached_property
    def _paths(self) -> dict[str, int]:
        return _table(self._named)

    @cached_property
    def _id_keys(self) -> dict[str, int]:
        return _table((image_key(image_id), i) for image_id, i in self._ids.items())

    @cached_property
    def _file_keys(self) -> dict[str, int]:
        return _table((image_key(name), i) for name, i in self._named)

    @cached_property
    def _by_folder(self) -> dict[str, list[tuple[str, int]]]:
        """Each key's folders and images. Empty unless some images differ only in their folders."""
        table: dict[str, list[tuple[str, int]]] = {}
        for name, i in (*self._ids.items(), *self._named):
            if ("/" in name or "\\" in name) and (folder := _folder(name)) != "/":
                table.setdefault(image_key(name), []).append((folder, i))
        return table if any(len({i for _, i in entries}) > 1 for entries in table.values()) else {}

    @cached_property
    def by_file_name(self) -> "ImageIndex":
        """The same index without the ids."""
        index = ImageIndex([], [])
        index._named = self._named
        return index

    def find(self, spelling: str) -> int:
        """The image's position, ``UNKNOWN`` or ``AMBIGUOUS``."""
        if spelling not in self._found:
            self._found[spelling] = self._search(spelling)
        return self._found[spelling]

    def _search(self, spelling: str) -> int:
        if spelling in self._ids:
            return self._ids[spelling]
        path = spelling.strip().replace("\\", "/")
        while path:
            if path in self._paths:
                return self._paths[path]
            path = path.partition("/")[2]
        key = image_key(spelling)
        if self._by_folder and (folder := _folder(spelling)) != "/":
            namesakes = self._by_folder.get(key, ())
            fitting = {i for other, i in namesakes if other.endswith(folder) or folder.endswith(other)}
            return fitting.pop() if len(fitting) == 1 else AMBIGUOUS if fitting else UNKNOWN
        # With ids 1, 2, ... and files 0001.jpg, 0002.jpg, ... in another order, "0002" is a file's stem.
        tables = (self._id_keys, self._file_keys) if key == spelling else (self._file_keys, self._id_keys)
        return tables[0].get(key, tables[1].get(key, UNKNOWN))

    def find_all(self, spellings: Iterable[str]) -> np.ndarray:
        return np.array([self.find(spelling) for spelling in spellings], np.int32)


class ClassIndex:
    """Finds classes by name. An exact spelling wins over a loose one."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = _table((name, i) for i, name in enumerate(names))
        self._loose = _table((class_key(name), i) for i, name in enumerate(names))

    def find(self, name: str) -> int:
        """The class's position, ``UNKNOWN`` or ``AMBIGUOUS``."""
        return self._exact[name] if name in self._exact else self._loose.get(class_key(name), UNKNOWN)

    def find_all(self, names: Iterable[str]) -> np.ndarray:
        return np.array([self.find(name) for name in names], np.int32)


def distinct_names(names: Mapping[int, str]) -> dict[int, str]:
    """A name that several classes share gets each one's number: ``crane (134)`` and ``crane (517)``."""
    times = Counter(names.values())
    return {number: name if times[name] == 1 else f"{name} ({number})" for number, name in names.items()}


def _synonyms(name: str) -> list[str]:
    return [class_key(part) for part in _NUMBER_ADDED.sub("", name).split(",") if part.strip()]


#: What two classes must have in common, from the surest evidence to the weakest.
_EVIDENCE: tuple[Callable[[int, str], Iterable[Hashable]], ...] = (
    lambda number, name: [name],
    lambda number, name: [class_key(name)],
    lambda number, name: [(number, synonym) for synonym in _synonyms(name)],
    lambda number, name: _synonyms(name)[:1],
    lambda number, name: _synonyms(name),
)


def match_names(own: Mapping[int, str], others: Mapping[int, str]) -> dict[int, int]:
    """The number among ``others`` of each own class that has exactly one counterpart there."""
    matched: dict[int, int] = {}
    for marks in _EVIDENCE:
        holders = defaultdict(set)
        for number in others.keys() - matched.values():
            for mark in marks(number, others[number]):
                holders[mark].add(number)
        fitting = {
            number: set[int]().union(*(holders.get(mark, ()) for mark in marks(number, name)))
            for number, name in own.items()
            if number not in matched
        }
        claims = Counter(other for found in fitting.values() for other in found)
        for number, found in fitting.items():
            if len(found) == 1 and claims[min(found)] == 1:
                matched[number] = min(found)
    return matched
