"""A session in simulated time: readouts arrive, and frames take as long, as a test says, on any machine."""

import socket
import threading
import types
from dataclasses import dataclass, field

import numpy as np
import pytest
import scans

from kostal.gadgets.chain.pipeline import Chain, Pipeline, Stage
from kostal.gadgets.gadget import FrameGadget
from kostal.gadgets.image_finish import ImageFinish
from kostal.gadgets.messages import CoilImages
from kostal.mrd.wire import Id, Text
from kostal.streams import read_ahead, session
from kostal.streams.live import currency
from kostal.streams.paced import OnePipeline
from kostal.streams.watchers import Watcher

TR_S = 0.00335
BURST_S = 2e-4  # from one readout to the next, when they wait in the socket


def spokes(count, plane_of=lambda number: 0):
    points, samples = scans.spokes(range(count), 32).astype(np.float32), np.ones((1, 32), np.complex64)
    return [scans.readout(samples, points[n], n, slice=plane_of(n)) for n in range(count)]


@dataclass
class Sent:
    at_s: float
    age_s: float  # the true one
    image: object


@dataclass
class World(Watcher):
    """Readout n is acquired at n TR, and read at `arrival` of that time. During `stall`, the server stands still."""

    readouts: list
    frame_s: float = 0.005
    stall: tuple = (-1, -1)
    arrival: object = lambda time: time
    send_s: float = 0
    in_header: str = ""
    now: float = 0
    sent: list = field(default_factory=list)
    notices: list = field(default_factory=list)
    errors: list = field(default_factory=list)

    def image(self, scan, image):
        self.sent.append(Sent(self.now, self.now - self._acquired[image.acquisition_time_stamp], image))

    def notice(self, scan, text):
        self.notices.append(text)

    def failed(self, scan, text):
        self.errors.append(text)

    def _woken(self, time):
        return self.stall[1] if self.stall[0] <= time < self.stall[1] else time

    def _source(self, _stream):
        yield Text(Id.HEADER, scans.header((16, 16), after=self.in_header).encode())
        for readout in self.readouts:
            self._read.release()
            self._may_read.acquire()
            yield readout
        self._read.release()
        self._may_read.acquire()

    def _deliver_one(self):
        """Let the reader's thread take the next readout, or the end, and wait until it has."""
        self.now = max(self.now, self._due.pop(0))
        self._may_read.release()
        if self._due:
            assert self._read.acquire(timeout=30)
        else:
            self._reader.join()

    def spend(self, seconds):
        end = self.now + seconds
        if self.now < self.stall[0] <= end:
            end += self.stall[1] - self.stall[0]
        while self._due and self._due[0] <= end:
            self._deliver_one()
        self.now = end

    def run(self, **settings):
        world, self._due = self, []
        self._acquired = {each.acquisition_time_stamp: n * TR_S for n, each in enumerate(self.readouts)}
        for number in range(len(self.readouts) + 1):
            self._due.append(max(self._woken(self.arrival(number * TR_S)), self._due[-1] + BURST_S if number else 0))
        self._read, self._may_read = threading.Semaphore(0), threading.Semaphore(0)

        class Reader(threading.Thread):
            def start(self):
                world._reader = self
                super().start()
                world._read.acquire()

        class Waiting(threading.Condition):
            def wait(self, timeout=None):
                self.release()
                if timeout is None or (world._due and world._due[0] <= world.now + timeout):
                    world._deliver_one()
                else:
                    world.now = world._woken(world.now + timeout + 1e-9)
                self.acquire()

        @dataclass
        class Costly(FrameGadget):
            gives = CoilImages

            def follow_plane(self):
                return lambda frame: world.spend(world.frame_s) or frame.images(np.ones((1, 16, 16), np.float32))

        stages = [Stage(kind.__name__, kind.__name__, kind) for kind in (Chain, Costly, ImageFinish)]
        stages[1:1] = [stage for stage in Pipeline.load("gridding").stages if stage.name == "Trajectory"]
        clock = types.SimpleNamespace(monotonic=lambda: world.now)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(read_ahead, "threading", types.SimpleNamespace(Thread=Reader, Condition=Waiting))
            patch.setattr(session, "Reader", self._source)
            patch.setattr(session.Session, "_send", lambda *_: world.spend(world.send_s))
            for module in read_ahead, session, currency:
                patch.setattr(module, "time", clock)
            ours, theirs = socket.socketpair()
            with ours, theirs:
                ours.sendall(b"\0")
                session.Session(theirs, OnePipeline(watchers=[self], chosen=Pipeline(stages).set(settings))).run()
        assert not self.errors
        return self
