"""The disk cache follows a kernel's sources, and an installation that cannot be written still runs."""

import importlib
import os
import pwd
import sys
import tempfile
from pathlib import Path

import pytest

from kostal.models.library import MODELS

SOURCES = {
    "k_constants": "SCALE = 2\nUNUSED = 1\n",
    "k_inner": "from k_constants import SCALE\n@routine\ndef scaled(x):\n    return SCALE * x\n",
    "k_middle": "import k_inner\n@routine\ndef shifted(x):\n    return k_inner.scaled(x) + 1\n",
    "k_outer": "from k_middle import shifted\n@kernel\ndef run(x):\n    return shifted(x)\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The kernel's result as a new process would import it after an edit, and whether it came from the cache."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    for name, text in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(f"from kostal.mri.compute.compiled import kernel, routine\n{text}")

    def after(name=None, old="", new=""):
        if name:
            (tmp_path / f"{name}.py").write_text((tmp_path / f"{name}.py").read_text().replace(old, new))
        kernel = importlib.import_module("k_outer").run
        result = kernel(10)
        for module in SOURCES:
            del sys.modules[module]
        return result, bool(kernel.stats.cache_hits)

    return after


def test_only_an_edit_that_reaches_the_kernel_compiles_it_again(run):
    assert run() == (21, False)
    assert run("k_constants", "UNUSED = 1", "UNUSED = 5") == (21, True)
    assert run("k_middle", "+ 1", "+ 4") == (24, False)
    assert run("k_inner", "SCALE * x", "SCALE * x * x") == (204, False)
    assert run("k_constants", "SCALE = 2", "SCALE = 3") == (304, False)
    assert run() == (304, True)


def test_without_a_writable_folder_kernels_are_still_found_or_compiled(run, monkeypatch):
    def refuse(*_, **__):
        raise OSError(30, "Read-only file system")

    assert run() == (21, False)
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # Numba's trial of a folder
    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr(os, "makedirs", refuse)
    assert run() == (21, True)
    assert run("k_middle", "+ 1", "+ 4") == run() == (24, False)


def test_no_kernel_uses_numbas_own_cache():
    sources = (
        path for marker in Path(__file__).parents[2].glob("*/__init__.py") for path in marker.parent.rglob("*.py")
    )
    assert [path.name for path in sources if "cache=True" in path.read_text()] == ["compiled.py"]


def test_a_user_without_a_home_finds_the_shipped_models(monkeypatch):
    monkeypatch.delenv("KOSTAL_HOME")
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert MODELS.find("kostal_live").is_file()
