"""Arguments. Each command imports what it needs when it runs, so that `--help` answers at once."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from ..streams.process import keep_freed_memory

_TRAIN_EXTRA = {"torch", "onnx", "onnxscript", "safetensors"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def _between(low: float, high: float, kind: Callable[[str], Any] = int) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return kind(text)

    return number


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip(), value


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="kostal", description="Live cardiac MRI from radial spokes, and T1, T2 and T1rho maps. For research only."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *shared: str) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary)
        add = sub.add_argument
        if "pipeline" in shared:
            add("-c", "--config", default="kostal_live", metavar="PIPELINE", help="a name or an XML file (%(default)s)")
        if "set" in shared:
            add(
                "--set",
                type=_assignment,
                action="append",
                default=[],
                metavar="NAME=VALUE",
                help="e.g. Trajectory.spokes_per_frame=13" if name != "train" else "e.g. steps=2000, network.cell=lstm",
            )
        if "input" in shared:
            add("input", type=Path, nargs="+" if "cohort" in shared else None, help="raw data, as MRD .h5")
            add("-g", "--group", help="the scan's group, in a file with several")
        if "cohort" in shared:
            add("--noise", type=Path, metavar="FILE", help="a separate noise scan")
            add("-j", "--jobs", type=_between(1, 256), help="files at a time (one for every four cores)")
            add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, for files or for one 3-D volume's planes")
        if "force" in shared:
            add("--force", action="store_true", help="replace an existing output")
        if "scan" in shared:
            add(
                "--cine", action="append", help="a heartbeat of images to scan (`phantom`); again for a change of plane"
            )
            add("--frames", type=_between(1, 10_000 if name == "demo" else 1_000_000), default=75, help="(%(default)s)")
            add("--matrix", type=_between(32, 1024), help="(256; for mapping 128)")
            add("--acceleration", type=_between(1, 32, float), default=4, help="of a mapping scan (%(default)s)")
            add("--coils", type=_between(1, 256), default=16, help="(%(default)s)")
            add("--spokes", type=_between(1, 2048), default=10, help="a frame (%(default)s)")
            add("--angle", type=_between(-360, 360, float), help="between spokes, in degrees (golden)")
            add("--snr", type=_between(0.1, 1e6, float), default=60, help="of blood, if fully sampled (%(default)s)")
        if "seed" in shared:
            add("--seed", type=_between(0, 2**32), default=0)
        return add

    add = command(
        "demo",
        "Simulate a scan, reconstruct it, write a movie or a picture, and print quality and latency.",
        "pipeline",
        "set",
        "force",
        "scan",
        "seed",
    )
    add(
        "-o", "--output", type=Path, help=".gif or .png (the first free one of kostal_demo.gif, kostal_demo_2.gif, ...)"
    )

    add = command("recon", "Replay raw files through a pipeline.", "input", "cohort", "pipeline", "set", "force")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        help=".h5, .gif, .png, .nii, .nii.gz, or .dcm for a folder of DICOM files; {stem} is the input's name",
    )

    add = command(
        "compare", "Run methods on scans, and write a side-by-side report.", "input", "cohort", "set", "force"
    )
    add("-o", "--output", type=Path, required=True, help=".html; the numbers go beside it as .csv")
    add(
        "-c",
        "--config",
        nargs="+",
        action="extend",
        default=[],
        metavar="METHOD",
        help="PIPELINE[+Gadget.property=value]",
    )
    add("--images", action="append", default=[], metavar="LABEL=FILE", help="another program's images, as MRD .h5")
    add("--reference", type=Path, metavar="FILE", help="images to use instead of the truth or XD-GRASP")
    add("--region", action="append", default=[], metavar="NAME=X,Y,R", help="a disc in pixels, or a line X0,Y0,X1,Y1")
    add("--frames", type=_between(2, 3000), default=600, help="the most to compare of a radial slice (%(default)s)")

    add = command("serve", "Serve the Gadgetron client, a <connect> node or a scanner.", "pipeline", "set")
    add("-p", "--port", type=_between(0, 65535), default=9002, help="(%(default)s)")
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--save-raw", type=Path, metavar="DIR", help="keep each scan's raw data here")
    add(
        "--timeout",
        type=_between(0.1, 1e6, float),
        default=3600,
        metavar="SECONDS",
        help="for a silent peer (%(default)s)",
    )

    add = command(
        "install", "Put the pipelines into Gadgetron, or register your own model, pipeline or sequence.", "set", "force"
    )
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

    command("info", "Say what a raw file holds, and which pipelines can take it.", "input")

    add = command(
        "simulate", "Write a simulated scan: radial, or for a pgds_* pipeline.", "pipeline", "force", "scan", "seed"
    )
    add("-o", "--output", type=Path, required=True, help="MRD .h5")
    add("--truth", type=Path, metavar="FILE.npy", help="also write the true movie, or the true maps")
    add("--partitions", type=_between(1, 256), default=1, help="of a 3-D mapping scan")

    add = command("train", "Train a network. Run it again to resume.", "set", "seed")
    add("recipe", choices=["kostal_live", "kostal", "paper", "pgds_prior", "pgds_paper"])
    add("--data", nargs="+", default=["phantom"], help="files and folders of cines, stills or raw cine, or `phantom`")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="for the checkpoint and the log")
    add("--hold-out", nargs="+", default=[], metavar="SUBJECT", help="for validation (a fifth of the subjects)")
    add("--start-from", type=Path, metavar="FILE", help="a checkpoint whose weights to start from")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add("--workers", type=_between(0, 256), default=0, help="processes that simulate scans (%(default)s)")
    add("--validate-every", type=_between(1, 10**9), default=1000, metavar="STEPS", help="(%(default)s)")

    add = command("export", "Turn a checkpoint into one verified ONNX file.", "force")
    add("checkpoint", type=Path, help="a checkpoint, or the folder of a training run")
    add("-o", "--output", type=Path, required=True, help=".onnx")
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
        import_module(f".{options.command}", __package__).run(options)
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
        return 0
    finally:
        signal.signal(signal.SIGTERM, terminate)
        log.removeHandler(handler)
    return 1
