"""Small multi-contrast Cartesian scans from NumPy's FFT. Nothing here comes from the product."""

import ismrmrd
import numpy as np
import scans

SIZE = 48
TE_MS = (10, 25, 45, 70, 100)
LESION = (slice(17, 20), slice(29, 32))  # 3 x 3 pixels, whose density is that of their surroundings


def transform(values, axes=(-2, -1)):
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(values, axes), axes=axes, norm="ortho"), axes)


def tissue(shape=(SIZE, SIZE)):
    """Density and T2, which no flip or turn leaves in place."""
    body, organ = scans.disc(shape, 0, 0, 17), scans.disc(shape, 6, -5, 6) > 0.5
    t2 = np.where(organ, 120.0, 50.0)
    t2[
        tuple(slice(s.start + (n - SIZE) // 2, s.stop + (n - SIZE) // 2) for s, n in zip(LESION, shape, strict=True))
    ] = 80
    return body * np.where(organ, 1, 0.7), t2


def echoes(shape=(SIZE, SIZE), times=TE_MS):
    density, t2 = tissue(shape)
    return density * np.exp(-np.reshape(times, (-1, 1, 1)) / t2)


def kspace_of(images, n_coils=6, snr=150, seed=0):
    """(contrasts, coils, ky, kx) with unit noise."""
    kspace = transform(images[:, None] * scans.coil_maps(images.shape[1:], n_coils, SIZE)) * snr
    return (kspace + scans.noise(kspace.shape, seed)).astype(np.complex64)


def pattern(n_contrasts, n_lines, acceleration=3, centre=6):
    """Regular, shifted from one contrast to the next, with a few central lines in all."""
    lines = np.arange(n_lines)
    return ((lines + np.arange(n_contrasts)[:, None]) % acceleration == 0) | (
        abs(lines - n_lines // 2 + 0.5) < centre / 2
    )


def header(encoded=(SIZE, SIZE, 1), recon=(SIZE, SIZE, 1), fov=None, te=TE_MS, ti=(), limits="", after=""):
    """Matrices are (x, y, z), and `fov` the encoded field of view in the recon matrix's 4 mm pixels."""

    def space(matrix, pixels):
        return "".join(
            f"<{tag}><x>{x}</x><y>{y}</y><z>{z}</z></{tag}>"
            for tag, (x, y, z) in (("matrixSize", matrix), ("fieldOfView_mm", 4 * np.array(pixels)))
        )

    times = "".join(f"<{tag}>{time}</{tag}>" for tag, values in (("TE", te), ("TI", ti)) for time in values)
    return (
        '<?xml version="1.0"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><experimentalConditions>'
        "<H1resonanceFrequency_Hz>63870000</H1resonanceFrequency_Hz></experimentalConditions><encoding>"
        f"<encodedSpace>{space(encoded, fov or encoded)}</encodedSpace><reconSpace>{space(recon, recon)}</reconSpace>"
        f"<encodingLimits>{limits}</encodingLimits><trajectory>cartesian</trajectory></encoding>"
        f"<sequenceParameters>{times}</sequenceParameters>{after}</ismrmrdHeader>"
    )


def limit(name, count, centre=0):
    return f"<{name}><minimum>0</minimum><maximum>{count - 1}</maximum><center>{centre}</center></{name}>"


def readouts(kspace, sampled=None, counter="contrast", flag=None, **counters):
    sampled = pattern(len(kspace), kspace.shape[2]) if sampled is None else sampled
    return [
        scans.readout(
            kspace[contrast, :, line], flag=flag, kspace_encode_step_1=line, **{counter: contrast}, **counters
        )
        for contrast, line in np.argwhere(sampled)
    ]


def ten_lines():
    return readouts(kspace_of(echoes()))[:10]


def of_role(images, role):
    """(images, y, x), without the scale."""
    chosen = [
        image
        for image in images
        if isinstance(image, ismrmrd.Image) and np.ravel(image.meta["GADGETRON_DataRole"])[-1] == role
    ]
    return np.array([image.data[0, 0] / float(image.meta["GADGETRON_ScaleRatio"]) for image in chosen])


def t2_error(t2_map):
    density, t2 = tissue(t2_map.shape)
    return np.median(abs(t2_map / t2 - 1)[density > 0.6])
