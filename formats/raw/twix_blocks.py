"""A twix file's data blocks as MRD readouts and waveforms, with siemens_to_ismrmrd's fields."""

import contextlib
import io

import ismrmrd
import numpy as np
from twixtools.mdb import Mdb
from twixtools.mdh_def import mask_dict
from twixtools.pmu import PMU
from twixtools.quat import quaternion_to_directions

from .twix_protocol import Protocol

_FLAGS = {
    "NOISEADJSCAN": ismrmrd.ACQ_IS_NOISE_MEASUREMENT,
    "FIRSTSCANINSLICE": ismrmrd.ACQ_FIRST_IN_SLICE,
    "LASTSCANINSLICE": ismrmrd.ACQ_LAST_IN_SLICE,
    "LASTSCANINMEAS": ismrmrd.ACQ_LAST_IN_REPETITION,
    "PATREFSCAN": ismrmrd.ACQ_IS_PARALLEL_CALIBRATION,
    "PATREFANDIMASCAN": ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING,
    "REFLECT": ismrmrd.ACQ_IS_REVERSE,
    "PHASCOR": ismrmrd.ACQ_IS_PHASECORR_DATA,
    "RTFEEDBACK": ismrmrd.ACQ_IS_RTFEEDBACK_DATA,
    "HPFEEDBACK": ismrmrd.ACQ_IS_HPFEEDBACK_DATA,
    "RETRO_DUMMYSCAN": ismrmrd.ACQ_IS_DUMMYSCAN_DATA,
    "REFPHASESTABSCAN": ismrmrd.ACQ_IS_PHASE_STABILIZATION_REFERENCE,
    "PHASESTABSCAN": ismrmrd.ACQ_IS_PHASE_STABILIZATION,
}
_COUNTERS = {
    "Lin": "kspace_encode_step_1",
    "Par": "kspace_encode_step_2",
    "Ave": "average",
    "Sli": "slice",
    "Eco": "contrast",
    "Phs": "phase",
    "Rep": "repetition",
    "Set": "set",
    "Seg": "segment",
}
_SIGNALS = "ECG", "PULS", "RESP", "EXT1", "EXT2"  # by waveform id; the ids of the learning phase follow
_FULL_SCALE = 4096  # which twixtools divides the signals by
_FIRST_UNREAD_XA = 61  # from this version on, signals are floating-point numbers, which MRD's waveforms cannot hold


def readout_of(block: Mdb, protocol: Protocol) -> ismrmrd.Acquisition:
    mdh = block.mdh
    readout = ismrmrd.Acquisition.from_array(
        block.data,
        measurement_uid=mdh.MeasUID,
        scan_counter=mdh.ScanCounter,
        acquisition_time_stamp=mdh.TimeStamp,
        discard_pre=mdh.CutOff.Pre,
        discard_post=mdh.CutOff.Post,
        center_sample=mdh.CenterCol,
        sample_time_us=(
            protocol.noise_dwell_us(mdh.SamplesInScan) if block.is_flag_set("NOISEADJSCAN") else protocol.dwell_us
        ),
    )
    head, mask, counters, position = readout._head, mdh.EvalInfoMask, mdh.Counter, mdh.SliceData.SlicePos
    head.flags = sum(1 << (flag - 1) for name, flag in _FLAGS.items() if mask >> mask_dict[name] & 1)
    if block.is_flag_set("PATREFANDIMASCAN"):
        head.clear_flag(ismrmrd.ACQ_IS_PARALLEL_CALIBRATION)
    for theirs, ours in _COUNTERS.items():
        setattr(head.idx, ours, getattr(counters, theirs))
    head.idx.user[:7] = *(getattr(counters, f"Id{letter}") for letter in "abcde"), mdh.CenterLin, mdh.CenterPar
    head.physiology_time_stamp[0] = mdh.PMUTimeStamp
    head.position[:] = position.Sag, position.Cor, position.Tra
    # The quaternion has its scalar first, and turns the axes into (phase, read, slice).
    scalar, *vector = mdh.SliceData.Quaternion.tolist()
    head.phase_dir[:], head.read_dir[:], head.slice_dir[:] = quaternion_to_directions([*vector, scalar])
    parameters = mdh.IceProgramPara.tolist()
    if block.version_is_ve:
        head.patient_table_position[:] = mdh.PTABPosX, mdh.PTABPosY, mdh.PTABPosZ
        head.user_float[:] = parameters[8:16]
    else:
        parameters += mdh.FreePara.tolist()
    head.user_int[:] = *parameters[:7], mdh.TimeSinceLastRF
    return readout


def waveforms_of(block: Mdb, protocol: Protocol) -> list[ismrmrd.Waveform]:
    """The physiological signals of a block of synchronous data. Each has its triggers as its last channel."""
    if not (block.version_is_ve and block.data.hdr.id.startswith(b"PMU")):
        return []
    if protocol.software.startswith("XA") and int(protocol.software[2:4]) >= _FIRST_UNREAD_XA:
        raise ValueError(f"those of {protocol.software} are not read")
    with contextlib.redirect_stdout(io.StringIO()):  # where twixtools lists the signals that it skips
        unit = PMU([block], protocol.software[:4])
    waveforms = []
    for number, name in enumerate([*_SIGNALS, *(f"LEARN_{name}" for name in _SIGNALS)]):
        leads = [lead for lead in unit.signal if lead.startswith(name) and len(unit.signal[lead])]
        if not leads:
            continue
        ticks = unit.timestamp[leads[0]]
        triggers = np.zeros(len(ticks))
        for lead in leads:
            triggers[np.searchsorted(ticks, unit.timestamp_trigger[lead][unit.trigger[lead]], "right") - 1] = 1
        channels = np.array([*(np.rint(unit.signal[lead] * _FULL_SCALE) for lead in leads), triggers], np.uint32)
        waveforms.append(
            ismrmrd.Waveform.from_array(
                channels,
                waveform_id=number,
                measurement_uid=block.mdh.MeasUID,
                time_stamp=round(ticks[0]),
                sample_time_us=100 * unit.pmublocks[0].duration / len(ticks),
            )
        )
    return waveforms
