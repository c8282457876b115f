"""What a site has told `kostal install`. It is kept beside Gadgetron's pipelines, and stays until it is changed."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ..gadgets.chain.pipeline import PIPELINES, Pipeline
from ..mrd.header import parse_xml

FILE_NAME = "kostal_settings.json"
FORMAT = 1


@dataclass
class SiteSettings:
    overrides: dict[str, str] = field(default_factory=dict)
    connect: tuple[str, int] | None = None  # or else <execute> nodes

    @classmethod
    def read(cls, folder: Path) -> "SiteSettings":
        """From their file. Where there is none, as after release 0.3.0, from the pipelines that are installed."""
        path = folder / FILE_NAME
        if not path.exists():
            return _recovered(folder)
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] != FORMAT:
                raise ValueError(f"it has format {fields['format']}, and this version reads {FORMAT}")
            connect = fields["connect"]
            overrides = {key: str(value) for key, value in fields["overrides"].items()}
            return cls(overrides, connect and (str(connect[0]), int(connect[1])))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} cannot be read ({error}); delete it to keep what the pipelines say") from None

    def to_json(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2).encode() + b"\n"


class Installed(NamedTuple):
    node: ElementTree.Element  # <external>
    pipeline: Pipeline


def installed_node(path: Path) -> Installed | None:
    """Of a file in Gadgetron's folder, if it is there and is ours."""
    try:
        node = parse_xml(path.read_bytes(), "the pipeline").find(".//external")
        if node is None or (inner := node.find("configuration")) is None:
            return None
        return Installed(node, Pipeline.parse(ElementTree.tostring(inner)))
    except (FileNotFoundError, ValueError):
        return None


def stated(pipeline: Pipeline) -> set[tuple[str, str]]:
    """Its properties as ("Gadget.property", value)."""
    return {(f"{stage.name}.{name}", value) for stage in pipeline.stages for name, value in stage.properties.items()}


def _recovered(folder: Path) -> SiteSettings:
    """A --set shows as a value that the source lacks, and that every gadget of that name has."""
    settings, changed = SiteSettings(), set[tuple[str, str]]()
    properties: dict[str, list[dict[str, str]]] = defaultdict(list)  # of all gadgets of each name
    for name, source in PIPELINES.entries().items():
        if found := installed_node(folder / f"{name}.xml"):
            node, pipeline = found
            changed |= stated(pipeline) - stated(Pipeline.load(source))
            for stage in pipeline.stages:
                properties[stage.name].append(stage.properties)
            if (connect := node.find("connect")) is not None:
                settings.connect = connect.get("address", "127.0.0.1"), int(connect.get("port", ""))
    for key, value in sorted(changed):
        gadget, _, name = key.rpartition(".")
        if all(of_stage.get(name) == value for of_stage in properties[gadget]):
            settings.overrides[key] = value
    return settings
