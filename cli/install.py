from argparse import Namespace

from ..streams import installation


def run(options: Namespace) -> None:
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
