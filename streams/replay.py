"""A raw file, or finished images, through a pipeline, into an image file."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import ismrmrd
from threadpoolctl import threadpool_limits

from ..formats.image_files import writer_for
from ..formats.outputs import new_output
from ..gadgets.cartesian.sequence import SequenceGadget
from ..gadgets.chain.joining import run_chain
from ..gadgets.chain.pipeline import Pipeline
from ..gadgets.chain.provenance import provenance_of
from ..gadgets.gadget import Gadget, Scan
from ..gadgets.messages import Message, Notice
from ..mrd.files import RawFile, image_groups, open_hdf5, read_images, scan_groups
from ..mrd.header import Header
from ..mrd.image_attributes import DERIVED_ROLES, record_provenance, role_of
from ..mrd.noise_store import NoiseStore, same_measurement
from .budget import Admission, Budget, read_early

log = logging.getLogger("kostal")


def noise_for(raw: RawFile, noise_path: Path | None) -> NoiseStore:
    """The noise of a separate file, or of the scan's dependency where that is another group of its own file."""
    if noise_path is not None:
        with RawFile(noise_path) as file:
            if (noise := file.noise()) is None:
                raise ValueError(f"{noise_path} holds no noise readouts")
        return NoiseStore(noise)
    store = NoiseStore()
    if attached := raw.attached_noise():
        store.keep(raw.header.noise_dependency, attached)
    for group in raw.groups if raw.header.noise_dependency else ():
        with RawFile(raw.path, group) as other:
            if same_measurement(other.header.measurement_id, raw.header.noise_dependency) and (noise := other.noise()):
                store.keep(other.header.measurement_id, noise)
    return store


def _header_of_images(path: Path, group: str | None) -> Header:
    """The one beside the images, or an empty one."""
    with open_hdf5(path) as file:
        parents = {series.parent.name[1:] for series in image_groups(file)}
        beside = [name for name in scan_groups(file) if name in parents and group in (None, name)]
    if not beside:
        return Header.parse("<ismrmrdHeader/>")
    with RawFile(path, beside[0]) as raw:
        return raw.header


def _dicom_contrasts(folder: Path, gadgets: list[Gadget], series: str | None) -> tuple[Header, Iterator[ismrmrd.Image]]:
    from ..formats.dicom_series import read_contrasts

    first = gadgets[0]
    if first.takes is not ismrmrd.Image or not isinstance(first, SequenceGadget):
        raise ValueError(f"{folder} is a folder; to map the DICOM images in it, add -c fit_molli, fit_t1 or fit_t2")
    return read_contrasts(folder, (first.sequence or "").lower(), len(first.times_ms or ()), series)


def replay(
    source: Path,
    pipeline: Pipeline,
    output: Path,
    group: str | None = None,
    noise_path: Path | None = None,
    force: bool = False,
    progress: Callable[[Iterable[Message], int], Iterable[Message]] = lambda messages, _total: messages,
    spread: Callable[..., Iterator[Any]] = map,
) -> tuple[int, set[str]]:
    """Write every frame's image. Return their number, and the providers that ran the networks."""
    count, gadgets, provenance = 0, pipeline.gadgets(), provenance_of(pipeline)

    def images(messages: Iterable[Message]) -> Iterator[ismrmrd.Image]:
        nonlocal count
        for message in messages:
            if isinstance(message, Notice):
                log.warning(message.text)
            elif isinstance(message, ismrmrd.Image):
                count += 1
                record_provenance(message, provenance)
                yield message
            elif isinstance(message, ismrmrd.Acquisition):
                raise ValueError("this pipeline gives readouts, not images; it belongs ahead of another Gadgetron node")
        if not count:
            raise ValueError(
                f"{source} holds no imaging readouts; any others are flagged as noise, calibration, dummies or the like"
            )

    with contextlib.ExitStack() as stack:
        messages: Iterable[Message]
        if source.is_dir():
            header, messages = _dicom_contrasts(source, gadgets, group)
            scan, total = Scan(header), 0
        elif gadgets[0].takes is ismrmrd.Image:
            scan, total = Scan(_header_of_images(source, group)), 0
            # Maps that the file already holds would share their series with the new ones.
            messages = (i for i in read_images(source, group) if role_of(i) not in DERIVED_ROLES)
        else:
            raw = stack.enter_context(RawFile(source, group))
            scan, messages, total = (
                Scan(raw.header, noise_for(raw, noise_path), spread=spread),
                raw.messages(),
                raw.n_readouts,
            )
        write = writer_for(output, total)
        scratch = stack.enter_context(new_output(output, force, [source, noise_path or source]))
        stack.enter_context(threadpool_limits(1, "blas"))
        admission = stack.enter_context(Admission(Budget()))
        messages = admission.admitted(read_early(admission.costed(messages)), gadgets, scan.header)
        write(images(run_chain(gadgets, scan, progress(messages, total))), scratch, scan.header)
    return count, {gadget.provider for gadget in gadgets if hasattr(gadget, "provider")}
