"""How loops that BLAS cannot do are compiled: on first use, and kept on disk."""

from numba import njit

# Reordering sums lets loops use vector instructions. NaN and infinity keep their meaning.
compiled = njit(cache=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
compiled_as_written = njit(cache=True, error_model="numpy")
