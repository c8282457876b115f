from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import add_force, add_set

SUMMARY = "Put the pipelines into Gadgetron, or register your own model, pipeline or sequence."


def add_arguments(parser: ArgumentParser) -> None:
    add_set(parser)
    add_force(parser)
    add = parser.add_argument
    add("file", type=Path, nargs="?", help="a model (.onnx), a pipeline (.xml) or a sequence (.txt) to register")
    add("--name", help="its name (the file's)")
    add("--gadgetron-home", type=Path, metavar="DIR", help="(GADGETRON_HOME, or the prefix of `gadgetron` on PATH)")
    add(
        "--connect",
        metavar="HOST:PORT",
        help="reach a running `kostal serve`, instead of starting Python for each scan",
    )
    add("--stock-lalm", action="store_true", help="also compare_stock_lalm.xml, for a Gadgetron with CUDA")
    add("--python", help="the Python that the server starts (the first on PATH)")


def run(options: Namespace) -> None:
    from ..streams import installation

    if options.file:
        if options.set or options.connect or options.gadgetron_home:
            raise ValueError("register a file first; then run `kostal install` without one to write Gadgetron's XML")
        target = installation.register(options.file, options.name, options.force)
        print(f"registered {target.stem} as {target}")
        return
    home, connect = installation.gadgetron_home(options.gadgetron_home), None
    if options.connect:
        host, _, port = options.connect.rpartition(":")
        if not (port.isdecimal() and 0 < int(port) < 65536):
            raise ValueError(f"--connect takes HOST:PORT, not {options.connect!r}")
        connect = host.strip("[]") or "127.0.0.1", int(port)
    else:
        print(f"{installation.check_python(options.python)} can run the gadgets; it must be first on the server's PATH")
    for path in installation.install_pipelines(home, connect, options.set, options.force, options.stock_lalm):
        print(path)
