"""What each network does to a pixel before and after its convolutions.

The rules are plain arithmetic. PyTorch runs them on whole planes in training, and `fusion` compiles them for
reconstruction: ONNX Runtime would make a pass through memory, on one thread, for each operation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy import float32 as f

Values = tuple[Any, ...]


@dataclass(frozen=True)
class PixelRule:
    features: Callable[[Any, Any], Values]  # of the pixel's planes, and the first plane below, above, right and left
    update: Callable[[Any, Any, Any], Values]  # of those and the convolutions' heads, which lie within +-1
    channels: tuple[int, ...]  # of each image that the stage takes
    groups: tuple[int, ...]  # of features; ONNX Runtime convolves fewer than 8 channels without reordering them
    n_fine: int  # heads with a value for each pixel
    n_shared: int  # further heads, with one value a cell
    neighbours: bool = False

    @property
    def n_results(self) -> int:
        return self.channels[0]


def _live_features(planes: Any, around: Any) -> Values:
    real, imag, error, imag_error, earlier, mean, forecast = planes
    slope_y, slope_x = around[0] - around[1], around[2] - around[3]
    # The residual times a possible change is the evidence for that change.
    return (
        real * f(0.3), imag * f(1.5), error * f(6), imag_error * f(6), (real - earlier) * f(3), (real - mean) * f(2),
        slope_y * error * f(30), slope_x * error * f(30), forecast * f(8), forecast * error * f(200),
    )  # fmt: skip


def _live_update(planes: Any, around: Any, heads: Any) -> Values:
    """x + gate * g + step + local filters of x.

    The filters are the slopes, which move edges as a flow would, the distance from the slow mean, the curvature, the
    forecast, and the residual's peaks, which is how a catheter's tip shows. Their weights multiply the image, which
    a small network cannot learn to do for itself. They act on the real part alone: the coil maps hold the smooth phase.
    """
    real, imag, error, imag_error, _, mean, forecast = planes
    below, above, right, left = around
    gate, step, imag_step, down, across, away, sharper, further, peaked = heads
    gate, power = gate * f(3) + f(3), error * error
    moved = (
        (below - above) * down + (right - left) * across + (real - mean) * away
        + ((below + above + right + left) * f(0.25) - real) * sharper
        + forecast * further + error * power / (power + f(0.0016)) * peaked * f(12)
    )  # fmt: skip
    return real + gate * error + step * f(0.4) + moved, imag + gate * imag_error + imag_step * f(0.4)


def _forecast_features(planes: Any, _around: Any) -> Values:
    """`then` is this frame's counterpart in an earlier beat, and `second` and `third` followed it."""
    real, earlier, forecast, then, second, third = planes
    moved, coming = real - earlier, second - then
    surprise = moved - forecast
    return (
        real * f(0.3), (then - real) * f(6), coming * f(8), (third - second) * f(8), moved * f(8), surprise * f(8),
        surprise * forecast * f(200), moved * coming * f(100),
    )  # fmt: skip


def _forecast_update(planes: Any, _around: Any, heads: Any) -> Values:
    """The change that is expected by the next frame."""
    real, earlier, _, then, second, third = planes
    repeated = (then - real) * heads[0] + (second - then) * heads[1] * f(1.5) + (third - second) * heads[2]
    return (repeated + (real - earlier) * heads[3],)


def _kspace_features(planes: Any, _around: Any) -> Values:
    """The powers of the new sample and of the state; the mask; the cosine and sine between them, times the mask."""
    new_real, new_imag, mask, real, imag = planes
    new_power, power = new_real * new_real + new_imag * new_imag + f(1e-7), real * real + imag * imag + f(1e-7)
    unit = mask / (new_power * power) ** f(0.5)
    return (
        new_power,
        power,
        mask,
        (new_real * real + new_imag * imag) * unit,
        (new_imag * real - new_real * imag) * unit,
    )


def _kspace_update(planes: Any, _around: Any, heads: Any) -> Values:
    """The phase gate on the whole difference, and the rest of the magnitude gate on its part along the state."""
    new_real, new_imag, mask, real, imag = planes
    magnitude_gate, phase_gate = heads[0] * f(0.5) + f(0.5), heads[1] * f(0.5) + f(0.5)
    along = (new_real * real + new_imag * imag) / (real * real + imag * imag + f(1e-7))
    kept = (magnitude_gate - phase_gate) * (along - mask) - phase_gate * mask + f(1)
    return kept * real + phase_gate * new_real, kept * imag + phase_gate * new_imag


def _image_features(planes: Any, _around: Any) -> Values:
    magnitude, earlier, shown = planes
    return magnitude * f(0.7), (magnitude - earlier) * f(16), (shown - magnitude) * f(12)


def _image_update(planes: Any, _around: Any, heads: Any) -> Values:
    magnitude, earlier, shown = planes
    ahead, keep, step = heads
    return (magnitude + (magnitude - earlier) * ahead * f(3) + (shown - magnitude) * keep * f(0.9) + step * f(10),)


LIVE = PixelRule(_live_features, _live_update, (2, 2, 1, 1, 1), (5, 5), 3, 6, neighbours=True)
FORECAST = PixelRule(_forecast_features, _forecast_update, (1, 1, 1, 3), (4, 4), 0, 4)
KSPACE = PixelRule(_kspace_features, _kspace_update, (2, 1, 2), (2, 3), 2, 0)
IMAGE = PixelRule(_image_features, _image_update, (1, 1, 1), (3,), 3, 0)


def rules_of(kind: str, n_stages: int) -> list[PixelRule]:
    """One for each stage of a recurrent network; none for another."""
    return {"kostal_live": [LIVE] * (n_stages - 1) + [FORECAST], "kostal": [KSPACE, IMAGE]}.get(kind, [])
