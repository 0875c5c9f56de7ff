"""How functions are compiled. Nothing compiled allocates, so reference counting is off throughout."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.extending import register_jitable

from fastneuron.kernels import lanes  # noqa: F401  (teaches Numba the primitives)
from fastneuron.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def formula(function: Function) -> Function:
    """Maths for every back end. It stays a Python function, and is inlined where compiled code calls it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def _internal(function: Function, forceinline: bool) -> Function:
    dispatcher = njit(forceinline=forceinline, no_cpython_wrapper=True, **_OPTIONS)(function)
    # Otherwise Numba compiles the function again for each constant that it is called with.
    typed = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: typed([types.unliteral(arg) for arg in args], kws)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """A part of a CPU kernel, merged into its callers."""
    return _internal(function, forceinline=True)


def view(function: Function) -> Function:
    """Returns part of an array, which Numba allows without reference counts only if it inlines the source."""
    return cast(Function, njit(inline="always")(function))


def subroutine(function: Function) -> Function:
    """A part of a CPU kernel that is worth a call of its own."""
    return _internal(function, forceinline=False)


def kernel(function: Function) -> Function:
    """An entry point: called from Python, releases the GIL, and is cached on disk."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function.__qualname__)
    return cast(Function, dispatcher)
