"""No late image may look live. All times here are simulated."""

import re
from collections import Counter

import ismrmrd
import numpy as np
import peers
import pytest
from virtual_time import TR_S, World, spokes

from kostal.gadgets.trajectory import Trajectory

OLD_S = 0.2


def assert_ages_are_true(world):
    stated = [sent.image.meta["KOSTAL_AgeMs"] / 1000 for sent in world.sent]
    assert stated == pytest.approx([sent.age_s for sent in world.sent], abs=0.006)


@pytest.mark.parametrize("arrival", [lambda t: t, lambda t: np.ceil(t / 0.04) * 0.04], ids=["singly", "in batches"])
def test_a_scan_that_keeps_pace_gives_every_image_at_once_with_its_age(arrival):
    world = World(spokes(300), arrival=arrival).run()
    assert (len(world.sent), world.notices) == (30, [])
    assert max(sent.age_s - (arrival(0.001) - 0.001) for sent in world.sent) < 0.012
    assert_ages_are_true(world)


@pytest.mark.parametrize("start_s", [-0.01, 0.02, 0.1, 0.25, 0.6])
def test_no_old_image_is_sent_after_a_stall_however_early(start_s):
    world = World(spokes(800), stall=(start_s, start_s + 1.5)).run()
    assert max(sent.age_s for sent in world.sent) < OLD_S
    assert min(sent.at_s for sent in world.sent if sent.at_s > start_s + 1) < start_s + 2
    assert world.sent[-1].image.meta["KOSTAL_FoldedFrames"] == 80 - len(world.sent)
    assert sum(int(re.search(r"(\d+) frames? w", text)[1]) for text in world.notices) == 80 - len(world.sent)
    assert_ages_are_true(world)


@pytest.mark.parametrize("stamp_s", [1, 1e9], ids=["whole seconds", "no stamps"])
@pytest.mark.parametrize("speed", [1, 5, 0.7], ids=["live", "fast replay", "slow replay"])
def test_without_fine_stamps_a_scan_is_live_if_it_keeps_to_its_tr(stamp_s, speed):
    readouts = spokes(1500)
    for number, readout in enumerate(readouts):
        readout.acquisition_time_stamp = int(number * TR_S / stamp_s)
    stated = f"<sequenceParameters><TR>{1000 * TR_S}</TR></sequenceParameters>"
    world = World(readouts, frame_s=0.06, arrival=lambda time: time / speed, in_header=stated).run()
    if speed == 1:
        assert world.sent[-1].at_s < 1500 * TR_S + OLD_S
        assert {text.partition(":")[0] for text in world.notices} == {"reconstruction fell behind the scanner"}
    else:
        assert len(world.sent) == 150


def test_old_images_are_owned_up_to_if_the_scan_was_taken_for_a_replay():
    world = World(spokes(1800), arrival=lambda t: max(t, 1.5 + t / 3)).run()  # a late start, and a narrow link
    oldest_s = max(sent.age_s for sent in world.sent)
    assert oldest_s > 1
    assert f"up to {oldest_s:.1f} s old" in world.notices[0]


@pytest.mark.parametrize("turn", [1, 10, 30])
@pytest.mark.parametrize("frame_s", [0.04, 0.3])
def test_overloaded_planes_take_turns(turn, frame_s):
    world = World(spokes(1000, lambda number: number // turn % 3), frame_s).run()
    planes = [sent.image.slice for sent in world.sent if sent.image.meta["KOSTAL_FoldedFrames"]]
    counts = Counter(planes[:-3])  # the scan's end gives each plane one more
    assert len(counts) == 3
    assert max(counts.values()) - min(counts.values()) <= 1
    assert_ages_are_true(world)


def test_a_plane_that_is_no_longer_scanned_holds_up_no_other_and_is_not_shown_again():
    world = World(spokes(1200, lambda number: number // 5 % 2 if number < 305 else 1), frame_s=0.06).run()
    assert np.diff([sent.at_s for sent in world.sent]).max() < 0.3
    assert max(sent.age_s for sent in world.sent) < 0.3


def test_a_slow_pipeline_loses_no_image_that_it_made_and_says_how_old_they_are():
    world = World(spokes(1200), frame_s=0.5).run()
    assert np.diff([sent.at_s for sent in world.sent]).max() < 0.6
    assert "images are up to 0.5 s old" in world.notices[0]
    assert "choose a faster pipeline" in world.notices[0]
    assert len(world.notices) == 2


@pytest.mark.parametrize("on_pace_s", [0, 0.5])
def test_readouts_that_arrive_late_make_old_images(on_pace_s):
    world = World(spokes(500), arrival=lambda t: max(t, 2 * t - on_pace_s)).run()
    assert len(world.sent) == 50
    assert "readouts arrive late" in world.notices[0]
    assert_ages_are_true(world)


def test_a_pause_that_the_stamps_do_not_show_is_got_over():
    world = World(spokes(1200), arrival=lambda t: t + (t > 0.5)).run()
    assert world.sent[-1].image.meta["KOSTAL_AgeMs"] < 10


def test_a_last_partial_frame_that_waits_for_the_close_has_its_age_but_no_warning():
    world = World(spokes(155), arrival=lambda t: t + (t > 154.5 * TR_S)).run()
    assert (len(world.sent), world.sent[-1].age_s > 1, world.notices) == (16, True, [])
    assert_ages_are_true(world)


def test_a_slow_peer_is_named():
    assert "the peer takes images too slowly" in World(spokes(400), send_s=0.06).run().notices[0]


@pytest.mark.parametrize(
    "arrival",
    [lambda t: 0, lambda t: t / 1.5, lambda t: t / 9 + 0.4 * (t // 0.45)],
    ids=["at once", "fast", "in fits and starts"],
)
def test_a_replay_gives_every_frame_and_no_age(arrival):
    world = World(spokes(600), frame_s=0.3, arrival=arrival).run()
    assert (len(world.sent), world.notices) == (60, [])
    assert not any("KOSTAL_AgeMs" in sent.image.meta for sent in world.sent)


def test_frames_that_waited_in_the_chain_count_as_old(monkeypatch):
    def waiting(self, messages, process=Trajectory.process):
        frames = process(self, messages)
        yield from [next(frames) for _ in range(30)]
        yield from frames

    monkeypatch.setattr(Trajectory, "process", waiting)
    world = World(spokes(500), frame_s=0.001).run()
    assert max(sent.age_s for sent in world.sent) < OLD_S + 10 * TR_S
    assert len(world.sent) >= 25
    assert_ages_are_true(world)


def test_a_later_node_adds_to_the_age_that_an_earlier_one_stated(caplog):
    image = ismrmrd.Image.from_array(np.ones((64, 64), np.float32), transpose=False)
    image.meta["KOSTAL_AgeMs"] = 700
    content = peers.greeting(peers.inner_xml("ImageFinish")) + peers.packed([image]) + peers.CLOSE
    (passed,) = peers.in_session(content).images
    assert int(passed.meta["KOSTAL_AgeMs"]) >= 700
    assert "s old" in caplog.text
