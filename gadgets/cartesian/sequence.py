"""The properties that describe a mapping sequence, and where the scan states what they leave open."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from ... import pipelines
from ...models.library import Registry
from ...mrd.header import Header
from ...mrd.readouts import seconds_between
from ...mri.mapping.relaxation import SignalModel, exponential
from ...mri.mapping.sequence_text import MAX_CHARACTERS, described_model, parse_sequence
from ...mri.mapping.sequences import DECAYS, UNPREPARED_MS, Kind, Timing, named_model
from ..gadget import Gadget
from ..properties import parse_properties, setting, unknown

SEQUENCES = Registry("sequence", ".txt", Path(pipelines.__file__).parent)
KINDS = ("t2", *get_args(Kind))
MAX_CONTRASTS = 64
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

    def protocol(
        self, heads: Sequence[Any], measured: Mapping[str, Any], metas: Sequence[Mapping[str, Any]] = ()
    ) -> Protocol:
        """For contrasts with these headers, of a readout or an image each. Properties come before all else."""
        header, name = self.scan.header, type(self).__name__
        if not 2 <= len(heads) <= MAX_CONTRASTS:
            raise ValueError(
                f"mapping takes from 2 to {MAX_CONTRASTS} contrasts, counted in `contrast` or `set`; "
                f"the scan has {len(heads)}"
            )
        earlier = Protocol.from_meta(metas[0]) if metas else None
        sequence = self._sequence or (earlier and earlier.sequence)
        if not sequence:
            raise ValueError(f"set {name}.sequence to one of {', '.join(KINDS)}, or to a sequence file")
        if sequence == "t2":
            sequence = "t2_preparation" if header.preparation_times else "spin_echo"
        timing = earlier.timing if earlier else Timing(len(heads), **{**measured, **_readout_in(header)})
        own = {field.name: getattr(self, field.name, None) for field in dataclasses.fields(Timing)}
        timing = dataclasses.replace(timing, **{key: value for key, value in own.items() if value is not None})
        if timing.n_contrasts != len(heads) or len(timing.centres_ms or heads) != len(heads):
            raise ValueError(f"{len(heads)} of a slice's {timing.n_contrasts} contrasts reached {name}")
        if sequence in KINDS:
            times = timing.times_ms or _stated_times(sequence, header, heads, metas)
            if len(times) != len(heads):
                source = "the property gives" if self.times_ms else "the header gives"
                raise ValueError(
                    f"the scan has {len(heads)} contrasts, but {source} {len(times)} "
                    f"{'TE or T2PrepDuration' if sequence in DECAYS else 'TI'} times; set {name}.times_ms"
                )
            if sequence == "saturation_recovery":
                times = tuple(time or UNPREPARED_MS for time in times)
            timing = dataclasses.replace(timing, times_ms=times)
        simulated = self.signal_model == "bloch" if self.signal_model else bool(earlier and earlier.simulated)
        return Protocol(sequence, simulated, timing)


def _readout_in(header: Header) -> dict[str, Any]:
    """On a segmented scan the header's TR may be that of a whole shot."""
    spacings = [header.number(f"sequenceParameters/{name}", 0) for name in ("echo_spacing", "TR")]
    spoiled = any(
        word in header.text("sequenceParameters/sequence_type").lower() for word in ("flash", "gre", "spoil", "spgr")
    )
    found = {
        "tr_ms": next((spacing for spacing in spacings if 0 < spacing < 30), None),
        "flip_deg": header.number("sequenceParameters/flipAngle_deg", 0),
        "readout": "spoiled" if spoiled else None,
    }
    return {name: value for name, value in found.items() if value}


def _stated_times(
    kind: str, header: Header, heads: Sequence[Any], metas: Sequence[Mapping[str, Any]]
) -> tuple[float, ...]:
    """The first source that has a time for every contrast; failing that, the header's list."""
    tag = "TE" if kind in DECAYS else "TI"
    if kind == "t2_preparation" and (prepared := header.preparation_times):
        return prepared[: len(heads)]  # sequences fill all their slots, used or not
    listed = header.numbers(f"sequenceParameters/{tag}")
    in_meta = tuple(float(np.ravel(meta[key])[0]) for meta in metas if (key := f"GADGETRON_{tag}") in meta)
    if len(in_meta) == len(heads) and len(set(in_meta)) > 1:
        return in_meta
    if kind == "molli" and len(listed) != len(heads) and all(head.user_int[4] > 0 for head in heads):
        # Gadgetron's convention: the inversion's first time and its number. The time stamps add the heartbeats.
        def since_first(head: Any) -> float:
            same = (other for other in heads if other.user_int[5] == head.user_int[5])
            return 1000 * max(seconds_between(o.acquisition_time_stamp, head.acquisition_time_stamp) for o in same)

        return tuple(head.user_int[4] + since_first(head) for head in heads)
    if tag == "TI" and listed and max(listed) <= 20:  # seconds, as Gadgetron's SASHA gadget reads them
        return tuple(1000 * time or UNPREPARED_MS for time in listed)
    return listed
