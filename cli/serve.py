import contextlib
import logging
import signal
import socket
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from .arguments import add_pipeline, add_set, between
from .watchers import add_watchers, saving_images, serving_igtl

if TYPE_CHECKING:
    from ..streams.session import Service
    from ..viewer.board import Board

SUMMARY = "Serve the Gadgetron client, a <connect> node or a scanner."


def add_arguments(parser: ArgumentParser) -> None:
    add_pipeline(parser)
    add_set(parser)
    add = parser.add_argument
    add("-p", "--port", type=between(0, 65535), default=9002, help="(%(default)s)")
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--view", type=between(0, 65535), metavar="PORT", help="show the running scan in a browser")
    add("--view-host", default="127.0.0.1", help="the page's address (%(default)s); others need a token")
    add("--save-raw", type=Path, metavar="DIR", help="keep each scan's raw data here")
    add_watchers(parser)
    add(
        "--timeout",
        type=between(0.1, 1e6, float),
        default=3600,
        metavar="SECONDS",
        help="for a silent peer (%(default)s)",
    )


def run(options: Namespace) -> None:
    from ..streams.budget import GB
    from ..streams.process import starting_up
    from ..streams.server import serve, warm_up
    from ..streams.session import Service

    service = Service(options.config, options.set, options.save_raw, options.timeout)
    if options.save_raw:
        options.save_raw.mkdir(parents=True, exist_ok=True)
    log, budget = logging.getLogger("kostal"), service.budget
    with contextlib.ExitStack() as stack:
        with starting_up():
            # First, so that a page which is open already shows that the server is starting.
            board = None if options.view is None else _show(options, service, stack)
            service.watchers += stack.enter_context(serving_igtl(options)) + stack.enter_context(saving_images(options))
            warm_up(service)
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        listener = stack.enter_context(socket.create_server((options.host, options.port), family=family))
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, lambda *_: service.stopping.set())
        log.info("memory: %.3g GB for a scan, %.3g GB for all", budget.for_one / GB, budget.for_all / GB)
        log.info("listening on %s port %d", *listener.getsockname()[:2])
        if board:
            board.ready()
        serve(listener, service)


def _show(options: Namespace, service: "Service", stack: contextlib.ExitStack) -> "Board":
    from ..viewer.access import for_log
    from ..viewer.board import Board
    from ..viewer.server import serving_page

    service.watchers.append(board := Board())
    address = stack.enter_context(serving_page(board, options.view_host, options.view))
    logging.getLogger("kostal").info("the page is at %s", for_log(address))
    return board
