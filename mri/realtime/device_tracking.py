"""Passive devices, such as a catheter's tip, followed as discs beside the network's image.

A device's signal is taken out of the spokes before the network sees them, and the disc is added to its image. So it
leaves neither trail nor streaks, and each frame's own spokes must show it.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..radial.sense import SenseFrame
from .device_fitting import Disc, DiscFit, disc_samples, fit_disc
from .peak_paths import STEP_SHARE, PeakPaths

SETTLING_SPOKES = 80  # until then the residual is full of vessels that the image still lacks
FAINT_SETTLING_SPOKES = 160  # and until then their streaks can pass for a faint device
MIN_TRAVEL = 1.5  # pixels; what has never moved is anatomy, or is left to the network like anatomy
MIN_STEP = 0.4  # pixels a frame, when it is taken up; breathing is slower, and the network follows that
PROBATION_FRAMES = 4  # for which it must keep that up, as a path can hop between the peaks of still anatomy
MIN_DISTANCE = 3.0  # pixels between the edges of two devices
MAX_DEVICES = 6
MAX_TRIALS = 3  # paths that are fitted in one frame
# To be taken up, and then to be shown in a frame. Contrasts are of bright tissue. Streaks that cross agree by 1 to 2.
FIRST_AGREEMENT, AGREEMENT = 5.0, 1.8
LONG_PATH, LONG_PATH_AGREEMENT = 4, 3.0  # a faint device needs a path of so many peaks instead
FIRST_CONTRAST, CONTRAST = 0.4, 0.25
# A track gains trust by what its agreement has above the usual, loses it likewise, and ends when it has none.
USUAL_AGREEMENT, MAX_TRUST = 2.6, 4.0
FIRST_RADIUS = 0.8  # pixels
RADIUS_SHARE, SIGNAL_SHARE = 0.3, 0.7  # of each frame's own estimate


@dataclass
class _Track:
    disc: Disc  # in the last frame, in the units of the spokes
    step: complex  # x + iy, a frame
    sensitivities: Array  # (coils,)
    trust: float
    origin: complex  # where it was taken up
    shown: bool = True
    age: int = 0

    @property
    def expected(self) -> Disc:
        signal = self.disc.signal * self.shown
        return self.disc._replace(y=self.disc.y + self.step.imag, x=self.disc.x + self.step.real, signal=signal)

    def samples(self, disc: Disc, trajectory: Array) -> Array:
        return self.sensitivities[:, None, None] * disc_samples(disc, trajectory)


class DeviceTracker:
    """Follows one plane."""

    def __init__(self) -> None:
        self._paths, self._tracks, self._n_spokes = PeakPaths(), list[_Track](), 0

    @property
    def discs(self) -> list[Disc]:
        """The devices that the last frame showed."""
        return [track.disc for track in self._tracks if track.shown]

    def subtract(self, kspace: Array, trajectory: Array) -> Array:
        """The next frame's spokes without the devices, as those are expected to be."""
        for track in self._tracks:
            kspace = kspace - track.samples(track.expected, trajectory)
        return kspace

    def update(self, frame: SenseFrame, errors: Array, residual: Array, image: Array) -> Array | None:
        """Given what `image` leaves unexplained of the subtracted `frame`, as samples and as an image: by how much
        those `errors` change now that the devices have been fitted to them, or None."""
        paths, trajectory = self._paths(residual, image), frame.full.trajectory
        paths = paths[(np.abs(paths["place"] - paths["start"]) >= MIN_TRAVEL) & (np.abs(paths["step"]) >= MIN_STEP)]
        self._n_spokes += len(trajectory)
        if not self._tracks and (self._n_spokes <= SETTLING_SPOKES or not len(paths)):
            return None
        left = errors * np.float32(frame.scale)
        for track in self._tracks:
            left += track.samples(track.expected, trajectory)
            self._follow(track, left, frame)
            if track.shown:
                left -= track.samples(track.disc, trajectory)
        self._tracks = [track for track in self._tracks if track.trust > 0]
        centre = complex(image.shape[2] // 2, image.shape[1] // 2)
        for path in paths[:MAX_TRIALS]:
            is_long = path["length"] >= LONG_PATH and self._n_spokes > FAINT_SETTLING_SPOKES
            needed = LONG_PATH_AGREEMENT if is_long else FIRST_AGREEMENT
            if new := self._take_up(path["place"] - centre, path["step"], left, frame, needed):
                self._tracks.append(new)
                left -= new.samples(new.disc, trajectory)
        return left / np.float32(frame.scale) - errors

    def _follow(self, track: _Track, samples: Array, frame: SenseFrame) -> None:
        expected = track.expected._replace(signal=track.disc.signal)
        (disc, agreement, _), track.sensitivities = _fit(samples, frame, expected, RADIUS_SHARE)
        agreement *= max(np.cos(np.angle(disc.signal * expected.signal.conjugate())), 0)
        agreement *= disc.contrast >= CONTRAST * frame.scale
        track.shown, track.trust = agreement >= AGREEMENT, min(track.trust + agreement - USUAL_AGREEMENT, MAX_TRUST)
        track.disc = expected
        if track.shown:
            sureness = agreement**2 / (agreement**2 + USUAL_AGREEMENT**2)
            track.step += STEP_SHARE * sureness * complex(disc.x - expected.x, disc.y - expected.y)
            signal = expected.signal + SIGNAL_SHARE * sureness * (disc.signal - expected.signal)
            track.disc = disc._replace(signal=signal)
        track.age += 1
        travel = abs(complex(track.disc.x, track.disc.y) - track.origin)
        if track.age == PROBATION_FRAMES and travel < MIN_STEP * PROBATION_FRAMES:
            track.shown, track.trust = False, 0

    def _take_up(
        self, place: complex, step: complex, samples: Array, frame: SenseFrame, needed: float
    ) -> _Track | None:
        gaps = [abs(place - complex(t.disc.x, t.disc.y)) - t.disc.radius - FIRST_RADIUS for t in self._tracks]
        if len(gaps) >= MAX_DEVICES or min(gaps, default=np.inf) < MIN_DISTANCE:
            return None
        (disc, agreement, _), sensitivities = _fit(samples, frame, Disc(place.imag, place.real, FIRST_RADIUS, 0), 1)
        if agreement < needed or disc.contrast < FIRST_CONTRAST * frame.scale:
            return None
        return _Track(disc, step, sensitivities, min(agreement - AGREEMENT, MAX_TRUST), complex(disc.x, disc.y))


def _fit(samples: Array, frame: SenseFrame, near: Disc, radius_share: float) -> tuple[DiscFit, Array]:
    """To the coils combined as at that place, whose sensitivities come with it."""
    sensitivities = frame.full.maps.at(near.y, near.x)
    combined = np.tensordot(sensitivities.conj() / (np.vdot(sensitivities, sensitivities).real + 1e-6), samples, 1)
    return fit_disc(combined, frame.full.trajectory, near, radius_share), sensitivities
