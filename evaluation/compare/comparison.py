"""One raw file's part in a comparison."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from ...gadgets.gadget import Scan
from ...mrd.files import RawFile
from ...simulation.truth import Truth
from ...streams.replay import noise_for
from ..regions import Regions
from ..report import Case
from .map_comparison import compare_maps
from .methods import Request
from .radial_comparison import compare_radial
from .radial_source import RadialSource


def compare_scan(request: Request, spread: Callable[..., Iterator[Any]] = map) -> list[Case]:
    """A file of regions beside the scan, NAME.regions, stands in for the request's."""
    if (beside := request.path.with_suffix(".regions")).is_file():
        request = replace(request, regions=Regions.parse(beside.read_text("utf-8-sig").splitlines()))
    with RawFile(request.path, request.group) as raw, threadpool_limits(1, "blas"):
        scan, truth = Scan(raw.header, noise_for(raw, request.noise), spread=spread), Truth.load(request.path)
        if request.methods:
            mapping = any(request.pipeline(method).is_cartesian for method in request.methods)
        else:
            mapping = raw.header.trajectory == "cartesian"
        return (
            [compare_maps(request, raw, scan, truth)]
            if mapping
            else compare_radial(RadialSource(request, raw, scan, truth))
        )
