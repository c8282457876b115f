"""The angle step of a scan that stores no trajectory: chosen among the likely ones by the data, and checked again."""

from typing import NamedTuple

import numpy as np

from ...mrd.header import Header
from ...mri.arrays import Array
from ...mri.radial.angle_search import misfit, ring_samples
from ...mri.radial.trajectory import GOLDEN_ANGLE_DEG, tiny_golden_angle_deg

MIN_SPOKES = 10
MIN_VALUES = 80  # two a spoke and channel
MAX_WAITED_SPOKES = 80
LAST_CHECK_SPOKES = 320
_REMEDY = "set Trajectory.angle_increment_deg"


class AngleStep(NamedTuple):
    increment_deg: float
    wrap_deg: float = 360

    def angles(self, indices: Array) -> Array:
        return indices * self.increment_deg % self.wrap_deg


def _candidates(header: Header) -> list[AngleStep]:
    golden = [tiny_golden_angle_deg(order) for order in range(1, 11)]
    n_lines = header.number("encoding/encodingLimits/kspace_encoding_step_1/maximum", 0) + 1
    # A golden angle in a header is rounded, and that error would turn the image during a long scan.
    told = [
        next((g for g in golden if abs(g - value) < 0.01), value)
        for value in header.user_numbers[:64]
        if 1 < value < 360
    ]
    uniform = [180 / n_lines, 360 / n_lines] if 4 < n_lines <= 180 else []
    return [AngleStep(step, wrap) for wrap in (360, 180) for step in told + golden + uniform]


class AngleStepFinder:
    """`step` is None until the spokes given to `add` settle it."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.step: AngleStep | None = None
        self._spokes: list[Array] = []
        self._indices: list[int] = []
        self._check_at, self._done = MIN_SPOKES, False
        self._telling = False  # whether the data, and not only the header, spoke for the step
        self._n_offered = 0

    def add(self, kspace: Array, radii: Array, indices: Array, last: bool) -> None:
        """Take in spokes (channels, spokes, samples) at `radii` cycles per field of view."""
        near = np.abs(radii) <= 6
        if near.sum() < 5:
            raise ValueError("the readouts cover far less than the recon field of view; check the header")
        if self._spokes and self._spokes[0].shape[::2] != (len(kspace), near.sum()):
            self._spokes, self._indices = [], []
        if self._done:
            return
        if kspace.any():
            self._spokes.append(kspace[..., near])
            self._indices += list(indices)
        count, self._n_offered = len(self._indices), self._n_offered + len(indices)
        if count >= self._check_at or (self.step is None and count >= MIN_SPOKES):
            self._check_at, self._done = 4 * count if count < 40 else 2 * count, count >= LAST_CHECK_SPOKES
            self._judge(ring_samples(np.concatenate(self._spokes, 1), radii[near]), np.array(self._indices))
        if self.step is None and (last or count >= MAX_WAITED_SPOKES or self._n_offered > LAST_CHECK_SPOKES):
            raise ValueError(
                f"the spokes carry no trajectory, and neither header nor data give the angle step; {_REMEDY}"
            )

    def stop_checking(self) -> None:
        """Spokes of another plane cannot be compared with those so far."""
        self._done = self.step is not None
        self._spokes, self._indices = [], []

    def _judge(self, ring: Array, indices: Array) -> None:
        candidates = [self.step] if self.step else _candidates(self.header)
        errors = misfit(ring, np.array([candidate.angles(indices) for candidate in candidates]))
        best = candidates[int(np.flatnonzero(errors <= errors.min() * 1.1 + 1e-3)[0])]
        # Any step at all while choosing; afterwards its neighbours, which drift apart ever more slowly.
        nearby = best.increment_deg + np.linspace(-1, 1, 41) * 90 / max(1, np.ptp(indices))
        free = nearby if self.step else np.concatenate([nearby, np.arange(2, 180, 0.5)])
        least = misfit(ring, np.outer(free, indices) % best.wrap_deg).min()
        bound = 2 * least + 0.02
        if self.step:
            if errors[0] > bound or (errors[0] > 0.6 and self._telling):
                raise ValueError(
                    f"later spokes do not fit the angle step of {best.increment_deg:.3f} degrees; {_REMEDY}"
                )
            return
        turn = np.array([np.exp(1j * np.deg2rad(c.angles(indices) - best.angles(indices))).mean() for c in candidates])
        rivals = errors[np.abs(turn) < 0.99]
        # Ten spokes of one coil fit several tiny angles about equally well.
        self._telling = bool(errors.min() < 0.3) and ring.size >= MIN_VALUES
        if self._telling and errors.min() <= bound and rivals.min() > 1.5 * errors.min():
            self.step = best
        elif self.header.trajectory == "goldenangle" and misfit(ring, indices[None] * GOLDEN_ANGLE_DEG)[0] <= min(
            bound, least + 0.25
        ):
            self.step = AngleStep(GOLDEN_ANGLE_DEG)  # the header's word, which the data do not contradict
