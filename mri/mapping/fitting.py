"""Least-squares maps from magnitude images: the best atom, then Levenberg-Marquardt steps between the atoms."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..compute.threads import parallel_map
from .relaxation import SignalModel

BLOCK = 1 << 16  # pixels to pass at a time, which bounds the memory
N_STEPS = 6
NUDGE = 1e-4  # of a logarithm, for its slope
FIRST_DAMPING, DAMPING_GROWTH = 1e-6, 100  # the best atom is so near that plain Gauss-Newton steps mostly succeed
MAX_STEP = 0.5  # of a logarithm; the slopes do not hold further
SETTLED = 2e-3  # a step below 0.2 % ends a pixel's fit
NEAR_NULL = 0.03  # of a signal of unit length, beyond twice the misfit


@dataclass
class Fit:
    values: dict[str, Array]  # (pixels,) for each mapped property, in ms
    deviations: dict[str, Array]  # their standard deviations, from the noise and the Jacobian
    curves: Array  # (pixels, contrasts): the fitted magnitudes
    at_limit: Array  # (pixels,): whether one of the model's `bounded` properties lies at an end of its range


class _LevenbergMarquardt:
    """Works on the logarithms of the properties. The amplitude is projected out."""

    def __init__(self, model: SignalModel) -> None:
        self.model = model
        self.low, self.high = (np.log([axis[end] for axis in model.axes.values()]) for end in (0, -1))

    def curves(self, logs: Array) -> Array:
        signals = self.model.signals(dict(zip(self.model.axes, np.exp(logs.T), strict=True)))
        return signals / (_length(signals)[:, None] + 1e-30)

    def slopes(self, logs: Array, curves: Array) -> Array:
        """(pixels, properties, contrasts)."""
        return np.stack([self.curves(logs + nudge) - curves for nudge in NUDGE * np.eye(logs.shape[1])], 1) / NUDGE

    def run(self, logs: Array, targets: Array) -> tuple[Array, Array, Array]:
        """The logarithms, curves and squared errors that fit the signed `targets` of unit length."""
        logs, curves = logs.copy(), self.curves(logs)
        errors, damping = _length(targets - curves) ** 2, np.full(len(logs), FIRST_DAMPING)
        active = np.arange(len(logs))
        for _ in range(N_STEPS):
            slopes = self.slopes(logs[active], curves[active])
            pull = np.einsum("npc,nc->np", slopes, (targets - curves)[active])
            # A property that presses against its limit stays there, and leaves the step to the others.
            slopes *= ~np.where(pull > 0, logs[active] >= self.high, logs[active] <= self.low)[..., None]
            normal = np.einsum("npc,nqc->npq", slopes, slopes) + damping[active, None, None] * np.eye(logs.shape[1])
            step = np.linalg.solve(normal, (pull * slopes.any(2))[..., None])[..., 0]
            tried = np.clip(logs[active] + step.clip(-MAX_STEP, MAX_STEP), self.low, self.high)
            tried_curves = self.curves(tried)
            tried_errors = _length(targets[active] - tried_curves) ** 2
            better = tried_errors < errors[active]
            moving = np.abs(tried - logs[active]).max(1) > SETTLED
            for kept, new in (logs, tried), (curves, tried_curves), (errors, tried_errors):
                kept[active[better]] = new[better]
            damping[active[~better]] *= DAMPING_GROWTH
            active = active[moving]
        return logs, curves, errors


def _length(rows: Array) -> Array:
    return np.sqrt(np.einsum("nc,nc->n", rows, rows))


def _logs(model: SignalModel, atoms: Array) -> Array:
    return np.log(list(model.tissue_of(atoms).values())).T


def _signed_fit(solver: _LevenbergMarquardt, unit: Array, atoms: Array) -> tuple[Array, Array, Array]:
    """As `solver.run`, for magnitudes of `unit` length, which take the signs of their `atoms`."""
    signs = np.copysign(1, solver.model.atoms[atoms])
    logs, curves, errors = solver.run(_logs(solver.model, atoms), unit * signs)
    # The atoms are too coarse to tell the sign of a point near the null, so try it the other way.
    faintest = np.abs(unit).argmin(1)
    doubtful = np.flatnonzero(unit.min(1) < NEAR_NULL + 2 * np.sqrt(errors)) if (signs < 0).any() else faintest[:0]
    signs[doubtful, faintest[doubtful]] *= -1
    others = solver.run(logs[doubtful], (unit * signs)[doubtful])
    better = others[2] < errors[doubtful]
    for kept, new in zip((logs, curves, errors), others, strict=True):
        kept[doubtful[better]] = new[better]
    return logs, curves, errors


def _covariances(solver: _LevenbergMarquardt, slopes: Array, variance: Array) -> Array:
    """Of the logarithms (pixels, properties, properties), for white noise in signals of unit length."""
    precision = np.einsum("npc,nqc->npq", slopes, slopes) / (variance[:, None, None] + 1e-14)
    # No property is less certain than its range, which keeps a faint nuisance from swamping the others.
    return np.linalg.inv(precision + np.diag(12 / (solver.high - solver.low) ** 2))


def _fit(model: SignalModel, magnitudes: Array, atoms: Array, noise: Array | None) -> tuple[Array, Array, Array]:
    """The properties, their deviations and the fitted magnitudes."""
    solver, lengths = _LevenbergMarquardt(model), _length(magnitudes) + 1e-100
    logs, curves, errors = _signed_fit(solver, magnitudes / lengths[:, None], atoms)
    values, fitted = np.exp(logs), np.abs(curves) * (np.abs(curves) * magnitudes).sum(1, keepdims=True)
    variance = errors / max(1, curves.shape[1] - logs.shape[1] - 1) if noise is None else (noise / lengths) ** 2
    covariances = _covariances(solver, solver.slopes(logs, curves), variance)
    return values, values * np.sqrt(np.abs(np.einsum("npp->np", covariances))), fitted


def felt_errors(model: SignalModel, magnitudes: Array, errors: Array) -> Array:
    """(pixels,): the size of the part of `errors` that moves the maps of `magnitudes`. Both are (pixels, contrasts).

    For white noise, its root mean square is that noise's deviation.
    """
    solver, logs = _LevenbergMarquardt(model), _logs(model, model.matcher(magnitudes))
    curves = solver.curves(logs)
    slopes, variance = solver.slopes(logs, curves), np.square(errors).mean(1) / (_length(magnitudes) ** 2 + 1e-30)
    mapped = [list(model.axes).index(name) for name in model.mapped]
    directions = _covariances(solver, slopes, variance)[:, mapped] @ slopes * np.copysign(1, curves)[:, None]
    directions /= np.linalg.norm(directions, axis=2, keepdims=True) + 1e-300
    return np.sqrt(np.square(np.einsum("npc,nc->np", directions, errors)).mean(1))


def fit(model: SignalModel, magnitudes: Array, noise: Array | None = None) -> Fit:
    """Fit each row of `magnitudes` (pixels, contrasts), restoring the polarity that a magnitude has lost.

    `noise` (pixels,) is their deviation. Without it, each pixel's residual stands in.
    """

    def noise_of(pixels: Array | slice) -> Array | None:
        return None if noise is None else noise[pixels]

    magnitudes, atoms = magnitudes.astype(np.float64), model.matcher(magnitudes)
    parts = parallel_map(lambda part: _fit(model, magnitudes[part], atoms[part], noise_of(part)), len(atoms))
    values, deviations, curves = map(np.concatenate, zip(*parts, strict=True))
    columns = {name: list(model.axes).index(name) for name in model.mapped}
    maps, spreads = ({name: each[:, n] for name, n in columns.items()} for each in (values, deviations))
    at_limit = np.zeros(len(atoms), bool)
    for (name, axis), column in zip(model.axes.items(), values.T, strict=True):
        if name in model.bounded:
            at_limit |= (column < axis[0] * (1 + SETTLED)) | (column > axis[-1] * (1 - SETTLED))
    result = Fit(maps, spreads, curves, at_limit)
    undecided = np.arange(len(atoms))
    for limit, contrasts in model.conditions:
        fewer = fit(model.of_contrasts(contrasts), magnitudes[undecided][:, contrasts], noise_of(undecided))
        above = fewer.values[model.mapped[0]] > limit
        chosen, undecided = undecided[above], undecided[~above]
        result.curves[chosen] = magnitudes[chosen]
        result.curves[np.ix_(chosen, contrasts)] = fewer.curves[above]
        result.at_limit[chosen] = fewer.at_limit[above]
        for name in model.mapped:
            result.values[name][chosen] = fewer.values[name][above]
            result.deviations[name][chosen] = fewer.deviations[name][above]
    return result
