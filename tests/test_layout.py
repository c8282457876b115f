"""A new folder cannot be left out of the installation, or out of the order of imports."""

from configparser import ConfigParser
from pathlib import Path

from importlinter.api import read_configuration

ROOT = Path(__file__).parents[1]
PACKAGES = {f"kostal.{marker.parent.name}" for marker in ROOT.glob("*/__init__.py")}


def test_every_folder_is_installed():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    assert {line.split()[0] for line in setup["options"]["package_dir"].strip().splitlines()} == PACKAGES


def test_every_folder_has_a_layer():
    linter = read_configuration(str(ROOT / "pyproject.toml"))
    layers = linter["contracts_options"][0]["layers"]
    assert {name for layer in layers for name in layer.split(" | ")} == PACKAGES
    assert set(linter["session_options"]["root_packages"]) == PACKAGES
