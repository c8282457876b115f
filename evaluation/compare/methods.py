"""What `kostal compare` is asked to compare, and running one method on a scan."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import ismrmrd

from ...gadgets.chain.joining import run_chain
from ...gadgets.chain.pipeline import Pipeline
from ...gadgets.gadget import Gadget, Scan
from ...gadgets.messages import Message, Notice
from ..regions import Regions

MAX_SHOWN_PIXELS = 64_000_000  # of a page's movies, which then take some 60 MB


@dataclass(frozen=True)
class Request:
    """For one scan."""

    path: Path
    methods: Sequence[str] = ()  # each PIPELINE[+Gadget.property=value...]; none picks those that suit the scan
    overrides: Mapping[str, str] = field(default_factory=dict)  # for every method that has the gadget
    images: Mapping[str, Path] = field(default_factory=dict)  # of other programs, by label
    reference: Path | None = None
    regions: Regions = field(default_factory=lambda: Regions({}))
    group: str | None = None
    noise: Path | None = None
    max_frames: int = 600
    with_pictures: bool = True
    max_shown_pixels: int = MAX_SHOWN_PIXELS
    with_costs: bool = True
    with_withheld: bool = True  # a second run of each radial method

    def pipeline(self, method: str) -> Pipeline:
        name, changes = split_method(method)
        return Pipeline.load(name).set_where_present(self.overrides).set(changes)


def split_method(method: str) -> tuple[str, dict[str, str]]:
    """The pipeline and its own overrides. A + that no assignment follows is part of a name or a value."""
    parts: list[str] = []
    for part in method.split("+"):
        if parts and "=" not in part:
            parts[-1] += f"+{part}"
        else:
            parts.append(part)
    return parts[0], dict(part.split("=", 1) for part in parts[1:])


def label_of(method: str) -> str:
    """Without folders, which may name a person."""
    name, changes = split_method(method)
    return "+".join(
        [Path(name).stem, *(f"{key.partition('.')[2]}={Path(value).name}" for key, value in changes.items())]
    )


@dataclass
class Run:
    images: list[ismrmrd.Image] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # spent in the chain on each image
    notices: list[str] = field(default_factory=list)


def timed_run(gadgets: Sequence[Gadget], scan: Scan, messages: Iterable[Message]) -> Run:
    """Reading the messages is not counted."""
    run, reading = Run(), 0.0

    def source() -> Iterator[Message]:
        nonlocal reading
        left = time.perf_counter()
        for message in messages:
            reading += time.perf_counter() - left
            yield message
            left = time.perf_counter()

    last = time.perf_counter()
    for message in run_chain(gadgets, scan, source()):
        if isinstance(message, Notice):
            run.notices.append(message.text)
        elif isinstance(message, ismrmrd.Image):
            run.images.append(message)
            run.seconds.append(time.perf_counter() - last - reading)
            last, reading = time.perf_counter(), 0
    return run
