"""Saying that kernels are being compiled, for as long as that goes on, on a terminal and in a log alike."""

import contextlib
import logging
import math
import sys
import threading
import time
from collections.abc import Iterator

FIRST_S, EVERY_S = 2.0, 10.0  # of compiling; a kernel or two need no word
POLL_S = 0.25
_AFTER_NUMBA = "kostal.mri.compute.kernel_cache"


def _listening() -> contextlib.AbstractContextManager[object]:
    from numba.core import event

    class Progress(event.Listener):
        count, due = 0, math.inf

        def on_start(self, started: event.Event) -> None:
            if started.data["dispatcher"].py_func.__module__.startswith("kostal."):
                self.count, self.due = self.count + 1, self.due if self.count else time.monotonic() + FIRST_S

        def on_end(self, _ended: event.Event) -> None:
            if self.count and time.monotonic() >= self.due:
                self.due = time.monotonic() + EVERY_S
                logging.getLogger("kostal").warning(
                    "compiling kernels (%d so far); this takes up to a minute, at the first use only", self.count
                )

    return event.install_listener("numba:compile", Progress())


@contextlib.contextmanager
def telling_of_compilation() -> Iterator[None]:
    """Numba is slow to import, so this waits until the command has needed it."""
    done = threading.Event()

    def listen() -> None:
        while _AFTER_NUMBA not in sys.modules:
            if done.wait(POLL_S):
                return
        with _listening():
            done.wait()

    thread = threading.Thread(target=listen, daemon=True, name="kostal-first-use")
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
