"""How numba kernels are compiled and cached, and the scratch memory they work in.

docs/development.md has the rules that every kernel follows.
"""

import hashlib
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.cpu import CPUTargetOptions

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

#: numba checks a signed index for counting from the end, so hot loops index with unsigned numbers.
unsigned = cast(Callable[[int], int], np.uint64)
#: An unsigned number plus a plain 1 would be signed again.
ONE = unsigned(1)
#: Also turns a constant into an ordinary number. A callee is otherwise compiled once more for the constant.
signed = cast(Callable[[int], int], np.int64)

# Without numba's runtime there are no reference counts, which threads would fight over.
# The switch is private to numba. Should it go, kernels still compile, and only scale worse.
_NO_RUNTIME = {"_nrt": False} if hasattr(CPUTargetOptions, "_nrt") else {}
_CACHE_LINE = 64
# Scratch memory is sized for the worst case. In pages of its own, only the part that is used takes up room.
_OWN_PAGES_FROM = 2**20
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **_NO_RUNTIME}


def digest_of_kernels(package: Path) -> str:
    """A digest of every file under ``package`` that holds compiled code, whatever its name or depth."""
    sources = (path.read_bytes() for path in sorted(package.rglob("*.py")))
    markers = (b"@kernel", b"@helper", b"@intrinsic")
    compiled = [source for source in sources if any(marker in source for marker in markers)]
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:16]


@cache
def kernel_digest() -> str:
    """Changes whenever any kernel's source does, or this file."""
    return digest_of_kernels(Path(__file__).parents[1])


@cache
def _cache_folder() -> str | None:
    # numba misses an edit to a callee in another file, so the folder is named after all the sources.
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("heterobust-select")
    folder = Path(root, f"kernels-{kernel_digest()}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


class _ExpendableCache(FunctionCache):
    """numba's cache on disk, where a damaged file or a full disk only means compiling again."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return self._load(*arguments)
        except Exception:  # unpickling a damaged file raises errors of many kinds
            with suppress(OSError):
                self.flush()
            return None

    def _load(self, *arguments: Any) -> Any:
        # The public method first imports the whole compiler, which code without numba's runtime does not
        # need. That takes 0.2 to 0.4 s, a tenth of the bundled run (benchmarks/speed.py shortcuts).
        if _NO_RUNTIME and hasattr(self, "_load_overload"):
            return self._load_overload(*arguments)
        return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def kernel(function: F) -> F:
    """Compile a function that Python calls. Cached on disk where there is a folder to write to."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    if folder := _cache_folder():
        before = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = folder
        try:
            # What cache=True does with the stock class. It is private, so pyproject.toml caps numba.
            dispatcher._cache = _ExpendableCache(function)
        finally:
            numba.config.CACHE_DIR = before
    return cast(F, dispatcher)


class _HelperLibrary(JITCodeLibrary):
    """A helper is optimised within its callers, and never runs alone. numba would also optimise it on its own
    and make machine code of it, which takes a quarter of the time to compile. Both methods are private."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # what callers link
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class _HelperCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, _library: None, *others: Any) -> None:
        super().__init__(typing, target, _HelperLibrary(target.codegen(), "helper"), *others)


def helper(function: F) -> F:
    """Compile a function that only kernels call. It becomes part of its caller."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}
    return cast(F, numba.njit(**options, **_OPTIONS)(function))


def aligned(dtype: type, *shape: int) -> np.ndarray:
    """An uninitialised array that begins where a line of the processor's cache does, so that no vector load
    straddles two lines."""
    size = prod(shape) * np.dtype(dtype).itemsize
    if size >= _OWN_PAGES_FROM:
        return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype).reshape(shape)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


class _Scratch:
    """One thread's scratch memory."""

    def __init__(self) -> None:
        self.arrays: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # the buffer, and the latest view of it
        self.workspaces: dict[str, tuple[object, Any]] = {}  # the key, and what was made for it


_all_scratch: weakref.WeakSet[_Scratch] = weakref.WeakSet()
_all_scratch_lock = threading.Lock()


class _Local(threading.local):
    def __init__(self) -> None:
        self.scratch = _Scratch()
        with _all_scratch_lock:
            _all_scratch.add(self.scratch)


_local = _Local()


def scratch(name: str, dtype: type, *shape: int) -> np.ndarray:
    """An uninitialised array that belongs to this thread until it asks for ``name`` again."""
    arrays = _local.scratch.arrays
    buffer, latest = arrays.get(name, (None, None))
    if latest is None or latest.shape != shape:
        size = prod(shape)
        if buffer is None or len(buffer) < size:
            buffer = aligned(dtype, size + size // 4)
        latest = buffer[:size].reshape(shape)
        arrays[name] = buffer, latest
    return latest


def cached_workspace(name: str, key: object, make: Callable[[], T]) -> T:
    """Scratch arrays that would be slow to ask for one by one. This thread makes them anew for a new key."""
    workspaces = _local.scratch.workspaces
    made = workspaces.get(name)
    if made is None or made[0] != key:
        made = workspaces[name] = key, make()
    return cast(T, made[1])


def forget_scratch() -> None:
    """Free every thread's scratch memory. An array that is in use lives on until that use ends."""
    with _all_scratch_lock:
        for each in _all_scratch:
            each.arrays, each.workspaces = {}, {}
