"""Numba, as this package uses it: cached on disk, and releasing the interpreter's lock."""

from typing import Any

from numba import njit

kernel: Any = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
careful_kernel: Any = njit(cache=True, nogil=True, error_model="numpy")  # for values that may not be finite
