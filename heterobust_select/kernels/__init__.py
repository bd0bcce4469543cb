"""How numba kernels are compiled and run, and the sorting and matrix product that they share."""
