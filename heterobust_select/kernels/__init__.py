"""How numba kernels are compiled, and the sorting and overlap search that they share."""
