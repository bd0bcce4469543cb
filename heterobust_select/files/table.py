"""CSV, TSV, Parquet, a pandas DataFrame or an Arrow table, as named columns without any rows of totals."""

import io
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..data.errors import InputError, some
from ..data.limits import INPUT_BYTES
from .archives import File, read_file
from .arrow import to_arrow, to_mask, to_numpy
from .delimited import Header, IsHeader, find_header, first_rows, read_columns, write_rows
from .notes import Notes
from .paths import PARQUET_SUFFIXES, PathLike, suffix
from .roles import NO_ROLES, ColumnRoles
from .text import as_id, merge_equal, normalize_heading, parse_numbers, require_finite, whole_number
from .writing import spreadsheet_row, write_bytes

if TYPE_CHECKING:
    import pandas as pd
#: The apostrophe that keeps a spreadsheet from running a cell as a formula.
_FORMULA_GUARD = re.compile(r"^'(?=\s*[=+@-])")


#: A number of pixels below 20,000, with a dot between the thousands.
_GROUPED_BY_DOT = r"^-?(1[0-9]|[1-9])\.[0-9]{3}$"
#: As English, German, French, Spanish, Italian, Dutch, Chinese and Japanese spreadsheets label such a row.
_TOTAL = r"(grand |sub ?)?totals?|sum|summe|gesamt|(gesamt)?ergebnis|total général|totale|totaal|合计|合計"
_STATISTIC = r"mean|average|avg|count|overall"
#: The figure may stand in the same cell: "Total: 300".
_END = r"\s*(:.*)?"
_MOST_ROWS = 4


class Frame(NamedTuple):
    """A table in memory. ``location`` names it in messages."""

    data: Any
    location: str


#: What a user may give for a table.
Input: TypeAlias = "PathLike | pd.DataFrame | pa.Table | Frame"


def as_input(value: Input, what: str) -> str | Frame:
    """A path as text, or a table in memory. ``what`` says what it holds, such as ``costs``."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, Frame):
        return value
    if hasattr(value, "to_frame"):  # a Series
        value = value.to_frame()
    if not hasattr(value, "__arrow_c_stream__"):
        raise InputError(f"{what} is a {type(value).__name__}. Give a path, a DataFrame or an Arrow table.")
    return Frame(value, f"The table of {what}")


def location_of(source: str | Frame) -> str:
    return source if isinstance(source, str) else source.location


def open_input(value: Input, what: str) -> File | Frame:
    source = as_input(value, what)
    return read_file(source) if isinstance(source, str) else source


def _frame_columns(data: Any, with_index: bool) -> tuple[list[str], list[pa.Array]]:
    """The headings and columns. ``with_index``, a DataFrame's index levels follow as columns.

    A level without a name gets an empty heading if it holds text. If it holds numbers, it only counts rows.
    """
    if not hasattr(data, "iloc"):
        table = data if isinstance(data, pa.Table) else pa.table(data)  # which imports pandas
        return table.column_names, [column.combine_chunks() for column in table.columns]
    columns = [(str(heading), values) for heading, values in data.items()]
    for level, name in enumerate(data.index.names if with_index else ()):
        values = data.index.get_level_values(level)
        heading = "" if name is None and values.inferred_type in ("string", "categorical") else name
        if heading is not None and heading not in data.columns:
            columns.append((str(heading), values))
    return [heading for heading, _ in columns], [_series_to_arrow(values) for _, values in columns]


def _series_to_arrow(values: Any) -> pa.Array:
    try:
        array = pa.array(values, from_pandas=True)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    except (pa.ArrowException, OverflowError, TypeError):
        # Mixed types, paths or tensors: each cell becomes the text that a CSV file would hold.
        cells = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in values)
        texts = ["" if missing else str(cell) for cell, missing in zip(cells, values.isna(), strict=True)]
        return pa.array(texts, pa.string())


def is_text(source: File | Frame) -> TypeGuard[File]:
    """False for Parquet and for a table in memory."""
    return isinstance(source, File) and not source.content.startswith(b"PAR1")


class Table:
    """Named columns, which go by position. ``keys`` are their normalized headings.

    ``lines`` holds each row's line in a text file, ``notes`` what was passed over, and ``roles`` the role of
    each column that ``--columns`` names.
    """

    dots_may_group = False

    def __init__(
        self, location: str, headings: list[str], columns: list[pa.Array], lines: np.ndarray | None = None
    ) -> None:
        self.notes = Notes()
        self.location, self.headings = location, list(headings)
        self.columns = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
        self.keys = [normalize_heading(heading) for heading in headings]
        self.roles: dict[int, str] = {}
        self._unit = "row" if lines is None else "line"
        self._lines = np.arange(1, len(self) + 1) if lines is None else lines

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def with_roles(self, roles: ColumnRoles) -> "Table":
        """A column that the user names gets its role as its key, and is found before any other."""
        skipped = sorted(i for i, role in roles.among(self.headings).items() if role == "skip")
        self.notes.skip("columns, as --columns says", (self.headings[i] for i in skipped))
        for column in reversed(skipped):
            del self.headings[column], self.keys[column], self.columns[column : column + 1]
        self.roles = {i: role for i, role in roles.among(self.headings).items() if role != "skip"}
        self.keys = [self.roles.get(i, key) for i, key in enumerate(self.keys)]
        return self

    def named(self, *roles: str) -> list[int]:
        """The columns to which the user gives one of these roles."""
        return [column for column, role in self.roles.items() if role in roles]

    def find(self, keys: Sequence[str], taken: Collection[str] = ()) -> int | None:
        """The column of the first of these keys that the table has, and that is not ``taken``."""
        found = self.find_all([key for key in keys if key not in taken])
        if found and found[0] not in self.roles and self.keys.count(key := self.keys[found[0]]) > 1:
            raise InputError(f"{self.location} has two columns named '{key}'. Rename or remove one.")
        return next(iter(found), None)

    def find_all(self, keys: Sequence[str]) -> list[int]:
        """The columns that have one of these keys: those with a role, then by the order of the keys."""
        usual = (column for key in keys for column, own in enumerate(self.keys) if own == key)
        return list(dict.fromkeys([*self.named(*keys), *usual]))

    def lacks(self, what: str, example: str) -> InputError:
        """The refusal of a table in which a column was not found. ``example`` is a value of ``--columns``."""
        return InputError(
            f"{self.location} {what}. Its columns are: {some((h[:30] for h in self.headings), 40)}. Say "
            f"which is which, as in --columns {example}"
        )

    def headings_except(self, columns: Collection[int]) -> list[str]:
        return [heading for i, heading in enumerate(self.headings) if heading and i not in columns]

    def row_name(self, row: int) -> str:
        return f"{self._unit} {self._lines[row]}"

    def where(self, row: int, column: int) -> str:
        return f"{self.location}, {self.row_name(row)}, column '{self.headings[column]}'"

    def keep(self, mask: np.ndarray) -> None:
        self._lines = self._lines[mask]
        self.columns = [column.filter(to_arrow(mask)) for column in self.columns]

    def spread(self, column: int) -> np.ndarray:
        """Give each entry of a column's lists a row, like those of the lists beside it. Gives old rows."""
        lengths = pc.list_value_length(self.columns[column])
        rows = to_numpy(pc.list_parent_indices(self.columns[column]), np.int64)
        for i, cells in enumerate(self.columns):
            is_beside = self.holds_lists(i) and pc.list_value_length(cells).equals(lengths)
            self.columns[i] = cells.flatten() if is_beside else cells.take(to_arrow(rows))
        self._lines = self._lines[rows]
        return rows

    def holds_text(self, column: int) -> bool:
        return self.columns[column].type in (pa.string(), pa.large_string())

    def holds_lists(self, column: int) -> bool:
        return isinstance(self.columns[column], pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)

    def blank(self, column: int) -> np.ndarray:
        """A mask of the rows whose cell is empty."""
        values = self.columns[column]
        if self.holds_text(column):
            return ~(to_numpy(pc.binary_length(values).cast(pa.float64())) > 0)  # a null's length is NaN
        return to_mask(values.is_null())

    def factorize(self, column: int, required: bool = True) -> tuple[list[str], np.ndarray]:
        """A column's distinct texts, and each row's position among them."""
        try:
            encoded = self.columns[column].dictionary_encode(null_encoding="encode")
            values = encoded.dictionary.to_pylist()
        except (pa.ArrowException, ValueError, OverflowError) as error:
            raise InputError(f"{self.where(0, column)}: neither text nor a number. Convert it.") from error
        texts = ["" if v is None or v != v else _FORMULA_GUARD.sub("", as_id(v)) for v in values]
        distinct, codes = merge_equal(texts, to_numpy(encoded.indices, np.int32))
        if required and "" in distinct:
            row = int((codes == distinct.index("")).argmax())
            raise InputError(f"{self.where(row, column)}: the value is missing. Mend or remove the row.")
        return distinct, codes

    def distinct(self, column: int) -> list[str]:
        return self.factorize(column, required=False)[0]

    def texts(self, column: int, required: bool = True) -> list[str]:
        names, codes = self.factorize(column, required)
        return [names[code] for code in codes.tolist()]

    def flags(self, column: int, required: bool = True) -> np.ndarray:
        """A column of 0 and 1, or false and true. Unless ``required``, an empty cell is false."""
        texts, codes = self.factorize(column, required)
        words = {"true": 1, "yes": 1, "false": 0, "no": 0, "": 0}
        values = [words.get(text.lower(), whole_number(text)) for text in texts]
        for i, value in enumerate(values):
            if value not in (0, 1):
                row = int((codes == i).argmax())
                raise InputError(f"{self.where(row, column)}: '{texts[i][:40]}' is neither 0 nor 1. Mend it.")
        return np.array(values, bool)[codes]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """(rows, columns) finite numbers."""

        def where(i: int) -> str:
            return self.where(i // len(columns), columns[i % len(columns)])

        if self.dots_may_group:
            self._refuse_dots_as_thousands(columns)
        with suppress(pa.ArrowException):
            cast = [self.columns[column].cast(pa.float64()) for column in columns]
            if not any(values.null_count for values in cast):
                return require_finite(np.column_stack([to_numpy(values) for values in cast]), where)
        rows = zip(*(self.texts(column, required=False) for column in columns), strict=True)
        return parse_numbers([cell for row in rows for cell in row], where).reshape(-1, len(columns))

    def _refuse_dots_as_thousands(self, columns: Sequence[int]) -> None:
        """Refuse ``1.200`` where no other number shows whether that is 1.2 or 1200."""
        cells = pa.concat_arrays([self.columns[column] for column in columns])

        def matches(pattern: str) -> np.ndarray:
            return to_mask(pc.match_substring_regex(cells, pattern))

        grouped = matches(_GROUPED_BY_DOT)
        # A single column in which every number has such a dot keeps its order and ratios either way.
        is_harmless = len(columns) == 1 and grouped.all()
        if grouped.any() and not is_harmless and (grouped | matches(r"^-?[0-9]{1,3}$")).all():
            column, row = divmod(int(grouped.argmax()), len(self))
            text = cells[int(grouped.argmax())].as_py()
            raise InputError(
                f"{self.where(row, columns[column])}: '{text}' can be read in two ways, "
                f"as {float(text):g} or as {text.replace('.', '')}. Save it without thousands separators, "
                "or with commas between cells."
            )

    def lists(self, column: int) -> np.ndarray:
        """(rows, 4 or more) from a column of lists of one length, or of text such as ``[1, 2, 3, 4]``."""
        lists = [
            cell
            if isinstance(cell, list) and not (cell and isinstance(cell[0], list))
            else re.findall(r"[^\s,;\[\]()]+", str(cell))
            for cell in self.columns[column].to_pylist()
        ]
        width = len(lists[0]) if lists and len(lists[0]) in (5, 8) else 4
        if odd := [row for row, parts in enumerate(lists) if len(parts) != width]:
            raise InputError(f"{self.where(odd[0], column)}: a box needs four numbers. Mend or remove it.")
        cells = [part for parts in lists for part in parts]
        if all(isinstance(cell, int | float) for cell in cells):
            values = require_finite(np.array(cells, np.float64), lambda i: self.where(i // width, column))
        else:
            values = parse_numbers(list(map(str, cells)), lambda i: self.where(i // width, column))
        return values.reshape(-1, width)


def text_table(file: File, header: Header) -> Table:
    columns, lines, passed_over = read_columns(file, header)
    table = Table(file.location, header.headings, columns, lines)
    table.notes.skip("titles and comments", (f"line {line}" for line in passed_over))
    # Where a comma is the decimal mark, spreadsheets put another delimiter between the cells.
    table.dots_may_group = header.delimiter != ","
    return table


def load_table(
    source: File | Frame,
    is_header: IsHeader,
    needed: str | Callable[[list[str]], str],
    index: str | None = "image",
    advice: str = "",
    roles: ColumnRoles = NO_ROLES,
) -> Table:
    """A table whose header ``is_header`` accepts.

    Args:
        needed: The columns that this takes, in words, or a function that names those missing among some keys.
        index: The heading of a DataFrame's unnamed index, if a column is missing. None ignores any index.
    """
    if isinstance(source, Frame):
        headings, columns = _frame_columns(source.data, with_index=index is not None)
        if index and headings[-1:] == [""] and not is_header(roles.keys(headings)):
            headings[-1] = index
        table = Table(source.location, headings, columns)
    elif not is_text(source):
        table = _read_parquet(source)
    elif header := find_header(source, lambda keys: is_header(roles.keys(keys))):
        table = text_table(source, header)
    else:
        first = next(first_rows(source, max(",;\t", key=source.text[:1000].count)), None)
        table = Table(source.location, first.headings if first else [], [])
    if not table.keys:
        raise InputError(f"{source.location} is empty. Export it again.")
    if not is_header(table.with_roles(roles).keys):
        found = some((heading[:30] for heading in table.headings), 40)
        missing = needed(table.keys) if callable(needed) else needed
        raise InputError(
            f"{source.location} needs a header with {missing}. Its columns are: {found}.{advice}"
        )
    return table


def _read_parquet(file: File) -> Table:
    try:
        parquet = pq.ParquetFile(pa.BufferReader(file.content))
        groups = [parquet.metadata.row_group(i) for i in range(parquet.num_row_groups)]
        values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
        INPUT_BYTES.check(max(8 * values, sum(group.total_byte_size for group in groups)), file.location)
        table = parquet.read(use_threads=False)
        table.validate(full=True)
        return Table(file.location, *_frame_columns(table, with_index=False))
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise InputError(f"{file.location} is a damaged Parquet file ({error}). Export it again.") from error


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
        table.notes.skip("rows of totals", map(table.row_name, range(end, len(table))))
        table.keep(np.arange(len(table)) < end)


def write_columns(
    path: PathLike, columns: Mapping[str, Sequence[Any]], schema: pa.Schema | None = None
) -> None:
    """Parquet if the name says so, and otherwise CSV or TSV. Without ``schema``, the cells give the types."""
    if suffix(path) in PARQUET_SUFFIXES:
        stream = io.BytesIO()
        pq.write_table(pa.table(columns, schema=schema), stream)
        write_bytes(path, stream.getvalue())
    else:
        write_rows(path, list(columns), map(spreadsheet_row, zip(*columns.values(), strict=True)))
