"""The memory that this process may still take."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

# By a line of /proc/self/cgroup: version 2 names no controller.
_CGROUP_LIMITS = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


def available_bytes() -> int:
    """Within the machine's memory, a container's or a batch job's limit, and `ulimit`."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().total - used.rss]
    if sys.platform == "linux":
        room += [limit - used.rss for limit in cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))]
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - taken)
    return max(0, min(room))


def cgroup_limits(membership: Path, root: Path) -> Iterator[int]:
    """Those of the process's own control group, and of the groups above it."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _CGROUP_LIMITS:
            mount, name = _CGROUP_LIMITS[controller]
            for group in Path(path), *Path(path).parents:
                with contextlib.suppress(OSError, ValueError):  # a container hides the group, or its limit is "max"
                    yield int((root / mount / group.relative_to("/") / name).read_text())
