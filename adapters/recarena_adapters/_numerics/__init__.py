"""Array helpers and Numba kernels that several models share."""
