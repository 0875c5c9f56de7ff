"""The GPU as the host sees it: whether there is one, its memory, and its failures."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from cuda.core import CUDAError
from numba import cuda
from numba.cuda.cudadrv import driver, nvrtc, nvvm

from fastneuron.kernels.cuda.compiling import SIMULATED

FAILURES = (driver.CudaAPIError, CUDAError)

empty, upload, wait = cuda.device_array, cuda.to_device, cuda.synchronize


class Device(NamedTuple):
    name: str
    free_bytes: float
    resident_threads: int


def what_is_missing() -> str | None:
    """Why no kernel can run here, if none can."""
    if SIMULATED:
        return None
    if not nvvm.is_available():
        return "the CUDA compiler libnvvm, which the extra fastneuron[cuda] installs"
    if not cuda.is_available():
        reason = str(cuda.cuda_error()).strip().splitlines()[0].split(" (")[0].rstrip(".:")
        return f"an NVIDIA GPU and its driver ({reason})"
    needed, offered = cuda.runtime.get_version()[0], driver.driver.get_version()[0]
    if offered < needed:
        return f"an NVIDIA driver for CUDA {needed}, and this one ends at CUDA {offered}"
    gpu, oldest = cuda.get_current_device(), nvrtc.get_lowest_supported_cc()
    if gpu.compute_capability < oldest:
        return f"a GPU of compute capability {oldest[0]}.{oldest[1]} or later, which the {gpu.name} is not"
    return None


def free_unused() -> None:
    """Numba puts off freeing arrays, such as an earlier run's samples."""
    if not SIMULATED:
        cuda.current_context().memory_manager.deallocations.clear()


def current_device() -> Device:
    context = cuda.current_context()
    if SIMULATED:
        return Device("CUDA simulator", context.get_memory_info().free, 0)
    free_unused()
    gpu = context.device
    threads = gpu.MULTIPROCESSOR_COUNT * gpu.MAX_THREADS_PER_MULTIPROCESSOR
    return Device(gpu.name, context.get_memory_info().free, threads)


def launcher(kernel: Any, blocks: int | tuple[int, int], threads: int, *sample: Any) -> Callable[..., None]:
    """The kernel on this grid, compiled for arguments typed like `sample`. Launches then check no types."""
    compiled = kernel.specialize(*sample)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Grid size")  # a small run is the user's choice
        return cast(Callable[..., None], compiled[blocks, threads])
