"""The GPU as the host sees it: whether there is one, its memory, and its failures."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from cuda.core import CUDAError
from numba import cuda

from fastneuron.kernels.cuda.internals import (
    SIMULATED,
    DriverError,
    cuda_releases,
    free_unused,
    has_compiler,
    lowest_capability,
)

FAILURES = (DriverError, CUDAError)
_OLDEST_CAPABILITY = (7, 0)

empty, upload, wait = cuda.device_array, cuda.to_device, cuda.synchronize


class Device(NamedTuple):
    name: str
    free_bytes: int
    resident_threads: int  # the most that it runs at once


def what_is_missing(number: int | None = None) -> str | None:
    """What this machine lacks to run a kernel, as the end of "--device cuda needs …"; None if nothing.

    With a `number`, it also selects that GPU among those in sight, counting round if there are fewer.
    """
    if SIMULATED:
        return None
    if not has_compiler():
        return "the CUDA compiler libnvvm, which the extras fastneuron[cuda] and fastneuron[cuda12] install"
    if not cuda.is_available():
        reason = str(cuda.cuda_error()).strip().splitlines()[0].split(" (")[0].rstrip(".:")
        return f"an NVIDIA GPU and its driver ({reason})"
    needed, offered = cuda_releases()
    older = "; fastneuron[cuda12], in an environment without fastneuron[cuda], takes"
    if offered < needed:
        advice = f"{older} that driver" if offered == 12 else ""
        return f"an NVIDIA driver for CUDA {needed}, and this one ends at CUDA {offered}{advice}"
    gpu = cuda.get_current_device() if number is None else cuda.select_device(number % len(cuda.gpus))
    oldest = max(_OLDEST_CAPABILITY, lowest_capability())
    if gpu.compute_capability < oldest:
        advice = f"{older} it" if gpu.compute_capability >= _OLDEST_CAPABILITY else ""
        return f"compute capability {oldest[0]}.{oldest[1]} or later, which the {gpu.name} lacks{advice}"
    return None


def current_device() -> Device:
    """The selected GPU, with the memory that is free once unused arrays have gone."""
    if SIMULATED:
        return Device("CUDA simulator", 2**40, 0)
    free_unused()
    context = cuda.current_context()
    gpu = context.device
    free, _total = context.get_memory_info()
    threads = gpu.MULTIPROCESSOR_COUNT * gpu.MAX_THREADS_PER_MULTIPROCESSOR
    return Device(gpu.name, free, threads)


def current_uuid() -> str:
    """A name of the selected GPU that is the same in all processes, whichever GPUs each can see."""
    return "simulator" if SIMULATED else cuda.current_context().device.uuid


def heads(array: Any) -> Callable[[int], Any]:
    """A cached function from a count to the array's first items. Slicing anew is as slow as a launch."""
    return functools.cache(lambda count: array[:count])


class Launcher:
    """A kernel, compiled for the types of its first launch. Later launches check no types."""

    def __init__(self, kernel: Any, threads: int) -> None:
        self._kernel, self._threads, self._compiled = kernel, threads, None

    def __call__(self, grid: tuple[int, int], *arguments: Any) -> None:
        compiled = self._compiled = self._compiled or self._kernel.specialize(*arguments)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")  # A small run is the user's choice.
            compiled[grid, self._threads](*arguments)
