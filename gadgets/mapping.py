from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import ismrmrd
import numpy as np

from ..mrd.image_attributes import DERIVED_ROLES, MAP_ROLES, display_meta, gain_of, roles_of, typed, unscaled
from ..mri.arrays import Array
from ..mri.mapping.fitting import BLOCK, fit
from ..mri.mapping.misfit import misfit
from ..mri.mapping.registration import breathing_motion, warped
from ..mri.mapping.relaxation import SignalModel
from .cartesian.contrast_times import Contrasts
from .cartesian.model_check import Mismatch, judged_pixels, listed, mismatch
from .cartesian.noise_map import NOISE_MAP, noise_in
from .cartesian.sequence import Protocol, SequenceGadget
from .messages import Message, Notice
from .properties import setting

MAX_WAITING = 1 << 16
POST_CONTRAST_T1_MS = 650  # below any native myocardium, so a lower median means gadolinium
HIGH_FIELD_T = 2  # between the scanner's colour tables for 1.5 and 3 T
# Gadgetron's scale, the window's centre and width in ms, and the scanner's colour table.
_DISPLAY = {
    "T1": (1, 1300, 1300, "GadgetronT1_IR_{}.pal"),
    "T1SD": (1, 200, 400, "GadgetronT1_IR_{}.pal"),
    "T2": (10, 60, 120, "GadgetronParametricMap.pal"),
    "T2SD": (100, 4, 8, "GadgetronParametricSDMap.pal"),
    "T1RHO": (10, 60, 120, "GadgetronParametricMap.pal"),
    "T1RHOSD": (100, 4, 8, "GadgetronParametricSDMap.pal"),
}
_AFTER_CONTRAST_MS = 400, 300
_MASK_SERIES, _MOCO_SERIES, _MISFIT_SERIES = 6, 7, 8
_MISFIT_SCALE, _MISFIT_WINDOW = 10, (10, 20)  # in per cent


def _is_contrast(message: Message) -> bool:
    if not isinstance(message, ismrmrd.Image) or message.image_type in (ismrmrd.IMTYPE_PHASE, ismrmrd.IMTYPE_IMAG):
        return False
    return not set(roles_of(message.meta)) & {*DERIVED_ROLES, "Gfactor", "SNR_MAP", "STD_MAP"}


@dataclass
class Mapping(SequenceGadget):
    """Fit maps, with their SD, misfit and mask, to finished images. After `Pgds`, `auto` is what that used."""

    takes = ismrmrd.Image
    motion: Literal["auto", "on", "off"] = setting(
        "auto", "Register the contrasts first; `auto` does so where motion explains much of the misfit."
    )
    mask_level: float = setting(0.05, "Pixels fainter in every contrast than this share of bright tissue stay 0.", 0, 1)
    on_misfit: Literal["refuse", "warn"] = setting(
        "refuse", "`warn` keeps the maps of a slice that [the model does not fit](mapping.md#goodness-of-fit)."
    )
    molli_correction: float = setting(1.0, "Multiplies a Look-Locker T1 and its SD. Gadgetron's is 1.0365.", 0.8, 1.25)
    series: int = setting(11, "The first of nine values of `image_series_index`.", 0, 65528)
    pixel_type: Literal["float32", "uint16"] = setting(
        "float32", "`uint16` gives the 12-bit integers that scanners show."
    )

    def process(self, messages: Iterable[Message]) -> Iterator[Message]:
        waiting: dict[tuple[int, ...], list[ismrmrd.Image]] = defaultdict(list)
        self._counts: dict[str, int] = defaultdict(int)
        self._verdicts: list[tuple[int, Mismatch | None]] = []  # of each slice that holds tissue
        for message in messages:
            if not _is_contrast(message):
                yield message
                continue
            if self.pixel_type == "uint16":
                head = message.getHead()
                head.image_type = ismrmrd.IMTYPE_MAGNITUDE
                meta = ismrmrd.Meta({key: value for key, value in message.meta.items() if key != NOISE_MAP})
                yield ismrmrd.Image(head, meta=meta, data=typed(np.abs(message.data), "uint16"))
            else:
                yield message
            key = message.image_series_index, message.slice, message.repetition, message.phase, message.average
            waiting[key].append(message)
            if len(waiting) > MAX_WAITING or len(waiting[key]) > MAX_WAITING:
                raise ValueError(f"more than {MAX_WAITING} images or slices wait to be mapped")
            # Only `Pgds` says how many contrasts there are. Other images wait for the end of the scan.
            if (earlier := Protocol.from_meta(waiting[key][0].meta)) and len(
                waiting[key]
            ) == earlier.timing.n_contrasts:
                yield from self._map(waiting.pop(key))
        for images in waiting.values():
            yield from self._map(images)
        yield from self._report_mismatches()

    def check_scan(self, messages: Iterable[Message]) -> Iterator[Message]:
        return self.with_properties(motion="off", on_misfit="warn").process(messages)

    def _map(self, images: list[ismrmrd.Image]) -> Iterator[ismrmrd.Image]:
        images.sort(key=lambda image: (image.set, image.contrast))
        pixels, first = _stacked(images), images[0]
        protocol = self._protocol(images, pixels)
        model = protocol.model
        level = float(first.meta.get("KOSTAL_Level", 0)) or float(np.percentile(pixels.max(0), 98))
        motion = self._motion(model, pixels, int(first.meta.get("KOSTAL_Partitions", 1)))
        if motion is not None:
            pixels = warped(pixels[:, 0], motion)[:, None]
            yield from map(self._registered_image, images, pixels)
        mask = pixels.max(0) > self.mask_level * level
        maps, residuals, at_limit = _fitted(model, pixels, mask, level or 1, noise_in(first.meta, mask.shape[1:]))
        if (tissue := judged_pixels(pixels, residuals, mask, level)).any():
            found = mismatch(protocol, pixels, residuals, at_limit, tissue)
            self._verdicts.append((first.slice, found))
            mask &= not self._withholds(found)
        factor = self.molli_correction if model.name.startswith("Look-Locker") else 1
        named: dict[str, Any] = {"KOSTAL_SignalModel": model.name, "KOSTAL_MotionCorrected": int(motion is not None)}
        if "T1" in maps:
            named["KOSTAL_T1Correction"] = f"{factor:g}"
        if factor != 1:
            named["KOSTAL_SignalModel"] += f" x {factor:g}"
        for role, values in maps.items():
            yield self._map_image(first, role, factor * values * mask, named)
        head = _map_head(first)
        meta = display_meta(head, "MASK", self._counts["MASK"] + 1, 1, (0.5, 1)) | {"GADGETRON_SeqDescription": "MASK"}
        yield self._image(head, _MASK_SERIES, "MASK", mask, meta)
        yield self._misfit_image(first, 100 * misfit(pixels, residuals))

    def _withholds(self, found: Mismatch | None) -> bool:
        return found is not None and found.is_gross and self.on_misfit == "refuse"

    def _report_mismatches(self) -> Iterator[Notice]:
        """One slice that fails costs no other its maps."""
        for withheld in True, False:
            failed = {n: found for n, found in self._verdicts if found and self._withholds(found) == withheld}
            if not failed:
                continue
            text = f"the model does not fit slice {listed(sorted(failed))}: {failed[min(failed)].text}"
            if not withheld:
                yield Notice(f"{text}. The MISFIT series shows where, and motion may also be the cause")
            elif all(self._withholds(found) for _, found in self._verdicts):
                raise ValueError(f"{text}. Mapping.on_misfit=warn gives the maps anyway")
            else:
                yield Notice(f"{text}. Those maps are left at 0, unless Mapping.on_misfit=warn")

    def _protocol(self, images: list[ismrmrd.Image], pixels: Array) -> Protocol:
        clock, first_stamp = self.clock(images), images[0].acquisition_time_stamp
        stamps = [1000 * clock.seconds_between(first_stamp, image.acquisition_time_stamp) for image in images]
        measured = {"centres_ms": tuple(stamps)} if len(set(stamps)) == len(stamps) and not clock.is_coarse else {}
        counters = [(image.set, image.contrast) for image in images]
        strengths = np.sqrt(np.square(pixels, dtype=float).sum((1, 2, 3)))
        return self.protocol(Contrasts(images, counters, strengths, [image.meta for image in images]), measured)

    def _motion(self, model: SignalModel, pixels: Array, n_partitions: int) -> Array | None:
        """Through a volume, motion is not confined to the plane."""
        if self.motion == "off" or pixels.shape[1] > 1 or (self.motion == "auto" and n_partitions != 1):
            return None
        return breathing_motion(model, pixels[:, 0], self.motion == "on")

    def _registered_image(self, image: ismrmrd.Image, moved: Array) -> ismrmrd.Image:
        meta = {key: value for key, value in image.meta.items() if not key.startswith(("KOSTAL_Timing", NOISE_MAP))}
        gain = gain_of(meta)
        meta |= {"GADGETRON_DataRole": ["Image", "MOCO"], "GADGETRON_SeqDescription": "MOCO"}
        return self._image(image.getHead(), _MOCO_SERIES, "MOCO", moved * gain, meta)

    def _map_image(self, first: ismrmrd.Image, role: str, values: Array, named: dict[str, Any]) -> ismrmrd.Image:
        scale, centre, width, table = _DISPLAY[role]
        if role == "T1" and values.any() and np.median(values[values > 0]) < POST_CONTRAST_T1_MS:
            centre, width = _AFTER_CONTRAST_MS
        tesla = self.scan.header.number("acquisitionSystemInformation/systemFieldStrength_T", 1.5)
        head = _map_head(first)
        meta = display_meta(head, role, self._counts[role] + 1, scale, (centre * scale, width * scale)) | named
        meta |= {
            "GADGETRON_ColorMap": table.format("1_5T" if tesla < HIGH_FIELD_T else "3T"),
            "GADGETRON_SeqDescription": role,
            "GADGETRON_ImageComment": [role, f"x{scale}", f"{1 / scale:g}ms", named["KOSTAL_SignalModel"]],
            "RescaleSlope": f"{1 / scale:g}",
            "RescaleIntercept": 0,
        }
        offset = 2 * MAP_ROLES.index(role.removesuffix("SD")) + role.endswith("SD")
        return self._image(head, offset, role, values * scale, meta)

    def _misfit_image(self, first: ismrmrd.Image, percent: Array) -> ismrmrd.Image:
        head, (centre, width), scale = _map_head(first), _MISFIT_WINDOW, _MISFIT_SCALE
        meta = display_meta(head, "MISFIT", self._counts["MISFIT"] + 1, scale, (centre * scale, width * scale))
        meta |= {"GADGETRON_SeqDescription": "MISFIT", "RescaleSlope": f"{1 / scale:g}", "RescaleIntercept": 0}
        return self._image(head, _MISFIT_SERIES, "MISFIT", percent * scale, meta)

    def _image(
        self, head: ismrmrd.ImageHeader, offset: int, role: str, pixels: Array, meta: dict[str, Any]
    ) -> ismrmrd.Image:
        self._counts[role] += 1
        head.image_series_index = (self.series + offset) % 65536
        head.image_index = (self._counts[role] - 1) % 65535 + 1
        head.image_type = ismrmrd.IMTYPE_MAGNITUDE
        return ismrmrd.Image(head, meta=ismrmrd.Meta(meta), data=typed(pixels[None], self.pixel_type))


def _fitted(
    model: SignalModel, pixels: Array, mask: Array, level: float, noise: Array | None
) -> tuple[dict[str, Array], Array, Array]:
    """The maps by role, the residuals of `pixels`, and where the fit ended at a limit. All are 0 outside `mask`."""
    maps = {role: np.zeros(mask.shape) for name in model.mapped for role in (name, f"{name}SD")}
    residuals, at_limit, places = np.zeros_like(pixels), np.zeros_like(mask), np.argwhere(mask)
    for start in range(0, len(places), BLOCK):
        z, y, x = places[start : start + BLOCK].T
        result = fit(model, pixels[:, z, y, x].T / level, None if noise is None else noise[y, x] / level)
        for name in model.mapped:
            maps[name][z, y, x], maps[f"{name}SD"][z, y, x] = result.values[name], result.deviations[name]
        residuals[:, z, y, x], at_limit[z, y, x] = pixels[:, z, y, x] - level * result.curves.T, result.at_limit
    return maps, residuals, at_limit


def _stacked(images: list[ismrmrd.Image]) -> Array:
    """(contrasts, z, y, x) of one slice, without the gain for display."""
    if len({(image.set, image.contrast) for image in images}) < len(images):
        raise ValueError("two images of one slice have the same `contrast` and `set`, so their times are unknown")
    if len({image.data.shape for image in images}) > 1:
        raise ValueError("the contrasts of one slice differ in size")
    pixels = np.array([unscaled(image) for image in images])
    if not np.isfinite(pixels).all():
        raise ValueError("an image holds values that are not finite")
    return pixels


def _map_head(first: ismrmrd.Image) -> ismrmrd.ImageHeader:
    head = first.getHead()
    head.contrast = head.set = 0
    return head
