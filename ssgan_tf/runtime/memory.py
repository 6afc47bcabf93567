"""Host memory of this process. The `resource` module does not exist on Windows."""

import sys
from contextlib import suppress
from pathlib import Path

import psutil


def get_peak_memory_bytes() -> int:
    """Return the largest resident set size so far."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def get_memory_headroom_bytes() -> int:
    """Return how much more this process could allocate: RAM and swap, or less under an rlimit or a cgroup limit."""
    process = psutil.Process()
    usage = process.memory_info()
    swap_bytes = psutil.swap_memory().total
    headrooms = [psutil.virtual_memory().total + swap_bytes - usage.rss]
    if sys.platform == "linux":
        for resource_id, used_bytes in ((psutil.RLIMIT_DATA, usage.data), (psutil.RLIMIT_AS, usage.vms)):
            if (limit := process.rlimit(resource_id)[0]) != psutil.RLIM_INFINITY:
                headrooms.append(limit - used_bytes)
        with suppress(OSError, ValueError):  # The file is absent, or contains "max".
            headrooms.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) + swap_bytes - usage.rss)
    return min(headrooms)
