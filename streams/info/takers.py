"""Which pipelines can take a scan. Each is tried on its beginning, as far as the first image."""

import copy
import itertools
from collections.abc import Iterable, Iterator

import ismrmrd

from ...gadgets.chain.joining import check_scan, run_chain
from ...gadgets.chain.pipeline import PIPELINES, Pipeline
from ...gadgets.gadget import Mixing, Scan
from ...gadgets.messages import Message
from ...gadgets.stock_angles import StockAngles, WrongAngles
from ...mrd.files import RawFile
from ...mrd.readouts import head_of
from ..budget import within_budget

N_STOCK_MESSAGES = 2000
N_LIVE_MESSAGES = 10_000  # no frame waits for more readouts
N_SHARED_MESSAGES = 128  # that are read once for all pipelines; most need no more


def verdicts(raw: RawFile, longest_s: float) -> Iterator[tuple[str, str]]:
    """Each pipeline's name, and whether it takes the scan or why not. `longest_s` is how long its longest series is."""
    first = list(itertools.islice(raw.messages(), N_SHARED_MESSAGES))

    def messages() -> Iterator[Message]:
        yield from map(_copied, first)
        yield from itertools.islice(raw.messages(), len(first), None)

    for name in PIPELINES.entries():
        try:
            pipeline = Pipeline.load(PIPELINES.find(name))
            if not all(kind.mixing is Mixing.WHITENS for kind in pipeline.kinds):  # else it is for noise scans
                _try(pipeline, raw, messages())
                if longest_s < (needed_s := max(kind.min_scan_s for kind in pipeline.kinds)):
                    raise ValueError(f"it needs {needed_s:g} s of one plane, and the scan has {longest_s:.2f} s")
                yield name, "can take it"
        except ValueError as error:
            yield name, f"no: {error}"
    if raw.header.trajectory != "cartesian":
        yield "stock LALM", _stock_verdict(raw, itertools.islice(messages(), N_STOCK_MESSAGES))


def _copied(message: Message) -> Message:
    """A gadget may change what it is given."""
    if isinstance(message, ismrmrd.Acquisition):
        return ismrmrd.Acquisition(head_of(message), message.data.copy(), message.traj.copy())
    return copy.deepcopy(message)


def _try(pipeline: Pipeline, raw: RawFile, messages: Iterable[Message]) -> None:
    if pipeline.kinds[0].takes is ismrmrd.Image:
        raise ValueError("it takes images, not raw data")
    gadgets = pipeline.gadgets()
    messages = itertools.islice(messages, None if pipeline.needs_whole_scan else N_LIVE_MESSAGES)
    check_scan(gadgets, Scan(raw.header), within_budget(messages, gadgets, raw.header))


def _stock_verdict(raw: RawFile, messages: Iterable[Message]) -> str:
    try:
        outputs = run_chain([StockAngles()], Scan(raw.header), messages)
        faults = (f"no: {output.text}" for output in outputs if isinstance(output, WrongAngles))
        return next(faults, "assumes these angles")
    except ValueError as error:
        return f"no: {error}"
