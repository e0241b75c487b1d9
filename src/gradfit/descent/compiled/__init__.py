"""Numba kernels. Imported only when a job is large enough to repay loading them."""
