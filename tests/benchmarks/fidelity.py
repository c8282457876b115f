"""What an intervention needs of live images, and no average shows.

    python tests/benchmarks/fidelity.py ../shared/data/cine/test/SCD0000401_sax04.npz -o fidelity

Each event is planted in a breathing scan of a short-axis cine: 256 x 256 over 360 mm, 16 channels, blood SNR 60,
bSSFP at 1.5 T.
It writes a strip of pictures for each event. Exit status 1 if the first pipeline misses a target.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import j1

from kostal.evaluation.movies import frame_errors, heart, shading
from kostal.gadgets.arrays import reconstruct
from kostal.mri.arrays import root_sum_of_squares
from kostal.mri.radial.gridding import Gridder
from kostal.simulation.devices import draw_marker, draw_tube
from kostal.simulation.radial import Protocol, scan_frames
from kostal.simulation.receivers import complex_noise
from kostal.simulation.scene import Scene
from kostal.simulation.sources import load_cines

PIXEL_MM, FRAME_S = 360 / 256, 0.0335
TIP_RADIUS = 1 / PIXEL_MM
TIP_STEP = 50 * FRAME_S / PIXEL_MM  # pixels a frame
CIRCLE = 5  # the radius of its path
WARM_UP = 20
WINDOWS = 21, 34, 55, 89, 144, 233


class Staged:
    """A scene whose heart runs at `pace(frame)`, and whose images `edit(image, frame)` changes."""

    def __init__(self, scene, pace, edit):
        self.shape, self._scene, self._pace, self._edit, self._frames = (
            scene.shape,
            scene,
            pace,
            edit,
            itertools.count(),
        )

    def __call__(self, duration):
        number = next(self._frames)
        return self._edit(self._scene(duration * self._pace(number)), number).astype(np.complex64)


class Trial:
    def __init__(self, cine, n_frames, protocol=None, pace=lambda _: 1, edit=lambda image, _: image, n_channels=16):
        self.protocol, rng = protocol or Protocol(), np.random.default_rng(0)
        scene = Scene(cine, self.protocol.size, rng, varied=False)
        frames = scan_frames(Staged(scene, pace, edit), scene.coil_maps(n_channels), self.protocol, rng)
        parts = [
            (f.kspace, f.trajectory, root_sum_of_squares(f.coil_images())) for f in itertools.islice(frames, n_frames)
        ]
        kspace, trajectory, truth = zip(*parts, strict=True)
        self.kspace, self.trajectory = np.concatenate(kspace, 1), np.concatenate(trajectory)
        self.peak = np.max(truth[:WARM_UP])
        self.truth = heart(np.array(truth)) / self.peak

    def movie(self, pipeline, **properties):
        """The heart, in the truth's units."""
        properties = {"Trajectory.spokes_per_frame": self.protocol.n_spokes} | properties
        images = heart(reconstruct(self.kspace, self.trajectory, self.protocol.size, None, pipeline, properties))
        return images * shading(images[WARM_UP:], self.truth[WARM_UP:])

    def scores(self, images, frames):
        errors = frame_errors(images * shading(images, self.truth[frames]), self.truth[frames])
        return np.array([errors["ssim"].mean(), errors["mse"].mean()])

    def best_window(self, frames):
        """The best SSIM and the least MSE of any sliding window, on all channels."""
        gridder, scores = Gridder((self.protocol.size,) * 2), []
        for window in WINDOWS:
            parts = [slice(max(0, end - window), end) for end in (frames + 1) * self.protocol.n_spokes]
            images = [root_sum_of_squares(gridder.with_mask(self.kspace[:, p], self.trajectory[p])[0]) for p in parts]
            scores.append(self.scores(heart(np.array(images)), frames))
        return np.max(scores, 0)[0], np.min(scores, 0)[1]


def blood_pool(movie):
    """The middle (y, x) of the widest pool that borders on motion and is bright throughout `movie`, and its mask."""
    least, motion = ndimage.gaussian_filter(movie, (0, 1, 1)).min(0), ndimage.gaussian_filter(movie.std(0), 10)
    near = motion > 0.4 * motion.max()
    pool = near & (least > 0.55 * np.percentile(least[near], 97))
    return np.array(np.unravel_index(ndimage.distance_transform_edt(pool).argmax(), pool.shape)), pool


def disc(shape, centre):
    """The tip, from its exact spectrum."""
    ky, kx = np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij")
    k = np.hypot(ky, kx) + 1e-9
    spectrum = TIP_RADIUS * j1(2 * np.pi * TIP_RADIUS * k) / k * np.exp(-2j * np.pi * (ky * centre[0] + kx * centre[1]))
    return np.fft.ifft2(spectrum).real


def strongest(difference, near, reach=12):
    """The place and the height of the highest spot within `reach` pixels of `near`."""
    y, x = np.meshgrid(*(np.arange(-reach, reach, 0.25) + centre for centre in near), indexing="ij")
    values = ndimage.map_coordinates(ndimage.gaussian_filter(difference, 0.5), [y, x], order=3)
    return np.array([y.flat[values.argmax()], x.flat[values.argmax()]]), values.max()


def save_strip(path, movies, frames, centre):
    window = (slice(None), *(slice(max(0, at - 28), at + 28) for at in centre))
    strip = np.vstack([np.hstack(movie[frames][window]) for movie in movies])
    picture = Image.fromarray((255 * strip / np.percentile(movies[-1][frames][window], 99.9)).clip(0, 255).astype("u1"))
    picture.resize((3 * picture.width, 3 * picture.height), Image.Resampling.BICUBIC).save(path)


def catheter(cine, pipelines, folder):
    """The tip circles in the blood from frame 10, and is gone from frame 70. It is sought in the image less the truth
    without it, so noise and artefacts compete with it."""
    plain, holds, n_with = Trial(cine, 105), True, 70
    centre, _ = blood_pool(plain.truth)
    plain_movies = {pipeline: plain.movie(pipeline) for pipeline in pipelines}
    angles = np.arange(105) * TIP_STEP / CIRCLE
    path = centre + CIRCLE * np.stack([np.sin(angles), np.cos(angles)], 1)
    for name, sign in ("bright", 1), ("dark", -1):

        def edit(image, number, sign=sign):
            return image * (1 + sign * (10 <= number < n_with) * disc(image.shape, path[min(number, 104)] + 64))

        trial = Trial(cine, 105, edit=edit)
        movies = [trial.movie(pipeline) for pipeline in pipelines]
        without = plain.truth * (gain := plain.peak / trial.peak)
        true = np.median([strongest(sign * (trial.truth - without)[n], centre)[1] for n in range(WARM_UP, n_with)])
        for pipeline, movie in zip(pipelines, movies, strict=True):
            places, heights = zip(*(strongest(frame, centre) for frame in sign * (movie - without)), strict=True)
            misses, heights = np.linalg.norm(places - path, axis=1)[WARM_UP:n_with], np.array(heights) / true
            usual = max(
                strongest(frame, centre)[1] for frame in sign * (plain_movies[pipeline] * gain - without)[n_with + 3 :]
            )
            print(
                f"{name} tip, {pipeline}: within a pixel in {np.mean(misses <= 1):.0%} of frames, median "
                f"{np.median(misses):.2f} px, {np.median(heights[WARM_UP:n_with]):.0%} of its contrast; "
                f"once it is gone, the highest spot has {heights[n_with : n_with + 3].round(2)}, then at most "
                f"{heights[n_with + 3 :].max():.2f} (with no tip ever: {usual / true:.2f})"
            )
            if pipeline == pipelines[0]:
                holds &= np.mean(misses <= 1) >= 0.95 and heights[n_with + 3 :].max() < usual / true + 0.1
        save_strip(folder / f"{name}.png", [*movies, trial.truth], [30, 40, 50, 60, 69, 70, 72, 90], centre)
    return holds


def wire_and_marker(cine, pipelines, folder):
    """A bright guidewire, 1 mm wide and a quarter turn out of phase, and a marker that dephases 6 mm, circle in the
    blood. Each is scored by the share of its true change of the image that is shown."""
    plain, holds = Trial(cine, 60), True
    centre, _ = blood_pool(plain.truth)
    angles, bend = np.arange(60) * TIP_STEP / CIRCLE, np.linspace(0, 1.2, 60)
    path = 64 + centre + CIRCLE * np.stack([np.sin(angles), np.cos(angles)], 1)
    shaft = 30 * np.stack([np.sin(bend), 1 - np.cos(bend)], 1)
    drawings = {
        "guidewire": lambda image, at: draw_tube(image, at + shaft, 0.5 / PIXEL_MM, 2.5j * image[tuple(centre + 64)]),
        "marker": lambda image, at: draw_marker(image, at, 3 / PIXEL_MM, 0),
    }
    for name, draw in drawings.items():

        def edit(image, number, draw=draw):
            draw(image, path[min(number, 59)])
            return image

        trial = Trial(cine, 60, edit=edit)
        movies, without = [trial.movie(pipeline) for pipeline in pipelines], plain.truth * plain.peak / trial.peak
        true = (trial.truth - without)[WARM_UP:]
        for pipeline, movie in zip(pipelines, movies, strict=True):
            share = np.vdot((movie - without)[WARM_UP:], true) / np.vdot(true, true)
            print(f"{name}, {pipeline}: {share:.0%} of its contrast")
            holds &= pipeline != pipelines[0] or 0.5 <= share <= 1.2
        save_strip(folder / f"{name}.png", [*movies, trial.truth], np.arange(20, 60, 5), centre)
    return holds


def steadiness(cine, pipelines, _folder):
    """The error late in a 40 s scan at 128 x 128, under a drifting phase, and a second after a start without signal."""
    long, drifting = Trial(cine, 1200, Protocol(128)), Trial(cine, 60, Protocol(drift_deg_per_s=90))
    plain, late, holds = Trial(cine, 60), Trial(cine, 60), True
    late.kspace[:, :100] = complex_noise(late.kspace[:, :100].shape, np.random.default_rng(1))
    for pipeline in pipelines:
        errors = np.square(long.movie(pipeline) - long.truth).mean((1, 2))
        usual, *others = (t.scores(t.movie(pipeline)[40:], slice(40, None))[1] for t in (plain, drifting, late))
        ratios = errors[-240:].mean() / errors[WARM_UP : WARM_UP + 240].mean(), *(np.array(others) / usual)
        print("{}: MSE after 40 s {:.2f}, with drift {:.2f}, after noise {:.2f} of the usual".format(pipeline, *ratios))
        holds &= pipeline != pipelines[0] or (ratios[0] <= 1.1 and max(ratios[1:]) <= 1.3)
    return holds


def spots(cine, _pipelines, _folder):
    """With no tip, the frames in which `kostal_live` draws a point anywhere in the field of view."""
    trial = Trial(cine, 60)
    drawn, plain = (
        reconstruct(trial.kspace, trial.trajectory, 256, properties={"KostalLive.points": points})
        for points in (True, False)
    )
    height = np.abs(drawn / drawn.mean((1, 2), keepdims=True) - plain / plain.mean((1, 2), keepdims=True)).max((1, 2))
    frames = np.flatnonzero(height > 1e-3)
    print(f"no tip: points in {len(frames)} of 60 frames {frames}")
    return not len(frames)


def rhythm(cine, pipelines, folder):
    """After two regular beats: a premature one and its pause; or the heart stops, where memory would have it go on."""
    holds = True
    for name, pace in {
        "ectopic beat": lambda n: 5 if 65 <= n < 67 else 0.4 if 82 <= n < 95 else 1,
        "standstill": lambda n: n < 52,
    }.items():
        trial, event = (
            Trial(cine, 100, pace=pace),
            np.arange(65, 100, 2) if name == "ectopic beat" else np.arange(54, 100, 3),
        )
        centre, pool = blood_pool(trial.truth)
        region = ndimage.binary_dilation(pool, iterations=4)
        movies, window = [trial.movie(pipeline) for pipeline in pipelines], trial.best_window(event)[1]
        # The blood's signal in a fixed region follows the ventricles' area.
        true_curve = trial.truth[:, region].mean(1)
        for pipeline, movie in zip(pipelines, movies, strict=True):
            errors = np.square(movie - trial.truth).mean((1, 2))
            off = np.abs(movie[:, region].mean(1) - true_curve)[event[0] :].max() / np.ptp(true_curve[WARM_UP:])
            print(
                f"{name}, {pipeline}: MSE {errors[event].mean() / errors[27:52].mean():.2f} of a regular beat's and "
                f"{errors[event].mean() / window:.2f} of the best sliding window's; "
                f"filling off by at most {off:.0%} of its range"
            )
            holds &= pipeline != pipelines[0] or off <= 0.2
        save_strip(folder / f"{name.split()[0]}.png", [*movies, trial.truth], event[:8], centre)
    return holds


def bolus(cine, pipelines, folder):
    """The blood's signal doubles within a third of a second, and falls again."""
    centre, pool = blood_pool(Trial(cine, 25).truth)
    time = np.maximum(np.arange(90) - 50, 0) / 10
    rise, mask = (time * np.exp(1 - time)) ** 2, np.pad(ndimage.gaussian_filter(pool * 1.0, 1.5), 64)
    trial, holds = Trial(cine, 90, edit=lambda image, n: image * (1 + rise[min(n, 89)] * mask)), True
    movies, true_curve = [trial.movie(pipeline) for pipeline in pipelines], trial.truth[:, pool].mean(1)
    for pipeline, movie in zip(pipelines, movies, strict=True):
        off = np.abs(movie[:, pool].mean(1) - true_curve)[50:].max() / np.ptp(true_curve[50:])
        print(f"bolus, {pipeline}: the blood's curve is off by at most {off:.1%} of its rise")
        holds &= pipeline != pipelines[0] or off <= 0.1
    save_strip(folder / "bolus.png", [*movies, trial.truth], np.arange(50, 90, 5), centre)
    return holds


def sweep(cine, pipelines, _folder):
    """One setting at a time, beside the sliding window that is best with the answer in hand."""
    cases = [(f"{n} spokes", Protocol(n_spokes=n, frame_duration=n / 10), [4]) for n in (5, 20, 32)]
    cases += [(f"matrix {size}", Protocol(size), [4]) for size in (128, 384)]
    cases += [("SNR 15", Protocol(snr=15), [4]), ("usual", Protocol(), [4, 8, 16])]
    holds = True
    for name, protocol, coil_counts in cases:
        n_frames = WARM_UP + 400 // protocol.n_spokes
        trial, frames = Trial(cine, n_frames, protocol), np.linspace(n_frames // 2 + 5, n_frames - 1, 7).astype(int)
        ssim, mse = trial.best_window(frames)
        for n_coils in coil_counts:
            text = f"{name}, {n_coils} coils: window SSIM {ssim:.3f}"
            for pipeline in pipelines:
                own = trial.scores(trial.movie(pipeline, **{"CoilCompression.n_coils": n_coils})[frames], frames)
                text += f"; {pipeline} {own[0]:.3f}, MSE {own[1] / mse:.2f} of the window's"
                holds &= pipeline != pipelines[0] or (own[0] > ssim and own[1] < mse)
            print(text, flush=True)
    return holds


if __name__ == "__main__":
    parts = {part.__name__: part for part in (catheter, wire_and_marker, spots, steadiness, rhythm, bolus, sweep)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cine")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--pipelines", nargs="+", default=["kostal_live", "kostal"])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    options.output.mkdir(exist_ok=True)
    outcomes = [parts[name](load_cines([options.cine])[0], options.pipelines, options.output) for name in options.parts]
    sys.exit(not all(outcomes))
