import ismrmrd
import numpy as np
import peers
import pytest
import scans

from kostal.gadgets.arrays import reconstruct
from kostal.gadgets.chain.joining import run_chain
from kostal.gadgets.chain.pipeline import Pipeline
from kostal.gadgets.gadget import Scan
from kostal.mrd.header import Header

NETWORKS = ["kostal_live", "kostal", "mdcnn"]
PIPELINES = [*NETWORKS, "gridding"]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_an_asymmetric_phantom_keeps_its_orientation(pipeline):
    scan = scans.radial()
    movie = peers.movie(scan.readouts(), pipeline)
    assert movie.shape == (10, 64, 64)
    assert np.hypot(*np.subtract(np.unravel_index(movie.mean(0).argmax(), (64, 64)), scans.BLOB)) <= 3
    turned = [np.rot90(image, turns) for image in (scan.truth, scan.truth.T) for turns in range(4)]
    assert np.argmin([scans.error(movie[-1], truth) for truth in turned]) == 0


@pytest.mark.parametrize(("pipeline", "most"), [("kostal_live", 0.15), ("kostal", 0.4), ("mdcnn", 0.4)])
def test_the_networks_beat_gridding(pipeline, most):
    scan = scans.radial()
    ours, gridded = (scans.error(peers.movie(scan.readouts(), name)[-1], scan.truth) for name in (pipeline, "gridding"))
    assert ours < most * gridded


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_no_frame_depends_on_a_later_spoke(pipeline, stored):
    scan = scans.radial(60, 12)
    whole = peers.movie(scan.readouts(stored), pipeline)
    for n_frames in 1, 4:
        np.testing.assert_array_equal(peers.movie(scan.readouts(stored)[: 10 * n_frames], pipeline), whole[:n_frames])


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_each_image_comes_before_the_next_spoke_is_asked_for(pipeline):
    readouts = iter(scans.radial(30).readouts())
    chain = run_chain(Pipeline.load(pipeline).gadgets(), Scan(Header.parse(scans.header())), readouts)
    assert [readouts.__length_hint__() for _ in chain] == [20, 10, 0]


@pytest.mark.parametrize("shape", [(50, 70), (75, 57)])
@pytest.mark.parametrize("pipeline", NETWORKS)
def test_any_matrix_and_any_number_of_spokes(pipeline, shape):
    scan = scans.radial(100, shape=shape)
    movie = reconstruct(
        scan.kspace, scan.trajectory, shape, pipeline=pipeline, properties={"Trajectory.spokes_per_frame": 13}
    )
    assert movie.shape == (8, *shape)  # the last frame has 9 spokes
    assert scans.error(movie[-1], scan.truth) < 0.15


def test_a_sliding_window_is_the_same_as_a_longer_frame(tmp_path):
    (tmp_path / "plain.xml").write_text(peers.inner_xml("Trajectory", "Gridding", "SumOfSquares", "ImageFinish"))
    readouts = scans.radial(60).readouts()
    slid = peers.movie(readouts, tmp_path / "plain.xml", Gridding__window_spokes=30)
    framed = peers.movie(readouts, tmp_path / "plain.xml", Trajectory__spokes_per_frame=30, Gridding__engine="pynufft")
    assert len(slid) == 6
    assert scans.error(slid[-1], framed[-1]) < 0.003


@pytest.mark.parametrize("pipeline", NETWORKS)
def test_anatomy_outside_the_field_of_view_leaves_no_rim(pipeline):
    scan = scans.radial(200, arm=True)
    image = peers.movie(scan.readouts(), pipeline)[-1]
    assert image[:, -3:].mean() < 0.05 * image.max()
    assert scans.error(image, scan.truth) < 0.15


def test_images_carry_geometry_counters_stamps_and_a_steady_scale():
    readouts = scans.radial(100).readouts(slice=2, contrast=1)
    for readout in readouts:
        readout.position[:], readout.read_dir[:], readout.phase_dir[:] = (5, -7, 30), (0, 1, 0), (-1, 0, 0)
        readout.physiology_time_stamp[0] = readout.idx.kspace_encode_step_1
    images = peers.images(readouts)
    last = images[-1]
    assert [image.image_index for image in images] == list(range(1, 11))
    assert [image.acquisition_time_stamp for image in images] == [r.acquisition_time_stamp for r in readouts[9::10]]
    assert (last.slice, last.contrast, last.physiology_time_stamp[0], last.image_type) == (
        2,
        1,
        99,
        ismrmrd.IMTYPE_MAGNITUDE,
    )
    assert (list(last.position), list(last.read_dir), list(last.field_of_view)) == (
        [5, -7, 30],
        [0, 1, 0],
        [256, 256, 8],
    )
    assert len({image.meta["GADGETRON_ScaleRatio"] for image in images}) == 1
    assert last.meta["KOSTAL_Provider"].endswith("ExecutionProvider")
    # Undoing the ratio gives the object in the data's own units.
    assert np.median(last.data[0, 0, 36:41, 25:30]) / float(last.meta["GADGETRON_ScaleRatio"]) == pytest.approx(
        0.9, rel=0.06
    )
    assert np.percentile(last.data, 90) < float(last.meta["GADGETRON_WindowWidth"]) < 2 * last.data.max()


def test_complex_and_phase_images_show_the_objects_phase():
    trajectory, phase = scans.spokes(np.arange(200), 128), np.linspace(-1.5, 1.5, 64) * np.ones((64, 1))
    kspace = scans.dft((scans.anatomy() * np.exp(1j * phase))[None], trajectory)
    found = {
        output: reconstruct(kspace, trajectory, 64, properties={"KostalLive.output": output})[-1]
        for output in ("magnitude", "complex", "phase")
    }
    np.testing.assert_allclose(np.abs(found["complex"]), found["magnitude"], rtol=1e-3, atol=0.01)
    assert np.abs(found["phase"] - phase)[scans.anatomy() > 0.25].mean() < 0.04
    np.testing.assert_allclose(np.exp(1j * np.angle(found["complex"])), np.exp(1j * found["phase"]), atol=1e-3)


@pytest.mark.parametrize("pipeline", NETWORKS)
def test_a_chain_can_be_cut_into_nodes_anywhere(pipeline):
    """What crosses between nodes goes through MRD's bytes."""
    kspace = np.concatenate([scans.radial(60, 12).kspace[:, :33], scans.radial(60, 12, other=True).kspace[:, 33:]], 1)
    readouts, header = scans.radial(60, 12).changed(kspace=kspace).readouts(), Header.parse(scans.header())
    gadgets = Pipeline.load(pipeline).gadgets()
    whole = scans.pixels(run_chain(gadgets, Scan(header), readouts))
    for cut in range(1, len(gadgets)):
        between = [type(m).from_bytes(m.to_bytes()) for m in run_chain(gadgets[:cut], Scan(header), readouts)]
        np.testing.assert_allclose(scans.pixels(run_chain(gadgets[cut:], Scan(header), between)), whole, atol=0.05)


@peers.needs_shared
def test_the_real_scan_has_no_bright_rim():
    with np.load(peers.SHARED / "data/radial/cardiac_flash_25spokes_12coils.npz") as scan:
        kspace, trajectory = scan["kspace"].swapaxes(0, 1), scan["traj"]
    image = reconstruct(kspace, trajectory, 128)[-1]
    gridded = reconstruct(kspace, trajectory, 128, pipeline="gridding", properties={"Trajectory.spokes_per_frame": 25})[
        -1
    ]
    rim = np.ones((128, 128), bool)
    rim[3:-3, 3:-3] = False
    assert image[rim].mean() / image.mean() < 1.1 * gridded[rim].mean() / gridded.mean()
    assert np.corrcoef(image[32:96, 32:96].ravel(), gridded[32:96, 32:96].ravel())[0, 1] > 0.85


@pytest.mark.parametrize("pipeline", NETWORKS)
def test_pure_noise_stays_bounded_and_anatomy_follows_it(pipeline):
    scan = scans.radial(1500, 4)
    kspace = np.where(np.arange(1500)[:, None] < 1200, scans.noise(scan.kspace.shape), scan.kspace)
    movie = reconstruct(kspace, scan.trajectory, 64, pipeline=pipeline)
    assert movie[:120].max() < 30 * movie[0].max()
    assert scans.error(movie[-1], scan.truth) < 0.15


@pytest.mark.parametrize(("step", "spokes_per_frame", "n_frames"), [(18, 10, 400), (scans.GOLDEN, 300, 30)])
@pytest.mark.parametrize("pipeline", NETWORKS)
def test_repeated_angles_and_dense_frames_do_not_run_away(pipeline, step, spokes_per_frame, n_frames):
    scan = scans.radial(20 if step == 18 else 900, 4, step)
    repeats = spokes_per_frame * n_frames // len(scan.trajectory)
    kspace, trajectory = np.tile(scan.kspace, (1, repeats, 1)), np.tile(scan.trajectory, (repeats, 1, 1))
    if (pipeline, step) == ("kostal", 18):
        with pytest.raises(ValueError, match="repeats too few angles"):
            reconstruct(kspace, trajectory, 64, pipeline=pipeline)
        return
    movie = reconstruct(kspace, trajectory, 64, None, pipeline, {"Trajectory.spokes_per_frame": spokes_per_frame})
    assert scans.error(movie[-1], scan.truth) < 1.3 * scans.error(movie[n_frames // 10], scan.truth)
