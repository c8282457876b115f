"""Sharing work on coils between cores. The kernels release the interpreter's lock."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import joblib

T = TypeVar("T")

N_CORES: int = joblib.cpu_count()  # that the process may use, by its affinity and its container's quota
# A frame's work is a few milliseconds, which more than four threads do not shorten.
N_THREADS = int(os.environ.get("KOSTAL_THREADS", min(N_CORES, 4)))
# On fewer pixels, waking a second core and handing it the data costs what it saves.
MIN_SHARED_PIXELS = 160 * 160
_pool = ThreadPoolExecutor(thread_name_prefix="kostal-coils")
_sharing = ContextVar("sharing", default=False)


def n_free() -> int:
    """The cores that this thread may use: one, if it is already doing a share of some work."""
    return 1 if _sharing.get() else N_THREADS


def as_share(work: Callable[..., T], *arguments: object) -> T:
    """Run `work` on this thread alone."""
    token = _sharing.set(True)
    try:
        return work(*arguments)
    finally:
        _sharing.reset(token)


def alone_if_small(n_pixels: int, work: Callable[..., T], *arguments: object) -> T:
    """Run `work`, on this thread alone unless its images have enough pixels to share."""
    return as_share(work, *arguments) if n_pixels < MIN_SHARED_PIXELS else work(*arguments)


def run_in_background(work: Callable[[], T]) -> Callable[[], T]:
    """Start `work` on another thread, if there is one; the function returned gives its result when it is ready."""
    return _pool.submit(as_share, work).result if n_free() > 1 else cache(work)


def parallel_map(work: Callable[[slice], T], count: int) -> list[T]:
    """The results of `work` on consecutive slices of `range(count)`, one slice a thread."""
    n_parts = max(1, min(n_free(), count))
    parts = [slice(count * part // n_parts, count * (part + 1) // n_parts) for part in range(n_parts)]
    if n_parts == 1:
        return [work(parts[0])]
    others = [_pool.submit(as_share, work, part) for part in parts[1:]]
    return [as_share(work, parts[0]), *(other.result() for other in others)]
