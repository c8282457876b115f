"""Heartbeats and breathing, from an ECG or from the centre of k-space (Feng et al., MRM 2016)."""

import numpy as np
import scipy  # which imports `signal`, a second's work, only at its first use
from scipy import fft

from ..arrays import Array
from ..radial.trajectory import directions, distances

HEART_HZ = 0.65, 3.0
BREATH_HZ = 0.08, 0.6
QRS_HZ = 5, 40
MAX_CUTOFF = 0.45  # of the sampling rate, just short of Nyquist
BEAT_BAND = 0.65, 1.45  # times the heart rate: room for uneven beats, and none for the second harmonic
HALF_RATE_TOLERANCE = 0.03
MIN_FUNDAMENTAL = 0.25  # of the strongest line's power, for a line at half its rate to be the heartbeat
MIN_R_WAVE = 0.4  # of the tallest; T waves stay below it
MIN_BEAT_S = 0.27  # 220 beats a minute
APPROACH_S = 0.2, 0.5  # time constants, whose mixes follow the tissues' approach to their steady state
MIN_APPROACH = 0.3  # of the signals' variance; a weaker decay may be part of the first breath


def centre_signals(kspace: Array, trajectory: Array) -> Array:
    """(spokes, 2 coils): each coil's sample nearest k = 0, without what depends on the spoke's angle."""
    centres = kspace[:, np.arange(len(trajectory)), distances(trajectory).argmin(1)].T
    turns = (directions(trajectory) @ [1, 1j])[:, None] ** np.arange(5)
    harmonics, signals = (np.hstack([each.real, each.imag]) for each in (turns, centres))
    return signals - harmonics @ np.linalg.lstsq(harmonics, signals, rcond=1e-6)[0]


def _steady(signals: Array, step_s: float) -> Array:
    """Without their mean, and without the decay at the start of a plane, which can be far stronger than breathing."""
    decays = np.exp(-step_s * np.arange(len(signals))[:, None] / np.array([np.inf, *APPROACH_S]))
    steady = signals - decays @ np.linalg.lstsq(decays, signals, rcond=None)[0]
    return steady if steady.var(0).sum() < (1 - MIN_APPROACH) * signals.var(0).sum() else signals - signals.mean(0)


def _band(signals: Array, step_s: float, low_hz: float, high_hz: float) -> Array:
    sections = scipy.signal.butter(
        3, (low_hz, min(high_hz, MAX_CUTOFF / step_s)), "bandpass", fs=1 / step_s, output="sos"
    )
    return scipy.signal.sosfiltfilt(sections, signals, 0, "even", len(signals) - 1)


def _strongest(signals: Array) -> Array:
    return signals @ np.linalg.eigh(signals.T @ signals)[1][:, -1]


def _spectrum(signals: Array, step_s: float, limits_hz: tuple[float, float]) -> tuple[Array, Array]:
    length = fft.next_fast_len(8 * len(signals))
    frequencies = fft.rfftfreq(length, step_s)
    power = np.square(np.abs(fft.rfft(signals * scipy.signal.windows.tukey(len(signals))[:, None], length, 0))).sum(1)
    inside = (frequencies >= limits_hz[0]) & (frequencies <= limits_hz[1])
    return frequencies[inside], power[inside]


def breathing(signals: Array, step_s: float) -> tuple[Array, float]:
    """The position at each time, with an arbitrary sign, and the breaths a minute."""
    position = _strongest(_band(_steady(signals, step_s), step_s, *BREATH_HZ))
    frequencies, power = _spectrum(position[:, None], step_s, BREATH_HZ)
    return position, 60 * float(frequencies[power.argmax()])


def beats_in_signals(signals: Array, step_s: float) -> Array:
    """The times in seconds at which the heart passes one phase, which is not the R wave's."""
    # Breathing is far stronger, and its overtones reach into the heart's band. They are functions of its position.
    position, signals = breathing(signals, step_s)[0], _steady(signals, step_s)
    powers = np.vander(position / (np.abs(position).max() or 1), 5)
    signals = signals - powers @ np.linalg.lstsq(powers, signals, rcond=None)[0]
    frequencies, power = _spectrum(_band(signals, step_s, 0.8 * HEART_HZ[0], 2 * HEART_HZ[1]), step_s, HEART_HZ)
    rate = frequencies[power.argmax()]
    if (power[np.abs(frequencies / rate - 0.5) < HALF_RATE_TOLERANCE] > MIN_FUNDAMENTAL * power.max()).any():
        rate /= 2  # the strongest line was the second harmonic
    pulse = _strongest(_band(signals, step_s, BEAT_BAND[0] * rate, BEAT_BAND[1] * rate))
    phase = np.unwrap(np.angle(scipy.signal.hilbert(pulse)))
    beats = np.maximum.accumulate(phase) / (2 * np.pi)
    return np.interp(np.arange(np.ceil(beats[0]), beats[-1]), beats, np.arange(len(beats)) * step_s)


def beats_in_ecg(leads: Array, times_s: Array) -> Array:
    """The times of the R waves in `leads` (leads, samples), by the one with the sharpest peaks, such as a trigger."""
    step_s = float(np.median(np.diff(times_s)))
    swings = np.abs(_band(leads.T - np.median(leads, 1), step_s, *QRS_HZ))
    sharpest = swings[:, (np.percentile(swings, 99, 0) / (np.median(swings, 0) + 1)).argmax()]
    height = MIN_R_WAVE * np.percentile(sharpest, 99.7) + 1e-6
    return times_s[scipy.signal.find_peaks(sharpest, height, distance=max(1, MIN_BEAT_S / step_s))[0]]


def cardiac_phase(times_s: Array, beats_s: Array) -> Array:
    """From 0 to 1 within each beat. Before the first and after the last, beats have the median length."""
    numbers = np.interp(times_s, beats_s, np.arange(len(beats_s)))
    return (numbers + (times_s - times_s.clip(beats_s[0], beats_s[-1])) / np.median(np.diff(beats_s))) % 1
