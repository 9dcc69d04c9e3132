"""A library on a device."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from vble_rt.autodiff.graph import Value
from vble_rt.backends.cores import usable_cores
from vble_rt.backends.int8 import in_int8
from vble_rt.backends.program import Program

LIBRARIES = ("onnxruntime", "torch")

_GPU_BATCH = 8


def installed_libraries() -> list[str]:
    return [library for library in LIBRARIES if importlib.util.find_spec(library)]


@dataclass(frozen=True)
class Backend:
    library: str = field(default_factory=lambda: (*installed_libraries(), LIBRARIES[0])[0])
    gpu: int | None = None
    """The index of a CUDA device, or None for the CPU."""
    threads: int | None = None
    capture: bool = True
    """Whether a GPU replays loops as CUDA graphs."""
    int8: bool = False
    """Whether convolutions that have ranges run in integers. Only ONNX Runtime's CPU can."""

    @property
    def device(self) -> str:
        return "cpu" if self.gpu is None else f"cuda:{self.gpu}"

    @property
    def batch(self) -> int:
        """Tiles or draws to run at once. On a CPU, one at a time stays in the cache."""
        return 1 if self.gpu is None else _GPU_BATCH

    def shared(self) -> tuple[int, Backend]:
        """How many tiles to solve side by side, and the backend for each of them.

        Part of a tile's work is in NumPy, on one core, so a second tile fills the gaps. Two at
        most: each holds a tile in memory.
        """
        cores = self.threads or usable_cores()
        if self.gpu is not None or self.library == "torch" or cores == 1:  # torch has one pool
            return 1, self
        return 2, replace(self, threads=cores // 2)

    def compile(self, outputs: Mapping[str, Value], any_size: bool = False) -> Program:
        """With `any_size`, NCHW feeds may differ from their placeholders in all but channels."""
        # Either library may be absent, and each is slow to import.
        if self.library == "torch":
            from vble_rt.backends.pytorch import TorchProgram

            return TorchProgram(outputs, self.gpu, self.threads, self.capture)
        from vble_rt.backends.onnx_runtime import OnnxProgram

        outputs = in_int8(outputs) if self.int8 else outputs
        return OnnxProgram(outputs, self.gpu, self.threads, self.capture, any_size)

    def free_idle_memory(self) -> None:
        if self.library == "onnxruntime" and self.gpu is None:
            from vble_rt.backends.onnx_sessions import shrink_arena

            shrink_arena(None)
