"""Programs in ONNX Runtime."""

import itertools
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnxruntime as ort

from vble_rt.autodiff.graph import Value, to_model
from vble_rt.backends import onnx_sessions
from vble_rt.backends.program import Buffers, Program
from vble_rt.backends.rewriting import for_capture, for_cpu
from vble_rt.base.arrays import Floats

_NO_CAPTURE = -1


class OnnxProgram(Program):
    def __init__(
        self,
        outputs: Mapping[str, Value],
        gpu: int | None,
        threads: int | None,
        capture: bool,
        any_size: bool,
    ) -> None:
        super().__init__(outputs, gpu)
        self._graph, self._threads, self._any_size = outputs, threads, any_size
        self._captures = capture and self._loops
        self._graph_ids = itertools.count(1)
        self._sessions: dict[int, Any] = {}
        self._on_device(self._open)

    @property
    def _session(self) -> Any:
        if os.getpid() not in self._sessions:  # a session's threads do not survive a fork
            self._open()
        return self._sessions[os.getpid()]

    def _open(self) -> None:
        def stored(graph: Mapping[str, Value]) -> bytes:
            model: bytes = to_model(graph, self._any_size).SerializeToString()
            return model

        if self._gpu is None:
            session = onnx_sessions.cpu_session(stored(for_cpu(self._graph)), self._threads)
        else:
            graph = for_capture(self._graph) if self._captures else self._graph
            session = onnx_sessions.cuda_session(stored(graph), self._gpu, self._captures)
        self._sessions = {os.getpid(): session}

    def _run(self, arrays: Mapping[str, Floats]) -> list[Floats]:
        return list(self._session.run(self._outputs, arrays, _run_options(_NO_CAPTURE)))

    def _allocate(self, shape: tuple[int, ...]) -> Any:
        return onnx_sessions.allocate(shape, self._gpu)

    def _write(self, buffer: Any, array: Floats) -> None:
        buffer.update_inplace(array)

    def _read(self, buffer: Any) -> Floats:
        return np.array(buffer.numpy())

    def _bind(self, inputs: Buffers, outputs: Buffers) -> Callable[[], object]:
        session, options = self._session, _run_options(next(self._graph_ids))
        binding = session.io_binding()
        for name, buffer in inputs.items():
            binding.bind_ortvalue_input(name, buffer)
        for name, buffer in outputs.items():
            binding.bind_ortvalue_output(name, buffer)

        # A capture runs the graph three times over, which is harmless: it writes no input.
        def run() -> None:
            binding.synchronize_inputs()
            session.run_with_iobinding(binding, options)

        return run


def _run_options(graph_id: int) -> Any:
    options = ort.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    return options
