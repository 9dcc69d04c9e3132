"""Threads within what the process is allowed, and programs across a fork."""

import os
import subprocess
import sys

import pytest

from vble_rt.backends.cores import usable_cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="affinity and cgroups are Linux's")

_PROGRAM = """
import os, signal, sys
import numpy as np
from vble_rt.autodiff.graph import apply, placeholder
from vble_rt.backends import Backend

ones = np.ones((1, 16, 64, 64), np.float32)
def compiled(threads):
    graph = {"y": apply("Conv", placeholder("x", ones.shape), np.ones((16, 16, 1, 1)))}
    return Backend("onnxruntime", threads=threads).compile(graph)
"""


def run(script):
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_a_forked_child_uses_drops_and_outlives_its_parent_s_programs():
    run(
        _PROGRAM
        + """
used, dropped, kept = (compiled(3) for _ in range(3))
used.run({"x": ones})
if not os.fork():
    signal.alarm(30)
    del dropped
    threads = len(os.listdir("/proc/self/task"))
    assert (used.run({"x": ones})["y"] == 16).all()
    assert len(os.listdir("/proc/self/task")) == threads + 2
    sys.exit()
sys.exit(bool(os.wait()[1]))
"""
    )


def test_default_threads_stay_on_the_allowed_cores():
    run(
        "import os; os.sched_setaffinity(0, allowed := {min(os.sched_getaffinity(0))})"
        + _PROGRAM
        + """
program = compiled(None)
program.run({"x": ones})
assert all(os.sched_getaffinity(int(task)) == allowed for task in os.listdir("/proc/self/task"))
"""
    )


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 4),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/pod/box", {"pod/cpu.max": "50000 100000", "pod/box/cpu.max": "max 100000"}, 1),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 4),
        (  # a container sees its own group as the root, under the host's name for it
            "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "3000", "cpu,cpuacct/cpu.cfs_period_us": "1000"},
            3,
        ),
    ],
)
def test_cores_are_physical_and_within_the_quota(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for cpu in range(8):
        name = f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
        files[name] = f"{cpu % 4},{cpu % 4 + 4}"
    for name, text in {**files, "proc/self/cgroup": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores
