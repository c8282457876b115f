"""What the report calls each measure, and which way is better. The keys are the CSV's."""

import re
from typing import NamedTuple

HIGHER, LOWER, NEAR_ZERO = "higher", "lower", "nearer 0"


class Measure(NamedTuple):
    label: str
    better: str  # "" where neither way is


MEASURES = {
    "withheld_percent": Measure("Error on withheld spokes, %", LOWER),
    "ssim_heart": Measure("SSIM, heart", HIGHER),
    "mse_heart": Measure("MSE, heart", LOWER),
    "ssim_image": Measure("SSIM, whole image", HIGHER),
    "mse_image": Measure("MSE, whole image", LOWER),
    "ssim_coils": Measure("SSIM, heart, mean of the coils", HIGHER),
    "mse_coils": Measure("MSE, heart, mean of the coils", LOWER),
    "static_spokes_ssim": Measure("Gridded spokes to match its SSIM, still heart", HIGHER),
    "static_spokes_mse": Measure("Gridded spokes to match its MSE, still heart", HIGHER),
    "dynamic_spokes_ssim": Measure("Gridded spokes to match its SSIM, sliding window", HIGHER),
    "dynamic_spokes_mse": Measure("Gridded spokes to match its MSE, sliding window", HIGHER),
    "recovery_ssim_ms": Measure("Recovery from a change of plane by SSIM, ms", LOWER),
    "recovery_mse_ms": Measure("Recovery from a change of plane by MSE, ms", LOWER),
    "cnr": Measure("CNR", HIGHER),
    "cnr_percent": Measure("CNR, % of the reference's", HIGHER),
    "sharpness_percent": Measure("Edge sharpness, % of the reference's", "nearer 100"),
    "seen_lag_ms": Measure("Lag that an operator sees, ms", LOWER),
    "lag_ms": Measure("Lag within the images, ms", LOWER),
    "frame_ms": Measure("Time to reconstruct a frame, ms", LOWER),
    "frame_gflop": Measure("GFLOP a frame", LOWER),
    "psnr_db": Measure("PSNR, dB", HIGHER),
    "ssim": Measure("SSIM", HIGHER),
    "rmse": Measure("RMSE", LOWER),
    "slice_s": Measure("Time a slice, s", LOWER),
}
# Keys that hold a map's name, a region's or a number of coils are their own labels.
_BETTER_BY_ENDING = {
    r"(error, %|RMSE, ms|SD, ms|with \d+ coils(, ms)?)$": LOWER,
    r"(bias, %|bias, ms|limit of agreement, ms)$": NEAR_ZERO,
}


def measure(key: str) -> Measure:
    better = next((way for ending, way in _BETTER_BY_ENDING.items() if re.search(ending, key)), "")
    return MEASURES.get(key, Measure(key, better))
