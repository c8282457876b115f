"""Small twix files, packed byte by byte, and Pulseq sequences. Nothing here comes from the product or twixtools."""

import struct
from dataclasses import dataclass, field

import numpy as np
import pypulseq as pp

END, SYNC, REFERENCE, REFERENCE_AND_IMAGE, REFLECT, NOISE = 0, 5, 22, 23, 24, 25  # bits of the mask
POSITION = (10.0, -20.0, 30.0)
QUATERNION = (0.5, 0.5, 0.5, 0.5)  # a sagittal slice: phase along +y, read along +z
FOV_M = 0.256


@dataclass
class Block:
    data: np.ndarray | bytes  # (channels, samples), or synchronous data
    bits: tuple = ()
    line: int = 0
    echo: int = 0
    stamp: int = 0
    centre_line: int = 0
    coil_select: int = 0

    def packed(self, is_ve):
        is_bytes = isinstance(self.data, bytes)
        n_channels, n_samples = (0, 0) if is_bytes else self.data.shape
        length = (192 if is_ve else 128) + len(self.data) if is_bytes else 0
        start = struct.pack("<IiIII", length, 77, 1, self.stamp, 123)
        counters = [self.line, 0, 0, 0, self.echo, *[0] * 9]
        middle = struct.pack(
            "<QHH14HHHHHfIHH", sum(1 << bit for bit in self.bits), n_samples, n_channels, *counters,
            0, 0, n_samples // 2, self.coil_select, 0, 0, self.centre_line, 0,
        )  # fmt: skip
        geometry = struct.pack("<7f", *POSITION, *QUATERNION)
        if is_ve:
            head = start + bytes(20) + middle + geometry + struct.pack("<24H", *range(24)) + bytes(16)
        else:
            head = start + middle + struct.pack("<8H", *range(8)) + geometry + bytes(4)
        if is_bytes:
            return head + self.data
        channels = [(bytes(32) if is_ve else head) + row.astype("<c8").tobytes() for row in self.data]
        return (head if is_ve else b"") + b"".join(channels)


def physiology(stamp, ecg, belt):
    """100 ms of two signals, each (samples, 2) of its value and trigger."""
    packet = struct.pack("<4I", 0, stamp, 0, 1000)
    for magic, signal in (0x01010000, ecg), (0x01060000, belt):
        packet += struct.pack("<II", magic, 1000 // len(signal)) + np.asarray(signal, "<u2").tobytes()
    packet += struct.pack("<I", 0x01FF0000)
    return Block(struct.pack("<I52sI", len(packet), b"PMUData", 0) + packet, (SYNC,))


@dataclass
class Measurement:
    blocks: list
    ascconv: dict = field(default_factory=dict)
    meas: dict = field(default_factory=dict)
    coils: tuple = ()

    def packed(self, is_ve):
        ascconv = {
            "sKSpace.lBaseResolution": 64,
            "sKSpace.ucDimension": "0x2",
            "sKSpace.ucTrajectory": "0x2",
            "sRXSPEC.alDwellTime[0]": 2000,
            "alTR[0]": 3350,
            **{f"sSliceArray.asSlice[0].d{name}": 256.0 for name in ("ReadoutFOV", "PhaseFOV")},
            "sSliceArray.asSlice[0].dThickness": 8.0,
        } | self.ascconv
        for number, name in enumerate(reversed(self.coils)):
            element = f"sCoilSelectMeas.aRxCoilSelectData[0].asList[{number}]."
            ascconv |= {
                element + "sCoilElementID.tElement": f'"{name}"',
                element + "lElementSelected": 1,
                element + "lADCChannelConnected": len(self.coils) - number,
            }
        meas = {"ImageColumns": 64, "ImageLines": 64, "SoftwareVersions": f"syngo MR {'E11' if is_ve else 'B17'}"}
        lines = "".join(f"{name} = {value}\n" for name, value in ascconv.items())
        sections = {
            "Config": "",
            "Meas": "".join(f'<ParamString."{name}"> {{ "{v}" }}\n' for name, v in (meas | self.meas).items()),
            "MeasYaps": f"### ASCCONV BEGIN ###\n{lines}\n### ASCCONV END ###\n",
        }
        text = b"".join(
            name.encode() + struct.pack("<xI", len(own)) + own.encode("latin-1") for name, own in sections.items()
        ).ljust(10_232, b"\0")
        blocks = [*self.blocks, Block(bytes(160), (END,))]
        return struct.pack("<II", 8 + len(text), len(sections)) + text + b"".join(b.packed(is_ve) for b in blocks)


def write(path, *measurements, is_ve=True):
    parts = [measurement.packed(is_ve) for measurement in measurements]
    starts = np.cumsum([10_240, *map(len, parts)])
    entries = b"".join(struct.pack("<IIQQ128x", 0, 0, starts[n], len(part)) for n, part in enumerate(parts))
    path.write_bytes((struct.pack("<II", 0, len(parts)) + entries).ljust(10_240, b"\0") * is_ve + b"".join(parts))
    return path


def sequence(path, shots, n_samples=64, side=64, labels=None, partitions=None):
    """Gradient echoes, each at a (line, angle), whose first sample lies at k = -side / 2.

    Returns the file's signature. `labels(number)` gives a shot's, and `partitions` lists their kz.
    """
    system = pp.Opts(max_grad=80, grad_unit="mT/m", max_slew=400, slew_unit="T/m/s")
    seq, pulse = pp.Sequence(system), pp.make_block_pulse(0.2, duration=2e-4, system=system, use="excitation")
    area = side / FOV_M
    read = pp.make_trapezoid("x", flat_area=area, flat_time=64e-5, rise_time=2e-4, system=system)
    adc = pp.make_adc(n_samples, duration=64e-5, delay=2e-4, system=system)
    before = -read.area / 2 - area / n_samples / 2
    for number, (ky, angle_deg) in enumerate(shots):
        x, y = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
        areas = {"x": before * x, "y": before * y + ky / FOV_M, "z": partitions[number] / 0.008 if partitions else 0}
        seq.add_block(pulse, *(pp.make_label(name, "SET", v) for name, v in (labels(number) if labels else {}).items()))
        seq.add_block(
            *(pp.make_trapezoid(axis, area=a or 1e-9, duration=1e-3, system=system) for axis, a in areas.items())
        )
        reads = [pp.scale_grad(read, x), pp.scale_grad(read, y)]
        reads[1].channel = "y"
        seq.add_block(*reads, adc)
    seq.set_definition("FOV", [FOV_M, FOV_M, 0.008])
    return seq.write(str(path))
