"""Joining gadgets: the one loop that files, sockets and Gadgetron nodes all run."""

import copy
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import ismrmrd

from ...mrd.prescans import without_prescans
from ...mrd.readouts import is_imaging
from ..branch import Branch
from ..gadget import Gadget, Scan
from ..messages import CoilImages, Frame, Message, Notice, Preview, series_of
from ..radial.sampling import to_recon_pixels
from ..trajectory import MAX_SERIES, Trajectory

Task = Callable[[Gadget, Iterable[Message]], Iterator[Message]]  # what each gadget is asked to do


def run_chain(gadgets: Sequence[Gadget], scan: Scan, messages: Iterable[Message]) -> Iterator[Message]:
    """MRD messages in; MRD messages and notices out. Each comes out as soon as it is ready."""
    for message in run_gadgets(gadgets, scan, messages):
        if isinstance(message, Frame):
            yield from message.to_readouts(1 / to_recon_pixels(scan.header, message.kspace.shape[2]))
        elif isinstance(message, CoilImages | ismrmrd.Image):
            image = message.to_image() if isinstance(message, CoilImages) else message
            image.meta.update(scan.findings)
            yield image
        elif not isinstance(message, Preview):
            yield message


def run_gadgets(gadgets: Sequence[Gadget], scan: Scan, messages: Iterable[Message]) -> Iterator[Message]:
    """As `run_chain`, but frames and coil images come out as they are."""
    scan = replace(scan, early_share=min((gadget.early_share for gadget in gadgets), default=1))
    return _run(gadgets, scan, _process, _clocked(scan, messages))


def check_scan(gadgets: Sequence[Gadget], scan: Scan, messages: Iterable[Message]) -> None:
    """Ask each gadget whether it takes the scan, as far as the first image. A ValueError says why one does not."""
    outputs = _run(gadgets, scan, _check, _clocked(scan, messages))
    if not any(isinstance(output, ismrmrd.Image | CoilImages) for output in outputs):
        raise ValueError("it gives no image")


def _process(gadget: Gadget, messages: Iterable[Message]) -> Iterator[Message]:
    return gadget.process(messages)


def _check(gadget: Gadget, messages: Iterable[Message]) -> Iterator[Message]:
    return gadget.check_scan(messages)


def _clocked(scan: Scan, messages: Iterable[Message]) -> Iterator[Message]:
    for message in without_prescans(scan.header, messages):
        if is_imaging(message):
            scan.header.clock.observe(message)
        yield message


def _run(gadgets: Sequence[Gadget], scan: Scan, task: Task, messages: Iterable[Message]) -> Iterator[Message]:
    gadgets = list(gadgets)
    if starts := [number for number, gadget in enumerate(gadgets) if isinstance(gadget, Branch)]:
        trunk = _run(gadgets[: starts[0]], scan, task, messages)
        branches = [gadgets[start:stop] for start, stop in itertools.pairwise([*starts, len(gadgets)])]
        return _side_by_side(branches, scan, task, trunk)
    first = next((gadget for gadget in gadgets if gadget.takes or isinstance(gadget, Trajectory)), None)
    if first is not None and first.takes is Frame:
        gadgets.insert([gadget is first for gadget in gadgets].index(True), Trajectory())
    elif first is not None and first.takes is CoilImages:
        messages = (CoilImages.from_image(m) if isinstance(m, ismrmrd.Image) else m for m in messages)
    for per_series, group in itertools.groupby(gadgets, lambda gadget: gadget.per_series):
        messages = (_each_series if per_series else _joined)(list(group), scan, task, messages)
    return iter(messages)


def _joined(gadgets: Sequence[Gadget], scan: Scan, task: Task, messages: Iterable[Message]) -> Iterator[Message]:
    for gadget in map(copy.copy, gadgets):
        gadget.scan = scan
        messages = task(gadget, messages)
    return iter(messages)


class _Fed:
    """Gadgets that are handed one message at a time.

    Gadgets pull their input, so each message is followed by a marker. They pass it on like anything unknown, and
    when it comes out they have done all that the message allows.
    """

    def __init__(self, run: Callable[[Iterable[Message]], Iterator[Message]]) -> None:
        self._waiting: deque[Message] = deque()
        self._ended = False
        self._output = run(self._input())

    def _input(self) -> Iterator[Message]:
        while self._waiting or not self._ended:
            if not self._waiting:
                raise ValueError("a gadget kept a message that it does not handle; it must pass those on at once")
            yield self._waiting.popleft()

    def push(self, message: Message) -> Iterator[Message]:
        marker = object()
        self._waiting += message, marker
        return itertools.takewhile(lambda output: output is not marker, self._output)

    def finish(self) -> Iterator[Message]:
        self._ended = True
        return self._output


def _each_series(gadgets: Sequence[Gadget], scan: Scan, task: Task, messages: Iterable[Message]) -> Iterator[Message]:
    """One instance of the gadgets for each slice, set and contrast. What belongs to none goes through the first."""
    run = partial(_joined, gadgets, scan, task)
    first = _Fed(run)
    branches: dict[tuple[int, int, int], _Fed] = {}
    try:
        for message in messages:
            series = series_of(message)
            if series is not None and series not in branches:
                if len(branches) == MAX_SERIES:
                    raise ValueError(f"the scan has more than {MAX_SERIES} slices, sets and contrasts")
                branches[series] = _Fed(run) if branches else first
            yield from (
                (message,)
                if isinstance(message, Notice)
                else (first if series is None else branches[series]).push(message)
            )
        for branch in branches.values() or [first]:
            yield from branch.finish()
    finally:
        # A branch refers to itself through its input, and would otherwise keep its state until a collection.
        for branch in first, *branches.values():
            vars(branch).clear()


def _side_by_side(
    branches: Sequence[Sequence[Any]], scan: Scan, task: Task, messages: Iterable[Message]
) -> Iterator[Message]:
    """Each of `branches` is a `Branch` and its gadgets. Waveforms and notices come out once, however many pass them."""
    feeds = [_Fed(partial(_run, gadgets[1:], scan, task)) for gadgets in branches]
    told: set[str] = set()

    def labelled(branch: Branch, outputs: Iterable[Message], given: Message = None) -> Iterator[Message]:
        for output in outputs:
            if isinstance(output, Notice):
                if output.text in told:
                    continue
                told.add(output.text)
            elif output is given and branch is not branches[0][0]:
                continue
            elif isinstance(output, ismrmrd.Image) and output is not given:
                output.image_series_index = output.image_series_index if branch.series is None else branch.series
                output.meta.update({"GADGETRON_SeqDescription": branch.label} if branch.label else {})
            yield output

    try:
        for message in messages:
            for gadgets, feed in zip(branches, feeds, strict=True):
                yield from labelled(gadgets[0], feed.push(message), message)
        for gadgets, feed in zip(branches, feeds, strict=True):
            yield from labelled(gadgets[0], feed.finish())
    finally:
        for feed in feeds:
            vars(feed).clear()
