import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

import pytest

from kostal.cli.main import main


def test_help_imports_nothing_slow():
    code = (
        "import atexit, sys; from kostal.cli.main import main;"
        "atexit.register(lambda: print(*sys.modules)); main(['train', '--help'])"
    )
    words = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert {"--hold-out", "kostal.cli.recon"} <= set(words)
    assert not {"numpy", "torch", "tqdm"} & set(words)


def test_the_version_is_the_package_s(capsys):
    setup = ConfigParser()
    setup.read(Path(__file__).parents[2] / "setup.cfg")
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"kostal-gadgets {setup['metadata']['version']}\n"
