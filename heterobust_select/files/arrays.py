"""NumPy's ``.npy`` and ``.npz`` files. Pickles are never loaded, since that would run code."""

import io

import numpy as np

from ..data.errors import InputError
from .archives import File, stem, unzipped
from .paths import ARRAY_SUFFIXES, suffix

_ARRAY, _ZIP, _PICKLE = b"\x93NUMPY", b"PK\x03\x04", (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
#: What ``numpy.savez`` calls an array without a name.
UNNAMED = "arr_0"


def holds_arrays(file: File) -> bool:
    return file.content.startswith((_ARRAY, _ZIP, *_PICKLE)) or suffix(file.name) in ARRAY_SUFFIXES


def pickled(location: str) -> InputError:
    return InputError(
        f"{location} is not a usable array: it is pickled, and loading it could run code. Save numbers with "
        "numpy.save, and text as dtype=str, not dtype=object."
    )


def read_array(file: File) -> np.ndarray:
    if file.content.startswith(_PICKLE):
        raise pickled(file.location)
    try:
        return np.lib.format.read_array(io.BytesIO(file.content), allow_pickle=False)
    except Exception as error:  # the header is Python source, and may claim more memory than there is
        if "allow_pickle" in str(error):
            raise pickled(file.location) from error
        raise InputError(f"{file.location} is not a usable array ({error}). Save it again.") from error


def read_arrays(file: File) -> dict[str, np.ndarray]:
    """The arrays of an ``.npz`` by name, or the one of an ``.npy``."""
    if not file.content.startswith(_ZIP):
        return {UNNAMED: read_array(file)}
    return {stem(member.name): read_array(member) for member in unzipped(file)}
