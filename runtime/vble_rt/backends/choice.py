"""From the user's `device` and `backend` to a backend that has proved itself."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vble_rt.backends import driver
from vble_rt.backends.backend import LIBRARIES, Backend, installed_libraries
from vble_rt.backends.errors import DeviceError, DeviceMemoryError
from vble_rt.backends.int8 import is_exact_here
from vble_rt.base.arrays import Floats

# The results of a few small steps on a backend.
Probe = Callable[[Backend], list[Floats]]

# Adam turns a gradient that rounds to the other sign into a whole step, so this is loose.
_TOLERANCE = 0.05

PRECISIONS = ("auto", "int8", "float32")
INSTALL = {
    "onnxruntime": "install onnxruntime-gpu or onnxruntime (on a Jetson, NVIDIA's wheel)",
    "torch": "install vble-rt with its [torch] extra",
}


class DeviceWarning(UserWarning):
    """The work goes on, but not where or how it would run best."""


def choose_backend(
    device: str, library: str, threads: int | None, precision: str, probe: Probe
) -> Backend:
    if precision not in PRECISIONS:
        raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    backend = _on_device(device, library, threads, probe)
    if precision == "float32":
        return backend
    is_safe = backend.library == "onnxruntime" and backend.gpu is None and is_exact_here()
    if precision == "int8" and not is_safe:
        raise DeviceError(
            "int8 needs ONNX Runtime on a CPU with VNNI or on Arm; use precision auto"
        )
    return replace(backend, int8=is_safe)


def _on_device(device: str, library: str, threads: int | None, probe: Probe) -> Backend:
    parsed = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", str(device))
    if not parsed:
        raise ValueError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")
    cpu = Backend(_installed(library), None, threads)
    if device == "cpu" or (device == "auto" and not driver.gpu_names()):
        return cpu
    if device != "auto":
        return proved(replace(cpu, gpu=int(parsed[1] or 0)), probe)
    failures = []
    for index in range(len(driver.gpu_names())):
        try:
            return proved(replace(cpu, gpu=index), probe)
        except DeviceError as error:
            failures.append(error)
    _note(f'{failures[0]}. Running on the CPU; device "cpu" does so without this note')
    return cpu


def proved(backend: Backend, probe: Probe) -> Backend:
    """A GPU's backend, without capture if need be, once it has given the CPU's result."""
    names = driver.gpu_names()
    try:
        if not names:
            raise DeviceError(
                "no NVIDIA GPU with a working driver is visible; check that nvidia-smi lists one "
                "and that CUDA_VISIBLE_DEVICES does not hide it"
            )
        if backend.gpu not in range(len(names)):
            raise DeviceError(f"the last GPU is cuda:{len(names) - 1}")
        expected = probe(replace(backend, gpu=None))
        try:
            _compare(probe(backend), expected)
        except DeviceError as error:
            backend = replace(backend, capture=False)
            _compare(probe(backend), expected)
            _note(f"CUDA graphs are off on {backend.device}, which is slower: with them, {error}")
    except DeviceMemoryError:
        cause = "it has no free memory; stop other programs that use it"
        raise DeviceError(f"{backend.device} is unusable: {cause}") from None
    except DeviceError as error:
        raise DeviceError(f"{backend.device} is unusable: {error}") from error
    return backend


def _compare(found: list[Floats], expected: list[Floats]) -> None:
    pairs = zip(found, expected, strict=True)
    error = np.max([np.linalg.norm(a - b) / (np.linalg.norm(b) + 1e-12) for a, b in pairs])
    if not error <= _TOLERANCE:
        raise DeviceError(
            f"its steps differ from the CPU's by {error:.0%}; try the other backend, or update "
            "the driver"
        )


def _installed(library: str) -> str:
    if library not in LIBRARIES:
        raise ValueError(f"backend must be {' or '.join(LIBRARIES)}, not {library!r}")
    installed = installed_libraries()
    if library in installed:
        return library
    absence = f"{library} is not installed: {INSTALL[library]}"
    if "torch" not in installed:
        raise DeviceError(absence)
    _note(f'{absence}. Running in torch; backend "torch" does so without this note')
    return "torch"


def _note(text: str) -> None:
    warnings.warn(text, DeviceWarning, stacklevel=2)
