"""Keeping a scan's raw data as it passes, with all else that its replay needs."""

import contextlib
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ..gadgets.messages import Message
from ..mrd.files import DISK_ERRORS, RawWriter
from ..mrd.noise_store import Noise
from ..mrd.readouts import is_imaging
from .logs import log
from .scan_settings import ATTACHMENT, ScanSettings


class RawArchive:
    """A new file that only its owner can read. A full disk stops only the saving, and what was saved stays whole.

    The data and the settings come on different threads, in either order. The file closes once both have.
    """

    def __init__(self, xml: bytes, folder: Path, complain: Callable[[str], None]) -> None:
        self._complain, self._lock = complain, threading.Lock()
        self._awaited = {"data", "settings"}
        self._writer: RawWriter | None = None
        try:
            handle, name = tempfile.mkstemp(".h5", time.strftime("%Y%m%d-%H%M%S-"), folder)
            os.close(handle)
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(Path(name).unlink)
                self._writer = RawWriter(Path(name), xml)
                on_failure.pop_all()
            log.info("saving raw data to %s", name)
        except DISK_ERRORS as error:
            complain(f"raw data are not being saved: {error}")

    def passing(self, messages: Iterator[Message], find_noise: Callable[[], Noise | None]) -> Iterator[Message]:
        """Save `messages` as they pass. The separate noise scan is looked up when the chain does: as imaging starts."""
        imaging = False
        try:
            for message in messages:
                if not imaging and (imaging := is_imaging(message)) and (noise := find_noise()):
                    self._write(RawWriter.attach_noise, noise)
                self._write(RawWriter.add, message)
                yield message
        finally:
            self._received("data")

    def keep(self, settings: ScanSettings) -> None:
        try:
            self._write(RawWriter.attach, ATTACHMENT, settings.to_fields())
        finally:
            self._received("settings")

    def _received(self, part: str) -> None:
        with self._lock:
            self._awaited.remove(part)
            if self._awaited:
                return
        self._write(RawWriter.close)

    def _write(self, action: Callable[..., None], *arguments: object) -> None:
        with self._lock:
            if self._writer is None:
                return
            try:
                action(self._writer, *arguments)
            except DISK_ERRORS as error:
                self._complain(f"raw data are not being saved from here on: {error}")
                writer, self._writer = self._writer, None
                if action is not RawWriter.close:
                    with contextlib.suppress(*DISK_ERRORS):
                        writer.close()
