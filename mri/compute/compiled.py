"""Numba, as this package uses it. Kernels are cached on disk, and release the interpreter's lock."""

from functools import partial
from typing import Any

from numba import njit

from .kernel_cache import KernelCache

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _cached(function: Any, fastmath: bool) -> Any:
    dispatcher: Any = njit(nogil=True, fastmath=fastmath, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)  # what `cache=True` does, with Numba's own class
    return dispatcher


kernel: Any = partial(_cached, fastmath=True)
careful_kernel: Any = partial(_cached, fastmath=False)  # for values that may not be finite
# Only kernels can call these, which halves the time that they take to compile.
_INNER: dict[str, Any] = {"no_cpython_wrapper": True}
routine: Any = njit(fastmath=True, **_INNER, **_OPTIONS)
