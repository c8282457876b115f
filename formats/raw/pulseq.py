"""What a Pulseq sequence says of the readouts that it made: their trajectory or lines, counters, flags and times."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import ismrmrd
import numpy as np
from ismrmrd import xsd

from ...mrd.readouts import MrdMessage
from ...mri.arrays import Array
from .pulseq_events import Adc, adc_events, read_sequence
from .source import Encoding, even_side, log
from .twix_protocol import Protocol

LINE_TOLERANCE = 0.05  # in lines of k-space: far above the rounding of a file's gradients
MAX_PLANAR_KZ = 0.5  # in partitions: a sequence that stays within half a step encodes none
MAX_FOV_M = 5  # older files give the field of view in mm
_COUNTERS = {"SLC": "slice", "ECO": "contrast", "SET": "set", "PHS": "phase", "REP": "repetition", "AVG": "average"}
# One row for each ADC event. `start` and `end` are its first and last sample's k, in cycles per field of view.
_ROW = np.dtype(
    [
        *((name, int) for name in ("n_samples", "centre", "NOISE", "NAV", "REF", "IMA", "ONCE", *_COUNTERS.values())),
        *((name, float) for name in ("dwell_s", "excited_s", "echo_s", "excited_hz", "reach_per_m")),
        *((name, float, 3) for name in ("start", "end", "span")),
        ("is_even", bool),
    ]
)


def _row(adc: Adc, fov_m: Array) -> Array:
    row, points = np.zeros((), _ROW), adc.points * fov_m
    for label, value in adc.labels.items():
        if (name := _COUNTERS.get(label, label)) in (_ROW.names or ()):
            row[name] = value
    for name in "dwell_s", "excited_s", "echo_s", "excited_hz":
        row[name] = getattr(adc, name)
    row["n_samples"], row["centre"] = len(points), _nearest_centre(points)
    row["start"], row["end"], row["span"] = points[0], points[-1], np.ptp(points, axis=0)
    row["reach_per_m"] = np.hypot(*adc.points.T[:2]).max()
    row["is_even"] = np.abs(points - np.linspace(points[0], points[-1], len(points))).max() < LINE_TOLERANCE
    return row


def _nearest_centre(points: Array) -> int:
    """Where k = 0 lies between two samples, the later one, as in a centred transform."""
    radii = np.hypot(points[:, 0], points[:, 1] - (points[0, 1] if np.ptp(points[:, 1]) < LINE_TOLERANCE else 0))
    return int(np.flatnonzero(radii <= radii.min() + LINE_TOLERANCE)[-1])


class PulseqScan:
    """The sequence's x, y and z are the scanner's read, phase and slice directions.

    Lines along x on a grid become a Cartesian scan. Any other 2-D trajectory is stored, in cycles per pixel.
    `repeats` is the counter that tells apart Cartesian lines that the sequence repeats without a label.
    """

    def __init__(self, path: Path, protocol: Protocol, repeats: str | None = None) -> None:
        self._path, sequence = path, read_sequence(path)
        signatures = protocol.pulseq_signature, sequence.signature_value
        if all(signatures) and isinstance(signatures[1], str) and len(set(signatures)) > 1:
            raise ValueError(
                f"the scan did not run {path}; give --seq the file that ends with the signature {signatures[0]}"
            )
        fov = np.array(sequence.get_definition("FOV") if "FOV" in sequence.definitions else protocol.fov_mm, float)
        if fov.shape != (3,) or not (fov[:2] > 0).all():
            raise ValueError(f"{path} must define its FOV as three lengths")
        self._fov_m = fov / 1000 if fov.max() > MAX_FOV_M else fov
        self._trajectories = tempfile.TemporaryFile()  # noqa: SIM115 (until `close`; it keeps them out of memory)
        try:
            self._rows = np.fromiter(map(self._keep, adc_events(sequence)), _ROW)
            self._imaging = (self._rows["NOISE"] == 0) & (self._rows["NAV"] == 0) & self._rows["span"].any(1)
            self._lines = self._cartesian_lines()
            self._label_repeats(repeats)
            self.encoding, self.timing = self._encoding(), self._timing()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._trajectories.close()

    def _keep(self, adc: Adc) -> Array:
        self._trajectories.write(adc.points[:, :2].tobytes())
        return _row(adc, self._fov_m)

    def _cartesian_lines(self) -> Array | None:
        """Each event's (ky, kz), counted from k = 0; None if the scan is not Cartesian."""
        rows = self._rows[self._imaging]
        if not len(rows):
            raise ValueError(f"{self._path} has no readout under a gradient, so it makes no image")
        if len(np.unique(rows["excited_hz"].round())) > len(np.unique(rows["slice"])):
            raise ValueError(f"{self._path} excites several slices but does not count them; it needs SLC labels")
        lines = self._rows["start"][:, 1:].copy()
        if is_planar := np.ptp(rows["start"][:, 2]) + rows["span"][:, 2].max() < MAX_PLANAR_KZ:
            lines[:, 1] = 0
        # Lines may all lie half a step off the grid, which only tilts the image's phase.
        lines -= (lines[self._imaging][0] + 0.25) % 1 - 0.25
        on_grid = np.abs(lines - lines.round())[self._imaging].max() < LINE_TOLERANCE
        if on_grid and rows["is_even"].all() and rows["span"][:, 1:].max() < LINE_TOLERANCE:
            return lines.round().astype(int) * self._imaging[:, None]
        if not is_planar:
            raise ValueError(
                f"{self._path} is 3-D, but its lines are not along x on the grid of its FOV; no pipeline takes it"
            )
        return None

    def _label_repeats(self, counter: str | None) -> None:
        if self._lines is None:
            if counter:
                raise ValueError("--repeats is for Cartesian sequences, and this one is not")
            return
        seen = Counter[tuple[int, ...]]()
        for number in np.flatnonzero(self._imaging):
            row = self._rows[number]
            key = *self._lines[number], row["REF"] and not row["IMA"], *(row[name] for name in _COUNTERS.values())
            if seen[key]:
                if not counter:
                    raise ValueError(
                        f"{self._path} reads a line again with the same labels; "
                        "say what that means with --repeats contrast, average or repetition"
                    )
                row[counter] += seen[key]
            seen[key] += 1

    def _encoding(self) -> Encoding:
        rows, (width, height, depth) = self._rows[self._imaging], 1000 * self._fov_m
        counts = {name: rows[name].max() + 1 for name in _COUNTERS.values()}
        if self._lines is None:
            columns, lines = (even_side(rows["reach_per_m"].max() * side) for side in self._fov_m[:2])
            opposed = (rows["start"] * rows["end"])[:, :2].sum(1) < 0
            kind = "radial" if opposed.all() else "other"
            return Encoding(kind, (columns, lines, 1), (width, height, depth), counts=counts)
        first = rows[np.argmin(rows["REF"] - rows["IMA"])]  # of the image, rather than of a separate calibration
        oversampling = (first["n_samples"] - 1) / first["span"][0]
        columns = even_side(np.maximum(abs(rows["start"][:, 0]), abs(rows["end"][:, 0])).max())
        lines, partitions = 2 * np.maximum(-self._lines.min(0), self._lines.max(0) + 1)
        partitions = partitions if self._lines[:, 1].any() else 1
        steps = {"kspace_encoding_step_1": lines, "kspace_encoding_step_2": partitions}
        return Encoding(
            "cartesian",
            (columns, lines, partitions),
            (width, height, depth),
            ((columns * oversampling, lines, partitions), (round(width * oversampling, 1), height, depth)),
            counts | steps,
            {name: count // 2 for name, count in steps.items()},
        )

    def _timing(self) -> xsd.sequenceParametersType:
        rows = self._rows[self._imaging]
        first_slice = rows[rows["slice"] == rows["slice"][0]]
        gaps_s = np.diff(np.unique(first_slice["excited_s"]))
        # In a train of echoes, the one nearest k = 0 gives the contrast.
        first_slice = first_slice[
            np.linalg.norm(first_slice["start"] + first_slice["end"], axis=1).argsort(kind="stable")
        ]
        echoes_s = first_slice["echo_s"][np.unique(first_slice["contrast"], return_index=True)[1]]
        return xsd.sequenceParametersType(
            TR=[round(1000 * float(np.median(gaps_s)), 4)] if len(gaps_s) else [],
            TE=[round(1000 * float(echo_s), 4) for echo_s in echoes_s],
        )

    def described(self, messages: Iterator[tuple[MrdMessage, float]]) -> Iterator[tuple[MrdMessage, float]]:
        """The scanner may run the sequence several times over."""
        count = 0
        for message, share in messages:
            if isinstance(message, ismrmrd.Acquisition):
                run, number = divmod(count, len(self._rows))
                if run and self._rows["ONCE"].any():
                    raise ValueError(
                        f"the scan repeats {self._path}, some of whose readouts are ONCE; that is not read"
                    )
                if number == 0:
                    self._trajectories.seek(0)
                message, count = self._described(message, number, run), count + 1
            yield message, share
        if count % len(self._rows):
            log.warning(
                "the scan ends after %d of the sequence's %d readouts", count % len(self._rows), len(self._rows)
            )

    def _described(self, readout: ismrmrd.Acquisition, number: int, run: int) -> ismrmrd.Acquisition:
        row, head = self._rows[number], readout._head
        if head.number_of_samples != row["n_samples"]:
            raise ValueError(
                f"readout {number} has {head.number_of_samples} samples, but {row['n_samples']} in {self._path}; "
                "give --seq the file that the scan ran"
            )
        points = np.frombuffer(self._trajectories.read(8 * head.number_of_samples), np.float32).reshape(-1, 2)
        head.sample_time_us, head.center_sample = 1e6 * row["dwell_s"], row["centre"]
        # Later runs keep the scanner's own count of repetitions and averages.
        for name in set(_COUNTERS.values()) - ({"repetition", "average"} if run else set()):
            setattr(head.idx, name, row[name])
        for flag in ismrmrd.ACQ_IS_REVERSE, ismrmrd.ACQ_LAST_IN_SLICE:
            head.clear_flag(flag)
        if not self._imaging[number]:
            head.set_flag(ismrmrd.ACQ_IS_NOISE_MEASUREMENT if row["NOISE"] else ismrmrd.ACQ_IS_NAVIGATION_DATA)
            return readout
        if row["REF"]:
            head.set_flag(
                ismrmrd.ACQ_IS_PARALLEL_CALIBRATION_AND_IMAGING if row["IMA"] else ismrmrd.ACQ_IS_PARALLEL_CALIBRATION
            )
        if self._lines is None:
            head.trajectory_dimensions, head.idx.kspace_encode_step_2 = 2, 0
            pixel_m = self._fov_m[:2] / self.encoding.matrix[:2]
            return ismrmrd.Acquisition(head, readout.data, (points * pixel_m).astype(np.float32))
        centres = np.array(self.encoding.matrix[1:], int) // 2
        head.idx.kspace_encode_step_1, head.idx.kspace_encode_step_2 = (self._lines[number] + centres).tolist()
        head.idx.user[5:7] = centres.tolist()
        if row["end"][0] < row["start"][0]:  # turned here, since converters disagree on a reversed readout's centre
            head.center_sample = _nearest_centre(points[::-1] * self._fov_m[:2])
            return ismrmrd.Acquisition(head, readout.data[:, ::-1].copy())
        return readout
