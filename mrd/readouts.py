"""What an MRD readout's flags mean."""

from typing import Any

import ismrmrd

MrdMessage = Any  # ismrmrd's Acquisition, Waveform or Image

_CALIBRATION_ONLY = 1 << (ismrmrd.ACQ_IS_PARALLEL_CALIBRATION - 1)
_CALIBRATION = _CALIBRATION_ONLY | 1 << (ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING - 1)
_NOT_IMAGING = sum(
    1 << (flag - 1)
    for flag in (
        ismrmrd.ACQ_IS_NOISE_MEASUREMENT,
        ismrmrd.ACQ_IS_NAVIGATION_DATA,
        ismrmrd.ACQ_IS_PHASECORR_DATA,
        ismrmrd.ACQ_IS_HPFEEDBACK_DATA,
        ismrmrd.ACQ_IS_DUMMYSCAN_DATA,
        ismrmrd.ACQ_IS_RTFEEDBACK_DATA,
        ismrmrd.ACQ_IS_PHASE_STABILIZATION_REFERENCE,
        ismrmrd.ACQ_IS_PHASE_STABILIZATION,
    )
)


def is_imaging(message: object) -> bool:
    """Whether it is a readout of the image, rather than noise, a dummy, a navigator or the like."""
    if not isinstance(message, ismrmrd.Acquisition):
        return False
    head = message._head
    return not (head.flags & _NOT_IMAGING or head.encoding_space_ref or head.flags & _CALIBRATION == _CALIBRATION_ONLY)


def is_calibration(message: object) -> bool:
    """Whether it is a readout that serves only to calibrate the coils."""
    if not isinstance(message, ismrmrd.Acquisition):
        return False
    return not message._head.flags & _NOT_IMAGING and message._head.flags & _CALIBRATION == _CALIBRATION_ONLY


def head_of(readout: ismrmrd.Acquisition) -> ismrmrd.AcquisitionHeader:
    """A copy of its header, many times faster than `getHead`."""
    return ismrmrd.AcquisitionHeader.from_buffer_copy(readout._head)


def kept_samples(readout: ismrmrd.Acquisition) -> slice:
    head = readout._head  # its fields are ten times quicker to read
    return slice(head.discard_pre, max(0, head.number_of_samples - head.discard_post))
