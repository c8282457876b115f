"""Playing a scan at its own pace."""

import threading

import numpy as np
import peers
import pytest
import scans
from test_watchers import Diary

from kostal.gadgets.chain.pipeline import Pipeline
from kostal.mrd.files import RawFile
from kostal.mrd.header import Header
from kostal.streams.paced import OnePipeline, greeting, link_to, packets_of, play, play_file


@pytest.mark.parametrize("tick_ms", [2.5, 0.001, 1000, np.inf])
def test_readouts_are_due_by_their_stamps_or_else_by_the_tr(tick_ms):
    readouts = [scans.readout(np.ones((1, 16), np.complex64)) for _ in range(500)]
    for number, readout in enumerate(readouts):
        readout.acquisition_time_stamp = int((9000 + 5 * number) / tick_ms)
    header = Header.parse(scans.header(after="<sequenceParameters><TR>5</TR></sequenceParameters>"))
    packets = list(packets_of(scans.noise_readouts(scans.noise((1, 128))) + readouts, header))
    assert [packet.due_s for packet in packets] == pytest.approx([0] * 8 + list(0.005 * np.arange(500)))
    assert b"".join(packet.content for packet in packets[8:]) == peers.packed(readouts)


def test_no_image_comes_before_its_last_spoke_is_due(messages):
    xml, replies = scans.header(), []
    packets = list(packets_of(messages, Header.parse(xml)))
    with link_to(OnePipeline(chosen=Pipeline.load("gridding").set({"Chain.pace": "replay"}))) as link:
        play(link, greeting(xml.encode()), packets, lambda *reply: replies.append(reply))
    due = {packet.stamp: packet.due_s for packet in packets}
    assert len(replies) == 4
    assert all(time_s >= due[image.acquisition_time_stamp] > 0 for image, time_s in replies)


@pytest.mark.parametrize("stopped", [False, True])
def test_a_file_is_played_to_watchers_until_it_is_stopped(raw_file, messages, stopped):
    diary, stop = Diary(), threading.Event()
    if stopped:
        stop.set()
    with RawFile(raw_file) as raw:
        play_file(raw, Pipeline.load("gridding").set({"Chain.pace": "replay"}), [diary], stop)
    assert [name for name, *_ in diary.events] == ["began", *["image"] * 4 * (not stopped), "ended"]
    assert diary.events[0][2] == "gridding"
    if not stopped:
        np.testing.assert_array_equal(diary.events[-2][2].data[0, 0], peers.movie(messages, "gridding")[-1])
