"""A pipeline as Gadgetron XML spells it: a list of gadgets with their properties, and the node's own."""

import contextlib
import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_type_hints
from xml.etree import ElementTree

from ... import pipelines
from ...models.library import PLAIN_NAME, Registry
from ...mrd.header import parse_xml
from ..gadget import Gadget
from ..properties import parse_properties, setting, takes_text, unknown
from .registry import find_gadget

FORMAT = "1"
DEFAULT = "kostal_live"
MAX_GADGETS = 64
PIPELINES = Registry("pipeline", ".xml", Path(pipelines.__file__).parent)


@dataclass
class Chain:
    """Properties of the whole node."""

    format: Literal["1"] = setting(FORMAT, "The version of this XML layout.")
    pace: Literal["auto", "live", "replay"] = setting(
        "auto", "`live` folds frames to stay current; `replay` gives every frame; `auto` goes by the time stamps."
    )


@dataclass
class Stage:
    name: str
    classname: str
    kind: type
    properties: dict[str, str] = field(default_factory=dict)


@dataclass
class Pipeline:
    stages: list[Stage]  # the first is the Chain's own
    name: str = field(default="unnamed", compare=False)  # its file's; XML from a peer has none

    @classmethod
    def load(cls, name: str | Path) -> "Pipeline":
        """By name, with or without .xml, or by path. A file of that name comes first."""
        path = pipeline_path(name)
        return cls(cls.parse(path.read_bytes()).stages, path.stem)

    @classmethod
    def from_peer(cls, name_or_xml: str | bytes) -> "Pipeline":
        """By the name of an installed pipeline, or from XML whose text properties must be plain names."""
        if isinstance(name_or_xml, str):
            return cls.load(PIPELINES.find(name_or_xml.removesuffix(".xml")))
        pipeline = cls.parse(name_or_xml)
        for stage in pipeline.stages:
            refuse_paths(stage, stage.properties)
        return pipeline

    @classmethod
    def parse(cls, xml: bytes, included: bool = False) -> "Pipeline":
        """From a whole Gadgetron configuration, or from the inner one that the server hands to a node."""
        root = parse_xml(xml, "the pipeline")
        if root.tag != "configuration":
            raise ValueError(f"the pipeline starts with <{root.tag[:40]}>, not with Gadgetron 4's <configuration>")
        if (stream := root.find("stream")) is not None:
            inner = stream.find("external/configuration")
            if len(stream) != 1 or inner is None:
                raise ValueError(
                    "the pipeline's <stream> must hold one <external> node with a <configuration>; "
                    "stock gadgets and further nodes need the Gadgetron server"
                )
            root = inner
        stages = [Stage("Chain", "Chain", Chain, _properties(root, {"gadget", "include"}))]
        for element in [child for child in root if child.tag != "property"][: MAX_GADGETS + 1]:
            if element.tag == "include":
                if included:
                    raise ValueError("an included pipeline cannot include another")
                path = PIPELINES.find((element.text or "").strip().removesuffix(".xml"))
                stages += cls.parse(path.read_bytes(), included=True).stages[1:]
                continue
            name, classname = (element.findtext(tag, "").strip() for tag in ("name", "classname"))
            stages.append(
                Stage(
                    name or classname,
                    classname or name,
                    find_gadget(classname or name),
                    _properties(element, {"name", "classname", "dll"}),
                )
            )
        if not 0 < len(stages) - 1 <= MAX_GADGETS:
            raise ValueError(f"the pipeline's <configuration> must list from 1 to {MAX_GADGETS} <gadget> elements")
        return cls(stages)

    def copy(self) -> "Pipeline":
        return copy.deepcopy(self)

    def set(self, overrides: Mapping[str, object]) -> "Pipeline":
        """Change properties, each given as "Gadget.property"."""
        for key, value in overrides.items():
            name, _, property_name = key.partition(".")
            matches = self._named(name)
            if not matches:
                raise unknown("gadget in this pipeline", name, [stage.name for stage in self.stages])
            for stage in matches:
                stage.properties[property_name] = str(value)
        return self

    def set_where_present(self, overrides: Mapping[str, object]) -> "Pipeline":
        """As `set`, for overrides that serve many pipelines: those for gadgets that this one lacks are skipped."""
        return self.set({key: value for key, value in overrides.items() if self._named(key.partition(".")[0])})

    def _named(self, name: str) -> list[Stage]:
        return [s for s in self.stages if s.name == name] or [s for s in self.stages if s.classname == name]

    @property
    def kinds(self) -> list[type[Gadget]]:
        """The gadgets' classes, which tell what they declare without loading a model."""
        return [stage.kind for stage in self.stages[1:]]

    @property
    def is_cartesian(self) -> bool:
        return any(kind.cartesian for kind in self.kinds)

    @property
    def needs_whole_scan(self) -> bool:
        return any(kind.whole_scan for kind in self.kinds)

    def settings(self) -> Chain:
        return Chain(**parse_properties(Chain, self.stages[0].properties))

    def gadgets(self) -> list[Gadget]:
        """The gadgets, with every property checked and every model loaded."""
        self.settings()
        return [stage.kind(**parse_properties(stage.kind, stage.properties)) for stage in self.stages[1:]]

    def to_element(self) -> ElementTree.Element:
        """The inner <configuration>."""
        root = ElementTree.Element("configuration")
        for stage in self.stages:
            parent = root if stage.kind is Chain else ElementTree.SubElement(root, "gadget")
            if stage.kind is not Chain:
                if stage.name != stage.classname:
                    ElementTree.SubElement(parent, "name").text = stage.name
                ElementTree.SubElement(parent, "classname").text = stage.classname
            for name, value in stage.properties.items():
                ElementTree.SubElement(parent, "property", name=name, value=value)
        return root


def pipeline_path(name: str | Path) -> Path:
    path = Path(name)
    if path.is_file() and (path.suffix or len(path.parts) > 1):
        return path
    if path.name != str(name):
        raise FileNotFoundError(f"pipeline file {name} does not exist")
    return PIPELINES.find(path.name.removesuffix(".xml"))


def check_overrides(overrides: Mapping[str, object], also: str = DEFAULT) -> None:
    """Refuse a faulty override, and one for a gadget in no installed pipeline, which would always be skipped."""
    kinds: dict[str, type] = {}
    for path in [pipeline_path(also), *PIPELINES.entries().values()] if overrides else []:
        with contextlib.suppress(ValueError):  # a broken pipeline is reported where it is used
            kinds = {name: s.kind for s in Pipeline.load(path).stages for name in (s.name, s.classname)} | kinds
    for key, value in overrides.items():
        name, _, property_name = key.partition(".")
        if name not in kinds:
            raise unknown("gadget", name, kinds)
        parse_properties(kinds[name], {property_name: str(value)})


def refuse_paths(stage: Stage, properties: Mapping[str, str]) -> None:
    """A peer chooses among installed things; free text from it could name a file, whoever wrote the gadget."""
    hints = get_type_hints(stage.kind)
    for name, value in properties.items():
        hint = hints.get(name) or hints.get(f"{name}_")
        if hint and takes_text(hint) and not PLAIN_NAME.fullmatch(value.strip()):
            raise ValueError(
                f"{stage.name}.{name} must be a plain name when it comes over the network; see `kostal install`"
            )


def _properties(parent: ElementTree.Element, other_tags: set[str]) -> dict[str, str]:
    """Both of Gadgetron's spellings: attributes, and <name> and <value> elements."""
    properties: dict[str, str] = {}
    for element in parent:
        if element.tag == "property":
            name, value = (element.get(key, element.findtext(key)) for key in ("name", "value"))
            if name is None or value is None:
                raise ValueError("a <property> of the pipeline lacks its name or its value")
            if properties.setdefault(name.strip(), value) != value:
                raise ValueError(f"the pipeline gives property {name[:100]} twice, with different values")
        elif element.tag not in other_tags:
            raise unknown("pipeline element", element.tag, {"property", *other_tags})
    return properties
