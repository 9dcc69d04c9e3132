"""ONNX Runtime's sessions, and the memory that they share."""

import contextlib
import ctypes
import functools
import io
import os
import weakref
from typing import Any

import numpy as np
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from vble_rt.autodiff.graph import apply, placeholder, to_model
from vble_rt.backends.cores import usable_cores
from vble_rt.backends.errors import DeviceError, is_out_of_memory

_CUDA = "CUDAExecutionProvider"
_FATAL_ONLY, _WARNINGS = 4, 2  # levels of logging
_SAME_AS_REQUESTED = 1  # how an arena grows; by default it doubles

# It would join the slices of `for_capture` into the uneven Split that they stand in for.
UNCAPTURABLE_OPTIMISERS = ["GatherSliceToSplitFusion"]

_FIX_LIBRARIES = (
    "install vble-rt with its [cuda] extra, and check that the CUDA version that nvidia-smi shows "
    f"is no older than the one that onnxruntime-gpu {ort.__version__} was built for"
)

_alive: weakref.WeakSet[Any] = weakref.WeakSet()


def cpu_session(model: bytes, threads: int | None) -> Any:
    _share_one_arena(None)
    options = _options(shares_arena=True)
    # Left to choose, ONNX Runtime counts physical cores too, but on Linux it takes all of the
    # machine's and pins a thread to each, whatever the process is allowed.
    default = usable_cores() if hasattr(os, "sched_getaffinity") else 0
    options.intra_op_num_threads = threads or default
    # Otherwise this session's idle threads spin on the cores that the next one needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return _session(model, options, "CPUExecutionProvider")


def cuda_session(model: bytes, gpu: int, capture: bool) -> Any:
    _load_cuda(gpu)
    _share_one_arena(gpu)
    # A replay writes where the capture did, so no other session may be given that memory.
    options = _options(shares_arena=not capture)
    if capture:
        shrink_arena(gpu)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {
        "device_id": gpu,
        "enable_cuda_graph": int(capture),
        "use_tf32": 0,  # cuDNN 9 still takes it for a convolution that has no other plan
        # cuDNN 9's quickest heuristic. With cuDNN 8 the default would time every algorithm.
        "cudnn_conv_algo_search": "HEURISTIC",
        "arena_extend_strategy": "kSameAsRequested",
    }
    return _session(model, options, (_CUDA, settings), disabled_optimizers=UNCAPTURABLE_OPTIMISERS)


def allocate(shape: tuple[int, ...], gpu: int | None) -> Any:
    """A buffer of zeros."""
    zeros = np.zeros(shape, np.float32)
    if gpu is None:
        return ort.OrtValue.ortvalue_from_numpy(zeros)
    # On a GPU that call would take from an arena of its own, which never gives memory back.
    session = _copier(gpu, os.getpid())
    binding = session.io_binding()
    binding.bind_cpu_input("x", zeros)
    binding.bind_output("y", "cuda", gpu)
    session.run_with_iobinding(binding)
    binding.clear_binding_inputs()
    return binding.get_outputs()[0]


def shrink_arena(gpu: int | None) -> None:
    """Give the shared arena's idle memory back. ONNX Runtime does so only at the end of a run."""
    options = ort.RunOptions()
    arena = "cpu:0" if gpu is None else f"gpu:{gpu}"
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena)
    with contextlib.suppress(InvalidArgument):  # the application's own allocator is no arena
        _copier(gpu, os.getpid()).run(None, {"x": np.zeros((), np.float32)}, options)


@functools.cache
def _copier(gpu: int | None, _process: int) -> Any:
    """A session that copies `x`, of any shape, to `y` in the shared arena."""
    model = to_model({"y": placeholder("x")})
    for end in *model.graph.input, *model.graph.output:
        end.type.tensor_type.ClearField("shape")
    stored = model.SerializeToString()
    return cpu_session(stored, 1) if gpu is None else cuda_session(stored, gpu, False)


def _options(shares_arena: bool) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY  # errors are raised as well
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # its one large block would come on top of the arena's
    options.add_session_config_entry("session.use_env_allocators", str(int(shares_arena)))
    return options


def _session(model: bytes, options: Any, provider: Any, **settings: Any) -> Any:
    session = ort.InferenceSession(model, options, [provider], enable_fallback=False, **settings)
    _alive.add(session)
    return session


@functools.cache
def _share_one_arena(gpu: int | None) -> None:
    """Programs run one after another, so an arena each would only multiply the memory."""
    arena, place = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, "Cpu" if gpu is None else "Cuda"
    memory = ort.OrtMemoryInfo(place, arena, gpu or 0, ort.OrtMemType.DEFAULT)
    with contextlib.suppress(RuntimeError):  # the application has registered its own
        if gpu is None:
            ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))
        else:
            growth = ort.OrtArenaCfg(0, _SAME_AS_REQUESTED, -1, -1)  # the others are defaults
            ort.create_and_register_allocator_v2(_CUDA, memory, {}, growth)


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
    ort.set_default_logger_severity(_FATAL_ONLY)
    try:
        session = _session(model, _options(shares_arena=False), (_CUDA, {"device_id": gpu}))
        session.run(None, {"x": ones})
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise DeviceError(f"CUDA does not start ({error}); {_FIX_LIBRARIES}") from error
    finally:
        ort.set_default_logger_severity(_WARNINGS)
    if _CUDA not in session.get_providers():
        cause = printed.getvalue().partition("\n")[0] or "a library that it links to is missing"
        raise DeviceError(f"ONNX Runtime's CUDA provider does not load ({cause}); {_FIX_LIBRARIES}")


def _abandon_sessions() -> None:
    """Keep the parent's sessions for ever in a forked child, even through the child's exit.

    Destroying one waits for its threads, and a child has none of them.
    """
    for session in _alive:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))
    _alive.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_sessions)
