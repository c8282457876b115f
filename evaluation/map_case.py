"""One mapping scan: the methods' contrasts and maps against the reference, as scores and pictures."""

from collections.abc import Mapping

import numpy as np

from ..formats.map_picture import COLOURS
from ..mri.arrays import Array
from . import figures
from .case import Case
from .metrics import image_scores, map_scores
from .regions import Regions
from .statistics import bland_altman

MAX_POINTS = 1500  # of a Bland-Altman plot
TISSUE = 0.35  # of bright tissue; the maps of fainter pixels are mostly noise
HEADROOM = 1.15  # of the colour bar, above nearly all values
Results = Mapping[str, Array]  # by role, each (contrasts, slices, y, x)


def _check_shapes(results: Mapping[str, Results], reference: Results, roles: set[str]) -> None:
    for method, result in results.items():
        for role in result.keys() & roles:
            if result[role].shape != reference[role].shape:
                raise ValueError(
                    f"{method} has {role} of shape {result[role].shape}, and the reference {reference[role].shape}"
                )


def _scores(values: Array, expected: Array, tissue: Array, discs: Mapping[str, Array]) -> dict[str, float]:
    relative, (bias, low, high) = map_scores(values, expected, tissue), bland_altman(values[tissue], expected[tissue])
    scores = {
        "median error, %": relative["error_percent"],
        "median bias, %": relative["bias_percent"],
        "RMSE, ms": float(np.sqrt(np.square(values - expected)[tissue].mean())),
        "Bland-Altman bias, ms": bias,
        "lower limit of agreement, ms": low,
        "upper limit of agreement, ms": high,
    }
    middle = len(values) // 2
    for region, disc in discs.items():
        scores[f"in {region}, mean, ms"] = float(values[middle][disc].mean())
        scores[f"in {region}, SD, ms"] = float(values[middle][disc].std(ddof=1))
        scores[f"in {region}, the reference's mean, ms"] = float(expected[middle][disc].mean())
    return scores


def _pictures(name: str, maps: Mapping[str, Array], expected: Array, tissue: Array) -> dict[str, bytes]:
    top, middle = HEADROOM * float(np.percentile(expected[tissue], 95)), len(expected) // 2
    step = -(-int(tissue.sum()) // MAX_POINTS)
    shown = {method: (values * tissue)[middle] for method, values in {"reference": expected, **maps}.items()}
    errors = {method: ((values - expected) * tissue)[middle] for method, values in maps.items()}
    points = {
        method: (((values + expected) / 2)[tissue][::step], (values - expected)[tissue][::step])
        for method, values in maps.items()
    }
    return {
        name: figures.panels(shown, (0, top), COLOURS[name], "ms"),
        f"{name} minus the reference": figures.panels(errors, (-top / 10, top / 10), "coolwarm", "ms"),
        f"{name}, Bland-Altman": figures.plots({"difference, ms": points}, "mean, ms", style="."),
    }


def map_case(
    reference: Results,
    label: str,
    results: Mapping[str, Results],
    names: list[str],
    regions: Regions,
    with_pictures: bool,
) -> Case:
    """Maps are scored where the reference is bright in some contrast. Regions lie in the middle slice."""
    _check_shapes(results, reference, {"Image", *names})
    truth, case = reference["Image"], Case(label, {method: {} for method in results})
    bright, discs = truth.max(0) > TISSUE * np.percentile(truth.max(0), 90), regions.discs(truth.shape)
    contrasts = {method: result["Image"] for method, result in results.items() if "Image" in result}
    for method, images in contrasts.items():
        case.scores[method] |= image_scores(images, truth)
    for name in names:
        expected = reference[name][0]
        maps = {method: result[name][0] for method, result in results.items() if name in result}
        tissue = bright & (expected > 0)
        if tissue.sum() < 2 or not maps:
            continue
        for method, values in maps.items():
            case.scores[method] |= {f"{name} {k}": v for k, v in _scores(values, expected, tissue, discs).items()}
        if with_pictures:
            case.pictures |= _pictures(name, maps, expected, tissue)
    return case
