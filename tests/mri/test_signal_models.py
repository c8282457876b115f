"""Dictionaries, matching and fitting, against closed forms, explicit isochromats and SciPy's optimiser."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from scipy.spatial.transform import Rotation

from kostal.gadgets.cartesian.sequence import SEQUENCES, read_sequence
from kostal.mri.mapping.bloch import Readout, spin_echo_model
from kostal.mri.mapping.fitting import fit
from kostal.mri.mapping.sequence_text import described_model, parse_sequence
from kostal.mri.mapping.sequences import Timing, named_model

MOLLI_MS = (120, 1050, 2100, 3020, 4080, 200, 1180, 2150)
JOINT = Timing(11, beat_ms=900, flip_deg=35, tr_ms=3.28, pulses=30, centre=4)


def signals(model, **tissue):
    return model.signals({name: np.array(value, float) for name, value in tissue.items()})


class Spin:
    """One isochromat, turned by rotation matrices."""

    def __init__(self, t1, t2):
        self.t1, self.t2, self.m, self.now = t1, t2, np.array([0, 0, 1.0]), 0

    def until(self, time):
        decay, self.now = np.exp((self.now - time) / np.array([self.t2, self.t2, self.t1])), time
        self.m = self.m * decay + [0, 0, 1 - decay[2]]

    def bssfp(self, flip, tr, pulses, centre, ramp):
        for n in range(ramp + pulses):
            self.m = Rotation.from_euler("x", (-1) ** n * flip * min(1, (n + 1) / (ramp + 1)), degrees=True).apply(
                self.m
            )
            if n == ramp + centre:
                signal = -((-1) ** n) * self.m[1]
            self.until(self.now + tr)
        self.m[:2] = 0
        return signal


@pytest.fixture(scope="module")
def joint():
    return described_model(read_sequence(SEQUENCES.find("t1_t1rho")), JOINT)


@pytest.mark.parametrize("n_cycles", [1, 6])
def test_the_joint_sequence_against_an_isochromat(n_cycles):
    beats = np.cumsum(
        [0, 900, 900, 900, 900, 850, 1000, 940, 800, 950, 950, 950, 950, 700, 990, 900, 910, 880, 880, 880, 880]
    )
    imaged, spin = [0, 4, 5, 6, 7, 8, 12, 13, 14, 15, 16], Spin(1230, 44)
    for cycle in range(n_cycles):
        expected = []
        for beat in imaged:
            start = cycle * beats[-1] + beats[beat]
            if lock_wait := {4: (30, 0), 12: (60, 100)}.get(beat):
                spin.until(start - sum(lock_wait))
                spin.m[2], spin.now = -spin.m[2] * np.exp(-lock_wait[0] / 57), spin.now + lock_wait[0]
            spin.until(start)
            expected.append(spin.bssfp(35, 3.28, 30, 4, 14))
    period = float(beats[-1]) if n_cycles > 1 else None
    timing = Timing(11, None, tuple(beats[imaged] + 77.0), period, None, "bssfp", 35, 3.28, 30, 4)
    model = described_model(read_sequence(SEQUENCES.find("t1_t1rho")), timing)
    np.testing.assert_allclose(signals(model, T1=1230, T1RHO=57, T2=44), expected, atol=1e-7)


def test_bloch_molli_recovers_the_t1_that_look_locker_underestimates():
    spin, centres, measured = Spin(1200, 45), np.array(MOLLI_MS) + np.repeat([0, 8000], [5, 3]), []
    for number, centre in enumerate(centres):
        if number in (0, 5):
            spin.until(centre - MOLLI_MS[number])
            spin.m[2] *= -0.95
        spin.until(centre - 35 * 2.7)
        measured.append(abs(spin.bssfp(35, 2.7, 60, 30, 5)))
    order = np.argsort(MOLLI_MS)  # as scanners sort them
    timing = Timing(
        8, *(tuple(np.array(v, float)[order]) for v in (MOLLI_MS, centres)), None, None, "bssfp", 35, 2.7, 60, 30, 5
    )
    bloch, look_locker = (fit(named_model("molli", b, timing), np.array([measured])[:, order]) for b in (True, False))
    assert bloch.values["T1"] == pytest.approx([1200], rel=1e-3)
    assert 1000 < look_locker.values["T1"][0] < 1150


def test_readouts_reach_their_closed_form_steady_states():
    t1, t2, flip = np.array(900.0), np.array(60.0), np.radians(30)
    e1, e2 = np.exp(-4 / t1), np.exp(-4 / t2)
    ernst, balanced = (Readout(kind, 30, 4, 2000, 1999, 0).response(t1, t2)[0].sum() for kind in ("spoiled", "bssfp"))
    assert ernst == pytest.approx(np.sin(flip) * (1 - e1) / (1 - e1 * np.cos(flip)))
    assert balanced == pytest.approx(np.sin(flip) * (1 - e1) / (1 - (e1 - e2) * np.cos(flip) - e1 * e2), rel=1e-5)


@pytest.mark.parametrize(
    ("kind", "times", "tissue", "expected"),
    [
        ("t2_preparation", (0, 35, 55), {"T2": 50}, lambda t: np.exp(-t / 50)),
        ("inversion_recovery", (90, 400, 2000), {"T1": 800, "efficiency": 1}, lambda t: 1 - 2 * np.exp(-t / 800)),
        ("saturation_recovery", (10_000, 200, 700), {"T1": 500}, lambda t: 1 - np.exp(-t / 500)),
    ],
)
def test_with_full_recovery_and_one_pulse_bloch_is_the_closed_form(kind, times, tissue, expected):
    timing = Timing(3, times, (0, 50_000, 100_000), flip_deg=90, tr_ms=2, pulses=1)
    np.testing.assert_allclose(signals(named_model(kind, True, timing), **tissue), expected(np.array(times)), atol=1e-6)


@pytest.mark.parametrize("flip", [180, 150, 100])
def test_epg_against_a_fan_of_isochromats(flip):
    dephase = Rotation.from_euler("z", np.arange(64)[:, None] * 360 / 64, degrees=True)
    m, decay, expected = np.tile([1.0, 0, 0], (64, 1)), np.exp(-6 / np.array([70, 70, 1000])), []
    for _ in range(8):
        m = dephase.apply(Rotation.from_euler("x", flip, degrees=True).apply(dephase.apply(m) * decay)) * decay
        expected.append(m[:, 0].mean())
    model = spin_echo_model(12.0 * np.arange(2, 9), 1000)
    np.testing.assert_allclose(signals(model, T2=70, refocusing=flip), expected[1:], atol=1e-9)


def test_matching_400000_atoms_agrees_with_a_matrix_product(joint):
    rng, atoms = np.random.default_rng(0), np.abs(joint.atoms)
    pixels = np.abs(atoms[rng.integers(len(atoms), size=200)] + 0.01 * rng.normal(size=(200, 11))).astype(np.float32)
    products = pixels @ atoms.T
    assert len(atoms) == 398_160
    assert (products[np.arange(200), joint.matcher(pixels)] > products.max(1) - 2e-5).mean() > 0.97


@given(st.integers(2, 12), st.integers(0, 10**6))
def test_the_t2_fit_is_scipys_and_so_is_its_deviation(n_echoes, seed):
    rng = np.random.default_rng(seed)
    times, t2 = rng.permutation(np.arange(n_echoes + 2)) * 80 / n_echoes + 5, rng.uniform(30, 200)
    measured = 10.0 ** rng.integers(-6, 6) * np.abs(np.exp(-times / t2) + 0.005 * rng.normal(size=len(times)))
    best, covariance = curve_fit(lambda t, a, t2: a * np.exp(-t / t2), times, measured / measured.max(), [1, t2])
    ours = fit(named_model("spin_echo", False, Timing(len(times), tuple(times))), measured[None])
    assert ours.values["T2"][0] == pytest.approx(best[1], rel=1e-3)
    assert ours.deviations["T2"][0] == pytest.approx(covariance[1, 1] ** 0.5, rel=0.02)


@pytest.mark.parametrize("kind", ["inversion_recovery", "molli"])
def test_t1_fits_restore_the_polarity(kind):
    rng, times = np.random.default_rng(1), np.array(MOLLI_MS)
    t1, b = rng.uniform(200, 2500, (3000, 1)), rng.uniform(1.7, 2.3, (3000, 1))
    measured = np.abs(1 - b * np.exp(-times / t1 * (b - 1 if kind == "molli" else 1)))
    np.testing.assert_allclose(
        fit(named_model(kind, False, Timing(8, MOLLI_MS)), measured).values["T1"], t1[:, 0], 2e-3
    )


def test_shmolli_leaves_out_what_has_not_recovered():
    times, t1 = np.array([100, 1100, 2100, 3100, 4100, 180, 260]), np.array([[1800], [700], [250]])
    recovered = np.hstack([np.ones((3, 5)), [[0.5, 0.4], [1, 0.8], [1, 1]]])
    model = named_model("molli", False, Timing(7, tuple(times)))
    found = fit(model, np.abs(1 - (1 + recovered) * np.exp(-times / t1))).values["T1"]
    np.testing.assert_allclose(found, t1[:, 0], 2e-3)


PLAIN = "readout spoiled flip_deg=10 tr_ms=4 pulses=9\nbeat: invert 0.9, wait 80, image\nbeat x2: image\n"


@pytest.mark.parametrize(
    "typed",
    [
        PLAIN.replace("\n", "\r\n").upper(),
        "\ufeff# µ, °\n\n" + PLAIN.replace(" ", "\t").replace("=", " = ").rstrip(),
        PLAIN.replace("80,", "80 ms ,").replace("beat:", "  beat").replace("=4", "=4.0,"),
        PLAIN.replace("80", "80ms").replace("beat x2: image", "beat image # one\rbeat: image,").replace(" ", "\xa0"),
    ],
)
def test_a_sequence_as_people_type_it(tmp_path, typed):
    (tmp_path / "mine.txt").write_bytes(typed.encode())
    assert parse_sequence(read_sequence(tmp_path / "mine.txt")) == parse_sequence(PLAIN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("invert", "inverse", "line 2 .*'inverse' is not one of"),
        ("0.9", "0,9", "'9' is not one of"),
        ("80,", "80", "commas"),
        ("x2: image", "x2: t2prep 999, image", "overlap"),
        ("x2", "x3", "4 images, but the scan has 3"),
        ("x2", "x1e9", "from 1 to 1000"),
        ("invert 0.9,", "", "needs a preparation"),
        (" pulses=9", "", "needs the readout's pulses"),
        ("beat x2", "wait 4\nbeat x2", "every step stands on a `beat` line"),
        ("readout", "format 2\nreadout", "reads format 1"),
        ("readout", "range T1 1 9000 0.1\nrange T2 1 900 0.1\nreadout", "more than 2000000 atoms"),
    ],
)
def test_a_faulty_sequence_names_its_fault(old, new, message):
    with pytest.raises(ValueError, match=message):
        len(described_model(PLAIN.replace(old, new), Timing(3, beat_ms=1000)).atoms)


WORDS = st.sampled_from([*PLAIN.split(), "\n", ",", ":", "range", "T1", "nan", "-1", "x", "t2prep", "#", "dummy", "ms"])


@given(st.lists(WORDS, max_size=8))
def test_any_text_gives_finite_atoms_or_a_value_error(words):
    try:
        model = described_model(PLAIN + " ".join(words), Timing(3, beat_ms=1000))
    except ValueError:
        return
    assert np.isfinite(model.atoms).all()
