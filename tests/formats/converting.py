"""Running `kostal convert`, and reading what it wrote with the `ismrmrd` package."""

from typing import NamedTuple

import ismrmrd
import numpy as np
import peers

from kostal.cli.main import main


class Converted(NamedTuple):
    xml: bytes
    readouts: list
    waveforms: list

    @property
    def header(self):
        return ismrmrd.xsd.CreateFromDocument(self.xml)

    @property
    def kspace(self):
        return np.stack([readout.data for readout in self.readouts], 1)

    def gridded(self):
        count = sum(not readout.is_flag_set(ismrmrd.ACQ_IS_NOISE_MEASUREMENT) for readout in self.readouts)
        return peers.movie(self.readouts, "gridding", self.xml, Trajectory__spokes_per_frame=count)[-1]


def convert(source, *options):
    output = source.with_name("converted.h5")
    assert main(["convert", str(source), "-o", str(output), "--force", *map(str, options)]) == 0
    with ismrmrd.File(str(output), "r") as file, ismrmrd.Dataset(str(output), mode="r") as dataset:
        scan = file["dataset"]
        return Converted(dataset.read_xml_header(), scan.acquisitions[:], scan.waveforms[:] if scan.waveforms else [])


def refusal(caplog, source, *options):
    """The error, which must leave no file behind."""
    before = set(source.parent.iterdir())
    assert main(["convert", str(source), "-o", str(source.with_name("refused.h5")), *map(str, options)]) == 1
    assert set(source.parent.iterdir()) == before
    return caplog.messages[-1]
