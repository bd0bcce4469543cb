"""A terminal table whose rows are teams. Long names never share their lines with the figures."""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells, set_cell_size

from .text import printable

_GAP = "  "
_BETWEEN_MEMBERS = re.compile(r" (?=\+ |then )")


def wrapped_name(name: str, width: int) -> list[str]:
    """Broken between members, and within a member's name only if that is longer than a line."""
    lines: list[str] = []
    for part in _BETWEEN_MEMBERS.split(printable(name).replace("\n", " ")):
        if lines and cell_len(f"{lines[-1]} {part}") <= width:
            lines[-1] += f" {part}"
        else:
            lines += chop_cells(part, max(width, 2))
    return lines or [""]


class TeamLines:
    """The first column is a label, the second a name, and the others are figures.

    If every name fits beside its figures, a row is one line. Otherwise each row has its name across the
    whole width, and its figures on the line below.
    """

    def __init__(self, headers: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> None:
        self._headers = headers
        columns = zip(headers, *rows, strict=True)
        self._label, name, *self._figures = (max(map(cell_len, map(printable, c))) for c in columns)
        self._room = width - self._label - len(_GAP)
        figures = sum(len(_GAP) + column for column in self._figures)
        self._is_stacked = name + figures > self._room
        #: The width to the left of the figures.
        self._spare = max(width - figures, 0) if self._is_stacked else self._label + len(_GAP) + name
        self._width = min(self._spare + figures, width)

    def heading(self) -> list[str]:
        start = self._start(self._headers[0], self._headers[1])
        return [
            self._with_figures(start if cell_len(start) <= self._spare else "", self._headers),
            "─" * self._width,
        ]

    def row(self, cells: Sequence[str]) -> Iterator[str]:
        if not self._is_stacked:
            yield self._with_figures(self._start(cells[0], printable(cells[1]).replace("\n", " ")), cells)
            return
        for i, line in enumerate(wrapped_name(cells[1], self._room)):
            yield self._start("" if i else cells[0], line)
        yield self._with_figures("", cells)

    def _start(self, label: str, name: str) -> str:
        return f"{label:>{self._label}}{_GAP}{name}"

    def _with_figures(self, start: str, cells: Sequence[str]) -> str:
        figures = (printable(cell).rjust(width) for cell, width in zip(cells[2:], self._figures, strict=True))
        return _GAP.join([set_cell_size(start, self._spare), *figures]).rstrip()
