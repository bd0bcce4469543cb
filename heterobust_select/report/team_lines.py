"""A terminal table whose rows are teams. Long names never share their lines with the figures."""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells, set_cell_size

from .text import printable

_GAP = "  "
_BETWEEN_MEMBERS = re.compile(r" (?=\+ )|(?<=[:,]) ")


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def wrapped_name(name: str, width: int) -> list[str]:
    """Broken between members, and within a member's name only if that is longer than a line."""
    lines: list[str] = []
    for part in _BETWEEN_MEMBERS.split(_one_line(name)):
        if lines and cell_len(f"{lines[-1]} {part}") <= width:
            lines[-1] += f" {part}"
        else:
            lines += chop_cells(part, max(width, 2))
    return lines or [""]


class TeamLines:
    """The first column is a label, the second a name, and the others are figures."""

    def __init__(self, headers: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> None:
        self._headers, self._width = headers, width
        columns = zip(headers, *rows, strict=True)
        self._label, name, *self._figures = (max(map(cell_len, map(_one_line, c))) for c in columns)
        is_tight = sum(self._figures) + len(_GAP) * len(self._figures) > width
        self._gap = " " if is_tight else _GAP
        figures = sum(self._figures) + len(self._gap) * len(self._figures)
        #: The width to the left of the figures.
        self._left = min(self._label + len(_GAP) + name, max(width - figures, 0))

    def heading(self) -> list[str]:
        start = self._start(*self._headers[:2])
        line = self._with_figures(start if cell_len(start) <= self._left else "", self._headers)
        return [line, "─" * min(cell_len(line), self._width)]

    def lines(self, rows: Sequence[Sequence[str]]) -> Iterator[str]:
        """One for each row, if every name fits beside its figures. Otherwise each name has the whole width,
        and its figures go on the line below."""
        all_fit = all(cell_len(self._start(*row[:2])) <= self._left for row in rows)
        for row in rows:
            if not all_fit:
                name = wrapped_name(row[1], self._width - self._label - len(_GAP))
                yield from (self._start("" if i else row[0], line) for i, line in enumerate(name))
            yield self._with_figures(self._start(*row[:2]) if all_fit else "", row)

    def _start(self, label: str, name: str) -> str:
        return f"{label:>{self._label}}{_GAP}{_one_line(name)}"

    def _with_figures(self, start: str, cells: Sequence[str]) -> str:
        figures = (_one_line(cell).rjust(width) for cell, width in zip(cells[2:], self._figures, strict=True))
        return self._gap.join([set_cell_size(start, self._left), *figures]).rstrip()
