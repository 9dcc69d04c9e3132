"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """Physical cores within the process's affinity, and no more than a container's CPU quota."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    # Convolutions fill a core's vector units, so its second hardware thread would add nothing.
    cores = {
        _text(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in os.sched_getaffinity(0)
    }
    return min([len(cores), *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    """In cores, for the process's control group and each one above it, in cgroup v1 or v2."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        for level in group, *group.parents:
            folder = root / "sys/fs/cgroup" / controllers / level
            files = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
            words = " ".join(_text(folder / file) for file in files).split()
            if len(words) == 2 and words[0].isdigit():  # no limit is "max" or −1
                yield math.ceil(int(words[0]) / int(words[1]))


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
