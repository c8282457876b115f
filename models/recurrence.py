"""What happens between the stages of each network, written once for NumPy arrays and PyTorch tensors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

MEAN_RATE = 0.1


def _blank(zeros: Callable[..., Any], batch: int, shape: Sequence[int], channels: int, patch: int) -> Any:
    return zeros((batch, channels, shape[0] // patch, shape[1] // patch))


class LiveState(NamedTuple):
    """Images are (batch, 2, y, x), in units of the running scale; `previous` and `mean` keep the real part alone."""

    image: Any
    previous: Any
    mean: Any
    hidden: Any


def blank_live(
    zeros: Callable[..., Any], batch: int, shape: Sequence[int], hidden: Sequence[Sequence[int]]
) -> LiveState:
    """The state before the first frame. `hidden` gives each hidden state's channels and pixels a cell."""
    return LiveState(*(_blank(zeros, batch, shape, *layout) for layout in [(2, 1), (1, 1), (1, 1), hidden[0]]))


def advance_live(
    state: LiveState, stages: Sequence[Callable[..., Any]], residual_image: Callable[[Any], Any], rescale: Any
) -> LiveState:
    """One frame: each stage sees A^H W (y - A x) for the image so far, and improves it."""
    start, earlier, mean = state.image * rescale, state.previous * rescale, state.mean * rescale
    image, hidden = start, state.hidden
    for stage in stages:
        image, hidden = stage(image, residual_image(image), earlier, mean, hidden)
        earlier = start[:, :1]
    return LiveState(image, earlier, mean + MEAN_RATE * (image[:, :1] - mean), hidden)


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
