"""Signal models: what each contrast shows for given tissue properties, and the closed forms of clinical mapping."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..arrays import Array
from .matching import Matcher

MAX_ATOMS = 2_000_000
MIN_BEAT_MS = 300  # 200 beats a minute; inversion times that lie closer come from different inversions
Tissue = Mapping[str, Array]  # "T1", "T2" and "T1RHO" in ms, and any nuisance; the arrays broadcast together


@dataclass(frozen=True, eq=False)
class SignalModel:
    """`signals` gives (..., contrasts), signed and of any scale. Every point of the grid of `axes` is an atom."""

    name: str
    axes: Mapping[str, Array]  # positive and rising
    mapped: tuple[str, ...]  # the others are fitted too, but are not worth a map
    signals: Callable[[Tissue], Array]
    # Where a pixel's first mapped value is above the limit, only the contrasts beside it count. Highest limit first.
    conditions: tuple[tuple[float, Array], ...] = field(default=())

    def __post_init__(self) -> None:
        if np.prod(self.grid, dtype=float) > MAX_ATOMS:
            raise ValueError(f"the dictionary would have more than {MAX_ATOMS} atoms; take coarser steps")

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def bounded(self) -> tuple[str, ...]:
        """The properties whose ranges hold all tissue. A simulation's nuisances may well end at a limit."""
        return *self.mapped, "B", "B - 1"

    @cached_property
    def atoms(self) -> Array:
        """(atoms, contrasts), signed, of unit length."""
        signals = self.signals(dict(zip(self.axes, np.ix_(*self.axes.values()), strict=True)))
        atoms = np.broadcast_to(signals, (*self.grid, signals.shape[-1])).reshape(-1, signals.shape[-1])
        return (atoms / (np.linalg.norm(atoms, axis=1, keepdims=True) + 1e-30)).astype(np.float32)

    @cached_property
    def matcher(self) -> Matcher:
        """Of magnitudes."""
        return Matcher(np.abs(self.atoms))

    def tissue_of(self, atoms: Array) -> dict[str, Array]:
        places = np.unravel_index(atoms, self.grid)
        return {name: axis[place] for (name, axis), place in zip(self.axes.items(), places, strict=True)}

    def of_contrasts(self, chosen: Array) -> "SignalModel":
        return SignalModel(self.name, self.axes, self.mapped, lambda tissue: self.signals(tissue)[..., chosen])


def t1_axis(count: int) -> Array:
    return np.geomspace(20, 5000, count)


def t2_axis(count: int) -> Array:
    return np.geomspace(2, 3000, count)


def exponential(times_ms: Array) -> SignalModel:
    """A exp(-t / T2)."""
    delays = times_ms - times_ms.min()  # another scale, which cannot underflow
    return SignalModel("exponential", {"T2": t2_axis(2048)}, ("T2",), lambda t: np.exp(-delays / t["T2"][..., None]))


def three_parameter(times_ms: Array) -> SignalModel:
    """A (1 - B exp(-t / T1)), after inversion or saturation."""
    return SignalModel(
        "three-parameter",
        {"T1": t1_axis(256), "B": np.geomspace(0.3, 8, 192)},
        ("T1",),
        lambda t: 1 - t["B"][..., None] * np.exp(-times_ms / t["T1"][..., None]),
    )


def two_parameter(times_ms: Array) -> SignalModel:
    """A (1 - exp(-t / T1)), for SASHA with one saturation time, which cannot show the saturation's efficiency."""
    return SignalModel(
        "two-parameter", {"T1": t1_axis(2048)}, ("T1",), lambda t: 1 - np.exp(-times_ms / t["T1"][..., None])
    )


def look_locker(times_ms: Array) -> SignalModel:
    """A (1 - B exp(-t / T1*)) with T1 = T1* (B - 1), for MOLLI (Messroghli et al., MRM 2004).

    ShMOLLI (Piechnik et al., JCMR 2010) rests too briefly for long T1, so its second and third inversions count only
    where T1 is under a heartbeat and under 0.4 of one. Its times are known by their pattern, 5 + 1 + 1.
    """

    def signals(tissue: Tissue) -> Array:
        excess = tissue["B - 1"][..., None]
        return 1 - (1 + excess) * np.exp(-times_ms * excess / tissue["T1"][..., None])

    axes, ordered = {"T1": t1_axis(256), "B - 1": np.geomspace(0.1, 5, 128)}, np.sort(times_ms)
    if len(ordered) == 7 and ordered[2] - ordered[0] < MIN_BEAT_MS < np.diff(ordered[2:]).min():
        beat_ms, rank = (ordered[6] - ordered[0]) / 4, times_ms.argsort(kind="stable").argsort()
        conditions = (beat_ms, ~np.isin(rank, (1, 2))), (0.4 * beat_ms, rank != 2)
        return SignalModel("Look-Locker, ShMOLLI", axes, ("T1",), signals, conditions)
    return SignalModel("Look-Locker", axes, ("T1",), signals)
