"""The gadgets that a pipeline can name: ours, and those that installed packages offer by entry point."""

from importlib import import_module, metadata

from ..gadget import Gadget
from ..properties import unknown

ENTRY_POINT_GROUP = "kostal.gadgets"
# Imported when first named, so that a chain pays only for what it uses.
SHIPPED = {
    "NoisePrewhitening": "noise_prewhitening",
    "Trajectory": "trajectory",
    "GradientDelays": "gradient_delays",
    "PlaneChange": "plane_change",
    "ActiveDevices": "active_devices",
    "CoilCompression": "coil_compression",
    "OuterVolumeRemoval": "outer_volume_removal",
    "KostalLive": "kostal_live",
    "Gridding": "gridding",
    "Kostal": "kostal",
    "Mdcnn": "mdcnn",
    "SumOfSquares": "sum_of_squares",
    "ImageFinish": "image_finish",
    "Lalm": "lalm",
    "XdGrasp": "xd_grasp",
    "Branch": "branch",
    "StockAngles": "stock_angles",
    "Pgds": "pgds",
    "Mapping": "mapping",
}


def find_gadget(name: str) -> type[Gadget]:
    if name in SHIPPED:
        return getattr(import_module(f"..{SHIPPED[name]}", __package__), name)
    offered = metadata.entry_points(group=ENTRY_POINT_GROUP)
    if name not in offered.names:
        raise unknown("gadget", name, [*SHIPPED, *offered.names])
    try:
        kind = offered[name].load()
    except (ImportError, AttributeError) as error:
        raise ValueError(f"gadget {name} cannot be imported: {error}") from error
    if not (isinstance(kind, type) and issubclass(kind, Gadget)):
        raise ValueError(f"the entry point of gadget {name} is not a subclass of Gadget")
    return kind
