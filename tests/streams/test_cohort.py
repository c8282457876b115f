import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system cannot confine a process to cores")
def test_threads_follow_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.delenv("KOSTAL_THREADS", raising=False)
    code = (
        "import os; os.sched_setaffinity(0, [max(os.sched_getaffinity(0))]); os.cpu_count = lambda: 64;"
        "from kostal.mri.compute import threads; print(threads.N_CORES, threads.N_THREADS)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "1"]
