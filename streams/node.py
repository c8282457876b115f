"""The target of Gadgetron's <execute>: `python -m gadgetron PORT kostal.streams.node run`."""

import contextlib
from typing import Any

from threadpoolctl import threadpool_limits

from .process import keep_freed_memory, starting_up


def run(connection: Any) -> None:
    """Take over from gadgetron-python, which has read the configuration and the header.

    Its own reader spins for ever if the server vanishes.
    """
    keep_freed_memory()
    with starting_up():
        from ..gadgets.chain.pipeline import Pipeline
        from ..mrd.wire import Id, Text
        from .server import warm_up_pipeline
        from .session import Service, Session

        with threadpool_limits(1, "blas"), contextlib.suppress(ValueError, OSError):  # the session reports it
            warm_up_pipeline(Pipeline.from_peer(connection.raw_bytes.config), 32)  # while the scanner prepares
    link = connection.socket.socket
    already_read = [Text(Id.CONFIG_TEXT, connection.raw_bytes.config), Text(Id.HEADER, connection.raw_bytes.header)]
    connection.socket.close = link.close  # the session sends the close message, and a second would be an error
    with threadpool_limits(1, "blas"):
        Session(link, Service()).run(already_read)
