"""Where a Cartesian scan's readouts lie, and gathering them into 2-D slices of k-space."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import ismrmrd
import numpy as np
from scipy import fft

from ...mrd.echoes import centre_line, conventional, echo_length, looks_oversampled, stated_centres, true_centre
from ...mrd.header import Header
from ...mrd.readouts import head_of, kept_samples
from ...mri.arrays import Array, positions, to_centred
from ...mri.radial.angle_search import cross_one_point

MAX_SIDE = 2048
MAX_SAMPLES = 1 << 28  # of one slice, over its contrasts and channels: 2 GB
EDGE_SAMPLES = 2  # beside the missing part of an asymmetric echo, spoiled when oversampling is taken off
MIN_SPOKES = 16  # so many Cartesian lines are never all alike
SLACK = 1.06  # converters round their sizes, and add a few samples or lines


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
        wide, shown = header.size_mm("encoded", name), header.size_mm("recon", name)
        grid = round(min(recon * wide / shown, 1e9)) if wide and shown and encoded > 1 else encoded
        if not 1 <= min(grid, encoded) <= max(grid, encoded, recon) <= MAX_SIDE:
            raise ValueError(
                f"the header's {name} axis needs a grid of {max(grid, encoded, recon)}; the most is {MAX_SIDE}"
            )
        centre = header.limit(counter, "center") if counter else 0
        return cls(encoded, grid, recon if encoded > 1 else 1, centre or encoded // 2)

    def centred(self, counters: Array, powers: Array, marked: set[int]) -> "Axis":
        """With the centre that the lines show."""
        if counters.max() > max(self.encoded, 2 * self.centre):
            raise ValueError(f"a readout has line {counters.max()}, but the header's encoded matrix has {self.encoded}")
        return replace(self, centre=centre_line(counters, powers, self.centre, marked))

    def places(self, counters: Array, centre: int | None = None) -> Array:
        """Each counter's place on the grid, or -1 where the image is too coarse to hold it."""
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


def _samples(readout: ismrmrd.Acquisition) -> Array:
    """The kept ones, from -kx to +kx."""
    samples = readout.data[:, kept_samples(readout)]
    return samples[:, ::-1] if readout.is_flag_set(ismrmrd.ACQ_IS_REVERSE) else samples


def _power(readout: ismrmrd.Acquisition) -> Array:
    """Of each sample, over the channels."""
    return np.square(np.abs(_samples(readout)), dtype=float).sum(0)


def _echo_centres(readouts: Sequence[ismrmrd.Acquisition]) -> list[int]:
    """Which of each readout's `_samples` is kx = 0. Readouts of one layout are judged together."""
    groups = defaultdict(list)
    for number, readout in enumerate(readouts):
        is_reversed = readout.is_flag_set(ismrmrd.ACQ_IS_REVERSE)
        groups[is_reversed, _samples(readout).shape[1], tuple(stated_centres(readout))].append(number)
    centres, shift = [0] * len(readouts), 0
    for (is_reversed, n_samples, stated), numbers in sorted(groups.items()):
        if not 0 <= stated[0] < n_samples:
            raise ValueError("a readout's center_sample is not among its samples")
        power = np.sum([_power(readouts[number]) for number in numbers], 0)
        if is_reversed:  # the two conventions may be one sample apart, so go by where the forward lines peak
            centre = true_centre(power, [n_samples - 1 - each for each in stated], shift)
        else:
            centre = true_centre(power, stated)
            shift = int(power.argmax()) - centre
        for number in numbers:
            centres[number] = centre
    return centres


def check_readout(header: Header, readout: ismrmrd.Acquisition) -> None:
    if not header.may_be_cartesian:
        raise ValueError(f"the scan is {header.trajectory[:20]}, but mapping takes Cartesian scans")
    if not np.isfinite(_samples(readout)).all():
        raise ValueError("a readout holds values that are not finite")


def _refuse_spokes(readouts: Sequence[ismrmrd.Acquisition]) -> None:
    """Some converters call every scan Cartesian."""
    first = readouts[0]
    by_line = {
        each.idx.kspace_encode_step_1: _samples(each)
        for each in readouts
        if (each.idx.set, each.idx.contrast, _samples(each).shape)
        == (first.idx.set, first.idx.contrast, _samples(first).shape)
    }
    if len(by_line) >= MIN_SPOKES and cross_one_point(np.stack(list(by_line.values()), 1)):
        raise ValueError(
            "every readout crosses the centre of k-space, so the scan is radial; mapping takes Cartesian scans"
        )


class Grid:
    """As the header states it, until `settle` has seen the readouts."""

    def __init__(self, header: Header) -> None:
        self.header, self.shape = header, header.shape
        self.x, self.y, self.z = (
            Axis.of(header, name, counter)
            for name, counter in (("x", ""), ("y", "kspace_encoding_step_1"), ("z", "kspace_encoding_step_2"))
        )
        self._n_columns = self.x.grid

    def settle(self, readouts: Sequence[ismrmrd.Acquisition], oversampling: float | None) -> None:
        """By one slice's or volume's imaging `readouts`. `oversampling` along them overrides what they show."""
        if len({readout.active_channels for readout in readouts}) > 1:
            raise ValueError("the number of channels changes within a slice")
        centres, powers = _echo_centres(readouts), np.array([_power(readout).sum() for readout in readouts])
        _refuse_spokes(readouts)
        ky, kz, marked_y, marked_z = np.array(
            [(c.kspace_encode_step_1, c.kspace_encode_step_2, c.user[5], c.user[6]) for c in (r.idx for r in readouts)]
        ).T
        self.y = self.y.centred(ky, powers, set(marked_y.tolist()))
        # A 2-D Pulseq scan converts with an encoded z of 2.
        if not kz.any() and self.header.limit("kspace_encoding_step_2") <= 1:
            self.z = Axis(1, 1, 1, 0)
        elif self.z.encoded == 1 and kz.any():
            raise ValueError("readouts count partitions, but the header's encoded matrix has only one")
        else:
            self.z = self.z.centred(kz, powers, set(marked_z.tolist()))
        strongest = int(powers.argmax())
        if oversampling is None:
            oversampling = self._oversampling(_samples(readouts[strongest]), centres[strongest], ky)
        self._n_columns = round(oversampling * self.x.recon)

    def _oversampling(self, samples: Array, centre: int, ky: Array) -> float:
        """Some headers leave it out, some gadgets take it off, and some headers encode an interpolated matrix."""
        stated, vendor = self.x.grid / self.x.recon, self.header.vendor
        # The shares of the encoded matrix that were acquired. Lines are rarely finer than the samples along them.
        along = echo_length(samples.shape[1], centre) / self.x.encoded
        across = min(1, 2 * np.abs(ky - self.y.centre).max() / self.y.encoded)
        if stated * SLACK < 2:
            left_out = along > 2**0.5 or (along > SLACK and along * SLACK >= 2 * across)
            return 2 * stated if left_out else stated
        if 2 * along > SLACK or vendor.encodes_interpolated:
            return stated
        if across > along * SLACK or vendor.always_oversamples:
            return stated / 2
        if looks_oversampled(samples):
            return stated
        raise ValueError(
            "the readouts are half as long as the header says: either their oversampling has been removed or the "
            "matrix is interpolated; set Pgds.readout_oversampling to 1 or 2"
        )

    def lines(self, readouts: Sequence[ismrmrd.Acquisition]) -> list[Line]:
        """The readouts without their oversampling."""
        return list(map(self._line, readouts, _echo_centres(readouts)))

    def _line(self, readout: ismrmrd.Acquisition, centre: int) -> Line:
        samples, size = conventional(_samples(readout), self.header), self._n_columns
        places = np.arange(samples.shape[1]) - centre
        used = (places >= -(size // 2)) & (places < size - size // 2)
        spectrum = np.zeros((len(samples), size), np.complex64)
        spectrum[:, places[used]] = samples[:, used]
        profile = fitted(fft.fftshift(fft.ifft(spectrum, norm="ortho"), -1), self.x.recon, -1)
        return Line(head_of(readout), profile, (places[0] / size, (places[-1] + 1) / size))

    def offsets(self, lines: Sequence[Line]) -> Array:
        """(lines, 2): their (kz, ky) from the centre."""
        counters = [(line.head.idx.kspace_encode_step_2, line.head.idx.kspace_encode_step_1) for line in lines]
        return np.array(counters) - (self.z.centre, self.y.centre)

    def slices(self, contrasts: Sequence[Sequence[Line]], recentre: bool = False) -> Iterator[tuple[Array, Array]]:
        """(kspace, counts) of a slice as (ky, kx), or of each column of a volume as (kz, ky).

        With `recentre`, k = 0 is the strongest line: separate calibration scans count their lines in their own way.
        """
        lines = [line for of_contrast in contrasts for line in of_contrast]
        numbers = np.repeat(np.arange(len(contrasts)), [len(of_contrast) for of_contrast in contrasts])
        counters = self.offsets(lines) + np.array([self.z.centre, self.y.centre])
        strongest = counters[np.argmax([np.abs(line.profile).sum() for line in lines])] if recentre else (None, None)
        kz, ky = self.z.places(counters[:, 0], strongest[0]), self.y.places(counters[:, 1], strongest[1])
        used, n_channels = np.flatnonzero((kz >= 0) & (ky >= 0)), len(lines[0].profile)
        counts = np.zeros((len(contrasts), self.z.grid, self.y.grid), np.float32)
        if counts.size * n_channels * (self.x.recon if self.z.encoded == 1 else 1) > MAX_SAMPLES:
            raise ValueError(
                f"one slice of this scan has more than {MAX_SAMPLES} samples over its contrasts and channels"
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
        measured = np.array([self._measured_columns(of_contrast) for of_contrast in contrasts])[:, None]
        kspace = np.zeros((len(contrasts), n_channels, self.y.grid, self.x.recon), np.complex64)
        kspace[contrast, :, ky] = to_centred(means) * measured[contrast]
        yield kspace, counts[:, 0, :, None] * measured

    def _measured_columns(self, lines: Sequence[Line]) -> Array:
        """Which kx all these lines reach. Reversed asymmetric echoes may lack the other side."""
        kx, margin = positions(self.x.recon) / self.x.recon, EDGE_SAMPLES / self.x.recon
        low, high = max(line.reach[0] for line in lines), min(line.reach[1] for line in lines)
        return ((low < margin - 0.5) | (kx >= low + margin)) & ((high > 0.5 - margin) | (kx < high - margin))

    def images(self, slices: Iterator[Array]) -> Array:
        """(contrasts, z, y, x) at the recon matrix, from the reconstructed `slices` in their order."""
        if self.z.encoded == 1:
            return fitted(next(slices), self.y.recon, 1)[:, None]
        return np.stack([fitted(fitted(column, self.z.recon, 1), self.y.recon, 2) for column in slices], -1)
