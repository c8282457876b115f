"""What gadgets that make images say of how their images fit the data."""

from collections.abc import Iterable, Iterator
from typing import Any

from ...mri.realtime.prediction_error import DataFit
from ..messages import CoilImages, Message, Notice

_ERROR, _MISFIT = "KOSTAL_PredictionError", "KOSTAL_Misfit"
MISFIT_CAUSES = (
    "The likely cause is a wrong angle or wrong units: check Trajectory.angle_increment_deg, wrap_deg and spoke_index, "
    "or the stored trajectory and Trajectory.units. Strong interference, or planes that share one counter and "
    "geometry, do the same"
)
_LOST = f"the spokes do not fit any one image, so plain gridding is shown, and no network's guess. {MISFIT_CAUSES}"
_REGAINED = "the spokes fit one image again"


def fit_meta(fit: DataFit) -> dict[str, Any]:
    return {_ERROR: f"{fit.error:.3g}", _MISFIT: int(fit.misfit)}


def is_misfit(images: CoilImages) -> bool:
    return str(images.meta.get(_MISFIT)) == "1"


def with_fit_notices(messages: Iterable[Message]) -> Iterator[Message]:
    """A notice ahead of the first image that does not fit, and of the first that fits again."""
    misfit = False
    for message in messages:
        if isinstance(message, CoilImages) and is_misfit(message) != misfit:
            misfit = not misfit
            yield Notice(_LOST if misfit else _REGAINED)
        yield message
