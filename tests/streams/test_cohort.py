import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from kostal.streams.cohort import each_file
from kostal.streams.logs import log


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system cannot confine a process to cores")
def test_threads_follow_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.delenv("KOSTAL_THREADS", raising=False)
    code = (
        "import os; os.sched_setaffinity(0, [max(os.sched_getaffinity(0))]); os.cpu_count = lambda: 64;"
        "from kostal.mri.compute import threads; print(threads.N_CORES, threads.N_THREADS)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "1"]


def test_on_a_worker_with_several_threads_each_file_keeps_its_own_warnings(caplog):
    both = threading.Barrier(2, timeout=30)

    def work(name):
        both.wait()
        log.warning("about %s", name)
        both.wait()
        return name

    client = SimpleNamespace(get_executor=lambda pure: ThreadPoolExecutor(2))
    assert each_file([Path("a"), Path("b")], [partial(work, "a"), partial(work, "b")], None, client) == ["a", "b"]
    assert sorted(text for text in caplog.messages if ":" in text) == ["a: about a", "b: about b"]
