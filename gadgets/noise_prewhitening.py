from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import ismrmrd

from ..mrd.noise_store import Noise, with_readout
from ..mrd.readouts import head_of, is_calibration, is_imaging
from ..mri.arrays import Array
from ..mri.noise import bandwidth_gain, whitened, whitening_matrix
from .gadget import Gadget, Mixing
from .messages import Message, Notice

MIN_SAMPLES_A_CHANNEL = 4


@dataclass
class NoisePrewhitening(Gadget):
    """Decorrelate the channels and give each unit noise, from noise readouts or the scan's noise dependency."""

    per_series = False
    mixing = Mixing.WHITENS

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        header, store = self.scan.header, self.scan.noise
        bandwidth = header.number("acquisitionSystemInformation/relativeReceiverNoiseBandwidth", 0)
        measured: dict[int, Noise] = {}  # by channel count: the body coil may be measured beside the array
        matrices: dict[int, tuple[Array, float] | None] = {}  # by channel count, each fixed once it is in use
        for message in messages:
            if isinstance(message, ismrmrd.Acquisition) and message.is_flag_set(ismrmrd.ACQ_IS_NOISE_MEASUREMENT):
                if noise := with_readout(measured.get(message.active_channels), message, header):
                    measured[message.active_channels] = noise
                    store.keep(header.measurement_id, measured[max(measured)])
                continue
            if is_imaging(message) or (is_calibration(message) and header.may_be_cartesian):
                n_channels = message.active_channels
                if n_channels not in matrices:
                    noise, reason = self._choose(measured, n_channels)
                    matrices[n_channels] = (whitening_matrix(noise.covariance), noise.dwell_us) if noise else None
                    self.scan.findings.update(_findings(noise))
                    if reason:
                        yield Notice(f"{reason}; the channels are not prewhitened")
                if found := matrices[n_channels]:
                    gain = bandwidth_gain(found[1], message.sample_time_us, bandwidth if bandwidth > 0 else 1)
                    message = ismrmrd.Acquisition(
                        head_of(message), whitened(found[0], message.data, gain), message.traj
                    )
            yield message

    def _choose(self, measured: dict[int, Noise], n_channels: int) -> tuple[Noise | None, str]:
        """The noise to use, or why there is none although some was expected."""
        header, store = self.scan.header, self.scan.noise
        in_scan = measured.get(n_channels)
        noise = store.given or in_scan or store.find(header.noise_dependency) or next(iter(measured.values()), None)
        if noise is None:
            return None, "the noise scan that this one depends on was not received" if header.noise_dependency else ""
        if noise is not in_scan:
            noise = noise.for_coils(header.coil_names)
        if noise is None or len(noise.products) != n_channels:
            if store.given:
                raise ValueError(f"the noise file does not hold this scan's {n_channels} channels")
            return None, f"the noise was not measured on this scan's {n_channels} channels"
        if noise.n_samples < MIN_SAMPLES_A_CHANNEL * n_channels:
            return None, f"{noise.n_samples} noise samples are too few for {n_channels} channels"
        return noise, ""


def _findings(noise: Noise | None) -> dict[str, object]:
    """The samples a channel, and the least and the greatest standard deviation of a channel."""
    if noise is None:
        return {"KOSTAL_NoiseSamples": 0}
    sigmas = noise.covariance.diagonal().real ** 0.5
    return {"KOSTAL_NoiseSamples": noise.n_samples, "KOSTAL_NoiseSigma": [f"{sigmas.min():.4g}", f"{sigmas.max():.4g}"]}
