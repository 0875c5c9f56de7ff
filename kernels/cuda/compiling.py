"""The decorators that compile functions for the GPU, or run them in the simulator."""

from collections.abc import Callable
from typing import Any, cast

from numba import cuda

from fastneuron.kernels.cuda.internals import SIMULATED
from fastneuron.kernels.simd.compiling import Function


def _compiled(function: Function, device: bool, **options: Any) -> Any:
    if SIMULATED:  # The simulator knows none of the options.
        return cuda.jit(function, device=device)
    # Without link-time optimization, the PTX that the tests inspect is the PTX that runs.
    return cuda.jit(function, device=device, lto=False, **options)


def device_function(function: Function) -> Function:
    """Compile a function that is inlined into its kernel.

    The seating is constant there, so that loops unroll and local arrays become registers.
    """
    return cast(Function, _compiled(function, device=True, forceinline=True))


def device_kernel(threads: int, resident_blocks: int) -> Callable[[Function], Any]:
    """An entry point for blocks of `threads`, with registers for so many blocks on a multiprocessor."""
    return lambda function: _compiled(function, device=False, launch_bounds=(threads, resident_blocks))
