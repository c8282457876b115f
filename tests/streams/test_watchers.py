"""What a server's watchers are told."""

import peers
import pytest
import scans

from kostal.streams.session import Service
from kostal.streams.watchers import Watcher


class Diary(Watcher):
    def __init__(self):
        self.events = []
        for name in "began", "image", "notice", "failed", "ended":
            setattr(self, name, lambda *arguments, name=name: self.events.append((name, *arguments)))


class Broken(Watcher):
    def image(self, scan, image):
        raise RuntimeError("broken")


@pytest.mark.parametrize("choice", ["gridding", peers.inner_xml("Gridding", "ImageFinish")])
def test_watchers_get_the_images_that_are_sent_even_if_one_is_broken(choice, messages, caplog):
    diary = Diary()
    content = peers.greeting(choice) + peers.packed(messages) + peers.CLOSE
    reply = peers.in_session(content, Service(watchers=[Broken(), diary]))
    assert [name for name, *_ in diary.events] == ["began", *["image"] * 4, "ended"]
    assert (scans.pixels([event[2] for event in diary.events[1:-1]]) == scans.pixels(reply.images)).all()
    assert caplog.text.count("Broken.image failed") == 1


def test_each_scan_has_its_number_and_a_refused_one_still_begins_and_ends():
    diary = Diary()
    for _ in range(2):
        peers.in_session(peers.greeting("absent") + peers.CLOSE, Service(watchers=[diary]))
    peers.in_session(b"", Service(watchers=[diary]))  # a probe of the port is no scan
    assert [name for name, *_ in diary.events] == ["began", "failed", "ended"] * 2
    assert len({scan for _, scan, *_ in diary.events}) == 2
    assert "absent" in diary.events[1][2]
