"""Frames whose spokes turn too slowly to see the whole object wait until they have gone round."""

from dataclasses import replace

import numpy as np

from ...mri.arrays import Array
from ...mri.radial.trajectory import sample_steps
from ..messages import Frame

MIN_JUDGED = 3  # spokes; fewer say little about the pace
MAX_SPOKES = 4096
CLOSED_STEPS = 2.5  # a gap of no more mean steps than this is no gap
MAX_GAP_DEG = 30  # for a scan that ends, or whose spokes come no closer


def _angles(frame: Frame) -> Array:
    steps = sample_steps(frame.trajectory)
    return np.degrees(np.arctan2(steps[:, 1], steps[:, 0])) % 180


def _gap(angles: Array) -> float:
    """The widest sector without a spoke."""
    ordered = np.sort(angles)
    return float(max(np.diff(ordered).max(initial=0), ordered[0] + 180 - ordered[-1]))


class FrameGatherer:
    """Of one series. Frames that turn through at least `min_turn_deg` pass at once."""

    def __init__(self, spokes_per_frame: int, min_turn_deg: float) -> None:
        self._n_judged, self._min_turn_deg = max(spokes_per_frame, MIN_JUDGED), min_turn_deg
        self._recent = self._angles = np.zeros(0)
        self._held: list[Frame] = []
        self._previous: Frame | None = None  # the plane's last gathered frame
        self._gave_any = False

    @property
    def is_gathering(self) -> bool:
        return bool(self._held) or self._previous is not None

    def add(self, frame: Frame) -> Frame | None:
        angles = _angles(frame)
        if frame.restart or (self._held and self._held[0].kspace.shape[::2] != frame.kspace.shape[::2]):
            self._recent, self._angles, self._held, self._previous = angles[:0], angles[:0], [], None
        self._recent = np.concatenate([self._recent, angles])[-max(self._n_judged, len(angles)) :]
        if not self._held and not self._is_slow():
            self._gave_any, self._previous = self._gave_any or len(self._recent) > 1, None
            return frame
        before = _gap(self._angles) if self._held else 180
        self._held.append(frame)
        self._angles = np.concatenate([self._angles, angles])
        gap = _gap(self._angles)
        if gap <= MAX_GAP_DEG and (gap <= CLOSED_STEPS * 180 / len(self._angles) or gap >= before):
            return self._release()
        if len(self._angles) >= MAX_SPOKES:
            raise self._too_few()
        return None

    def rest(self) -> Frame | None:
        """At the end of the scan. The spokes before those still held complete them."""
        if not self._held:
            return None
        if previous := self._previous:
            held = self._release()
            return held.after(previous).last(max(len(previous.heads), len(held.heads)))
        if _gap(self._angles) <= MAX_GAP_DEG:
            return self._release()
        if not self._gave_any:
            raise self._too_few()
        return None

    def _is_slow(self) -> bool:
        count = len(self._recent)
        return count > 1 and (180 - _gap(self._recent)) / (count - 1) * max(count, self._n_judged) < self._min_turn_deg

    def _release(self) -> Frame:
        held, self._held, self._angles = self._held, [], self._angles[:0]
        self._gave_any, self._previous = (
            True,
            replace(
                held[0],
                kspace=np.concatenate([frame.kspace for frame in held], 1),
                trajectory=np.concatenate([frame.trajectory for frame in held]),
                heads=[head for frame in held for head in frame.heads],
            ),
        )
        return self._previous

    def _too_few(self) -> ValueError:
        return ValueError(
            f"the angles of {len(self._angles)} spokes cover only {180 - _gap(self._angles):.0f} of 180 degrees, too "
            "little to see the object; scan for longer, or set Trajectory.min_turn_deg=0 to get images all the same"
        )
