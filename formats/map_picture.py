"""A picture of a mapping scan: for each slice, some contrasts, then the maps with their colour bars."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import ismrmrd
import numpy as np
from cmcrameri import cm
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from ..mrd.image_attributes import MAP_ROLES, role_of, unit_of, unscaled
from .picture_notes import notes_of

MAX_SLICES = 8
MAX_CONTRASTS = 3
# The ISMRM consensus for T1 and T2 (Fuderer et al., MRM 2025). T1rho goes with T2.
COLOURS = {"T1": cm.lipari, "T2": cm.navia, "T1RHO": cm.navia}


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def save_picture(images: Sequence[ismrmrd.Image], path: Path) -> None:
    slices: dict[tuple[int, int, int], dict[str, list[ismrmrd.Image]]] = defaultdict(lambda: defaultdict(list))
    for image in images:
        slices[image.slice, image.repetition, image.phase][role_of(image)].append(image)
    keys, rows = sorted(slices), []
    for by_role in (slices[keys[number]] for number in _spread(len(keys), MAX_SLICES)):
        contrasts = by_role["MOCO"] or by_role["Image"]
        maps = [image for name in MAP_ROLES for role in (name, f"{name}SD") for image in by_role[role][:1]]
        maps += by_role["MISFIT"][:1]
        rows.append([contrasts[number] for number in _spread(len(contrasts), MAX_CONTRASTS)] + maps)
    n_columns = max(map(len, rows))
    figure = Figure((2.9 * n_columns, 2.7 * len(rows)), dpi=100, layout="constrained")
    for row, panels in zip(rows, figure.subplots(len(rows), n_columns, squeeze=False), strict=True):
        for panel in panels:
            panel.set_axis_off()
        for image, panel in zip(row, panels, strict=False):
            role, volume = role_of(image), unscaled(image)
            pixels, (width, height) = volume[len(volume) // 2], image.field_of_view[:2]
            extent = (0, width or pixels.shape[1], height or pixels.shape[0], 0)
            if role in ("Image", "MOCO"):
                top = max(np.percentile(unscaled(other), 99.5) for other in row if role_of(other) == role)
                panel.imshow(pixels, "gray", vmin=0, vmax=top or 1, extent=extent, interpolation="nearest")
                times = (
                    f"{tag} {np.ravel(image.meta[f'GADGETRON_{tag}'])[0]} ms"
                    for tag in ("TE", "TI")
                    if f"GADGETRON_{tag}" in image.meta
                )
                title = f"slice {image.slice}, {next(times, f'contrast {image.contrast}')}"
            else:
                top = 1.15 * np.percentile(pixels[pixels > 0], 95) if pixels.any() else 1
                colours = COLOURS.get(role, colormaps["cividis"]).with_extremes(bad="black")
                shown = panel.imshow(
                    np.ma.masked_equal(pixels, 0), colours, vmin=0, vmax=top, extent=extent, interpolation="nearest"
                )
                figure.colorbar(shown, ax=panel, label=unit_of(role), shrink=0.85)
                title = f"{role} ({image.meta.get('KOSTAL_SignalModel', 'map')})"
            panel.set_title(title, fontsize=9, parse_math=False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").save(path, **notes_of(images[0].meta))
