"""Text files with a word and some numbers on each line, and which files of a folder are such."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ...data.errors import InputError, some
from ...files.archives import File, Source, stem
from ...files.notes import Notes, unknown_format
from ...files.text import as_id, parse_numbers

NUMBER = re.compile(r"[-+\u2212]?([.,]?[0-9][-+0-9.,eE]*|nan|inf)", re.IGNORECASE)
NO_BOXES = "text files without boxes"
#: What often lies beside label files. An image or a class may have such a name too, so content decides.
_USUAL_OTHERS = ("classes", "labels", "names", "readme", "license", "log", "train", "val", "valid", "test")
_LINES_TO_JUDGE = 50


def split_lines(file: File) -> Iterator[tuple[int, list[str]]]:
    """The fields of each line that is neither empty nor a comment, with the line's number."""
    for number, line in enumerate(file.text.replace(";", " ").splitlines(), 1):
        fields = line.split()
        if len(fields) == 1 or (fields and fields[0].endswith(",")):
            fields = line.replace(",", " ").split()
        if fields and not fields[0].startswith("#"):
            yield number, fields


def _holds_boxes(file: File) -> bool:
    """Whether most of its first lines end in four numbers."""
    with suppress(InputError):
        lines = [fields[1:] for _, fields in islice(split_lines(file), _LINES_TO_JUDGE)]
        ends = [[field for field in fields if field != "difficult"][-4:] for fields in lines]
        return 2 * sum(len(end) == 4 and all(map(NUMBER.fullmatch, end)) for end in ends) > len(ends)
    return False


def box_files(source: Source) -> list[str]:
    """The text files that may hold boxes."""
    names = source.ending(".txt")
    doubtful = {name for name in names if stem(name).lower().partition(".")[0] in _USUAL_OTHERS}
    doubtful -= {file.name for file in source.read(doubtful, together=False) if _holds_boxes(file)}
    return [name for name in names if name not in doubtful]


def image_names(names: list[str]) -> list[str]:
    """The image that each file is for: its stem, with its folders only if stems repeat."""
    stems = [as_id(stem(name)) for name in names]
    if len(set(stems)) == len(stems):
        return stems
    return [as_id(f"{name.rpartition('/')[0]}/{stem(name)}".lstrip("/")) for name in names]


@dataclass
class Lines:
    """N lines, each of a word and some numbers.

    Attributes:
        names, locations: Those of the files, of which some may have no lines.
        file, line: (N,) the position of each line's file, and the line's number in it.
        numbers: Those of all lines, one after another.
        starts, widths: (N,) where a line's numbers start, and how many it has.
        difficult: The lines that end in that word.
    """

    names: list[str]
    locations: list[str]
    file: np.ndarray
    line: list[int]
    words: list[str]
    numbers: np.ndarray
    starts: np.ndarray
    widths: np.ndarray
    difficult: list[int]

    def where(self, row: int) -> str:
        return f"{self.locations[self.file[row]]}, line {self.line[row]}"

    def first(self, count: int) -> np.ndarray:
        """(N, count) the first numbers of each line."""
        return self.numbers[self.starts[:, None] + np.arange(count)]


def read_lines(files: Iterable[File], notes: Notes) -> Lines:
    """A file in which no line has a word and a number is passed over, with a notice."""
    names, locations, counts, lines, widths, difficult, others = [], [], [], [], [], [], []
    words: list[str] = []
    cells: list[str] = []
    for file in files:
        split = list(split_lines(file))
        if split and not any(sum(map(bool, map(NUMBER.fullmatch, fields))) > 1 for _, fields in split):
            others.append(file.name)
            continue
        for number, fields in split:
            if fields[-1] == "difficult" and len(fields) > 1:
                difficult.append(len(words))
                fields.pop()
            first = 1  # a class name may have spaces in it
            while first < len(fields) - 4 and not NUMBER.fullmatch(fields[first]):
                first += 1
            words.append(fields[0] if first == 1 else " ".join(fields[:first]))
            cells += fields[first:]
            widths.append(len(fields) - first)
            lines.append(number)
        names.append(file.name)
        locations.append(file.location)
        counts.append(len(split))
    if others:
        notes.skip(NO_BOXES, others)
        notes.notices.append(f"no line of {some(others, 3)} holds a box, so that is passed over.")
    owner, sizes = np.repeat(np.arange(len(names), dtype=np.int32), counts), np.array(widths, np.int64)
    starts = np.cumsum(sizes) - sizes
    found = Lines(names, locations, owner, lines, words, np.empty(0), starts, sizes, difficult)
    first_lines = [
        cells[start : start + size] for start, size in zip(starts[:_LINES_TO_JUDGE], sizes, strict=False)
    ]
    if sum(not all(map(NUMBER.fullmatch, fields)) for fields in first_lines) > max(1, len(first_lines) // 2):
        raise unknown_format(found.where(0), "words among the numbers")
    found.numbers = parse_numbers(cells, lambda i: found.where(int(np.searchsorted(starts, i, "right")) - 1))
    return found
