"""Running the methods on a mapping scan."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...formats.map_picture import COLOURS
from ...formats.player import pack_movie
from ...gadgets.chain.joining import check_scan
from ...gadgets.chain.pipeline import PIPELINES
from ...gadgets.chain.provenance import provenance_of
from ...gadgets.gadget import Gadget, Scan
from ...gadgets.mapping_arrays import by_role
from ...mrd.files import RawFile, read_images
from ...mrd.image_attributes import MAP_ROLES
from ...mri.arrays import Array
from ...simulation.truth import Truth
from ...streams.budget import within_budget
from ..case import Case, Movies
from ..map_case import HEADROOM, Results, map_case
from .methods import Request, Run, label_of, timed_run

AIR = 0.05  # of bright tissue, as in the mapping gadget's mask
CONTRAST_S = 0.5  # for which each is shown, when they play


def _takes(request: Request, name: str, raw: RawFile, scan: Scan) -> bool:
    try:
        pipeline = request.pipeline(name)
        if pipeline.is_cartesian:
            gadgets = pipeline.gadgets()
            check_scan(gadgets, scan, within_budget(raw.messages(), gadgets, scan.header))
    except ValueError:
        return False
    return pipeline.is_cartesian


def _only_taker(request: Request, raw: RawFile, scan: Scan) -> str:
    """Installing a pipeline does not change the choice for a scan that a shipped one takes."""
    takers = {name: path for name, path in PIPELINES.entries().items() if _takes(request, name, raw, scan)}
    names = [name for name, path in takers.items() if path.parent == PIPELINES.shipped] or list(takers)
    if len(names) != 1:
        found = f"{' and '.join(names)} could each" if names else "no mapping pipeline can"
        raise ValueError(f"{found} take this scan; choose with -c, and see `kostal info`")
    return names[0]


def _usual_methods(request: Request, raw: RawFile, scan: Scan, truth: Truth | None) -> list[str]:
    """The pipeline that suits the scan, and the baselines that its gadgets declare."""
    name = truth.pipeline if truth and truth.pipeline in PIPELINES.entries() else _only_taker(request, raw, scan)
    pipeline = request.pipeline(name)
    stages = zip(pipeline.stages[1:], pipeline.kinds, strict=True)
    return [name, *(f"{name}+{stage.name}.{kind.compared_with}" for stage, kind in stages if kind.compared_with)]


def _run(gadgets: list[Gadget], raw: RawFile, scan: Scan) -> Run:
    return timed_run(gadgets, scan, within_budget(raw.messages(), gadgets, scan.header))


def _players(results: Mapping[str, Results], names: Sequence[str]) -> list[Movies]:
    """The middle slice of the contrasts, and of each map. The first of `results` is the reference."""

    def middles(role: str) -> dict[str, Array]:
        return {title: own[role][:, own[role].shape[1] // 2] for title, own in results.items() if role in own}

    packed = []
    for title, images in middles("Image").items():
        white = float(np.percentile(images.max(0), 99)) or 1
        times = CONTRAST_S * np.arange(len(images))
        packed.append(pack_movie(images, times, title=title, window=(white / 2, white)))
    players = [Movies("The middle slice's contrasts as each method gave them, in a window that suits it.", packed)]
    for name in names:
        maps = middles(name)
        known = next(iter(maps.values()))
        top = HEADROOM * float(np.percentile(known[known > 0], 95)) if (known > 0).any() else 1
        packed = [
            pack_movie(values[:1], title=title, window=(top / 2, top), unit="ms", colours=COLOURS[name], bits=16)
            for title, values in maps.items()
        ]
        players.append(Movies(f"The middle slice's {name} maps as each method gave them.", packed))
    return players


def _without_air(truth: Results, names: Sequence[str]) -> Results:
    """A simulation has relaxation times even where there is no signal, and no method maps those."""
    peak = truth["Image"].max(0)
    has_signal = peak > AIR * np.percentile(peak, 98)
    return {**truth, **{name: truth[name] * has_signal for name in names}}


def compare_maps(request: Request, raw: RawFile, scan: Scan, truth: Truth | None) -> Case:
    methods = request.methods or _usual_methods(request, raw, scan, truth)
    given = by_role(read_images(request.reference)) if request.reference else None
    others = {label: by_role(read_images(path)) for label, path in request.images.items()}
    runs = {label_of(method): _run(request.pipeline(method).gadgets(), raw, scan) for method in methods}
    results = {label: by_role(run.images) for label, run in runs.items()} | others
    notes = list(dict.fromkeys(notice for run in runs.values() for notice in run.notices))
    if given:
        reference, label = given, "the images that were given"
    elif truth:
        reference, label = dict(truth.arrays), "the simulation's truth"
    else:
        label = next(iter(results))
        reference = results[label]
        notes.append(f"This scan has no truth, so the scores say only how well each method agrees with {label}.")
    if "Image" not in reference:
        raise ValueError("the reference must hold the contrasts, as `kostal recon` writes them")
    names = [name for name in MAP_ROLES if name in reference]
    case = map_case(reference, label, results, names, request.regions, request.with_pictures)
    for method, run in runs.items():
        case.scores[method]["slice_s"] = sum(run.seconds) / reference["Image"].shape[1]
    case.notes += notes
    case.facts.append("Contrasts are scored with the reference's peak as 1, and one fitted gain.")
    if request.with_pictures:
        shown = _without_air(reference, names) if truth and not given else reference
        case.players = _players({"reference": shown} | results, names)
    case.provenance = {label_of(method): provenance_of(request.pipeline(method)) for method in methods}
    return case
