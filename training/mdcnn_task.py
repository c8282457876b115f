"""How MD-CNN sees a batch of examples. They, and the loss, are those of the small `kostal` network."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..models.mdcnn.network import MdcnnNetwork
from ..models.mdcnn.window import Window, reconstruct, slide
from ..mri.arrays import root_sum_of_squares
from .kostal_task import KostalExample
from .losses import log_error, stacked, structure_loss


def run_mdcnn(
    network: MdcnnNetwork, batch: Sequence[KostalExample], window: Window | None
) -> tuple[Window, Tensor, Tensor, Tensor]:
    """One frame: the new window, each example's loss, and the images with their truths."""
    device = next(network.parameters()).device
    truth = stacked([root_sum_of_squares(example.truth)[None] for example in batch], device)
    new = stacked([example.frame.kspace for example in batch], device)
    mask = stacked([example.frame.mask[0] for example in batch], device)
    rescale = new.new_tensor([example.frame.rescale for example in batch])
    window = slide(window, new, mask, rescale, network.settings.window, torch)
    image = reconstruct(window, list(network.stages), torch, torch.fft)
    return window, log_error((image - truth).square()) + structure_loss(image, truth), image, truth
