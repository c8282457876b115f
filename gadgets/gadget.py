"""The base of all gadgets, and what a gadget knows of its scan."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar

from ..mrd.header import Header
from ..mrd.noise_store import NoiseStore
from .messages import Frame, Message, Preview
from .properties import check_ranges


@dataclass
class Backlog:
    """How the chain stands against the arrival of its messages. Their source keeps it up to date."""

    behind: bool = False  # a live scan's readouts are waiting, so images of this one would be old
    n_waiting: float = math.inf  # messages that have arrived already; from a file, all have
    strained: bool = False  # it was behind a moment ago, so not every frame will get an image
    n_folded: int = 0  # frames that got none; the gadget that folds them counts them


@dataclass(frozen=True)
class Scan:
    header: Header
    noise: NoiseStore = field(default_factory=NoiseStore)
    backlog: Backlog = field(default_factory=Backlog)
    findings: dict[str, Any] = field(default_factory=dict)  # of gadgets about the scan, as attributes for its images
    early_share: float = 1  # the least that a gadget of the chain declares; `run_gadgets` fills it in
    spread: Callable[..., Iterator[Any]] = map  # as `map`, for independent and picklable work; it may use a cluster


class Mixing(Enum):
    """What a gadget does with the channels, where that is all it does."""

    WHITENS = auto()
    COMPRESSES = auto()  # into as many virtual coils as its property `n_coils` says
    COMBINES = auto()  # coil images into one


@dataclass
class Gadget:
    """A stage of a chain. A subclass's dataclass fields are its XML properties and its `--set` options.

    `process` must pass on, at once, every message that it does not handle.
    """

    takes: ClassVar[type | None] = None  # Frame, CoilImages or ismrmrd.Image, where it works on those
    gives: ClassVar[type | None] = None  # the same, where it turns what it takes into something else
    per_series: ClassVar[bool] = True  # one instance for each slice, set and contrast
    whole_scan: ClassVar[bool] = False  # it needs every readout and no image may be dropped, however late
    min_scan_s: ClassVar[float] = 0  # of one slice, set and contrast, for `kostal info`
    cartesian: ClassVar[bool] = False  # it reconstructs a Cartesian mapping scan, which is then simulated and scored
    compared_with: ClassVar[str] = ""  # "property=value", a mapping method's baseline in `kostal compare`
    mixing: ClassVar[Mixing | None] = None
    warm_up_matrix: ClassVar[int] = 256  # of the frames that a server runs at its start; less if it keeps no buffers
    when_timed: ClassVar[Mapping[str, object]] = {}  # properties that shorten a run, but not the work on an image
    early_share = 1.0  # of a frame's spokes, which it wants as a `Preview` in a live scan; it may be a property
    scan: Scan = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_ranges(self)

    @property
    def n_images_held(self) -> int:
        """That it works on at once, for the budget of memory."""
        return 0

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        raise NotImplementedError

    def check_scan(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Whether it takes a scan: as `process`, with the same refusals, but nobody looks at the pixels.

        A slow gadget leaves out its slow part here, and gives any images of the right shape for the next to check.
        """
        return self.process(messages)

    def with_properties(self, **values: object) -> "Gadget":
        """A copy on the same scan."""
        changed = copy.copy(self)
        vars(changed).update(values)
        return changed

    def flops(self, frame: Frame) -> float:
        """The operations that a compressed frame like this costs it, for `kostal compare`. The front end counts 0."""
        return 0

    def warm_up(self) -> None:
        """Compile, before any scan waits for them, the kernels that two frames of noise would not reach."""


@dataclass
class FrameGadget(Gadget):
    """A gadget that turns each frame into one message, with state that lasts until the plane changes."""

    takes = Frame

    def follow_plane(self) -> Callable[[Frame], Message]:
        """A function of one frame, holding fresh state. It may give None, to leave the frame out."""
        raise NotImplementedError

    def preview(self, frame: Frame) -> Frame | None:
        """These early spokes as they will be in their converted frame, if that is known. It changes no result."""
        return None

    def after_frame(self) -> None:
        """Work that can wait until the frame's image has gone out."""

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        convert = None
        for message in messages:
            if isinstance(message, Preview):
                if convert and (early := self.preview(message.frame)):
                    yield Preview(early)
                continue
            if not isinstance(message, Frame):
                yield message
                continue
            if convert is None or message.restart:
                convert = self.follow_plane()
            if (converted := convert(message)) is not None:
                yield converted
            self.after_frame()
