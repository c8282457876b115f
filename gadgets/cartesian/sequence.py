"""The properties that describe a mapping sequence, and where the scan states what they leave open."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from ... import pipelines
from ...models.library import Registry
from ...mrd.clock import Clock
from ...mrd.header import Header
from ...mri.mapping.relaxation import SignalModel, exponential
from ...mri.mapping.sequence_text import MAX_CHARACTERS, described_model, parse_sequence
from ...mri.mapping.sequences import DECAYS, Kind, Timing, named_model
from ..gadget import Gadget
from ..properties import parse_properties, setting, unknown
from .contrast_times import MAX_DECAY_S, Contrasts, contrast_times
from .molli_times import tick_by_heartbeat

SEQUENCES = Registry("sequence", ".txt", Path(pipelines.__file__).parent)
KINDS = ("t2", *get_args(Kind))
MAX_CONTRASTS = 64
MAX_PULSE_SPACING_MS = 30  # a longer TR is that of a whole shot
_META = "KOSTAL_Timing_"


def read_sequence(path: Path) -> str:
    """The text of a sequence file, once it has been found valid."""
    with path.open("rb") as file:
        content = file.read(4 * MAX_CHARACTERS + 1)
    if b"\0" in content:
        raise ValueError(f"{path.name} is not UTF-8 text; save it as that")
    text = content.decode("utf-8-sig", errors="replace")  # only comments may hold more than ASCII
    parse_sequence(text)
    return "\n".join(filter(None, (" ".join(line.partition("#")[0].split()) for line in text.splitlines())))


@dataclass(frozen=True)
class Protocol:
    """All that decides a signal model. It travels from `Pgds` to `Mapping` in the first image's meta."""

    sequence: str  # a `Kind`, or the text of a sequence file
    simulated: bool
    timing: Timing

    @property
    def model(self) -> SignalModel:
        if self.sequence in get_args(Kind):
            # A closed form needs only the times, so slices with other heartbeats can share its dictionary.
            timing = self.timing if self.simulated else Timing(self.timing.n_contrasts, self.timing.times_ms)
            return named_model(self.sequence, self.simulated, timing)
        return described_model(self.sequence, self.timing)

    def time_meta(self, contrast: int) -> dict[str, str]:
        name = "GADGETRON_TE" if self.sequence in DECAYS else "GADGETRON_TI"
        return {name: f"{self.timing.times_ms[contrast]:.9g}"} if self.timing.times_ms else {}

    def to_meta(self) -> dict[str, str]:
        known = {name: value for name, value in dataclasses.asdict(self.timing).items() if value is not None}
        texts = {_META + name: ",".join(map(str, v)) if isinstance(v, tuple) else str(v) for name, v in known.items()}
        return texts | {"KOSTAL_Sequence": self.sequence, "KOSTAL_Simulated": str(int(self.simulated))}

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> "Protocol | None":
        if not {"KOSTAL_Sequence", f"{_META}n_contrasts"} <= set(meta):
            return None
        texts = {key.removeprefix(_META): str(value) for key, value in meta.items() if key.startswith(_META)}
        timing = Timing(**parse_properties(Timing, texts))
        return cls(str(meta["KOSTAL_Sequence"]), str(meta.get("KOSTAL_Simulated")) == "1", timing)


@dataclass
class SequenceGadget(Gadget):
    """A gadget that needs a signal model."""

    per_series = False
    whole_scan = True
    sequence: str | None = setting(
        None,
        "[A built-in or installed one](mapping.md#sequences) or, on the command line, a sequence file.",
    )
    signal_model: Literal["conventional", "bloch"] | None = setting(
        None, "`bloch` simulates the sequence, by EPG for `spin_echo`. A file is always simulated."
    )
    times_ms: tuple[float, ...] | None = setting(None, "Each contrast's echo, preparation or inversion time.")
    tick_ms: float | None = setting(
        None, "Of the time stamps; `auto` is [what the scan shows](raw-data.md#time-stamps).", 1e-6, 1000
    )
    beat_ms: float | None = setting(None, "A sequence file's heartbeat, in place of the measured ones.", 100, 10_000)
    readout: Literal["bssfp", "spoiled"] | None = setting(None, "Bloch: the kind of readout.")
    flip_deg: float | None = setting(None, "Bloch: its flip angle.", 0.01, 180)
    tr_ms: float | None = setting(None, "Bloch: the time between its pulses.", 0.1, 1000)
    pulses: int | None = setting(None, "Bloch: its pulses in a shot, after any start-up.", 1, 2048)
    centre: int | None = setting(None, "Bloch: the one that reads k = 0, counted from 0.", 0, 2047)
    ramp: int | None = setting(None, "Bloch: its rising start-up pulses; `auto` is none.", 0, 2048)
    assumed_t1_ms: float | None = setting(None, "Bloch: T1 where it is not fitted; `auto` is 1200.", 1, 10_000)
    assumed_t2_ms: float | None = setting(None, "Bloch: T2 where it is not fitted; `auto` is 45.", 1, 10_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.times_ms and 0 < max(self.times_ms) < MAX_DECAY_S:
            raise ValueError(f"{type(self).__name__}.times_ms seems to be in seconds; give milliseconds")
        self._sequence = name = self.sequence
        if name is None or name.lower() in KINDS:
            self._sequence = name and name.lower()
        elif Path(name).suffix and Path(name).is_file():
            self._sequence = read_sequence(Path(name))
        elif name.removesuffix(SEQUENCES.suffix) in SEQUENCES.entries():
            self._sequence = read_sequence(SEQUENCES.find(name.removesuffix(SEQUENCES.suffix)))
        else:
            raise unknown("sequence or sequence file", name, [*KINDS, *SEQUENCES.entries()])

    def warm_up(self) -> None:
        exponential(np.arange(3.0)).matcher(np.ones((4, 3)))

    def clock(self, heads: Sequence[Any]) -> Clock:
        """The scan's, unless the property gives the tick or, where nothing else does, a MOLLI's heartbeats."""
        clock = self.scan.header.clock
        tick_s = self.tick_ms and self.tick_ms / 1000
        if not tick_s and self._sequence == "molli" and not clock.known_tick_s:
            tick_s = tick_by_heartbeat(heads, clock)
        return Clock(usual_tick_s=tick_s) if tick_s else clock

    def protocol(self, contrasts: Contrasts, measured: Mapping[str, Any]) -> Protocol:
        """`measured` are fields of `Timing`. Properties come before all else."""
        header, name, count = self.scan.header, type(self).__name__, len(contrasts.heads)
        if not 2 <= count <= MAX_CONTRASTS:
            raise ValueError(
                f"mapping takes from 2 to {MAX_CONTRASTS} contrasts, counted in `contrast` or `set`; "
                f"the scan has {count}" + (", so it may be incomplete" if count < 2 else "")
            )
        earlier = Protocol.from_meta(contrasts.metas[0]) if contrasts.metas else None
        sequence = self._sequence or (earlier and earlier.sequence)
        if not sequence:
            raise ValueError(f"set {name}.sequence to one of {', '.join(KINDS)}, or to a sequence file")
        if sequence == "t2":
            sequence = "t2_preparation" if header.preparation_times else "spin_echo"
        timing = earlier.timing if earlier else Timing(count, **{**measured, **_readout_in(header)})
        given = {field.name: getattr(self, field.name, None) for field in dataclasses.fields(Timing)}
        timing = dataclasses.replace(timing, **{key: value for key, value in given.items() if value is not None})
        if timing.n_contrasts != count or len(timing.centres_ms or contrasts.heads) != count:
            raise ValueError(f"{count} of a slice's {timing.n_contrasts} contrasts reached {name}")
        simulated = self.signal_model == "bloch" if self.signal_model else bool(earlier and earlier.simulated)
        if simulated and (absent := contrasts.absent(header)):
            raise ValueError(f"contrast {absent[0]} is missing, so the sequence cannot be simulated")
        if sequence in KINDS:
            times = contrast_times(sequence, header, contrasts, self.clock(contrasts.heads), timing.times_ms, name)
            timing = dataclasses.replace(timing, times_ms=times)
        return Protocol(sequence, simulated, timing)


def _readout_in(header: Header) -> dict[str, Any]:
    spoiled = any(
        word in header.text("sequenceParameters/sequence_type").lower() for word in ("flash", "gre", "spoil", "spgr")
    )
    found = {
        "tr_ms": next((spacing for spacing in header.spacings_ms if spacing < MAX_PULSE_SPACING_MS), None),
        "flip_deg": header.number("sequenceParameters/flipAngle_deg", 0),
        "readout": "spoiled" if spoiled else None,
    }
    return {name: value for name, value in found.items() if value}
