"""CSV, TSV, Parquet and tables in memory, as named columns."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..data.errors import InputError, some
from ..data.limits import INPUT_BYTES
from .archives import File
from .arrow import to_arrow, to_numpy
from .delimited import Header, IsHeader, find_header, first_rows, read_columns
from .frames import Frame, frame_columns
from .text import as_id, normalize_heading, parse_numbers, require_finite, whole_number

#: The apostrophe that keeps a spreadsheet from running a cell as a formula.
_FORMULA_GUARD = re.compile(r"^'(?=\s*[=+@-])")


def is_text(source: File | Frame) -> bool:
    """False for Parquet and for a table in memory."""
    return isinstance(source, File) and not source.content.startswith(b"PAR1")


class Table:
    """Columns go by position, and ``keys`` are their normalized headings.

    ``lines`` holds each row's line in a text file.
    """

    def __init__(
        self, location: str, headings: list[str], columns: list[pa.Array], lines: np.ndarray | None = None
    ) -> None:
        self.location, self.headings = location, headings
        self.columns = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
        self.keys = [normalize_heading(heading) for heading in headings]
        self._unit = "row" if lines is None else "line"
        self._lines = np.arange(1, len(self) + 1) if lines is None else lines

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def find(self, keys: Sequence[str]) -> int | None:
        """The column of the first of these keys that the table has."""
        key = next((key for key in keys if key in self.keys), None)
        if key is not None and self.keys.count(key) > 1:
            raise InputError(f"{self.location} has two columns named '{key}'. Rename or remove one.")
        return None if key is None else self.keys.index(key)

    def where(self, row: int, column: int) -> str:
        return f"{self.location}, {self._unit} {self._lines[row]}, column '{self.headings[column]}'"

    def keep(self, mask: np.ndarray) -> None:
        self._lines = self._lines[mask]
        self.columns = [column.filter(to_arrow(mask)) for column in self.columns]

    def blank(self, column: int) -> np.ndarray:
        """A mask of the rows whose cell is empty."""
        values = self.columns[column]
        if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
            return ~(to_numpy(pc.binary_length(values).cast(pa.float64())) > 0)  # a null's length is NaN
        return to_numpy(values.is_null().cast(pa.uint8()), np.uint8) > 0

    def factorize(self, column: int, required: bool = True) -> tuple[list[str], np.ndarray]:
        """A column's distinct texts, and each row's position among them."""
        try:
            encoded = self.columns[column].dictionary_encode(null_encoding="encode")
            values = encoded.dictionary.to_pylist()
        except (pa.ArrowException, ValueError, OverflowError) as error:
            raise InputError(f"{self.where(0, column)}: neither text nor a number. Convert it.") from error
        texts = ["" if v is None or v != v else _FORMULA_GUARD.sub("", as_id(v)) for v in values]
        distinct = {text: i for i, text in enumerate(dict.fromkeys(texts))}
        codes = np.array([distinct[text] for text in texts], np.int32)[to_numpy(encoded.indices, np.int32)]
        if required and "" in distinct:
            row = int((codes == distinct[""]).argmax())
            raise InputError(f"{self.where(row, column)}: the value is missing. Mend or remove the row.")
        return list(distinct), codes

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

        with suppress(pa.ArrowException):
            cast = [self.columns[column].cast(pa.float64()) for column in columns]
            if not any(values.null_count for values in cast):
                return require_finite(np.column_stack([to_numpy(values) for values in cast]), where)
        rows = zip(*(self.texts(column, required=False) for column in columns), strict=True)
        return parse_numbers([cell for row in rows for cell in row], where).reshape(-1, len(columns))

    def boxes(self, column: int) -> np.ndarray:
        """(rows, 4) from a column of lists, or of text such as ``[1, 2, 3, 4]``."""
        cells: list[str] = []
        for row, box in enumerate(self.columns[column].to_pylist()):
            parts = box if isinstance(box, list) else re.findall(r"[^\s,;\[\]()]+", str(box))
            if len(parts) != 4:
                raise InputError(f"{self.where(row, column)}: a box needs four numbers. Mend or remove it.")
            cells += map(str, parts)
        return parse_numbers(cells, lambda i: self.where(i // 4, column)).reshape(-1, 4)


def text_table(file: File, header: Header) -> Table:
    return Table(file.location, header.headings, *read_columns(file, header))


def read_table(source: File | Frame, is_header: IsHeader, needed: str, index: str | None = "image") -> Table:
    """A table whose header ``is_header`` accepts.

    Args:
        needed: Which columns that takes, in words.
        index: The heading of a DataFrame's unnamed index, if a column is missing. None ignores any index.
    """
    if isinstance(source, Frame):
        headings, columns = frame_columns(source.data, with_index=index is not None)
        if index and headings[-1:] == [""] and not is_header(list(map(normalize_heading, headings))):
            headings[-1] = index
        table = Table(source.location, headings, columns)
    elif not is_text(source):
        table = _read_parquet(source)
    elif header := find_header(source, is_header):
        table = text_table(source, header)
    else:
        first = next(first_rows(source, max(",;\t", key=source.text[:1000].count)), None)
        table = Table(source.location, first.headings if first else [], [])
    if not is_header(table.keys):
        found = f"Its columns are: {some(h[:30] for h in table.headings)}" if table.keys else "It is empty"
        raise InputError(f"{source.location} needs a header with {needed}. {found}.")
    return table


def _read_parquet(file: File) -> Table:
    try:
        parquet = pq.ParquetFile(pa.BufferReader(file.content))
        groups = [parquet.metadata.row_group(i) for i in range(parquet.num_row_groups)]
        values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
        INPUT_BYTES.check(max(8 * values, sum(group.total_byte_size for group in groups)), file.location)
        table = parquet.read(use_threads=False)
        table.validate(full=True)
        return Table(file.location, *frame_columns(table, with_index=False))
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise InputError(f"{file.location} is a damaged Parquet file ({error}). Export it again.") from error
