"""Sharing work on coils between cores. The kernels release the interpreter's lock."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# A frame's work is a few milliseconds, which more than four threads do not shorten.
N_THREADS = int(os.environ.get("KOSTAL_THREADS", min(os.cpu_count() or 1, 4)))
_pool = ThreadPoolExecutor(thread_name_prefix="kostal-coils")


def meanwhile(work: Callable[[], T]) -> Callable[[], T]:
    """Start `work` on another thread, if there is one; the function returned waits for its result."""
    return _pool.submit(work).result if N_THREADS > 1 else work


def in_parts(work: Callable[[slice], T], count: int) -> list[T]:
    """The results of `work` on consecutive slices of `range(count)`, one slice a thread."""
    n_parts = max(1, min(N_THREADS, count))
    parts = [slice(count * part // n_parts, count * (part + 1) // n_parts) for part in range(n_parts)]
    others = [_pool.submit(work, part) for part in parts[1:]]
    return [work(parts[0]), *(other.result() for other in others)]
