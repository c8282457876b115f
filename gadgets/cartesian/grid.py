"""Where a Cartesian scan's readouts lie, and gathering them into planes of k-space."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import ismrmrd
import numpy as np
from scipy import fft

from ...mrd.header import Header
from ...mrd.readouts import head_of, kept_samples
from ...mri.arrays import Array, positions, to_centred

MAX_SIDE = 2048
MAX_SAMPLES = 1 << 28  # of one plane, over its contrasts and channels: 2 GB
EDGE_SAMPLES = 2  # beside the missing part of an asymmetric echo, spoiled when oversampling is taken off


@dataclass(frozen=True)
class Axis:
    encoded: int  # the header's matrix
    grid: int  # the encoded field of view, in pixels of the image
    recon: int
    centre: int  # the counter of k = 0

    @classmethod
    def of(cls, header: Header, name: str, counter: str = "") -> "Axis":
        encoded, recon = (
            max(1, int(header.number(f"encoding/{space}Space/matrixSize/{name}", 1 if name == "z" else None)))
            for space in ("encoded", "recon")
        )
        wide, shown = (abs(header.number(f"encoding/{s}Space/fieldOfView_mm/{name}", 0)) for s in ("encoded", "recon"))
        grid = round(min(recon * wide / shown, 1e9)) if wide and shown and encoded > 1 else encoded
        if not 1 <= min(grid, encoded) <= max(grid, encoded, recon) <= MAX_SIDE:
            raise ValueError(
                f"the header's {name} axis needs a grid of {max(grid, encoded, recon)}; the most is {MAX_SIDE}"
            )
        centre = int(header.number(f"encoding/encodingLimits/{counter}/center", 0)) if counter else 0
        return cls(encoded, grid, recon if encoded > 1 else 1, centre or encoded // 2)

    def places(self, counters: Array, centre: int | None = None) -> Array:
        """Each counter's place on the grid, or -1 where the image is too coarse to hold it."""
        if counters.max() > max(self.encoded, 2 * self.centre):
            raise ValueError(f"a readout has line {counters.max()}, but the header's encoded matrix has {self.encoded}")
        places = counters - (self.centre if centre is None else centre) + self.grid // 2
        return places % self.grid if self.grid >= self.encoded else np.where(places < self.grid, places, -1).clip(-1)


def fitted(images: Array, size: int, axis: int) -> Array:
    """Cropped, or padded with zeros, about the centre pixel."""
    places = positions(size) + images.shape[axis] // 2
    inside = (places >= 0) & (places < images.shape[axis])
    taken = images.take(places, axis, mode="clip")
    return taken if inside.all() else np.moveaxis(np.moveaxis(taken, axis, -1) * inside, -1, axis)


@dataclass
class Line:
    head: ismrmrd.AcquisitionHeader
    profile: Array  # (channels, x), on the image's own columns
    reach: tuple[float, float]  # the measured part of kx, in cycles per pixel


class Grid:
    def __init__(self, header: Header) -> None:
        if header.trajectory not in ("cartesian", ""):
            raise ValueError(f"the scan is {header.trajectory[:20]}, but mapping takes Cartesian scans")
        self.shape, self._n_columns = header.shape, 0
        self.x, self.y, self.z = (
            Axis.of(header, name, counter)
            for name, counter in (("x", ""), ("y", "kspace_encoding_step_1"), ("z", "kspace_encoding_step_2"))
        )

    def line(self, readout: ismrmrd.Acquisition) -> Line:
        """The readout without its oversampling. The first one, which must be of the image, tells how much there is."""
        kept = kept_samples(readout)
        samples, centre = readout.data[:, kept], (readout.center_sample or readout.number_of_samples // 2) - kept.start
        if not (samples.size and 0 <= centre < samples.shape[1]):
            raise ValueError("a readout's center_sample is not among its samples")
        if not np.isfinite(samples).all():
            raise ValueError("a readout holds values that are not finite")
        if readout.is_flag_set(ismrmrd.ACQ_IS_REVERSE):
            samples = samples[:, ::-1]
        # Some headers leave the oversampling out, and some gadgets take it off without telling the header.
        if not self._n_columns:
            octaves = round(np.log2(2 * max(centre, samples.shape[1] - centre) / self.x.encoded))
            self._n_columns = round(self.x.grid * 2.0 ** np.clip(octaves, -(self.x.grid >= 2 * self.x.recon), 1))
        size = self._n_columns
        places = np.arange(samples.shape[1]) - centre
        used = (places >= -(size // 2)) & (places < size - size // 2)
        spectrum = np.zeros((len(samples), size), np.complex64)
        spectrum[:, places[used]] = samples[:, used]
        profile = fitted(fft.fftshift(fft.ifft(spectrum, norm="ortho"), -1), self.x.recon, -1)
        return Line(head_of(readout), profile, (places[0] / size, (places[-1] + 1) / size))

    def planes(self, contrasts: Sequence[Sequence[Line]], recentre: bool = False) -> Iterator[tuple[Array, Array]]:
        """(kspace, counts) of a slice as (ky, kx), or of each column of a volume as (kz, ky).

        With `recentre`, k = 0 is the strongest line: separate calibration scans count their lines in their own way.
        """
        lines = [line for own in contrasts for line in own]
        numbers = np.repeat(np.arange(len(contrasts)), [len(own) for own in contrasts])
        counters = np.array(
            [(line.head.idx.kspace_encode_step_2, line.head.idx.kspace_encode_step_1) for line in lines], int
        )
        if self.z.encoded == 1 and counters[:, 0].any():
            raise ValueError("readouts count partitions, but the header's encoded matrix has only one")
        strongest = counters[np.argmax([np.abs(line.profile).sum() for line in lines])] if recentre else (None, None)
        kz, ky = self.z.places(counters[:, 0], strongest[0]), self.y.places(counters[:, 1], strongest[1])
        used, n_channels = np.flatnonzero((kz >= 0) & (ky >= 0)), len(lines[0].profile)
        counts = np.zeros((len(contrasts), self.z.grid, self.y.grid), np.float32)
        if counts.size * n_channels * (self.x.recon if self.z.encoded == 1 else 1) > MAX_SAMPLES:
            raise ValueError(
                f"one plane of this scan has more than {MAX_SAMPLES} samples over its contrasts and channels"
            )
        np.add.at(counts, (numbers[used], kz[used], ky[used]), 1)
        if not counts.any((1, 2)).all():
            raise ValueError("a contrast has no line within the header's matrix")
        # Lines that were measured more than once are averaged.
        order, rows = np.unique(
            np.ravel_multi_index((numbers[used], kz[used], ky[used]), counts.shape), return_inverse=True
        )
        means = np.zeros((len(order), n_channels, self.x.recon), np.complex64)
        for row, number in zip(rows, used, strict=True):
            means[row] += lines[number].profile
        means /= counts.ravel()[order, None, None]
        contrast, kz, ky = np.unravel_index(order, counts.shape)
        if self.z.encoded > 1:
            for column in range(self.x.recon):
                kspace = np.zeros((len(contrasts), n_channels, *counts.shape[1:]), np.complex64)
                kspace[contrast, :, kz, ky] = means[..., column]
                yield kspace, counts
            return
        kx, margin = positions(self.x.recon) / self.x.recon, EDGE_SAMPLES / self.x.recon
        low, high = max(line.reach[0] for line in lines), min(line.reach[1] for line in lines)
        measured = ((low < margin - 0.5) | (kx >= low + margin)) & ((high > 0.5 - margin) | (kx < high - margin))
        kspace = np.zeros((len(contrasts), n_channels, self.y.grid, self.x.recon), np.complex64)
        kspace[contrast, :, ky] = to_centred(means) * measured
        yield kspace, counts[:, 0, :, None] * measured

    def images(self, planes: Iterator[Array]) -> Array:
        """(contrasts, z, y, x) at the recon matrix, from the reconstructed `planes` in their order."""
        if self.z.encoded == 1:
            return fitted(next(planes), self.y.recon, 1)[:, None]
        return np.stack([fitted(fitted(plane, self.z.recon, 1), self.y.recon, 2) for plane in planes], -1)
