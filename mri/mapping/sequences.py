"""From a sequence's name, or its text, and a scan's own timing to a signal model."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from . import relaxation
from .bloch import Event, Readout, bloch_model, spin_echo_model
from .relaxation import SignalModel, t1_axis, t2_axis

Kind = Literal["t2_preparation", "spin_echo", "inversion_recovery", "saturation_recovery", "molli"]
DECAYS = "t2_preparation", "spin_echo"
UNPREPARED_MS = 10_000  # a saturation time from here on means that there was no saturation
SAME_INVERSION_MS = 150


@dataclass(frozen=True)
class Timing:
    """What the scan says of its sequence. None is unknown."""

    n_contrasts: int
    times_ms: tuple[float, ...] | None = None  # echo, preparation or inversion times
    centres_ms: tuple[float, ...] | None = None  # when each contrast's shot reads its centre, in one cycle
    period_ms: float | None = None  # of that cycle, if it repeats
    beat_ms: float | None = None  # stands in for measured heartbeats
    readout: Literal["bssfp", "spoiled"] = "bssfp"
    flip_deg: float | None = None
    tr_ms: float | None = None
    pulses: int | None = None  # in a shot
    centre: int | None = None  # the pulse that reads k = 0
    ramp: int = 0
    assumed_t1_ms: float = 1200
    assumed_t2_ms: float = 45

    @property
    def assumed(self) -> dict[str, float]:
        return {"T1": self.assumed_t1_ms, "T2": self.assumed_t2_ms}

    def full_readout(self) -> Readout:
        if self.flip_deg is None or self.tr_ms is None or self.pulses is None:
            missing = [name for name in ("flip_deg", "tr_ms", "pulses") if getattr(self, name) is None]
            raise ValueError(f"a Bloch simulation needs the readout's {' and '.join(missing)}; set the property")
        centre = self.pulses // 2 if self.centre is None else self.centre
        if not (
            0 < self.flip_deg <= 180 and 0 < self.tr_ms <= 1000 and 0 <= centre < self.pulses <= 2048 >= self.ramp >= 0
        ):
            raise ValueError(
                "a readout needs a flip_deg up to 180, a tr_ms up to 1000, up to 2048 pulses, and its centre among them"
            )
        return Readout(self.readout, self.flip_deg, self.tr_ms, self.pulses, centre, self.ramp)


@lru_cache(maxsize=4)
def named_model(kind: Kind, simulated: bool, timing: Timing) -> SignalModel:
    """The conventional closed form or, if `simulated`, the Bloch or EPG model. `timing` must have its times."""
    times_ms, least = np.array(timing.times_ms, float), 3 if kind in ("inversion_recovery", "molli") else 2
    if len(set(times_ms)) < least or times_ms.min() < 0:
        raise ValueError(
            f"{kind} needs at least {least} different times, none negative; the scan has {timing.times_ms}"
        )
    if not simulated and kind == "saturation_recovery" and len(set(times_ms)) == 2:
        return relaxation.two_parameter(times_ms)
    if not simulated:
        form = relaxation.look_locker if kind == "molli" else relaxation.three_parameter
        return relaxation.exponential(times_ms) if kind in DECAYS else form(times_ms)
    if kind == "spin_echo":
        return spin_echo_model(times_ms, timing.assumed_t1_ms)
    readout = timing.full_readout()
    if timing.centres_ms is None:
        raise ValueError(
            "a Bloch simulation needs time stamps that say when each contrast was read; "
            "without them, describe the sequence in a file"
        )
    events, last_inversion = [], -np.inf
    for contrast in np.argsort(timing.centres_ms):
        centre, time = timing.centres_ms[contrast], times_ms[contrast]
        start = centre - readout.centre_ms
        if kind == "t2_preparation":
            events.append(Event(start - time, "t2prep", time))
        elif kind == "saturation_recovery":
            events += [Event(centre - time, "saturate")] if time < UNPREPARED_MS else []
        elif abs(centre - time - last_inversion) > SAME_INVERSION_MS:
            events.append(Event(last_inversion := centre - time, "invert", 1))
        events.append(Event(start, "image", contrast))
    axes = {"T2": t2_axis(2048)} if kind in DECAYS else {"T1": t1_axis(1024)}
    if kind in ("molli", "inversion_recovery"):
        axes["efficiency"] = np.linspace(0.7, 1.02, 33)
    return bloch_model(events, readout, timing.period_ms, axes, tuple(axes)[:1], timing.assumed)
