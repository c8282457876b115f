from dataclasses import dataclass

from ..models.library import ModelName
from ..models.mdcnn.reconstructor import MdcnnReconstructor
from ..mri.arrays import Array, root_sum_of_squares
from .properties import setting
from .radial.gridded_network import MODEL_DOC, GriddedNetwork


@dataclass
class Mdcnn(GriddedNetwork):
    """MD-CNN, the paper's learned baseline: one image from the newest frames of all coils' gridded k-space."""

    kind, reconstructor = "mdcnn", MdcnnReconstructor
    model: ModelName = setting("mdcnn", MODEL_DOC)

    @property
    def n_images_held(self) -> int:
        return self._model.settings["window"]

    @property
    def n_transforms(self) -> int:
        return 2 + self._model.settings["recent"]

    def unrefined(self, coil_images: Array) -> Array:
        return root_sum_of_squares(coil_images)[None]
