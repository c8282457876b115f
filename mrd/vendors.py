"""What each maker's scanners and converters do that the MRD header does not say."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Vendor:
    opposite_sign: bool = False  # its samples are sums of image * exp(+2 pi i k r), so they must be conjugated
    tick_s: float | None = None  # of its time stamps
    always_oversamples: bool = False  # twofold along the readout, whatever a radial header says
    encodes_interpolated: bool = False  # the encoded matrix is the image's, which may be finer than the data


# By a word of `systemVendor`. ge_to_ismrmrd stamps each readout with the second in which it was converted.
_VENDORS = {
    "siemens": Vendor(opposite_sign=True, tick_s=2.5e-3, always_oversamples=True),
    "philips": Vendor(encodes_interpolated=True),
    "ge": Vendor(tick_s=1.0),
    "osi2": Vendor(tick_s=1e-3),
    "komamri": Vendor(tick_s=1e-6),
}


def vendor_named(name: str) -> Vendor:
    words = re.findall("[a-z0-9]+", name.lower().replace("²", "2"))
    return next((_VENDORS[word] for word in words if word in _VENDORS), Vendor())
