"""Between NumPy and Arrow, through their buffers. Arrow's own conversions import pandas, which would
add half a second to every command."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_arrow(values: np.ndarray, null: np.ndarray | None = None) -> pa.Array:
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    valid = None if null is None else _bits(~null)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def to_numpy(column: pa.Array | pa.ChunkedArray, dtype: type = np.float64) -> np.ndarray:
    """A numeric column, with NaN for null."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if array.type != pa.from_numpy_dtype(dtype):
        raise ValueError(f"a column holds {array.type}")
    if array.null_count == len(array):
        return np.full(len(array), np.nan).astype(dtype)
    valid, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values: np.ndarray = np.frombuffer(data, dtype, rows.stop)[rows].copy()
    if array.null_count:
        values[np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")[rows] == 0] = np.nan
    return values


def to_mask(flags: pa.Array) -> np.ndarray:
    return to_numpy(flags.cast(pa.uint8()), np.uint8) > 0


def texts(values: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="backslashreplace") for text in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def lists_of(values: np.ndarray, bounds: np.ndarray) -> pa.Array:
    """Row i is ``values[bounds[i]:bounds[i + 1]]``."""
    return pa.LargeListArray.from_arrays(to_arrow(bounds), to_arrow(values))


def coded(codes: np.ndarray, names: Sequence[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(to_arrow(codes), texts(names))


def decoded(table: pa.Table, name: str) -> tuple[list[str], np.ndarray]:
    """The distinct texts of a column, and each row's position among them."""
    array = table[name].combine_chunks()
    return array.dictionary.to_pylist(), to_numpy(array.indices, np.int32)


def table_of(columns: Mapping[str, object]) -> pa.Table:
    arrays = [to_arrow(c) if isinstance(c, np.ndarray) else c for c in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))
