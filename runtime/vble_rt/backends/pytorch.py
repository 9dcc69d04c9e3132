"""Programs in torch, for machines without a working ONNX Runtime: the same graph, node by node."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vble_rt.autodiff.graph import Value, nodes_behind, placeholders_behind
from vble_rt.backends.cores import usable_cores
from vble_rt.backends.errors import DeviceError
from vble_rt.backends.program import Buffers, Program
from vble_rt.backends.torch_operators import translate
from vble_rt.base.arrays import Floats

_WARM_UP_RUNS = 3  # so that cuDNN has chosen its algorithms before a capture
_FIRST_PROCESS = os.getpid()


class TorchProgram(Program):
    def __init__(
        self, outputs: Mapping[str, Value], gpu: int | None, threads: int | None, capture: bool
    ) -> None:
        super().__init__(outputs, gpu)
        if gpu is not None and not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
            raise DeviceError(
                "this build of torch has no CUDA; install one that has (on a Jetson, NVIDIA's)"
            )
        if threads or torch.get_num_threads() > usable_cores():
            torch.set_num_threads(threads or usable_cores())
        _survive_fork()
        self._device = torch.device("cpu" if gpu is None else f"cuda:{gpu}")
        self._captures = capture and gpu is not None
        self._results = list(outputs.values())
        self._placeholders = placeholders_behind(self._results)
        nodes = nodes_behind(self._results)
        # Integers are axes and sizes, which `translate` reads on the host.
        operands = [[v for v in node.inputs if v and not v.is_integer] for node in nodes]
        self._constants = self._on_device(
            lambda: {
                value: torch.tensor(np.array(value.array), device=self._device)
                for values in (*operands, self._results)
                for value in values
                if value.array is not None
            }
        )
        last_use = {value: index for index, values in enumerate(operands) for value in values}
        self._plan = [
            (
                translate(node),
                values,
                node.outputs,
                {value for value in values if last_use[value] == index} - set(self._results),
            )
            for index, (node, values) in enumerate(zip(nodes, operands, strict=True))
        ]

    def _evaluate(self, inputs: Mapping[str, Tensor]) -> list[Tensor]:
        tensors = self._constants | {value: inputs[value.name] for value in self._placeholders}
        for function, operands, outputs, spent in self._plan:
            found = function(*(tensors[value] for value in operands))
            tensors.update(
                zip(outputs, [found] if isinstance(found, Tensor) else found, strict=True)
            )
            for value in spent:
                del tensors[value]
        return [tensors[value] for value in self._results]

    def _run(self, arrays: Mapping[str, Floats]) -> list[Floats]:
        _survive_fork()
        inputs = {name: torch.tensor(array, device=self._device) for name, array in arrays.items()}
        return [self._read(tensor) for tensor in self._evaluate(inputs)]

    def _allocate(self, shape: tuple[int, ...]) -> Tensor:
        _survive_fork()
        return torch.zeros(shape, dtype=torch.float32, device=self._device)

    def _write(self, buffer: Tensor, array: Floats) -> None:
        buffer.copy_(torch.tensor(array))

    def _read(self, buffer: Tensor) -> Floats:
        return np.array(buffer.cpu().numpy(), order="C")

    def _bind(self, inputs: Buffers, outputs: Buffers) -> Callable[[], object]:
        def run() -> None:
            for name, result in zip(self._outputs, self._evaluate(inputs), strict=True):
                outputs[name].copy_(result)

        return _captured(run, self._device) if self._captures else run


def _survive_fork() -> None:
    """In a forked child, OpenMP would wait for the parent's threads."""
    if os.getpid() != _FIRST_PROCESS:
        torch.set_num_threads(1)


def _captured(run: Callable[[], None], device: torch.device) -> Callable[[], None]:
    cuda: Any = torch.cuda
    with cuda.device(device):
        stream, graph = cuda.Stream(), cuda.CUDAGraph()
        stream.wait_stream(cuda.current_stream())
        with cuda.stream(stream):
            for _ in range(_WARM_UP_RUNS):
                run()
        cuda.current_stream().wait_stream(stream)
        with cuda.graph(graph, stream=stream):
            run()

    def replay() -> None:
        with cuda.device(device):
            graph.replay()

    return replay
