"""Telling a surface-coil correction scan from imaging lines that carry its flag.

siemens_to_ismrmrd sets that flag on lines that ask for a raw data correction, which are ordinary imaging lines.
"""

from collections.abc import Iterable, Iterator

import ismrmrd

from .header import Header
from .readouts import MrdMessage, is_imaging

_FLAG = ismrmrd.ACQ_IS_SURFACECOILCORRECTIONSCAN_DATA
MAX_HELD = 8192  # readouts: more than a correction scan has
MAX_HELD_LIVE = 32  # spokes that look like the header's own; the first image waits for them


def without_prescans(header: Header, messages: Iterable[MrdMessage]) -> Iterator[MrdMessage]:
    """Flagged readouts at the start are held back, until a plain one or their number shows what they are."""
    held: list[ismrmrd.Acquisition] = []
    image_shape = None
    for message in messages:
        if not is_imaging(message):
            yield message
        elif not message.is_flag_set(_FLAG):
            if held and _same_scan(held, message):
                yield from held
            held, image_shape = [], message.data.shape
            yield message
        elif image_shape is None:
            held.append(message)
            if len(held) >= (MAX_HELD_LIVE if _is_stated_spoke(header, message) else MAX_HELD):
                yield from held
                held, image_shape = [], message.data.shape
        elif message.data.shape == image_shape:
            yield message
    yield from held


def _same_scan(held: list[ismrmrd.Acquisition], plain: ismrmrd.Acquisition) -> bool:
    """A scan of its own has other readouts, or counts the same lines again."""
    return all(each.data.shape == plain.data.shape and bytes(each.idx) != bytes(plain.idx) for each in held)


def _is_stated_spoke(header: Header, readout: ismrmrd.Acquisition) -> bool:
    n_channels = header.number("acquisitionSystemInformation/receiverChannels", readout.active_channels)
    return (
        header.trajectory != "cartesian"
        and readout.active_channels == n_channels
        and readout.number_of_samples >= header.shape[1]
    )
