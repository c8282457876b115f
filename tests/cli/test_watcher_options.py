"""`--save-images` and `--igtl` reach the scans of `serve` and `view`."""

import contextlib
import signal

import peers
import pytest

from kostal.cli import view
from kostal.cli.main import main
from kostal.mrd.files import read_images
from kostal.streams import server
from kostal.viewer.igtl import IgtlServer
from kostal.viewer.saved.opening import holds_images, open_recording


@pytest.mark.parametrize("command", ["serve", "view"])
def test_both_get_every_image(command, raw_file, messages, tmp_path, monkeypatch, capsys):
    streamed, content = [], peers.greeting("gridding") + peers.packed(messages) + peers.CLOSE
    monkeypatch.setattr(IgtlServer, "image", lambda _self, _scan, image: streamed.append(image))
    monkeypatch.setattr(server, "serve", lambda _listener, service: peers.in_session(content, service))
    monkeypatch.setattr(view, "_shown", lambda *_: contextlib.nullcontext())
    for module, name in (server, "warm_up"), (server, "warm_up_pipeline"), (signal, "signal"):
        monkeypatch.setattr(module, name, lambda *_: None)
    arguments = ["--port", "0"] if command == "serve" else [str(raw_file), "--once", "--set", "Chain.pace=replay"]
    assert main([command, *arguments, "-c", "gridding", "--save-images", str(tmp_path), "--igtl", "0"]) == 0
    assert "OpenIGTLink is at 127.0.0.1 port" in capsys.readouterr().out
    (path,) = tmp_path.iterdir()
    assert [each.data.tobytes() for each in read_images(path)] == [each.data.tobytes() for each in streamed]
    assert len(streamed) == 4
    assert holds_images(path, None)
    with open_recording(path):
        pass
