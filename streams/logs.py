"""The log, in which a peer's or a file's text stays on its own line."""

import logging
import traceback


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _escape(record: logging.LogRecord) -> bool:
    """Spell out line breaks and terminal codes. A traceback keeps its frames, and loses its copy of the message."""
    record.msg, record.args = printable(record.getMessage()), ()
    if record.exc_info:
        record.exc_text, record.exc_info = "".join(traceback.format_tb(record.exc_info[2])).rstrip(), None
    return True


log = logging.getLogger("kostal")
log.addFilter(_escape)
