import datetime
import importlib
import sys
from pathlib import Path

import ismrmrd
import numpy as np
import peers
import pytest
import scans
from converting import convert, refusal

READOUTS = scans.radial(40).readouts(slice=2)[:5]
WAVEFORM = np.arange(12, dtype=np.uint32).reshape(2, 6)


def test_a_stream_of_version_1(tmp_path, caplog):
    path, waveform = tmp_path / "scan.mrd", ismrmrd.Waveform.from_array(WAVEFORM, waveform_id=2)
    content = peers.greeting() + peers.packed([waveform, *READOUTS]) + peers.CLOSE
    path.write_bytes(content)
    result = convert(path)
    assert (result.xml.decode(), result.readouts, caplog.text) == (scans.header(), READOUTS, "")
    np.testing.assert_array_equal(result.waveforms[0].data, WAVEFORM)
    path.write_bytes(content[:-100])
    assert convert(path).readouts == READOUTS[:4]
    assert "cut short" in caplog.text
    path.write_bytes(content[:1100])
    assert "no header" in refusal(caplog, path)


@pytest.fixture
def mrd(monkeypatch):
    """Under `python -m pytest`, the checkout's folder of that name would come first."""
    monkeypatch.setattr(sys, "path", [each for each in sys.path if Path(each).resolve() != Path(__file__).parents[2]])
    return importlib.import_module("mrd")


def version_2_header(mrd):
    space = mrd.EncodingSpaceType(
        matrix_size=mrd.MatrixSizeType(x=64, y=48, z=1), field_of_view_mm=mrd.FieldOfViewMm(x=256, y=192, z=8)
    )
    limits = mrd.EncodingLimitsType(kspace_encoding_step_1=mrd.LimitType(maximum=47, center=24))
    return mrd.Header(
        measurement_information=mrd.MeasurementInformationType(
            patient_position=mrd.PatientPosition.F_FS, series_date=datetime.date(2020, 2, 3), protocol_name="<&>"
        ),
        acquisition_system_information=mrd.AcquisitionSystemInformationType(system_vendor="SIEMENS"),
        experimental_conditions=mrd.ExperimentalConditionsType(h1resonance_frequency_hz=63_870_000),
        encoding=[
            mrd.EncodingType(
                encoded_space=space, recon_space=space, encoding_limits=limits, trajectory=mrd.Trajectory.GOLDENANGLE
            )
        ],
        sequence_parameters=mrd.SequenceParametersType(t_r=[3.5], t_e=[10, 20]),
    )


def test_version_2(mrd, tmp_path, caplog):
    items = [mrd.StreamItem.WaveformUint32(mrd.Waveform(waveform_id=2, data=WAVEFORM))]
    for number, readout in enumerate(READOUTS):
        head = mrd.AcquisitionHeader(
            flags=mrd.AcquisitionFlags.IS_REVERSE | mrd.AcquisitionFlags.LAST_IN_SLICE,
            idx=mrd.EncodingCounters(kspace_encode_step_1=number, slice=2, user=[7]),
            acquisition_time_stamp=100 + number,
            position=np.float32([1, 2, 3]),
            user_int=list(range(10)),
        )
        points = np.ascontiguousarray(readout.traj.T)
        items.append(mrd.StreamItem.Acquisition(mrd.Acquisition(head=head, data=readout.data, trajectory=points)))
    path = tmp_path / "scan.bin"
    with mrd.BinaryMrdWriter(str(path)) as writer:
        writer.write_header(version_2_header(mrd))
        writer.write_data(items)
    result = convert(path)
    header, last = result.header, result.readouts[-1]
    encoding, measurement = header.encoding[0], header.measurementInformation
    assert (encoding.trajectory.value, encoding.reconSpace.fieldOfView_mm.y) == ("goldenangle", 192)
    assert (encoding.encodingLimits.kspace_encoding_step_1.center, header.sequenceParameters.TE) == (24, [10, 20])
    assert (measurement.patientPosition.value, str(measurement.seriesDate)) == ("FFS", "2020-02-03")
    assert (measurement.protocolName, header.acquisitionSystemInformation.systemVendor) == ("<&>", "SIEMENS")
    assert (last.idx.kspace_encode_step_1, last.idx.slice, last.idx.user[0], last.acquisition_time_stamp) == (
        4,
        2,
        7,
        104,
    )
    assert (list(last.position), list(last.user_int)) == ([1, 2, 3], list(range(8)))
    assert last.flags == 1 << ismrmrd.ACQ_IS_REVERSE - 1 | 1 << ismrmrd.ACQ_LAST_IN_SLICE - 1
    np.testing.assert_array_equal(last.data, READOUTS[-1].data)
    np.testing.assert_array_equal(last.traj, READOUTS[-1].traj)
    np.testing.assert_array_equal(result.waveforms[0].data, WAVEFORM)
    content = path.read_bytes()
    path.write_bytes(content[:-100])
    assert len(convert(path).readouts) == 4
    path.write_bytes(content.replace(b"Acquisition", b"Acquisitiom", 1))
    assert "MRD 2.1" in refusal(caplog, path)


def test_other_files_are_refused(tmp_path, caplog):
    assert "`kostal recon` takes it" in refusal(caplog, scans.save(tmp_path / "scan.h5", scans.header(), READOUTS))
    assert "does not exist" in refusal(caplog, tmp_path / "none.dat")
    (tmp_path / "notes.dat").write_text("some notes")
    assert "neither Siemens twix" in refusal(caplog, tmp_path / "notes.dat")
