import contextlib
import logging
import socket
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .arguments import add_set, add_simulated_scan, between

if TYPE_CHECKING:
    from ..gadgets.chain.pipeline import Pipeline
    from ..mrd.files import RawFile
    from ..streams.rehearsal.run import Outcome, Rehearsal

SUMMARY = "Rehearse a scan at its own pace, and say whether the images keep up and fit their data."
CONNECT_S = 5


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, nargs="?", help="raw data, as MRD .h5 (a simulated scan)")
    add("-g", "--group", help="the scan's group, in a file with several")
    add("-c", "--config", metavar="PIPELINE", help="a name or an XML file (the one kept with the scan, or kostal_live)")
    add_set(parser)
    add("--noise", type=Path, metavar="FILE", help="a separate noise scan")
    add("-p", "--port", type=between(1, 65535), help="of a running server or Gadgetron (none: the pipeline runs here)")
    add("--host", default="127.0.0.1", help="its address (%(default)s)")
    add("--seconds", type=between(0.1, 1e6, float), default=30, help="of a live scan, at most (%(default)s)")
    _add_simulation(parser)


def _add_simulation(parser: ArgumentParser) -> None:
    add_simulated_scan(parser, max_frames=10_000)
    parser.add_argument("--tr-ms", type=between(1, 49, float), help="of a simulated radial scan (3.35)")
    parser.set_defaults(frames=150)


def _simulation_options(options: Namespace) -> list[str]:
    """Those that were given."""
    _add_simulation(parser := ArgumentParser())
    return [name for name, value in vars(parser.parse_args([])).items() if getattr(options, name) != value]


def run(options: Namespace) -> int:
    if options.input and (given := _simulation_options(options)):
        raise ValueError(f"--{given[0].replace('_', '-')} shapes a simulated scan; leave out that or the file")
    if options.noise and not options.input:
        raise ValueError("a simulated scan has its own noise; leave out --noise")
    if options.port and options.set:
        raise ValueError("a running server has its own settings; give --set to `kostal serve` or `kostal install`")
    if options.port and options.noise:
        raise ValueError("a running server keeps its own noise scans; send it that one first, and leave out --noise")
    from ..mrd.files import RawFile
    from ..streams.rehearsal.verdict import judge

    with RawFile(options.input, options.group) if options.input else contextlib.nullcontext() as raw:
        outcome = (_to_server if options.port else _in_process)(options, raw)
    verdict = judge(outcome, f"at {options.host} port {options.port}" if options.port else "in this process")
    print(*verdict.lines(), sep="\n")
    return 0 if verdict.passes else 1


def _in_process(options: Namespace, raw: "RawFile | None") -> "Outcome":
    from ..gadgets.chain.pipeline import DEFAULT, Pipeline
    from ..mrd.noise_store import NoiseStore
    from ..streams.paced import OnePipeline, link_to
    from ..streams.process import starting_up
    from ..streams.replay import noise_for
    from ..streams.scan_settings import pipeline_for
    from ..streams.server import warm_up_pipeline

    if raw:
        pipeline = pipeline_for(raw.path, options.group, options.config and Pipeline.load(options.config), options.set)
    else:
        framing = {"Trajectory.spokes_per_frame": options.spokes} if "spokes" in _simulation_options(options) else {}
        pipeline = Pipeline.load(options.config or DEFAULT).set_where_present(framing).set(options.set)
    pipeline.gadgets()  # a wrong setting is refused before the scan is made
    service = OnePipeline(noise=noise_for(raw, options.noise) if raw else NoiseStore(), chosen=pipeline)
    rehearsal = _prepared(options, raw, pipeline)
    with starting_up():
        warm_up_pipeline(pipeline)  # as a server does
    _say("Playing the scan")
    logging.disable(logging.WARNING)  # the report has them
    try:
        with link_to(service) as link:
            return rehearsal.run(link)
    finally:
        logging.disable(logging.NOTSET)


def _to_server(options: Namespace, raw: "RawFile | None") -> "Outcome":
    from ..gadgets.chain.pipeline import DEFAULT, Pipeline

    name, pipeline = options.config or DEFAULT, None
    is_file = Path(name).is_file() and bool(Path(name).suffix)
    configuration = Path(name).read_bytes() if is_file else name.removesuffix(".xml") + ".xml"
    with contextlib.suppress(ValueError):  # only the server need know it
        pipeline = Pipeline.load(name)
    rehearsal = _prepared(options, raw, pipeline)
    try:
        link = socket.create_connection((options.host, options.port), CONNECT_S)
    except OSError as error:
        raise OSError(
            f"nothing answers at {options.host} port {options.port} ({error.strerror or error}); start `kostal serve` "
            "or Gadgetron there, and wait until it listens"
        ) from None
    with link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _say("Playing the scan")
        return rehearsal.run(link, configuration)


def _prepared(options: Namespace, raw: "RawFile | None", pipeline: "Pipeline | None") -> "Rehearsal":
    from tqdm import tqdm

    from ..streams.rehearsal.run import Rehearsal

    _say("Reading the scan" if raw else "Simulating a scan")
    xml, messages = (raw.xml, raw.messages()) if raw else _simulated(options, bool(pipeline and pipeline.is_cartesian))
    whole = pipeline.needs_whole_scan if pipeline else bool(raw and raw.header.trajectory == "cartesian")
    with tqdm(messages, unit=" readouts", disable=None, leave=False) as counted:
        return Rehearsal(xml, counted, options.seconds, whole)


def _simulated(options: Namespace, is_mapping: bool) -> tuple[bytes, Iterable[Any]]:
    from ..gadgets.arrays import TR_MS
    from ..mrd.clock import TICK_S
    from ..mrd.header import Header, radial_header_xml
    from ..mrd.readouts import is_imaging
    from .simulated_scans import mapping_scan_of, scan_of

    if is_mapping:
        maps = mapping_scan_of(options)
        return maps.xml.encode(), maps.readouts()
    scan, tr_ms = scan_of(options), options.tr_ms or TR_MS

    def at_that_tr() -> Iterator[Any]:
        for readout in scan.readouts():
            if is_imaging(readout):
                readout.acquisition_time_stamp = int(readout.scan_counter * tr_ms / (1000 * TICK_S))
            yield readout

    header = Header.parse(scan.xml)
    return radial_header_xml(header.shape, header.fov_mm, options.coils, tr_ms).encode(), at_that_tr()


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
