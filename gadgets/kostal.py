from dataclasses import dataclass

from ..models.kostal.reconstructor import KostalReconstructor
from ..models.library import ModelName
from .properties import setting
from .radial.gridded_network import MODEL_DOC, GriddedNetwork


@dataclass
class Kostal(GriddedNetwork):
    """The paper's recurrent network, on each coil's gridded k-space."""

    kind, reconstructor = "kostal", KostalReconstructor
    model: ModelName = setting("kostal", MODEL_DOC)
