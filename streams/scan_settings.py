"""What decides a served scan's images besides its data. It is saved with the raw data, for their replay."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..gadgets.chain.pipeline import DEFAULT, Pipeline
from ..mrd.files import RawFile
from .logs import log
from .scanner_parameters import apply_parameters

ATTACHMENT = "kostal_settings"
_FOR_SCANNERS = {"ImageFinish.pixel_type": "uint16", "Mapping.pixel_type": "uint16"}


@dataclass
class ScanSettings:
    overrides: dict[str, str]  # the server's --set
    parameters: dict[str, str] | None = None  # a scanner's JSON, if it sent any
    pipeline: Pipeline | None = None  # as it ran; None if the peer's choice was refused

    def apply(self, pipeline: Pipeline) -> list[str]:
        """Set the pipeline's properties, and return the parameters that match none."""
        pipeline.set_where_present(self.overrides)
        if self.parameters is None:
            return []
        return apply_parameters(pipeline.set_where_present(_FOR_SCANNERS), self.parameters)

    def to_fields(self) -> dict[str, str]:
        fields = {"overrides": json.dumps(self.overrides), "parameters": json.dumps(self.parameters)}
        if self.pipeline:
            fields |= {
                "name": self.pipeline.name,
                "pipeline": ElementTree.tostring(self.pipeline.to_element()).decode(),
            }
        return fields


def _saved_fields(source: Path, group: str | None) -> dict[str, Any] | None:
    try:
        raw = RawFile(source, group)
    except (ValueError, OSError):  # it holds images, or its replay will say what is wrong with it
        return None
    with raw:
        return raw.attachment(ATTACHMENT, ("overrides", "parameters"))


def pipeline_for(source: Path, group: str | None, chosen: Pipeline | None, overrides: Mapping[str, str]) -> Pipeline:
    """The `chosen` pipeline, or else the one that the file was saved with, or the default; `overrides` come last."""
    saved = _saved_fields(source, group)
    if saved and "pipeline" in saved and chosen is None:
        try:
            pipeline = Pipeline.parse(saved["pipeline"].encode())
        except ValueError as error:
            raise ValueError(f"the pipeline saved with {source} cannot run ({error}); choose one with -c") from None
        pipeline.name = saved.get("name", pipeline.name)
        return pipeline.set(overrides)
    pipeline = chosen.copy() if chosen else Pipeline.load(DEFAULT)
    if saved:
        plain = pipeline.copy()
        ScanSettings(json.loads(saved["overrides"]), json.loads(saved["parameters"])).apply(pipeline)
        if changes := [
            f"{stage.name}.{name}={value}"
            for stage, before in zip(pipeline.stages, plain.stages, strict=True)
            for name, value in stage.properties.items()
            if before.properties.get(name) != value and f"{stage.name}.{name}" not in overrides
        ]:
            log.warning("using the settings that were saved with the scan: %s", ", ".join(changes))
    return pipeline.set(overrides)
