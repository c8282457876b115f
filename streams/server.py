"""The resident MRD server: a thread for each connection."""

import contextlib
import socket
import threading
import time

import numpy as np
from threadpoolctl import threadpool_limits

from ..gadgets.arrays import run_arrays
from ..gadgets.chain.pipeline import PIPELINES, Pipeline, check_overrides
from ..gadgets.trajectory import Trajectory
from ..mrd.wire import Id, Text, encode
from ..mri.radial.trajectory import GOLDEN_ANGLE_DEG, spoke_trajectory
from .logs import log
from .session import Service, Session

MAX_CONNECTIONS = 16
STOP_WAIT_S = 10


def warm_up(service: Service) -> None:
    """Check the service's settings, load every pipeline's models and compile the kernels, before any scan waits."""
    check_overrides(service.overrides, service.default_pipeline)
    default = Pipeline.load(service.default_pipeline)
    if default not in [
        Pipeline.load(path) for path in PIPELINES.entries().values() if path.parent == PIPELINES.shipped
    ]:
        warm_up_pipeline(service.pipeline(""))
    for name, path in PIPELINES.entries().items():
        try:
            warm_up_pipeline(service.pipeline(name))
        except (ValueError, OSError) as error:
            if path.parent == PIPELINES.shipped:
                raise
            log.warning("installed pipeline %s cannot run: %s", name, error)


def warm_up_pipeline(pipeline: Pipeline, size: int | None = None) -> None:
    """Check the properties and run two frames of noise, so that kernels are compiled and buffers allocated."""
    gadgets = [Trajectory() if isinstance(gadget, Trajectory) else gadget for gadget in pipeline.gadgets()]
    for gadget in gadgets:
        gadget.warm_up()
    if pipeline.needs_whole_scan:
        return
    size = size or min(gadget.warm_up_matrix for gadget in gadgets)
    rng = np.random.default_rng(0)
    trajectory = spoke_trajectory(np.arange(20) * GOLDEN_ANGLE_DEG, (np.arange(2 * size) - size) / (2 * size))
    kspace = rng.standard_normal((10, 20, 4 * size), np.float32).view(np.complex64)
    # A user's own gadget may need what only a real scan has.
    with contextlib.suppress(Exception):
        run_arrays(gadgets, kspace * np.exp(-size * np.linalg.norm(trajectory, axis=-1)), trajectory, size)


def serve(listener: socket.socket, service: Service) -> None:
    """Serve until `service.stopping` is set, then end the running scans with a message and a close."""
    running: dict[threading.Thread, socket.socket] = {}

    def attend(link: socket.socket) -> None:
        with link:
            Session(link, service).run()

    listener.settimeout(0.2)
    with threadpool_limits(1, "blas"):
        while not service.stopping.is_set():
            try:
                link, _ = listener.accept()
            except (TimeoutError, ConnectionError):
                continue
            running = {thread: other for thread, other in running.items() if thread.is_alive()}
            if len(running) >= MAX_CONNECTIONS:
                log.warning("refused a connection: %d are open", len(running))
                with link, contextlib.suppress(OSError):
                    refusal = f"ERROR: kostal: the server already has {MAX_CONNECTIONS} connections\0"
                    link.sendall(encode(Text(Id.TEXT, refusal.encode())) + encode(Text(Id.CLOSE, b"")))
                continue
            thread = threading.Thread(target=attend, args=(link,), daemon=True, name="kostal-session")
            running[thread] = link
            thread.start()
        for link in running.values():
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RD)
        deadline = time.monotonic() + STOP_WAIT_S
        for thread in running:
            thread.join(max(0, deadline - time.monotonic()))
