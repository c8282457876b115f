"""What each network does to a pixel before and after its convolutions.

The rules are plain arithmetic. PyTorch runs them on whole images in training, and `fusion` compiles them for
reconstruction: ONNX Runtime would make a pass through memory, on one thread, for each operation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba.extending import register_jitable
from numpy import float32 as f

Values = tuple[Any, ...]
inlined: Any = register_jitable(fastmath=True, error_model="numpy", forceinline=True)  # it stays a Python function


@dataclass(frozen=True)
class PixelRule:
    features: Callable[[Any, Any], Values]  # of the pixel's values, and its first two below, above, right and left
    update: Callable[[Any, Any, Any], Values]  # of those and the convolutions' heads, which lie within +-1
    channels: tuple[int, ...]  # of each image that the stage takes
    groups: tuple[int, ...]  # of features; ONNX Runtime convolves fewer than 8 channels without reordering them
    n_fine: int  # heads with a value for each pixel
    n_shared: int  # further heads, with one value a cell
    neighbours: bool = False

    @property
    def n_results(self) -> int:
        return self.channels[0]


def _kspace_features(values: Any, _around: Any) -> Values:
    """The powers of the new sample and of the state; the mask; the cosine and sine between them, times the mask."""
    new_real, new_imag, mask, real, imag = values
    new_power, power = new_real * new_real + new_imag * new_imag + f(1e-7), real * real + imag * imag + f(1e-7)
    unit = mask / (new_power * power) ** f(0.5)
    return (
        new_power,
        power,
        mask,
        (new_real * real + new_imag * imag) * unit,
        (new_imag * real - new_real * imag) * unit,
    )


def _kspace_update(values: Any, _around: Any, heads: Any) -> Values:
    """The phase gate on the whole difference, and the rest of the magnitude gate on its part along the state."""
    new_real, new_imag, mask, real, imag = values
    magnitude_gate, phase_gate = heads[0] * f(0.5) + f(0.5), heads[1] * f(0.5) + f(0.5)
    along = (new_real * real + new_imag * imag) / (real * real + imag * imag + f(1e-7))
    kept = (magnitude_gate - phase_gate) * (along - mask) - phase_gate * mask + f(1)
    return kept * real + phase_gate * new_real, kept * imag + phase_gate * new_imag


def _image_features(values: Any, _around: Any) -> Values:
    magnitude, earlier, shown = values
    return magnitude * f(0.7), (magnitude - earlier) * f(16), (shown - magnitude) * f(12)


def _image_update(values: Any, _around: Any, heads: Any) -> Values:
    magnitude, earlier, shown = values
    ahead, keep, step = heads
    return (magnitude + (magnitude - earlier) * ahead * f(3) + (shown - magnitude) * keep * f(0.9) + step * f(10),)


KSPACE = PixelRule(_kspace_features, _kspace_update, (2, 1, 2), (2, 3), 2, 0)
IMAGE = PixelRule(_image_features, _image_update, (1, 1, 1), (3,), 3, 0)
