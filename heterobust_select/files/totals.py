"""The rows of totals that spreadsheets and pandas put below a table."""

import re
from collections.abc import Collection

import numpy as np

from .table import Table

#: As English, German, French, Spanish, Italian, Dutch, Chinese and Japanese spreadsheets label such a row.
_TOTAL = r"(grand |sub ?)?totals?|sum|summe|gesamt|(gesamt)?ergebnis|total général|totale|totaal|合计|合計"
_STATISTIC = r"mean|average|avg|count|overall"
#: The figure may stand in the same cell: "Total: 300".
_END = r"\s*(:.*)?"
_MOST_ROWS = 4


def says_total(text: str) -> bool:
    return bool(re.fullmatch(f"({_TOTAL}){_END}", text, re.IGNORECASE))


def _sums_up(table: Table, row: int, image: int, class_keys: Collection[str]) -> bool:
    """Whether the row's image, or its first cell, is a word like "Total" that the column has nowhere else."""
    cells = [column[row].as_py() for column in table.columns]
    filled = [column for column, cell in enumerate(cells) if cell not in (None, "")]
    # In a column of classes the word may be a class, unless the row lacks an image.
    first = [column for column in filled[:1] if table.keys[column] not in class_keys or image not in filled]
    return any(
        re.fullmatch(f"({_TOTAL}|{_STATISTIC}){_END}", str(cells[column]), re.IGNORECASE)
        and table.texts(column, required=False).count(cells[column]) == 1
        for column in (image, *first)
    )


def drop_totals(table: Table, image: int, class_keys: Collection[str]) -> None:
    """Drop the last rows if they sum the table up, and list them as skipped. ``image`` is a column."""
    end = len(table)
    while end > max(1, len(table) - _MOST_ROWS) and _sums_up(table, end - 1, image, class_keys):
        end -= 1
    if end < len(table):
        table.skipped["rows of totals"] = [table.row_name(row) for row in range(end, len(table))]
        table.keep(np.arange(len(table)) < end)
