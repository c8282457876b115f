from argparse import ArgumentParser, Namespace
from pathlib import Path

from .arguments import add_force, add_set

SUMMARY = "Put the pipelines into Gadgetron, or register your own model, pipeline or sequence."


def add_arguments(parser: ArgumentParser) -> None:
    add_set(parser)
    add_force(parser)
    add = parser.add_argument
    add("file", type=Path, nargs="?", help="a model (.onnx), a pipeline (.xml) or a sequence (.txt) to register")
    add("--unset", action="append", default=[], metavar="NAME", help="take back an earlier --set")
    add("--name", help="its name (the file's)")
    add("--gadgetron-home", type=Path, metavar="DIR", help="(GADGETRON_HOME, or the prefix of `gadgetron` on PATH)")
    add(
        "--connect",
        metavar="HOST:PORT",
        help="reach a running `kostal serve`, instead of starting Python for each scan",
    )
    add("--stock-lalm", action="store_true", help="also compare_stock_lalm.xml, for a Gadgetron with CUDA")
    add("--python", help="the Python that the server starts (the first on PATH); it takes back --connect")


def run(options: Namespace) -> None:
    from ..gadgets.chain.pipeline import check_overrides
    from ..gadgets.properties import unknown
    from ..streams import installation
    from ..streams.site_settings import SiteSettings

    if options.file:
        if options.set or options.unset or options.connect or options.gadgetron_home:
            raise ValueError("register a file first; then run `kostal install` without one to write Gadgetron's XML")
        target = installation.register(options.file, options.name, options.force)
        print(f"registered {target.stem} as {target}")
        return
    folder = installation.gadgetron_home(options.gadgetron_home) / installation.CONFIG_FOLDER
    settings = SiteSettings.read(folder)
    for key in options.unset:
        if settings.overrides.pop(key, None) is None:
            raise unknown("setting of this installation", key, settings.overrides)
    check_overrides(options.set)
    settings.overrides |= options.set
    if options.connect or options.python:
        settings.connect = _address(options.connect) if options.connect else None
    if not settings.connect:
        print(f"{installation.check_python(options.python)} can run the gadgets; it must be first on the server's PATH")
    for path in installation.install_pipelines(folder, settings, options.force, options.stock_lalm):
        print(path)
    told = [f"--set {key}={value}" for key, value in settings.overrides.items()]
    if told := told + (["--connect {}:{}".format(*settings.connect)] if settings.connect else []):
        print(f"These stay until you change them: {' '.join(told)}")


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError(f"--connect takes HOST:PORT, not {text!r}")
    return host.strip("[]") or "127.0.0.1", int(port)
