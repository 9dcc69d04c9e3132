"""Running graphs. Only this package knows about libraries and devices."""

import os

from vble_rt.backends.backend import Backend
from vble_rt.backends.errors import DeviceError, DeviceMemoryError
from vble_rt.backends.program import NEXT, Feeds, Program

__all__ = ["NEXT", "Backend", "DeviceError", "DeviceMemoryError", "Feeds", "Program"]

# Recent builds of ONNX Runtime upload usage data from a thread of their own, for which a forked
# child then waits at its exit. They read this when they are first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
