"""One mapping scan: the methods' contrasts and maps against the reference, as scores and pictures."""

from collections.abc import Mapping

import numpy as np

from ..mri.arrays import Array
from . import figures
from .metrics import image_scores, map_scores
from .regions import Regions
from .report import Case
from .statistics import bland_altman

MAX_POINTS = 1500
Results = Mapping[str, Array]  # by role, each (contrasts, slices, y, x)


def map_case(
    reference: Results,
    label: str,
    results: Mapping[str, Results],
    names: list[str],
    regions: Regions,
    with_pictures: bool,
) -> Case:
    """Maps are scored where the reference is bright in some contrast. Regions lie in the middle slice."""
    truth = reference["Image"]
    brightest, middle = truth.max(0), truth.shape[1] // 2
    bright, discs = brightest > 0.35 * np.percentile(brightest, 90), regions.discs(truth.shape)
    case = Case(label, {method: {} for method in results})
    for method, own in results.items():
        for role in own.keys() & {"Image", *names}:
            if own[role].shape != reference[role].shape:
                raise ValueError(
                    f"{method} has {role} of shape {own[role].shape}, and the reference {reference[role].shape}"
                )
        case.scores[method] |= image_scores(own["Image"], truth) if "Image" in own else {}
    for name in names:
        expected, maps = reference[name][0], {method: own[name][0] for method, own in results.items() if name in own}
        tissue = bright & (expected > 0)
        if tissue.sum() < 2:
            continue
        for method, values in maps.items():
            relative, agreement = map_scores(values, expected, tissue), bland_altman(values[tissue], expected[tissue])
            labels = "Bland-Altman bias, ms", "lower limit of agreement, ms", "upper limit of agreement, ms"
            scores = {"median error, %": relative["error_percent"], "median bias, %": relative["bias_percent"]}
            scores |= {
                "RMSE, ms": float(np.sqrt(np.square(values - expected)[tissue].mean())),
                **dict(zip(labels, agreement, strict=True)),
            }
            for region, disc in discs.items():
                inside = values[middle][disc]
                scores |= {
                    f"in {region}, mean, ms": float(inside.mean()),
                    f"in {region}, SD, ms": float(inside.std(ddof=1)),
                }
                scores[f"in {region}, the reference's mean, ms"] = float(expected[middle][disc].mean())
            case.scores[method] |= {f"{name} {key}": value for key, value in scores.items()}
        if with_pictures and maps:
            top, step = 1.15 * float(np.percentile(expected[tissue], 95)), -(-int(tissue.sum()) // MAX_POINTS)
            shown = {key: (values * tissue)[middle] for key, values in ({"reference": expected} | maps).items()}
            errors = {method: ((values - expected) * tissue)[middle] for method, values in maps.items()}
            points = {
                m: (((v + expected) / 2)[tissue][::step], (v - expected)[tissue][::step]) for m, v in maps.items()
            }
            case.pictures |= {
                name: figures.panels(shown, (0, top), "magma" if name == "T1" else "viridis", "ms"),
                f"{name} minus the reference": figures.panels(errors, (-top / 10, top / 10), "coolwarm", "ms"),
                f"{name}, Bland-Altman": figures.plots({"difference, ms": points}, "mean, ms", style="."),
            }
    if with_pictures:
        contrasts = {"reference": truth} | {method: own["Image"] for method, own in results.items() if "Image" in own}
        case.n_frames, white = len(truth), float(np.percentile(brightest, 99))
        for key, images in contrasts.items():
            gain = np.vdot(images, truth) / (np.vdot(images, images) or 1)
            case.movies[key] = figures.strip(images[:, middle] * gain, white)
    return case
