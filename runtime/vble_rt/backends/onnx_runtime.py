"""Programs in ONNX Runtime."""

import contextlib
import functools
import io
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from vble_rt.autodiff.graph import Value, apply, placeholder, to_model
from vble_rt.backends.program import Buffers, DeviceError, Program
from vble_rt.backends.rewriting import for_capture, for_cpu
from vble_rt.base.arrays import Floats

_CUDA = "CUDAExecutionProvider"
_FATAL_ONLY, _WARNINGS = 4, 2  # levels of logging
_NO_CAPTURE = -1

_FIX_LIBRARIES = (
    "install vble-rt with its [cuda] extra, and check that the CUDA version that nvidia-smi shows "
    f"is no older than the one that onnxruntime-gpu {ort.__version__} was built for"
)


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
        self._place = ("cpu", 0) if gpu is None else ("cuda", gpu)
        self._graph_ids = itertools.count(1)
        if gpu is None:
            model = to_model(for_cpu(outputs), any_size).SerializeToString()
            self._session = self._on_device(_cpu_session, model, threads)
        else:
            capture &= self._loops
            model = to_model(
                for_capture(outputs) if capture else outputs, any_size
            ).SerializeToString()
            self._session = self._on_device(_cuda_session, model, gpu, capture)

    def _run(self, arrays: Mapping[str, Floats]) -> list[Floats]:
        return list(self._session.run(self._outputs, arrays, _run_options(_NO_CAPTURE)))

    def _allocate(self, shape: tuple[int, ...]) -> Any:
        return ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32), *self._place)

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


def _session_options() -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY  # errors are raised as well
    return options


def _cpu_session(model: bytes, threads: int | None) -> Any:
    options = _session_options()
    options.intra_op_num_threads = threads or 0
    # Otherwise this session's idle threads spin on the cores that the next one needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    _share_one_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.enable_mem_pattern = False  # its one large block would come on top of the arena's
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)


@functools.cache
def _share_one_arena() -> None:
    """Programs run one after another, so an arena each would only multiply the memory."""
    arena = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = ort.OrtMemoryInfo("Cpu", arena, 0, ort.OrtMemType.DEFAULT)
    with contextlib.suppress(RuntimeError):  # the application has registered its own
        ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))


def shrink_arena() -> None:
    """Give the CPU arena's idle memory back. ONNX Runtime does so only at the end of a run."""
    session = _cpu_session(to_model({"y": placeholder("x")}).SerializeToString(), 1)
    options = ort.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    with contextlib.suppress(InvalidArgument):  # the application's own allocator is no arena
        session.run(None, {"x": np.zeros((), np.float32)}, options)


def _cuda_session(model: bytes, gpu: int, capture: bool) -> Any:
    _load_cuda(gpu)
    options = _session_options()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {
        "device_id": gpu,
        "enable_cuda_graph": int(capture),
        "use_tf32": 0,
        # A timed search would make results vary from run to run, and stall at each new size.
        "cudnn_conv_algo_search": "HEURISTIC",
        "arena_extend_strategy": "kSameAsRequested",
    }
    return ort.InferenceSession(model, options, [(_CUDA, settings)], enable_fallback=False)


@functools.cache
def _load_cuda(gpu: int) -> None:
    """Raise the cause and the fix unless the provider loads. By itself, it would take the CPU."""
    if _CUDA not in ort.get_available_providers():
        raise DeviceError(
            "this build of ONNX Runtime has no CUDA; uninstall onnxruntime and install "
            "onnxruntime-gpu (on a Jetson, NVIDIA's wheel)"
        )
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        ort.preload_dlls()
    # A convolution, as cuDNN may be loaded only when one runs.
    ones = np.ones((1, 1, 2, 2), np.float32)
    model = to_model({"y": apply("Conv", placeholder("x", ones.shape), ones)}).SerializeToString()
    providers = [(_CUDA, {"device_id": gpu})]
    ort.set_default_logger_severity(_FATAL_ONLY)
    try:
        session = ort.InferenceSession(model, _session_options(), providers, enable_fallback=False)
        session.run(None, {"x": ones})
    except Exception as error:
        raise DeviceError(f"CUDA does not start ({error}); {_FIX_LIBRARIES}") from error
    finally:
        ort.set_default_logger_severity(_WARNINGS)
    if _CUDA not in session.get_providers():
        cause = printed.getvalue().partition("\n")[0] or "a library that it links to is missing"
        raise DeviceError(f"ONNX Runtime's CUDA provider does not load ({cause}); {_FIX_LIBRARIES}")
