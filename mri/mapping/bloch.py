"""Bloch simulation of prepared sequences, and extended phase graphs of spin-echo trains.

Spins are on resonance, pulses are instant with an ideal slice profile, and each preparation and readout ends spoiled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arrays import Array
from ..compute.compiled import kernel
from .relaxation import SignalModel, Tissue, t2_axis

Action = Literal["invert", "saturate", "t2prep", "spinlock", "image", "dummy"]
_DECAYS = {"t2prep": "T2", "spinlock": "T1RHO"}
MAX_ECHOES = 256
SPACING_TOLERANCE = 0.03  # headers round their echo times


@dataclass(frozen=True)
class Readout:
    """`ramp` linearly rising start-up pulses, then `pulses` full ones; number `centre` of those reads k = 0."""

    kind: Literal["bssfp", "spoiled"]
    flip_deg: float
    tr_ms: float
    pulses: int
    centre: int
    ramp: int

    @property
    def duration_ms(self) -> float:
        return (self.ramp + self.pulses) * self.tr_ms

    @property
    def centre_ms(self) -> float:
        return (self.ramp + self.centre) * self.tr_ms

    def response(self, t1_ms: Array, t2_ms: Array) -> tuple[Array, Array]:
        """The signal and the final Mz, each as (2, ...): for Mz = 0 at the start, and the slope with that Mz."""
        e1, e2 = np.broadcast_arrays(np.exp(-self.tr_ms / t1_ms), np.exp(-self.tr_ms / t2_ms))
        across, along = np.zeros((2, *e1.shape)), np.stack([np.zeros_like(e1), np.ones_like(e1)])
        regrown, signal = 1 - e1, across
        for pulse in range(self.ramp + self.pulses):
            flip = np.radians(self.flip_deg) * min(1, (pulse + 1) / (self.ramp + 1))
            across, along = np.cos(flip) * across + np.sin(flip) * along, np.cos(flip) * along - np.sin(flip) * across
            if pulse == self.ramp + self.centre:
                signal = across.copy()
            across *= -e2 if self.kind == "bssfp" else 0  # the pulses alternate in sign
            along *= e1
            along[0] += regrown
        return signal, along


@dataclass(frozen=True)
class Event:
    start_ms: float
    action: Action
    value: float = 0  # a preparation's duration in ms, an inversion's efficiency, or an image's contrast


def _kept_share(preparation: Event, tissue: Tissue) -> Array | float:
    """Of Mz."""
    if preparation.action in _DECAYS:
        return np.exp(-preparation.value / tissue[_DECAYS[preparation.action]])
    return -preparation.value * tissue.get("efficiency", 1) if preparation.action == "invert" else 0


def simulate(events: Sequence[Event], readout: Readout, period_ms: float | None, tissue: Tissue) -> Array:
    """Signals (..., contrasts) from rest or, if the events repeat every `period_ms`, in the steady state."""
    t1_ms = tissue["T1"]
    signal, final = readout.response(t1_ms, tissue["T2"])
    # Mz is `offset + slope * (Mz at the first event)`, so the steady state needs no second pass.
    offset, slope = np.zeros(()), np.ones(())
    now, images = events[0].start_ms, {}

    def relax(until_ms: float) -> tuple[Array, Array]:
        if until_ms < now - 1e-6:
            raise ValueError(f"the sequence does not fit its timing: two events overlap by {now - until_ms:.1f} ms")
        left = np.exp((now - until_ms) / t1_ms)
        return 1 + (offset - 1) * left, slope * left

    for event in events:
        if event.start_ms != now:
            offset, slope = relax(event.start_ms)
        now = event.start_ms
        if event.action in ("image", "dummy"):
            if event.action == "image":
                images[event.value] = signal[0] + signal[1] * offset, signal[1] * slope
            offset, slope, now = final[0] + final[1] * offset, final[1] * slope, now + readout.duration_ms
            continue
        factor, now = _kept_share(event, tissue), now + (event.value if event.action in _DECAYS else 0)
        offset, slope = offset * factor, slope * factor
    first: Array | float = 1.0
    if period_ms:
        offset, slope = relax(events[0].start_ms + period_ms)
        first = offset / (1 - slope)
    return np.stack(np.broadcast_arrays(*(images[key][0] + images[key][1] * first for key in sorted(images))), -1)


def bloch_model(
    events: Sequence[Event],
    readout: Readout,
    period_ms: float | None,
    axes: Mapping[str, Array],
    mapped: tuple[str, ...],
    assumed: Mapping[str, float],
) -> SignalModel:
    """Properties without an axis have their `assumed` value."""
    fixed = {name: np.array(value) for name, value in assumed.items()}
    return SignalModel("Bloch", axes, mapped, lambda tissue: simulate(events, readout, period_ms, {**fixed, **tissue}))


@kernel
def _echo_trains(t2_ms: Array, flips: Array, t1_ms: float, spacing_ms: float, n_echoes: int) -> Array:
    """Under the CPMG condition all states are real, and only odd orders exist at the pulses (Hennig, JMR 1988)."""
    echoes, e1 = np.empty((len(t2_ms), n_echoes)), np.exp(-spacing_ms / t1_ms)
    rising, falling, stored = np.empty(n_echoes + 1), np.empty(n_echoes + 1), np.empty(n_echoes + 1)
    for spin in range(len(t2_ms)):
        half, cosine, sine = np.exp(-spacing_ms / 2 / t2_ms[spin]), np.cos(flips[spin]), np.sin(flips[spin])
        rising[:], falling[:], stored[:] = 0, 0, 0
        rising[0] = half
        for echo in range(n_echoes):
            for order in range(echo + 1):
                mean, gap = (rising[order] + falling[order]) / 2, (rising[order] - falling[order]) / 2
                gap, stored[order] = cosine * gap + sine * stored[order], e1 * (cosine * stored[order] - sine * gap)
                rising[order], falling[order] = (mean + gap) * half * half, (mean - gap) * half * half
            echoes[spin, echo], refocused = falling[0] / half, falling[0]
            for order in range(echo + 1):
                rising[echo + 1 - order], falling[order] = rising[echo - order], falling[order + 1]
            rising[0] = refocused
    return echoes


def spin_echo_model(times_ms: Array, t1_ms: float) -> SignalModel:
    """Echoes of one train, of which the first may be missing. The refocusing angle is fitted beside T2."""
    spacing = np.diff(np.unique(times_ms)).min()
    numbers = np.rint(times_ms / spacing).astype(int)
    if not (
        numbers.min() >= 1
        and numbers.max() <= MAX_ECHOES
        and np.allclose(numbers * spacing, times_ms, rtol=SPACING_TOLERANCE)
    ):
        raise ValueError("a spin-echo train has its echoes at multiples of one spacing, but these times do not")

    def signals(tissue: Tissue) -> Array:
        t2_ms, flip_deg = np.broadcast_arrays(tissue["T2"], tissue["refocusing"])
        echoes = _echo_trains(t2_ms.flatten(), np.radians(flip_deg).ravel(), t1_ms, spacing, numbers.max())
        return echoes[:, numbers - 1].reshape(*t2_ms.shape, -1)

    # The signal is symmetric about 180 degrees, where a fit could not start.
    return SignalModel("EPG", {"T2": t2_axis(512), "refocusing": np.linspace(80, 179, 45)}, ("T2",), signals)
