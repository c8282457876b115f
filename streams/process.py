"""Settings of the whole process, for the commands that own it."""

import contextlib
import ctypes
import gc
import platform
from collections.abc import Iterator

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # of glibc's malloc.h


def keep_freed_memory() -> None:
    """Let each frame reuse the last one's buffers. glibc would hand them back, and faulting them in again is slow."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in (_TRIM_THRESHOLD, 128 << 20), (_TOP_PAD, 32 << 20), (_MMAP_THRESHOLD, 16 << 20):
            ctypes.CDLL(None).mallopt(option, size)


@contextlib.contextmanager
def starting_up() -> Iterator[None]:
    """What is made within lasts. Collecting it would only slow the start, and later hold up a frame."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
