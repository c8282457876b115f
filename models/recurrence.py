"""What happens between the stages of each network, written once for NumPy arrays and PyTorch tensors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..mri.arrays import Array, root_sum_of_squares
from ..mri.realtime.bands import Bands
from ..mri.realtime.beat_memory import BeatMemory

MEAN_RATE = 0.1
# An image whose root mean square is this many times its scale has lost touch with the data, as on pure noise.
RUNAWAY = 4


def _blank(zeros: Callable[..., Any], batch: int, shape: Sequence[int], channels: int, patch: int) -> Any:
    return zeros((batch, channels, shape[0] // patch, shape[1] // patch))


class LiveState(NamedTuple):
    """After a frame. Images are (batch, 2, y, x), real and imaginary, in units of the running scale."""

    image: Any
    earlier: Any  # the frame before
    forecast: Any  # the change that was expected from `earlier` to `image`
    mean: Any  # up to `earlier`
    hidden: Any
    coarse: Any
    coarse_earlier: Any  # what the coarse stages began with
    coarse_mean: Any
    coarse_hidden: Any


class Prediction(NamedTuple):
    """Before a frame: all that can be worked out without its spokes."""

    state: LiveState  # with the new forecast, means and hidden state
    expected: Any
    bands: Bands  # of `expected`
    coarse_expected: Any
    coarse_forecast: Any


class CoarseEstimate(NamedTuple):
    """After the coarse stages, which need only a frame's early spokes."""

    state: LiveState  # whose image and hidden state still await the full stage
    expected: Any


def blank_live(
    zeros: Callable[..., Any], batch: int, shape: Sequence[int], hidden: Sequence[Sequence[int]]
) -> LiveState:
    """The state before the first frame. `hidden` gives each hidden state's channels and pixels a cell."""
    layouts = [(2, 1)] * 4 + [hidden[1]] + [(2, 2)] * 3 + [hidden[0]]
    return LiveState(*(_blank(zeros, batch, shape, *layout) for layout in layouts))


def recall(memory: BeatMemory, image: Array, scale: float, equivariant: bool) -> Array:
    """Beats are matched by the magnitude of the `image` (2, y, x), or by its real part if it is taken to be real."""
    return memory(image, root_sum_of_squares(image) if equivariant else image[0], scale)


def _halved(images: Any) -> Any:
    """Every second pixel after a 1-2-1 filter: rougher than `Bands`, and far quicker."""
    for _ in range(2):
        odd = images[..., 1::2, :] * 0.25
        images = images[..., ::2, :] * 0.5 + odd
        images[..., 1:, :] += odd[..., :-1, :]
        images = images.swapaxes(-1, -2)
    return images


def predict(state: LiveState, stage: Callable[..., Any], recalled: Any, fft: Any) -> Prediction:
    """The forecast `stage`, on what a `BeatMemory` has `recalled`. `fft` is SciPy's module or PyTorch's."""
    forecast, hidden = stage(state.image, state.earlier, state.forecast, recalled, state.hidden)
    expected = state.image + forecast
    bands = Bands(expected, fft)
    state = state._replace(
        forecast=forecast,
        hidden=hidden,
        mean=state.mean + MEAN_RATE * (state.image - state.mean),
        coarse_mean=state.coarse_mean + MEAN_RATE * (state.coarse - state.coarse_mean),
    )
    return Prediction(state, expected, bands, bands.coarse(), _halved(forecast))


def estimate_coarse(
    prediction: Prediction,
    stages: Sequence[Callable[..., Any]],
    residual: Callable[[Any], Any],
    rescale: Any = None,
) -> CoarseEstimate:
    """The coarse stages. Motion lies mostly in the inner half of k-space, where it is found at a quarter of the cost.

    `residual` gives A^H W (y - A x) at half the resolution. `rescale` converts the prediction to the frame's scale.
    """

    def scaled(*images: Any) -> Sequence[Any]:
        return images if rescale is None else [image * rescale for image in images]

    state = prediction.state
    start, earlier, coarse_mean, coarse_forecast = scaled(
        prediction.coarse_expected, state.coarse_earlier, state.coarse_mean, prediction.coarse_forecast
    )
    coarse, coarse_hidden = start, state.coarse_hidden
    for stage in stages:
        coarse, coarse_hidden = stage(
            coarse, residual(coarse), earlier, coarse_mean, coarse_forecast, coarse_hidden, state.hidden
        )
        earlier = start
    image = prediction.bands.with_coarse(coarse, rescale)
    before, expected, mean, forecast = scaled(state.image, prediction.expected, state.mean, state.forecast)
    state = LiveState(image, before, forecast, mean, state.hidden, coarse, earlier, coarse_mean, coarse_hidden)
    return CoarseEstimate(state, expected)


def finish_live(estimate: CoarseEstimate, stage: Callable[..., Any], residual: Any) -> LiveState:
    """The stage at full resolution. `residual` is that of the coarse estimate's image, for all the frame's spokes."""
    state, expected = estimate
    image, hidden = stage(
        state.image, residual, expected, state.mean, state.forecast, state.hidden, state.coarse_hidden
    )
    return state._replace(image=image, hidden=hidden)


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
