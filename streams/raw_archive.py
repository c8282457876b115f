"""Keeping a scan's raw data as it passes."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ..gadgets.messages import Message
from ..mrd.files import RawWriter

_DISK_ERRORS = (OSError, RuntimeError)  # h5py raises both


def archived(
    messages: Iterator[Message], xml: bytes, folder: Path, complain: Callable[[str], None]
) -> Iterator[Message]:
    """Pass `messages` on, writing them to a file that only its owner can read. A full disk stops only that."""
    writer, failure = None, None

    def give_up(error: Exception) -> Exception:
        if failure is None:
            complain(f"raw data are not being saved: {error}")
        return error

    try:
        handle, name = tempfile.mkstemp(".h5", time.strftime("%Y%m%d-%H%M%S-"), folder)
        os.close(handle)
        writer = RawWriter(Path(name), xml)
        logging.getLogger("kostal").info("saving raw data to %s", name)
    except _DISK_ERRORS as error:
        failure = give_up(error)
    try:
        for message in messages:
            try:
                if writer and not failure:
                    writer.add(message)
            except _DISK_ERRORS as error:
                failure = give_up(error)
            yield message
    finally:
        try:
            if writer:
                writer.close()
        except _DISK_ERRORS as error:
            give_up(error)
