import cartesian
import ismrmrd
import numpy as np
import peers
import pytest
import scans
import twix_files
from converting import convert, refusal
from hypothesis import given
from hypothesis import strategies as st
from twix_files import NOISE, REFERENCE, REFERENCE_AND_IMAGE, Block, Measurement

from kostal.cli.main import main
from kostal.formats.raw import pulseq_events

PULSEQ = {"tSequenceFileName": '"%CustomerSeq%\\pulseq"', "sKSpace.ucTrajectory": "0x1"}


def spokes(kspace):
    """Siemens's samples have the opposite Fourier sign."""
    return [Block(data.conj(), line=n, stamp=1000 + int(n * 1.34)) for n, data in enumerate(kspace.swapaxes(0, 1))]


def small(tmp_path, n_spokes=3, **keywords):
    blocks = spokes(scans.noise((2, n_spokes, 128)))
    return twix_files.write(tmp_path / "scan.dat", Measurement(blocks, **keywords))


@pytest.mark.parametrize("is_ve", [True, False])
def test_a_radial_scan_keeps_its_samples_geometry_and_times(is_ve, tmp_path):
    scan, ascconv = scans.radial(100, 4), {"sWipMemBlock.adFree[2]": 111.25, "alTE[0]": 1500, "alTE[1]": 9000}
    measurement = Measurement(spokes(scan.kspace), ascconv, {"tProtocolName": "<&\xe4>", "tPatientName": "Secret"})
    result = convert(twix_files.write(tmp_path / "scan.dat", measurement, is_ve=is_ve))
    np.testing.assert_array_equal(result.kspace, scan.kspace.conj())
    last, header = result.readouts[-1], result.header
    assert [list(each) for each in (last.read_dir, last.phase_dir, last.slice_dir)] == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]
    assert (tuple(last.position), list(last.user_int)[:7]) == (twix_files.POSITION, list(range(7)))
    assert (last.acquisition_time_stamp, last.physiology_time_stamp[0], last.sample_time_us) == (1132, 123, 2)
    assert (header.sequenceParameters.TR, header.sequenceParameters.TE) == ([3.35], [1.5])
    assert [each.value for each in header.userParameters.userParameterDouble] == [0, 0, 111.25]
    assert header.measurementInformation.protocolName == "<&\xe4>"
    assert b"Secret" not in result.xml
    assert scans.error(result.gridded(), scan.truth) < 0.15


def test_a_cartesian_scan_with_partial_fourier_gives_its_map(tmp_path):
    wide = np.pad(cartesian.echoes(), [(0, 0), (0, 0), (24, 24)])
    kspace, missing = cartesian.kspace_of(wide, 2)[:, :, 6:], 6
    blocks = [
        Block(kspace[echo, :, line].conj(), line=line, echo=echo, centre_line=24 - missing)
        for line in range(48 - missing)
        for echo in range(5)
    ]
    ascconv = {"sKSpace.ucTrajectory": "0x1", "sKSpace.lBaseResolution": 48, "lContrasts": 5}
    ascconv |= {f"alTE[{n}]": 1000 * te for n, te in enumerate(cartesian.TE_MS)}
    meas = {"ImageColumns": 48, "ImageLines": 48, "iPEFTLength": 48, "iNoOfFourierLines": 42, "flReadoutOSFactor": 2}
    result = convert(twix_files.write(tmp_path / "scan.dat", Measurement(blocks, ascconv, meas)))
    images = peers.images(result.readouts, "pgds_t2", result.xml, Pgds__steps=3)
    assert cartesian.t2_error(cartesian.of_role(images, "T2")[0]) < 0.03


def test_the_adjustment_s_noise_comes_first_on_the_scan_s_channels(tmp_path):
    noise, body = scans.noise((3, 64), 1), scans.noise((3, 64), 2)
    blocks = [Block(noise, (NOISE,)), Block(body, (NOISE,), coil_select=1), Block(body)]
    adjustment = Measurement(blocks, meas={"tProtocolName": "AdjCoilSens"}, coils="ABC")
    path = twix_files.write(
        tmp_path / "scan.dat", adjustment, Measurement(spokes(scans.noise((2, 3, 128))), coils="CA")
    )
    first, *others = convert(path).readouts
    assert (first.is_flag_set(ismrmrd.ACQ_IS_NOISE_MEASUREMENT), first.sample_time_us, len(others)) == (True, 5, 3)
    np.testing.assert_array_equal(first.data, noise[[2, 0]])
    np.testing.assert_array_equal(convert(path, "--measurement", 1).readouts[-1].data, body)


def test_another_coil_s_noise_is_left_out(tmp_path, caplog):
    adjustment = Measurement([Block(scans.noise((2, 64)), (NOISE,))], coils="AB")
    path = twix_files.write(
        tmp_path / "scan.dat", adjustment, Measurement(spokes(scans.noise((2, 3, 128))), coils="CA")
    )
    assert len(convert(path).readouts) == 3
    assert "noise of this scan's channels" in caplog.text
    assert "--measurement takes 1" in refusal(caplog, path, "--measurement", 3)


def test_flags_and_waveforms(tmp_path):
    ecg, belt = [(2000 + n, 2048 * (n == 7)) for n in range(40)], [(100 * n, 0) for n in range(5)]
    data = scans.noise((1, 128))
    blocks = [
        Block(data, (REFERENCE,)),
        twix_files.physiology(990, ecg, belt),
        Block(data, (REFERENCE, REFERENCE_AND_IMAGE)),
    ]
    result = convert(twix_files.write(tmp_path / "scan.dat", Measurement(blocks)))
    assert [readout.flags.bit_length() for readout in result.readouts] == [20, 21]
    assert not result.readouts[1].is_flag_set(ismrmrd.ACQ_IS_PARALLEL_CALIBRATION)
    assert [(w.waveform_id, w.time_stamp, w.sample_time_us) for w in result.waveforms] == [
        (0, 990, 2500),
        (2, 990, 20_000),
    ]
    for waveform, planted in zip(result.waveforms, (ecg, belt), strict=True):
        assert waveform.data.T.tolist() == [[value, bool(trigger)] for value, trigger in planted]


@pytest.mark.parametrize("is_ve", [True, False])
@pytest.mark.parametrize("padding", [0, 5000])
def test_a_file_that_is_cut_short_keeps_its_whole_readouts(is_ve, padding, tmp_path, caplog):
    kspace = scans.noise((2, 3, 128))
    path = twix_files.write(tmp_path / "scan.dat", Measurement(spokes(kspace)), is_ve=is_ve)
    lost = len(Block(bytes(160)).packed(is_ve)) + (len(spokes(kspace)[0].packed(is_ve)) if padding else 1500)
    path.write_bytes(path.read_bytes()[:-lost] + bytes(padding))
    np.testing.assert_array_equal(convert(path).kspace, kspace[:, :2].conj())
    assert "cut short" in caplog.text


@pytest.mark.parametrize("length", [0, 100, 10_260, 10_500, 20_600])
def test_a_file_without_one_whole_readout_is_refused(length, tmp_path, caplog):
    path = small(tmp_path)
    path.write_bytes(path.read_bytes()[:length])
    assert str(path) in refusal(caplog, path)


def test_a_pulseq_scan_gets_its_sequence_s_trajectory(tmp_path, monkeypatch):
    monkeypatch.setattr(pulseq_events, "BLOCKS_A_PIECE", 20)
    scan, seq = scans.radial(40, 4), tmp_path / "radial.seq"
    signature = twix_files.sequence(seq, [(0, 180 + n * scans.GOLDEN) for n in range(40)], n_samples=128)
    path = twix_files.write(
        tmp_path / "scan.dat", Measurement(spokes(scan.kspace), PULSEQ, {"tSequenceVariant": signature})
    )
    result = convert(path, "--seq", seq)
    np.testing.assert_allclose([readout.traj for readout in result.readouts], scan.trajectory, atol=2e-5)
    timing = result.header.sequenceParameters
    assert (timing.TR[0], timing.TE[0], result.readouts[0].sample_time_us) == pytest.approx((2.24, 1.6225, 5))
    assert scans.error(result.gridded(), scan.truth) < 0.25


def test_a_pulseq_scan_needs_its_own_sequence(tmp_path, caplog):
    seq, shots = tmp_path / "other.seq", [(0, 0), (0, 60), (0, 120)]
    assert "--seq" in refusal(caplog, small(tmp_path, ascconv=PULSEQ))
    twix_files.sequence(seq, shots)
    assert "has 128 samples, but 64" in refusal(caplog, small(tmp_path), "--seq", seq)
    twix_files.sequence(seq, shots, n_samples=128)
    assert "did not run" in refusal(caplog, small(tmp_path, meas={"tSequenceVariant": "a" * 32}), "--seq", seq)
    twice = convert(small(tmp_path, 5), "--seq", seq).readouts
    np.testing.assert_array_equal(twice[4].traj, twice[1].traj)
    assert "ends after 2 of" in caplog.text
    seq.write_text("not a sequence")
    assert "not a Pulseq sequence" in refusal(caplog, small(tmp_path), "--seq", seq)


def test_a_cartesian_sequence_s_lines_come_from_its_gradients(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(pulseq_events, "BLOCKS_A_PIECE", 5)
    seq, path = tmp_path / "lines.seq", small(tmp_path, 6)
    shots = [(0, 0), (-8, 0), (7, 180), (0, 0), (-8, 0), (7, 180)]
    twix_files.sequence(seq, shots, n_samples=128)
    assert "--repeats" in refusal(caplog, path, "--seq", seq)
    told = convert(path, "--seq", seq, "--repeats", "contrast")
    twix_files.sequence(seq, shots, n_samples=128, labels=lambda number: {"ECO": 1} if number == 3 else {})
    for result in told, convert(path, "--seq", seq):
        counters = [(each.idx.contrast, each.idx.kspace_encode_step_1) for each in result.readouts]
        assert counters == [(0, 8), (0, 0), (0, 15), (1, 8), (1, 0), (1, 15)]
        encoding = result.header.encoding[0]
        sizes = encoding.encodedSpace.matrixSize.x, encoding.reconSpace.matrixSize.x, encoding.reconSpace.matrixSize.y
        assert (encoding.trajectory.value, sizes) == ("cartesian", (128, 64, 16))
        assert [each.center_sample for each in result.readouts[:3]] == [64, 64, 63]
        np.testing.assert_array_equal(result.readouts[2].data, scans.noise((2, 6, 128))[:, 2, ::-1].conj())


def test_a_sequence_s_partitions_noise_and_calibration(tmp_path, caplog):
    seq, path, partitions = tmp_path / "volume.seq", small(tmp_path, 4), [0, 0, -2, 1]
    labels = [{"NOISE": 1}, {"NOISE": 0, "REF": 1}, {"REF": 0}, {}].__getitem__
    twix_files.sequence(seq, [(0, 0), (0, 0), (-8, 0), (7, 0)], 128, labels=labels, partitions=partitions)
    result = convert(path, "--seq", seq)
    assert [readout.flags.bit_length() for readout in result.readouts] == [19, 20, 0, 0]
    assert [readout.idx.kspace_encode_step_2 for readout in result.readouts[1:]] == [2, 0, 3]
    assert result.header.encoding[0].encodedSpace.matrixSize.z == 4
    twix_files.sequence(seq, [(0, 0), (0, 45), (0, 90), (0, 135)], 128, partitions=partitions)
    assert "is 3-D" in refusal(caplog, path, "--seq", seq)


@given(st.booleans(), st.floats(0, 1, exclude_max=True), st.binary(min_size=1, max_size=8))
def test_a_damaged_file_is_converted_or_refused(tmp_path_factory, is_ve, place, damage):
    blocks = [twix_files.physiology(0, [(1, 0)] * 4, [(2, 0)] * 2), *spokes(scans.noise((1, 2, 4)))]
    path = twix_files.write(tmp_path_factory.mktemp("twix") / "scan.dat", Measurement(blocks), is_ve=is_ve)
    content = np.fromfile(path, np.uint8)
    start = np.flatnonzero(content)[int(place * np.count_nonzero(content))]
    path.write_bytes(content[:start].tobytes() + damage + content[start + len(damage) :].tobytes())
    status = main(["convert", str(path), "-o", str(path.with_suffix(".h5"))])
    assert path.with_suffix(".h5").exists() == (status == 0)
