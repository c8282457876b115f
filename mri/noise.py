"""Noise prewhitening (Kellman and McVeigh, MRM 2005)."""

import numpy as np
from scipy.linalg import blas

from .arrays import Array


def whitening_matrix(covariance: Array) -> Array:
    """The lower-triangular M with M C M^H = I for the channel covariance C.

    Channels are balanced first, so that a quiet one is not mistaken for a dead one. A dead channel has no noise to
    divide by, and comes out as zero.
    """
    power = covariance.diagonal().real
    alive = power > 1e-8 * np.median(power[power > 0]) if power.any() else power > 0
    gain = np.where(alive, 1 / np.sqrt(np.where(alive, power, 1)), 0)
    factor = np.linalg.cholesky(covariance * np.outer(gain, gain) + 1e-6 * np.eye(len(gain)))
    return np.tril(np.linalg.inv(factor) * gain).astype(np.complex64)


def whitened(matrix: Array, samples: Array, gain: float) -> Array:
    """gain * matrix @ samples (channels, samples), in half the time since the matrix is triangular."""
    return blas.ctrmm(gain, matrix.T, samples.T, side=1).T


def channel_products(samples: Array) -> Array:
    """The sum of s s^H over `samples` (coils, ...), in double precision, since raw signals come at any scale."""
    flat = samples.reshape(len(samples), -1).astype(np.complex128)
    return flat @ flat.conj().T


def bandwidth_gain(noise_dwell_us: float, dwell_us: float, relative_bandwidth: float) -> float:
    """What whitened data read at `dwell_us` are multiplied by to have unit noise, as in Gadgetron.

    Noise power is inverse to the dwell time. The receiver's filter passes only `relative_bandwidth` of the
    noise scan's band, while the part that makes the image is flat. A dwell time of 0 means unknown.
    """
    ratio = dwell_us / noise_dwell_us if dwell_us > 0 and noise_dwell_us > 0 else 1
    return float(np.sqrt(ratio * relative_bandwidth))
