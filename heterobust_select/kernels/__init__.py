"""How numba kernels are compiled and run, and the sorting and instructions that they share."""

from collections.abc import Callable

#: Called before threads start on jobs for which memory is short. Only the command, which owns its process,
#: adds to it. It is here so that the command reaches it without importing numba.
before_large_jobs: list[Callable[[], None]] = []
