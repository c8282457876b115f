"""Noise measurements, kept by measurement for the scans that depend on them."""

import threading
from dataclasses import dataclass

import ismrmrd
import numpy as np

from ..mri.arrays import Array
from ..mri.noise import channel_products
from .header import Header
from .readouts import kept_samples

MAX_KEPT = 64


@dataclass(frozen=True)
class Noise:
    products: Array  # the sum of s s^H
    n_samples: int
    dwell_us: float
    coil_names: list[str]

    @property
    def covariance(self) -> Array:
        return self.products / self.n_samples

    def for_coils(self, names: list[str]) -> "Noise | None":
        """With the channels in the order of `names`, where both scans name theirs; None if one was not measured."""
        if not names or len(set(self.coil_names)) != len(self.products):
            return self
        if not set(names) <= set(self.coil_names):
            return None
        order = [self.coil_names.index(name) for name in names]
        return Noise(self.products[np.ix_(order, order)], self.n_samples, self.dwell_us, names)


def with_readout(noise: Noise | None, readout: ismrmrd.Acquisition, header: Header) -> Noise | None:
    """`noise` and one more noise readout. Of two coils, such as an array and the body coil, the larger counts."""
    samples = readout.data[:, kept_samples(readout)]
    if not (samples.any() and np.isfinite(samples).all()) or (noise and len(samples) < len(noise.products)):
        return noise
    products = channel_products(samples)
    if noise is None or noise.products.shape != products.shape:
        return Noise(products, samples.shape[1], readout.sample_time_us, header.coil_names)
    if noise.dwell_us > 0 and readout.sample_time_us > 0:
        products *= readout.sample_time_us / noise.dwell_us
    return Noise(noise.products + products, noise.n_samples + samples.shape[1], noise.dwell_us, noise.coil_names)


class NoiseStore:
    """`given`, the noise of a separate file, stands in for any measurement."""

    def __init__(self, given: Noise | None = None) -> None:
        self.given = given
        self._kept: dict[str, Noise] = {}
        self._lock = threading.Lock()

    def keep(self, measurement_id: str, noise: Noise) -> None:
        with self._lock:
            self._kept.pop(measurement_id, None)
            self._kept[measurement_id] = noise
            if len(self._kept) > MAX_KEPT:
                del self._kept[next(iter(self._kept))]

    def find(self, measurement_id: str) -> Noise | None:
        if self.given or not measurement_id:
            return self.given
        with self._lock:
            alike = (noise for kept, noise in reversed(self._kept.items()) if same_measurement(kept, measurement_id))
            return self._kept.get(measurement_id) or next(alike, None)


def same_measurement(one: str, other: str) -> bool:
    """Whether two IDs agree, or one is just the other's last part."""
    return one in (other, other.rpartition("_")[2]) or other == one.rpartition("_")[2]
