"""The `kostal` command.

Each command is a module with a `SUMMARY`, `add_arguments` and `run`, which may return an exit status. It imports what
is slow inside `run`, so that `--help` answers at once.
"""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from ..streams.process import keep_freed_memory
from . import check, compare, convert, demo, export, function, info, install, recon, serve, simulate, train, view
from .first_use import telling_of_compilation

COMMANDS = demo, convert, recon, view, compare, function, check, serve, install, info, simulate, train, export
_TRAIN_EXTRA = {"torch", "onnx", "onnxscript", "safetensors"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="kostal", description="Live cardiac MRI from radial spokes, and T1, T2 and T1rho maps. For research only."
    )
    parser.add_argument("--version", action="version", version=f"kostal-gadgets {version('kostal-gadgets')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.SUMMARY, description=module.SUMMARY)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    options.set = dict(getattr(options, "set", []))
    # The matrices here are small, and idle BLAS threads spin on the cores that the networks need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    keep_freed_memory()
    handler = logging.StreamHandler()
    handler.setFormatter(
        logging.Formatter(
            "%(asctime)s %(levelname)s %(message)s" if options.command == "serve" else "kostal: %(message)s"
        )
    )
    log = logging.getLogger("kostal")
    log.addHandler(handler)
    log.setLevel(logging.INFO if options.command == "serve" else logging.WARNING)
    terminate = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so that scratch files go
    try:
        with telling_of_compilation():
            status = options.run(options)
    except ModuleNotFoundError as error:
        if error.name not in _TRAIN_EXTRA:
            raise
        log.error(
            "error: `kostal %s` needs %s; install the extra with `pip install '.[train]'`", options.command, error.name
        )
    except (ValueError, OSError) as error:
        log.error("error: %s", " ".join(str(error).split()))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    else:
        return status or 0
    finally:
        signal.signal(signal.SIGTERM, terminate)
        log.removeHandler(handler)
    return 1
