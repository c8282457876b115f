"""Training images: folders of cines and stills, fully sampled Cartesian raw data, and the phantom."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from ..mri.arrays import Array
from .cine import Cine, bottle_phantom, phantom

PHANTOM = "phantom"
N_PHANTOMS = 12
RAW_SUFFIXES = {".h5", ".mrd"}
_PICTURES = {".png", ".jpg", ".jpeg", ".bmp"}
_MOVIES = {".gif", ".tif", ".tiff"}


def subject_of(path: Path) -> str:
    """A file's subject is its name up to the first underscore; OCMR's `fs_0001_1_5T` is subject `fs_0001`."""
    parts = path.stem.split("_")
    return "_".join(parts[:2]) if parts[0] == "fs" else parts[0]


def entries_of(path: Path) -> list[Path]:
    """It, and all below it that is not hidden."""
    return [entry for entry in (path, *sorted(path.rglob("*"))) if not entry.name.startswith(".")]


def load_cines(sources: Sequence[str]) -> list[Cine]:
    """Every cine in the given files and folders (searched downward); the word `phantom` adds procedural ones."""
    cines: list[Cine] = []
    for source in sources:
        if source == PHANTOM:
            kinds = phantom, bottle_phantom
            cines += [kind(np.random.default_rng([7, number])) for kind in kinds for number in range(N_PHANTOMS)]
            continue
        path = Path(source)
        if not path.exists():
            raise FileNotFoundError(f"training data {source} does not exist")
        found = [cine for entry in entries_of(path) for cine in _read(entry)]
        if not found:
            raise ValueError(f"{source} holds no cine: expected .npz, .npy, .gif, .tif, .h5 or a folder of .png frames")
        cines += found
    return cines


def _read(path: Path) -> Iterator[Cine]:
    suffix = path.suffix.lower()
    if path.is_dir():
        pictures = [entry for entry in path.iterdir() if entry.suffix.lower() in _PICTURES and entry.name[0] != "."]
        pictures.sort(key=lambda entry: (len(entry.name), entry.name))  # frame2 before frame10
        if pictures:
            yield _cine([frame for picture in pictures for frame in _pictures(picture)], path)
    elif suffix in _MOVIES:
        yield _cine(_pictures(path), path)
    elif suffix == ".npy":
        yield _cine(np.load(path), path)
    elif suffix == ".npz":
        with np.load(path) as arrays:
            if "frames" in arrays:
                yield _cine(arrays["frames"], path)
            elif "images" in arrays and "subject" in arrays:
                for image, number in zip(arrays["images"], arrays["subject"], strict=True):
                    yield replace(_cine(image[None], path), subject=f"{path.stem}-{number}", collection=str(path))
            elif "images" in arrays:
                yield from (_cine(image[None], path) for image in arrays["images"])
            else:
                raise ValueError(f"{path} holds neither `frames` (one heartbeat) nor `images` (stills)")
    elif suffix in RAW_SUFFIXES:
        from .cartesian_cine import read_cartesian_cine

        for frames, maps in read_cartesian_cine(path):
            yield _cine(frames, path, maps)


def _pictures(path: Path) -> list[Array]:
    with Image.open(path) as movie:
        return [np.array(frame.convert("F")) for frame in ImageSequence.Iterator(movie)]


def _cine(frames: Array | list[Array], path: Path, maps: Array | None = None) -> Cine:
    if len({frame.shape for frame in frames}) != 1 or frames[0].ndim != 2:
        raise ValueError(f"{path} is not a stack (phases, y, x) of images of one size")
    stack = np.asarray(frames, np.complex64 if np.iscomplexobj(frames[0]) else np.float32)
    level = np.percentile(np.abs(stack[0]), 99.5)
    if not (np.isfinite(stack).all() and level > 0):
        raise ValueError(f"{path} is blank or holds values that are not finite")
    return Cine(stack / np.float32(level), subject_of(path), maps, str(path.parent))


def split_by_subject(cines: list[Cine], held_out: Sequence[str], seed: int) -> tuple[list[Cine], list[Cine]]:
    """(training, validation). With no subjects named, a fifth of those with a cine are drawn.

    So is a twentieth of the subjects of each file that holds many.
    """
    subjects = sorted({cine.subject for cine in cines})
    if unknown := sorted(set(held_out) - set(subjects)):
        raise ValueError(f"no subject is called {unknown[0]}; the subjects are {', '.join(subjects)}")
    if not held_out:
        moving = sorted({cine.subject for cine in cines if len(cine.frames) > 1} - {PHANTOM})
        held_out = list(np.random.default_rng(seed).permutation(moving)[: (len(moving) + 3) // 5])
        for collection in sorted({cine.collection for cine in cines if cine.collection.endswith(".npz")}):
            members = sorted({cine.subject for cine in cines if cine.collection == collection})
            held_out += list(np.random.default_rng(seed).permutation(members)[: (len(members) + 15) // 20])
    training = [cine for cine in cines if cine.subject not in held_out]
    if not training:
        raise ValueError("every subject is held out for validation; none is left to train on")
    validation = [cine for cine in cines if cine.subject in held_out]
    return training, validation or [phantom(np.random.default_rng(8))]
