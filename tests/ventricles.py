"""Short-axis movies of known areas, painted from circles. Nothing here comes from the product."""

import ismrmrd
import numpy as np

SIZE, PIXEL_MM, FRAME_S, THICKNESS_MM = 72, 2.0, 0.05, 8
POINT = "42,36"  # the cavity's centre
RIGHT_VENTRICLE, FAT, LUNG, AORTA, WALL = "18,36", "36,3", "66,20", "60,63", "42,52"


def squeeze(times_s, starts_s, forces=None):
    """0 when full, and 1 at the end of an ordinary systole, 0.3 s after each start."""
    phases = (times_s[:, None] - np.array(starts_s)) / 0.6
    return (np.sin(np.pi * phases.clip(0, 1)) ** 2 * (1 if forces is None else np.array(forces))).max(1)


def frame(area_mm2, full_mm2, down_mm=0.0, gap_deg=0, pixel_mm=(PIXEL_MM, PIXEL_MM), pulse=0.0):
    """With two papillary muscles on the wall, the right ventricle, bright fat, an aorta, and a coil's shading."""
    y, x = np.meshgrid(*(np.arange(round(SIZE * PIXEL_MM / side)) * side for side in pixel_mm[::-1]), indexing="ij")
    place, inner = x - 84 + 1j * (y - 72 - down_mm), (area_mm2 / np.pi) ** 0.5
    full = (full_mm2 / np.pi) ** 0.5
    outer = (inner**2 + (full + 8) ** 2 - full**2) ** 0.5
    image = np.where(y < 14, 1.5, 0.04)
    for centre, radius, value in [
        (-25, 38, 0.3), (-25, 35, 0.95), (0, outer, 0.3), (0, inner, 1), (36 + 54j, 11 * (1 + 0.08 * pulse), 1),
        (0.85 * inner * np.exp(0.8j), 0.18 * full, 0.3), (0.85 * inner * np.exp(-1j), 0.18 * full, 0.3),
    ]:  # fmt: skip
        image = image + ((radius - abs(place - centre)) / PIXEL_MM + 0.5).clip(0, 1) * (value - image)
    image[(abs(np.angle(-place, deg=True)) < gap_deg / 2) & (abs(place) < outer + 2)] = 1
    return image * np.exp(-0.004 * y)


def movie(edv_ml=20, ef=0.6, seconds=2.9, starts_s=None, forces=None, down_mm=None, gap_deg=None, **options):
    """Beats start every 0.8 s from 0.7 s on. `down_mm` and `gap_deg` are functions of time."""
    times = np.arange(0, seconds, FRAME_S)
    beat = squeeze(times, np.arange(-0.1, seconds, 0.8) if starts_s is None else starts_s, forces)
    full = np.broadcast_to(1000 * (edv_ml(times) if callable(edv_ml) else edv_ml) / THICKNESS_MM, times.shape)
    frames = np.array(
        [
            frame(
                area * (1 - ef * share),
                area,
                down_mm(t) if down_mm else 0,
                gap_deg(t) if gap_deg else 0,
                pulse=share,
                **options,
            )
            for t, share, area in zip(times, beat, full, strict=True)
        ]
    )
    return np.abs(frames + 0.03 * np.random.default_rng(0).normal(size=frames.shape)).astype(np.float32)


def images(frames, number=0, depth_mm=0, start_s=0, **fields):
    """Coronal, with the head at the top."""
    made = []
    for index, pixels in enumerate(frames):
        head = {
            "field_of_view": (SIZE * PIXEL_MM, SIZE * PIXEL_MM, THICKNESS_MM), "position": (0, depth_mm, 0),
            "read_dir": (1, 0, 0), "phase_dir": (0, 0, -1), "slice_dir": (0, 1, 0), "slice": number,
            "image_series_index": 1, "acquisition_time_stamp": round((start_s + index * FRAME_S) / 2.5e-3),
        }  # fmt: skip
        head |= {name: value(index) if callable(value) else value for name, value in fields.items()}
        made.append(ismrmrd.Image.from_array(pixels, **head))
    return made


def save(path, made):
    """As the Gadgetron client does: under the date, with no header."""
    with ismrmrd.File(path, "w") as file:
        for series in {image.image_series_index for image in made}:
            file["2024-05-06 07:08:09"][f"image_{series}"].images = [i for i in made if i.image_series_index == series]
    return path
