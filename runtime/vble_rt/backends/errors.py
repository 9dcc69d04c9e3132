"""From a library's error to one that says what happened."""

import re

_OUT_OF_MEMORY = re.compile(
    "|".join(
        [
            "failed to allocate memory|smaller than requested bytes",  # ONNX Runtime's arena
            "out of memory|alloc(ation)?_failed|resource allocation failed",  # CUDA, cuDNN, cuBLAS
            "can't allocate memory|bad_alloc",  # the host
            # torch asks NVML for details to report, which fails on a Jetson.
            "NVML_SUCCESS == r INTERNAL ASSERT FAILED",
        ]
    ),
    re.IGNORECASE,
)


class DeviceError(OSError):
    """A device cannot be used, or failed."""


class DeviceMemoryError(MemoryError):
    """A GPU has too little memory for the job."""


def is_out_of_memory(error: Exception) -> bool:
    return bool(_OUT_OF_MEMORY.search(str(error)))


def explained(error: Exception, gpu: int | None) -> Exception:
    if is_out_of_memory(error):
        return (MemoryError if gpu is None else DeviceMemoryError)("out of memory")
    if "no kernel image is available" in str(error):
        return DeviceError(
            "the installed library was built without code for this GPU; install "
            '"onnxruntime-gpu==1.23.*" for a GTX 10-series or a V100, or try the other backend'
        )
    device = "the CPU" if gpu is None else f"cuda:{gpu}"
    return DeviceError(f"the prior cannot run on {device}: {error}")
