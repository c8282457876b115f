"""One raw file's part in a comparison."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from ...gadgets.chain.joining import check_scan
from ...gadgets.gadget import Scan
from ...mrd.files import RawFile
from ...simulation.truth import Truth
from ...streams.replay import noise_for
from ..case import Case
from ..regions import Regions
from .map_comparison import compare_maps
from .methods import Request
from .radial_comparison import compare_radial
from .radial_source import RadialSource


def _is_radial(request: Request, raw: RawFile, scan: Scan) -> bool:
    """Some converters call every scan Cartesian, so then the data decide."""
    if raw.header.trajectory != "cartesian":
        return True
    gadgets = request.pipeline("gridding").gadgets()
    try:
        check_scan(gadgets, scan, raw.messages())
    except ValueError:
        return False
    return True


def compare_scan(request: Request, spread: Callable[..., Iterator[Any]] = map) -> list[Case]:
    """A file of regions beside the scan, NAME.regions, stands in for the request's."""
    if (beside := request.path.with_suffix(".regions")).is_file():
        request = replace(request, regions=Regions.parse(beside.read_text("utf-8-sig").splitlines()))
    with RawFile(request.path, request.group) as raw, threadpool_limits(1, "blas"):
        scan, truth = Scan(raw.header, noise_for(raw, request.noise), spread=spread), Truth.load(request.path)
        if request.methods:
            mapping = any(request.pipeline(method).is_cartesian for method in request.methods)
        else:
            mapping = not _is_radial(request, raw, scan)
        if mapping:
            cases = [compare_maps(request, raw, scan, truth)]
        else:
            cases = compare_radial(RadialSource(request, raw, scan, truth))
    for case in cases:
        case.regions = request.regions.shapes
    return cases
