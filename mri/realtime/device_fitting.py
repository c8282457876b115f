"""A small device as a disc: its signal on spokes, its fit to them, and its picture.

A real point has the same amplitude on every spoke. A crossing of streaks, or of a radio tone's lines, has it on two
or three, so the spread between the spokes tells them apart.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from ..arrays import Array, positions
from ..radial.trajectory import distances, sample_steps
from .bands import sampled_disc

RADII = np.geomspace(0.25, 4, 25)  # pixels
REACH = 2.5  # pixels around its expected place in which a device is sought
DISTANCE_COST = 0.04  # of a peak's height, a square pixel; it keeps a faint device from jumping to a streak
SEARCH_STEP, SUMMIT_REACH = 0.125, 0.4  # pixels
ANATOMY_CUTOFF = 0.2  # cycles per pixel; below it the errors of moving anatomy outweigh a device
PATCH = 32  # pixels that are drawn around it, with its ringing
_OFFSETS = np.arange(-REACH, REACH + SEARCH_STEP / 2, SEARCH_STEP, dtype=np.float32)
_N_RAYS = 129  # of each spoke's profile around the device


class Disc(NamedTuple):
    y: float  # pixels from the image's centre
    x: float
    radius: float
    signal: complex  # its contrast times its area

    @property
    def contrast(self) -> float:
        """At its middle, in an image that resolves no less than a pixel."""
        return abs(self.signal) / max(np.pi * self.radius**2, 2)


class DiscFit(NamedTuple):
    disc: Disc
    agreement: float  # between the spokes: the signal over its standard error
    explained: float  # the share of the weighted power


def _spectrum(frequencies: Array, radius: Array | float) -> Array:
    angles = 2 * np.pi * radius * frequencies + 1e-6
    return (2 * special.j1(angles) / angles).astype(np.float32)


def _waves(trajectory: Array, y: float, x: float) -> Array:
    angles = trajectory[..., 0] * np.float32(-2 * np.pi * x) + trajectory[..., 1] * np.float32(-2 * np.pi * y)
    return np.cos(angles) + np.complex64(1j) * np.sin(angles)


def disc_samples(disc: Disc, trajectory: Array) -> Array:
    """(spokes, samples), for a coil of unit sensitivity."""
    return (
        np.complex64(disc.signal) * _spectrum(distances(trajectory), disc.radius) * _waves(trajectory, disc.y, disc.x)
    )


@lru_cache(maxsize=8)
def _ray_waves(n_samples: int, reach: float) -> Array:
    """(samples, rays), for rays from -`reach` to `reach` cycles per sample."""
    return np.exp(2j * np.pi * np.outer(positions(n_samples), np.linspace(-reach, reach, _N_RAYS))).astype(np.complex64)


def _best_place(weighted: Array, trajectory: Array, near: Disc) -> tuple[float, float]:
    """Where the back-projection of the `weighted` samples is highest, in the phase of `near` if that has a signal."""
    y, x = near.y, near.x
    steps, n_samples = sample_steps(trajectory), trajectory.shape[1]
    reach = 2.0 ** np.ceil(np.log2(REACH * np.abs(steps).sum(1).max()))
    profiles = (weighted * _waves(trajectory, -y, -x)) @ _ray_waves(n_samples, reach)
    down, across = _OFFSETS[:, None, None], _OFFSETS[:, None]
    rays = np.rint(((across * steps[:, 0] + down * steps[:, 1]) / reach + 1) * (_N_RAYS // 2)).astype(int)
    values = profiles[np.arange(len(steps)), rays]
    if np.abs(middles := trajectory[:, n_samples // 2]).max() > 0.01:  # an asymmetric echo
        values *= np.exp(2j * np.pi * across * middles[:, 0]) * np.exp(2j * np.pi * down * middles[:, 1])
    heights = (values.sum(-1) * np.conj(near.signal)).real if near.signal else np.abs(values.sum(-1))
    likelihoods = heights * (1 - DISTANCE_COST * (down**2 + across**2)[..., 0])
    # The cost chooses the peak, but must not move its summit.
    row, column = np.unravel_index(likelihoods.argmax(), likelihoods.shape)
    on_peak = np.hypot(down - _OFFSETS[row], across - _OFFSETS[column])[..., 0] <= SUMMIT_REACH
    row, column = np.unravel_index(np.where(on_peak, heights, -np.inf).argmax(), heights.shape)
    return y + float(_OFFSETS[row]), x + float(_OFFSETS[column])


def fit_disc(samples: Array, trajectory: Array, near: Disc, radius_share: float = 1) -> DiscFit:
    """The disc close to `near` that best explains `samples` (spokes, samples).

    Its radius goes `radius_share` of the way from that of `near` to the best one.
    """
    frequencies = distances(trajectory).mean(0)
    weights = frequencies**2 / (frequencies**2 + np.float32(ANATOMY_CUTOFF**2))
    y, x = _best_place(samples * (weights * _spectrum(frequencies, near.radius)), trajectory, near)
    centred, spectra = samples * _waves(trajectory, -y, -x), _spectrum(frequencies, RADII[:, None])
    matches = np.abs(spectra @ (weights * centred.mean(0))) ** 2 / (spectra**2 @ weights)
    radius = float(near.radius + radius_share * (RADII[matches.argmax()] - near.radius))
    spectrum = _spectrum(frequencies, radius)
    by_spoke = centred @ (weights * spectrum) / (spectrum**2 @ weights)
    signal, power = complex(by_spoke.mean()), np.square(np.abs(samples)).mean(0) @ weights
    standard_error = by_spoke.std() / np.sqrt(max(len(by_spoke) - 1, 1)) if len(by_spoke) > 2 else np.inf
    agreement = abs(signal) / (standard_error + 1e-6 * abs(signal) + 1e-30)
    return DiscFit(Disc(y, x, radius, signal), float(agreement), float(matches.max() / (power or 1)))


def disc_picture(disc: Disc, shape: tuple[int, ...]) -> tuple[tuple[slice, ...], Array]:
    """The part of an image of `shape` that the disc shows in, and its complex pixels there."""
    ky, kx = np.meshgrid(*[fft.fftfreq(PATCH).astype(np.float32)] * 2, indexing="ij")
    middle = np.rint([disc.y, disc.x]).astype(int)
    local = disc._replace(y=disc.y - middle[0] + PATCH // 2, x=disc.x - middle[1] + PATCH // 2)
    picture = fft.ifft2(disc_samples(local, np.stack([kx, ky], -1)) * sampled_disc((PATCH, PATCH)))
    corner = middle + np.array(shape) // 2 - PATCH // 2
    start, stop = np.clip(corner, 0, shape), np.clip(corner + PATCH, 0, shape)
    return tuple(map(slice, start, stop)), picture[tuple(map(slice, start - corner, stop - corner))]
