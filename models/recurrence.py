"""What happens between the stages of each network, written once for NumPy arrays and PyTorch tensors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..mri.bands import Bands

MEAN_RATE = 0.1


def _blank(zeros: Callable[..., Any], batch: int, shape: Sequence[int], channels: int, patch: int) -> Any:
    return zeros((batch, channels, shape[0] // patch, shape[1] // patch))


class LiveState(NamedTuple):
    """`image` is (batch, 2, y, x), in units of the running scale. The past and the means keep the real part alone."""

    image: Any
    mean: Any
    hidden: Any
    coarse_previous: Any
    coarse_mean: Any
    coarse_hidden: Any


class LiveOperators(NamedTuple):
    """What lies outside the networks, on (batch, 2, y, x)."""

    residual: Callable[[Any], Any]  # A^H W (y - A x)
    coarse_residual: Callable[[Any], Any]  # the same at half the resolution
    to_complex: Callable[[Any], Any]
    to_planes: Callable[[Any], Any]
    fft: Any


def blank_live(
    zeros: Callable[..., Any], batch: int, shape: Sequence[int], hidden: Sequence[Sequence[int]]
) -> LiveState:
    """The state before the first frame. `hidden` gives each hidden state's channels and pixels a cell."""
    layouts = [(2, 1), (1, 1), hidden[1], (1, 2), (1, 2), hidden[0]]
    return LiveState(*(_blank(zeros, batch, shape, *layout) for layout in layouts))


def advance_live(
    state: LiveState, stages: Sequence[Callable[..., Any]], operators: LiveOperators, rescale: Any
) -> LiveState:
    """One frame. Each stage sees the residual of the image so far, and improves it.

    Motion lies mostly in the inner half of k-space, so all stages but the last work there, at a quarter of the cost.
    """
    start, mean = state.image * rescale, state.mean * rescale
    bands = Bands(operators.to_complex(start), operators.fft)
    coarse = coarse_start = operators.to_planes(bands.coarse())
    earlier, coarse_mean, coarse_hidden = (
        state.coarse_previous * rescale,
        state.coarse_mean * rescale,
        state.coarse_hidden,
    )
    for stage in stages[:-1]:
        coarse, coarse_hidden = stage(
            coarse, operators.coarse_residual(coarse), earlier, coarse_mean, coarse_hidden, state.hidden
        )
        earlier = coarse_start[:, :1]
    image = operators.to_planes(bands.with_coarse(operators.to_complex(coarse)))
    image, hidden = stages[-1](image, operators.residual(image), start[:, :1], mean, state.hidden, coarse_hidden)
    mean, coarse_mean = (
        mean + MEAN_RATE * (image[:, :1] - mean),
        coarse_mean + MEAN_RATE * (coarse[:, :1] - coarse_mean),
    )
    return LiveState(image, mean, hidden, earlier, coarse_mean, coarse_hidden)


class KostalState(NamedTuple):
    """The batch axis counts coils. `kspace` is (coils, 2, ky, kx), `magnitude` and `image` (coils, 1, y, x)."""

    kspace: Any
    kspace_hidden: Any
    magnitude: Any
    image: Any
    image_hidden: Any


def blank_kostal(
    zeros: Callable[..., Any], batch: int, shape: Sequence[int], hidden: Sequence[Sequence[int]]
) -> KostalState:
    layouts = [(2, 1), hidden[0], (1, 1), (1, 1), hidden[1]]
    return KostalState(*(_blank(zeros, batch, shape, *layout) for layout in layouts))


def advance_kostal(
    state: KostalState,
    stages: Sequence[Callable[..., Any]],
    to_magnitude: Callable[[Any], Any],
    new: Any,
    mask: Any,
    rescale: Any,
    output: str,
) -> KostalState:
    """One frame: merge the `new` k-space into the state, transform, refine. `output` may skip either module."""
    kspace, kspace_hidden, image_hidden = new, state.kspace_hidden, state.image_hidden
    if output != "image":
        kspace, kspace_hidden = stages[0](new, mask, state.kspace * rescale, kspace_hidden)
    image = magnitude = to_magnitude(kspace)
    if output != "kspace":
        image, image_hidden = stages[1](magnitude, state.magnitude * rescale, state.image * rescale, image_hidden)
    return KostalState(kspace, kspace_hidden, magnitude, image, image_hidden)
