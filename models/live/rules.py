"""What `kostal_live` does to a pixel before and after its convolutions. A complex value is a pair (real, imaginary).

Every rule is equivariant to phase: turn all its images by one angle, and the features stay while the result turns
with them. So features are products of two complex values, or parts along and across the image's own phase, and the
heads are real weights of complex values. With `equivariant` false, the phase is taken to be zero, and filters and
products leave the imaginary part out; the networks of format 2 were trained so.
"""

from functools import cache
from typing import Any

from numpy import float32 as f

from ..pixel_rules import PixelRule, Values, inlined

DARK = 0.02  # of bright tissue; below it a pixel's phase means little, and counts for less
MEAN_WEIGHT = 3  # in pixels, for the axis of the phase
PEAK = 0.04  # a residual above this stands out from the streaks


@inlined
def _less(a: Any, b: Any) -> Values:
    return a[0] - b[0], a[1] - b[1]


@inlined
def _along(a: Any, b: Any) -> Any:
    """The real part of conj(a) b."""
    return a[0] * b[0] + a[1] * b[1]


@inlined
def _across(a: Any, b: Any) -> Any:
    """The imaginary part of conj(a) b."""
    return a[0] * b[1] - a[1] * b[0]


@inlined
def _unit(a: Any, softness: float) -> Values:
    gain = f(1) / (_along(a, a) + f(softness * softness)) ** f(0.5)
    return a[0] * gain, a[1] * gain


@inlined
def _pairs(values: Any) -> Values:
    return (
        (values[0], values[1]), (values[2], values[3]), (values[4], values[5]), (values[6], values[7]),
        (values[8], values[9]),
    )  # fmt: skip


@inlined
def _products(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@inlined
def _local_phase(x: Any, mean: Any, around: Any) -> Values:
    """The pixel's own sign, on the axis of its neighbours and its past. Squares do not cancel where fat meets water."""
    real, imag = around[:4], around[4:]
    squares = _products(real, real) - _products(imag, imag) + x[0] * x[0] - x[1] * x[1]
    squares = squares + (mean[0] * mean[0] - mean[1] * mean[1]) * f(MEAN_WEIGHT)
    products = _products(real, imag) + x[0] * x[1] + mean[0] * mean[1] * f(MEAN_WEIGHT)
    squared = _unit((squares, products * f(2)), DARK * DARK)
    return _unit((x[0] + _along(x, squared), x[1] + _across(x, squared)), 2 * DARK)


@inlined
def _own_phase(x: Any, _mean: Any, _around: Any) -> Values:
    return _unit(x, DARK)


@inlined
def _no_phase(_x: Any, _mean: Any, _around: Any) -> Values:
    return f(1), f(0)


@inlined
def _differences(x: Any, around: Any) -> Values:
    """The slopes along y and x, and the curvature."""
    near = around[0] + around[1] + around[2] + around[3], around[4] + around[5] + around[6] + around[7]
    return (
        (around[0] - around[1], around[4] - around[5]),
        (around[2] - around[3], around[6] - around[7]),
        (near[0] * f(0.25) - x[0], near[1] * f(0.25) - x[1]),
    )


@cache
def update_rule(equivariant: bool) -> PixelRule:
    """For the image x, its residual g, an earlier image, the slow mean and the forecast."""
    imag_share, phase_of = f(equivariant), _local_phase if equivariant else _no_phase

    def features(values: Any, around: Any) -> Values:
        x, g, earlier, mean, forecast = _pairs(values)
        phase = phase_of(x, mean, around)
        slope_y, slope_x, curvature = _differences(x, around)
        # The residual times a possible change is the evidence for that change.
        away, evidence = _less(x, mean), (g[0], g[1] * imag_share)
        return (
            _along(phase, x) * f(0.3), _across(phase, x) * f(1.5), _along(phase, g) * f(6), _across(phase, g) * f(6),
            _along(phase, _less(x, earlier)) * f(3),
            _along(phase, away) * f(2), _along(slope_y, evidence) * f(30), _along(slope_x, evidence) * f(30),
            _along(phase, forecast) * f(8), _along(forecast, evidence) * f(200),
            _along(phase, curvature) * f(4), _along(away, g) * f(60), _along(g, g) * f(60), _across(phase, away) * f(3),
        )  # fmt: skip

    def update(values: Any, around: Any, heads: Any) -> Values:
        """x + gate * g + step + local filters of x.

        The filters are the slopes, which move edges as a flow would, the distance from the slow mean, the curvature,
        the forecast, the residual's peaks, which is how a device shows, and the last change. Their weights multiply
        the image, which a small network cannot learn to do for itself. Two more act across the phase alone.
        """
        x, g, earlier, mean, forecast = _pairs(values)
        gate, step, turn, down, right, away, sharper, further, peaked, again, across_gate, straighter = heads
        phase = phase_of(x, mean, around)
        slope_y, slope_x, curvature = _differences(x, around)
        gate, power = gate * f(3) + f(3), g[0] * g[0] + g[1] * g[1] * imag_share
        peaked = peaked * power / (power + f(PEAK * PEAK)) * f(12)
        step = step * f(0.4)
        turn = turn * f(0.4) + _across(phase, g) * gate * across_gate + _across(phase, x) * straighter
        real = (
            slope_y[0] * down + slope_x[0] * right + (x[0] - mean[0]) * away + curvature[0] * sharper
            + forecast[0] * further + g[0] * peaked + (x[0] - earlier[0]) * again
        )  # fmt: skip
        imag = (
            slope_y[1] * down + slope_x[1] * right + (x[1] - mean[1]) * away + curvature[1] * sharper
            + forecast[1] * further + g[1] * peaked + (x[1] - earlier[1]) * again
        )  # fmt: skip
        return (
            x[0] + gate * g[0] + phase[0] * step - phase[1] * turn + real,
            x[1] + gate * g[1] + phase[1] * step + phase[0] * turn + imag * imag_share,
        )

    return PixelRule(features, update, (2, 2, 2, 2, 2), (5, 5, 4), 3, 9, neighbours=True)


@cache
def forecast_rule(equivariant: bool) -> PixelRule:
    """For the image, the one before, the last forecast, its counterpart in an earlier beat, and the two after that."""
    imag_share, phase_of = f(equivariant), _own_phase if equivariant else _no_phase

    def features(values: Any, _around: Any) -> Values:
        x, earlier, forecast, then, second = _pairs(values)
        phase = phase_of(x, x, values)
        moved, coming = _less(x, earlier), _less(second, then)
        surprise, later = _less(moved, forecast), _less((values[10], values[11]), second)
        return (
            _along(phase, x) * f(0.3), _along(phase, _less(then, x)) * f(6), _along(phase, coming) * f(8),
            _along(phase, later) * f(8),
            _along(phase, moved) * f(8), _along(phase, surprise) * f(8), _along(surprise, forecast) * f(200),
            _along(moved, (coming[0], coming[1] * imag_share)) * f(100),
        )  # fmt: skip

    def update(values: Any, _around: Any, heads: Any) -> Values:
        """The change that is expected by the next frame."""
        x, earlier, _, then, second = _pairs(values)
        toward, coming, later, onward = heads[0], heads[1] * f(1.5), heads[2], heads[3]
        real = (then[0] - x[0]) * toward + (second[0] - then[0]) * coming + (values[10] - second[0]) * later
        imag = (then[1] - x[1]) * toward + (second[1] - then[1]) * coming + (values[11] - second[1]) * later
        return real + (x[0] - earlier[0]) * onward, (imag + (x[1] - earlier[1]) * onward) * imag_share

    return PixelRule(features, update, (2, 2, 2, 6), (4, 4), 0, 4)


def live_rules(n_stages: int, equivariant: bool) -> list[PixelRule]:
    return [update_rule(equivariant)] * (n_stages - 1) + [forecast_rule(equivariant)]
