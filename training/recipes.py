"""What to train and how. A recipe's fields are the `--set` options of `kostal train`."""

import math
from dataclasses import dataclass
from typing import Literal

from ..models.kostal.network import PAPER_SIZE, KostalSettings
from ..models.live.network import LiveSettings
from ..models.mdcnn.network import MdcnnSettings
from ..models.pgds import score_network
from ..models.pgds.score_network import ScoreSettings
from ..mri.radial import withheld


@dataclass(frozen=True, kw_only=True)
class OptimiserSettings:
    steps: int
    optimiser: Literal["muon", "adam"] = "muon"
    schedule: Literal["decay", "cyclic", "constant"] = "decay"
    learning_rate: float = 3e-3  # the highest
    gradient_clip: float = 1.0
    batch: int = 2  # scans or images a step, on each process
    ema: float = 0  # the decay of the moving average of the weights that is kept; 0 keeps the weights themselves

    def __post_init__(self) -> None:
        for name in "steps", "learning_rate", "gradient_clip", "batch":
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be positive")
        if not 0 <= self.ema < 1:
            raise ValueError("ema must be at least 0 and below 1")

    def rate(self, step: int) -> float:
        if self.schedule == "cyclic":  # the KOSTAL paper's exponential-range cycle
            height = 1 - abs(step / 2000 % 2 - 1)
            return 4e-6 + (self.learning_rate - 4e-6) * height * 0.99995**step
        late = 1 if self.schedule == "constant" else 0.01 + (1 - step / self.steps) / 0.7
        return self.learning_rate * min((step + 1) / 100, 1, late)


@dataclass(frozen=True)
class PriorRecipe(OptimiserSettings):
    network: ScoreSettings
    size: int = 64
    whole_range_share: float = 0.12  # of the examples, whose sigma is drawn from all of 0.01 to 378

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size < 32 or self.size % 32:
            raise ValueError("size must be a multiple of 32")


@dataclass(frozen=True)
class RecurrentRecipe(OptimiserSettings):
    network: LiveSettings | KostalSettings | MdcnnSettings
    frames: int = 4  # of each scan a step; gradients flow through these
    scan_frames: int = 64  # the mean length of a scan, whose state is kept from step to step
    short_share: float = 0  # of the scans, which end after eight frames, so that a plane's start is met more often
    warm_up_frames: int = 0  # at the start of a scan, outside the loss
    fixed_length: bool = False
    pipeline: str = "kostal_live"  # whose gadgets take each scan up to the network
    reuse: int = 1  # how often a drawn scan is trained on; above 1, some gigabytes of them are kept

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "frames", "scan_frames", "reuse":
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be positive")


@dataclass(frozen=True)
class Recipe(RecurrentRecipe):
    """On simulated scans, whose truth is known."""

    sizes: tuple[int, ...] = (128,)
    late_sizes: tuple[int, ...] = (160, 192, 256)  # for the last `late_share` of the steps
    late_share: float = 0.15
    spokes: int = 0  # a frame; 0 varies them about 10 for a matrix of 256
    coils: tuple[int, ...] = (4, 4, 4, 4, 4, 4, 1, 2, 6)  # virtual coils
    kspace_only_share: float = 0  # of the steps, before the image module joins in
    # k-space log-magnitude, phase and centre-weighted L1; coil-image L2; MS-SSIM; gate consistency; log error
    loss_weights: tuple[float, ...] = (0, 0, 0, 0, 0, 0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.sizes or any(size < 64 or size % 32 for size in self.sizes + self.late_sizes):
            raise ValueError("sizes must be multiples of 32, from 64")
        if len(self.loss_weights) != 7:
            raise ValueError("loss_weights takes seven numbers")

    def sizes_at(self, step: int) -> tuple[int, ...]:
        return (
            self.late_sizes if self.late_sizes and step >= math.ceil(self.steps * (1 - self.late_share)) else self.sizes
        )


@dataclass(frozen=True)
class TuningRecipe(RecurrentRecipe):
    """On measured scans, some of whose spokes stand in for the truth."""

    network: LiveSettings
    withheld_share: float = withheld.SHARE  # of each frame's spokes
    devices: float = 2  # simulated ones that are added to a scan, on average
    simulated_share: float = 0.35  # of the scans, which keep up what the network knew

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.withheld_share <= 0.5:
            raise ValueError("withheld_share must be above 0, and at most 0.5")
        if not 0 <= self.devices <= 20:
            raise ValueError("devices must be from 0 to 20")
        if not 0 <= self.simulated_share < 1:
            raise ValueError("simulated_share must be at least 0 and below 1")


TUNING = TuningRecipe(LiveSettings(), steps=1000, learning_rate=4e-4, batch=1, ema=0.99, scan_frames=88)
RECIPES: dict[str, Recipe | PriorRecipe] = {
    "kostal_live": Recipe(LiveSettings(), steps=9000, scan_frames=88),
    "kostal": Recipe(KostalSettings(), steps=4000, batch=1, coils=(4,), pipeline="kostal"),
    # The scans of `kostal`, and a few more steps than its shipped weights had.
    "mdcnn": Recipe(
        MdcnnSettings(), steps=7700, batch=1, ema=0.997, late_sizes=(192, 256), late_share=0.2, coils=(4,),
        pipeline="kostal",
    ),
    # 200 epochs of 237 clips of 20 frames. The text gives no loss weights; these make the five terms about equal.
    "paper": Recipe(
        PAPER_SIZE, steps=47_400, optimiser="adam", schedule="cyclic", learning_rate=6e-4, gradient_clip=0.8,
        batch=1, frames=12, scan_frames=12, warm_up_frames=8, fixed_length=True, sizes=(256,), late_sizes=(),
        spokes=10, coils=(8,), pipeline="gridding", kspace_only_share=0.5, loss_weights=(0.1, 0.03, 3, 30, 1, 1, 0),
    ),
    "pgds_prior": PriorRecipe(ScoreSettings(), steps=52_000, batch=8, ema=0.999),
    # 100 epochs of 73,690 slices. The text gives no batch or image size.
    "pgds_paper": PriorRecipe(
        score_network.PAPER_SIZE, steps=921_125, optimiser="adam", schedule="constant", learning_rate=2e-4, batch=8,
        ema=0.999, size=192, whole_range_share=1,
    ),
}  # fmt: skip
