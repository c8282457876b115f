"""Putting pipelines into a Gadgetron installation, and a user's own models and pipelines into their library."""

import contextlib
import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from ..formats.outputs import new_output
from ..gadgets.cartesian.sequence import KINDS, SEQUENCES, read_sequence
from ..gadgets.chain.pipeline import PIPELINES, Pipeline, refuse_paths
from ..models.library import MODELS
from ..mrd.header import parse_xml
from .logs import log
from .site_settings import FILE_NAME, Installed, SiteSettings, installed_node, stated

CONFIG_FOLDER = Path("share/gadgetron/config")
STOCK_LALM = PIPELINES.shipped / "cuda" / "compare_stock_lalm.xml"
_TRIAL = "import gadgetron, kostal.streams.server as server; server.warm_up(server.Service())"


def register(source: Path, name: str | None = None, force: bool = False) -> Path:
    """Check a model (.onnx), a pipeline (.xml) or a sequence (.txt), and copy it to where its name finds it."""
    if source.suffix == MODELS.suffix:
        from ..models.runtime import load_model

        registry = MODELS
        load_model(str(source))
    elif source.suffix.lower() == PIPELINES.suffix:
        registry = PIPELINES
        Pipeline.parse(source.read_bytes()).gadgets()
    elif source.suffix.lower() == SEQUENCES.suffix:
        registry = SEQUENCES
        read_sequence(source)
        if (name or source.stem).lower() in KINDS:
            raise ValueError(f"{name or source.stem!r} is a built-in sequence; choose another name with --name")
    else:
        raise ValueError(f"{source} is neither a model (.onnx) nor a pipeline (.xml) nor a sequence (.txt)")
    target = registry.place_for(name or source.stem)
    target.parent.mkdir(parents=True, exist_ok=True)
    with new_output(target, force, [source]) as scratch:
        shutil.copyfile(source, scratch)
    return target


def gadgetron_home(told: Path | None) -> Path:
    """As told, else GADGETRON_HOME, else the prefix of the `gadgetron` on PATH."""
    program = shutil.which("gadgetron")
    home = told or os.environ.get("GADGETRON_HOME") or (program and Path(program).resolve().parent.parent)
    if not home:
        raise ValueError("found no Gadgetron on PATH or in GADGETRON_HOME; give --gadgetron-home")
    if not (Path(home) / CONFIG_FOLDER).is_dir():
        raise ValueError(f"{home} is not a Gadgetron home: it has no {CONFIG_FOLDER}")
    return Path(home)


def check_python(python: str | None) -> str:
    """The Python that a server with this PATH would start, once it has compiled the kernels that a node needs."""
    program = shutil.which(python) if python else shutil.which("python") or shutil.which("python3")
    if program is None:
        raise ValueError(f"found no {python or 'python'} for Gadgetron to start; give --python, or use --connect")
    result = subprocess.run(
        [program, "-c", _TRIAL], capture_output=True, text=True, cwd=Path(program).parent, check=False
    )
    if result.returncode:
        raise ValueError(
            f"{program} cannot run the gadgets ({result.stderr.strip().rpartition(chr(10))[2]}); "
            "put the environment with kostal-gadgets first on the server's PATH, or use --connect"
        )
    return program


def gadgetron_xml(name: str, connect: tuple[str, int] | None, overrides: Mapping[str, str]) -> bytes:
    """An installed pipeline, or the fan-out to the stock LALM, with an <execute> node or a <connect> node."""
    root = parse_xml((STOCK_LALM if name == STOCK_LALM.stem else PIPELINES.find(name)).read_bytes(), "the pipeline")
    inner = root.find(".//external/configuration") if name == STOCK_LALM.stem else None
    pipeline = Pipeline.parse(ElementTree.tostring(root if inner is None else inner))
    pipeline.set_where_present(overrides).gadgets()
    for stage in pipeline.stages:
        refuse_paths(stage, stage.properties)
    if root.find("stream") is None:  # only the inner configuration was registered
        root = parse_xml(PIPELINES.find("noise").read_bytes(), "the pipeline")
    (node,) = root.iterfind(".//external")
    node[:] = [child for child in node if child.tag in ("readers", "writers")]
    if connect:
        ElementTree.SubElement(node, "connect", address=connect[0], port=str(connect[1]))
    else:
        ElementTree.SubElement(node, "execute", type="python", name=f"{__package__}.node", target="run")
    node.append(pipeline.to_element())
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n"


def install_pipelines(folder: Path, settings: SiteSettings, force: bool, stock_lalm: bool = False) -> list[Path]:
    """Write every pipeline into the server's configuration folder; none, if one would replace a different file."""
    names = [*PIPELINES.entries(), *[STOCK_LALM.stem] * (stock_lalm or (folder / STOCK_LALM.name).exists())]
    contents = {folder / f"{name}.xml": gadgetron_xml(name, settings.connect, settings.overrides) for name in names}
    changed = {path: content for path, content in contents.items() if not path.exists() or path.read_bytes() != content}
    earlier = {path: installed_node(path) for path in changed}
    with contextlib.ExitStack() as outputs:
        outputs.enter_context(new_output(folder / FILE_NAME, force=True)).write_bytes(settings.to_json())
        for path, content in changed.items():
            outputs.enter_context(new_output(path, force)).write_bytes(content)
    _tell_what_went(earlier, settings)
    return list(contents)


def _tell_what_went(earlier: Mapping[Path, Installed | None], settings: SiteSettings) -> None:
    """Such as a value that was edited by hand."""
    files: dict[str, list[str]] = defaultdict(list)
    for path, before in earlier.items():
        if before and (now := installed_node(path)):
            for key, value in sorted(stated(before.pipeline) - stated(now.pipeline)):
                if key not in settings.overrides:
                    files[f"{key}={value}"].append(path.name)
    for setting, names in files.items():
        log.warning("%s is no longer set in %s", setting, ", ".join(names))
