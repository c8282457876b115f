"""What a page's server shows: the live board, or saved images."""

import re
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from .pictures import Encoded, Picture

MAX_NOTICES = 50
MAX_NOTICE_LENGTH = 600  # the longest of ours has about 400 characters
# As Python and HDF5 quote a path in an error, or an absolute one.
_PATH = re.compile(r"""(?<!\w)(['"])(?:(?!\1).)*[/\\].*?\1|(?<![\w)])(?:/|[A-Z]:\\)[^\s/]\S*""")


@dataclass
class Wish:
    """What one browser looks at."""

    scan: int = 0
    sheet: tuple[int, ...] | None = None  # None while its tab is hidden
    frames: list[tuple[int, int]] = field(default_factory=list)  # of saved movies: the ones that it lacks
    n_seen: int = 0  # of live images: the serial number of the last one that it was sent


class Source:
    """The page's server reads it on its own thread.

    Folders and files are often named after patients, so paths and the `private` texts are kept out of notices.
    """

    def __init__(self, mode: Literal["live", "replay", "saved"], private: Iterable[str] = ()) -> None:
        self.mode = mode
        self.clock = time.monotonic  # of every time that a browser is told
        self.revision = 0  # counts the changes of status
        self._listeners: set[Callable[[], object]] = set()  # each is called once, at the next news
        self._lock = threading.Lock()
        self._private = sorted(private, key=len, reverse=True)
        self._notices: dict[tuple[str, str], dict[str, Any]] = {}

    def scans(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def frames(self, wish: Wish, max_bytes: int) -> list[Encoded]:
        """The next ones for this browser, which are taken off its `wish`. The last may overstep `max_bytes`."""
        raise NotImplementedError

    def favourite(self, shown: int) -> int:
        """The scan for a browser to show, unless its user has chosen one; 0 if there is none."""
        raise NotImplementedError

    def status(self) -> dict[str, Any]:
        with self._lock:
            return {"mode": self.mode, "scans": self.scans(), "notices": list(self._notices.values())}

    def _announce(self) -> None:
        with self._lock:
            listeners, self._listeners = self._listeners, set()
        for listener in listeners:
            listener()

    def listen(self, listener: Callable[[], object]) -> None:
        with self._lock:
            self._listeners.add(listener)

    def forget(self, listener: Callable[[], object]) -> None:
        with self._lock:
            self._listeners.discard(listener)

    def _encoded(self, load: Callable[[], Picture], scan: int) -> Encoded:
        try:
            return load().encoded()
        except Exception:  # each library has its own errors, and their texts may name the patient
            self._post(scan, "error", "some images are damaged or cannot be read, and are shown black")
            return Picture(np.full((1, 1), np.nan), (0, 1)).encoded()

    def _post(self, scan: int, kind: Literal["warning", "error"], text: str) -> None:
        """A text that comes again takes the place of its earlier self."""
        for private in self._private:
            text = text.replace(private, "the file")
        text = _PATH.sub("…", text[: 4 * MAX_NOTICE_LENGTH])[:MAX_NOTICE_LENGTH]
        with self._lock:
            self.revision += 1
            self._notices.pop((kind, text), None)
            notice = {"id": self.revision, "scan": scan, "kind": kind, "text": text, "at": self.clock()}
            self._notices[kind, text] = notice
            if len(self._notices) > MAX_NOTICES:
                del self._notices[next(iter(self._notices))]
        self._announce()
