"""Numba's disk cache, made to follow all that a kernel is compiled from, and to do without a writable folder."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import caching

# No kernel names what these hold: the compiler's options, and the arithmetic of lanes.
_COMMON = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("compiled.py", "lanes.py"))
_LIBRARIES = "numba", "numpy", "llvmlite"


def fingerprint(function: FunctionType) -> str:
    """Of its code, and of every routine and constant that it reaches. Numba itself looks only at the kernel's file."""
    return hashlib.sha256(_COMMON + repr(list(_parts(function, set()))).encode()).hexdigest()


def _parts(value: Any, seen: set[FunctionType]) -> Iterator[object]:
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)  # a routine's or an intrinsic's function
    if isinstance(value, FunctionType):
        if value not in seen and value.__module__.partition(".")[0] not in _LIBRARIES:
            seen.add(value)
            yield from _parts((value.__code__, value.__defaults__, *_used_by(value)), seen)
    elif isinstance(value, CodeType):
        yield from _parts((value.co_code, value.co_names, value.co_consts), seen)
    elif isinstance(value, tuple):
        yield len(value)
        for each in value:
            yield from _parts(each, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, type):
        yield value.__qualname__, getattr(value, "_fields", ())
    elif isinstance(value, int | float | complex | str | bytes | np.generic | None):
        yield value


def _used_by(function: FunctionType) -> list[Any]:
    """The values of its closure, of the global names in it, and of those names in the modules that it uses."""
    names = list(_names_in(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    modules = [each for each in values if isinstance(each, ModuleType) and each.__name__ not in _LIBRARIES]
    values += [vars(module).get(name) for module in modules for name in names]
    return values + [cell.cell_contents for cell in function.__closure__ or ()]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


class _BesideTheSource(caching.InTreeCacheLocator):
    """Whether or not it can be written."""

    def ensure_cache_path(self) -> None:
        with contextlib.suppress(OSError):
            super().ensure_cache_path()


class _Installed(caching.CompileResultCacheImpl):
    _locator_classes = [_BesideTheSource]  # noqa: RUF012


class _Writable(caching.CompileResultCacheImpl):
    _locator_classes = [*caching.CompileResultCacheImpl._locator_classes, _BesideTheSource]  # noqa: RUF012


class _InstalledCache(caching.FunctionCache):
    _impl_class: Any = _Installed

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple(), fingerprint(self._py_func)

    def _guard_against_spurious_io_errors(self) -> Any:
        return contextlib.suppress(OSError)  # a kernel that cannot be kept is compiled again


class KernelCache(_InstalledCache):
    """It keeps kernels where Numba would, and also finds those compiled before the installation was locked."""

    _impl_class = _Writable

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        cached = super().load_overload(sig, target_context)
        return cached or _InstalledCache(self._py_func).load_overload(sig, target_context)
