"""Those who follow a server's scans besides their peers: the live page, the image archive, 3D Slicer."""

import itertools
from collections.abc import Iterable

import ismrmrd

from .logs import log

_numbers = itertools.count(1)


class Watcher:
    """Is told of every scan: `began`, any images and notices, perhaps `failed`, and always `ended`.

    Calls come on the scan's own thread, and several scans may run at once, each with its own number. A method must
    return at once. It may keep an image, but not change it.
    """

    def began(self, scan: int, pipeline: str) -> None:
        """`pipeline` is its name, which a peer may have chosen; empty if the scan failed before it had one."""

    def image(self, scan: int, image: ismrmrd.Image) -> str | None:
        """One that is about to be sent. In a live scan, its meta `KOSTAL_AgeMs` says how old it is already.

        A text that it returns goes to the operator as a warning.
        """
        return None

    def notice(self, scan: int, text: str) -> None:
        """A warning for the operator. The scan goes on."""

    def failed(self, scan: int, text: str) -> None:
        """The error that ends the scan."""

    def ended(self, scan: int) -> None:
        """Nothing more of this scan follows."""


class ScanWatchers:
    """Tells watchers of one scan. What one of them raises is logged, once, and costs the scan nothing."""

    def __init__(self, watchers: Iterable[Watcher]) -> None:
        self._watchers, self._scan = list(watchers), 0
        self._faulty: set[tuple[int, str]] = set()

    def began(self, pipeline: str) -> None:
        self._scan = next(_numbers)
        self._tell("began", pipeline)

    def image(self, image: ismrmrd.Image) -> list[str]:
        """The watchers' warnings."""
        return self._tell("image", image)

    def notice(self, text: str) -> None:
        self._tell("notice", text)

    def failed(self, text: str) -> None:
        if not self._scan:
            self.began("")
        self._tell("failed", text)

    def ended(self) -> None:
        if self._scan:
            self._tell("ended")

    def _tell(self, event: str, *arguments: object) -> list[str]:
        answers = []
        for watcher in self._watchers:
            try:
                answers.append(getattr(watcher, event)(self._scan, *arguments))
            except Exception as error:
                if (id(watcher), event) not in self._faulty:
                    self._faulty.add((id(watcher), event))
                    log.error("%s.%s failed: %r", type(watcher).__name__, event, error, exc_info=True)
        return [answer for answer in answers if answer]
