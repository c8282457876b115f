import logging
import signal
import socket
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import add_pipeline, add_set, between

SUMMARY = "Serve the Gadgetron client, a <connect> node or a scanner."


def add_arguments(parser: ArgumentParser) -> None:
    add_pipeline(parser)
    add_set(parser)
    add = parser.add_argument
    add("-p", "--port", type=between(0, 65535), default=9002, help="(%(default)s)")
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--save-raw", type=Path, metavar="DIR", help="keep each scan's raw data here")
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
    with starting_up():
        warm_up(service)
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    with socket.create_server((options.host, options.port), family=family) as listener:
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, lambda *_: service.stopping.set())
        log, budget = logging.getLogger("kostal"), service.budget
        log.info("memory: %.3g GB for a scan, %.3g GB for all", budget.for_one / GB, budget.for_all / GB)
        log.info("listening on %s port %d", *listener.getsockname()[:2])
        serve(listener, service)
