import logging
import signal
import socket
from argparse import Namespace

from ..streams.process import starting_up
from ..streams.server import serve, warm_up
from ..streams.session import Service


def run(options: Namespace) -> None:
    service = Service(options.config, options.set, options.save_raw, options.timeout)
    if options.save_raw:
        options.save_raw.mkdir(parents=True, exist_ok=True)
    with starting_up():
        warm_up(service)
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    with socket.create_server((options.host, options.port), family=family) as listener:
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, lambda *_: service.stopping.set())
        logging.getLogger("kostal").info("listening on %s port %d", *listener.getsockname()[:2])
        serve(listener, service)
