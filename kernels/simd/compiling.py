"""The three kinds of compiled function: `kernel`, `inlined` and `portable`.

A kernel is compiled and cached by itself. The other two are *pieces*: they are typed, but get no machine code
of their own, and are optimized only as part of each kernel that calls them. That saves much compile time.
Nothing compiled allocates, so reference counting is off throughout.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.extending import overload, register_jitable

from fastneuron.kernels.simd import lanes  # noqa: F401  (teaches Numba the primitives)
from fastneuron.kernels.simd.cache import KernelCache
from fastneuron.kernels.simd.internals import Compiler, JITCodeLibrary

Function = TypeVar("Function", bound=Callable[..., Any])


class _KernelLibrary(JITCodeLibrary):
    """A kernel's LLVM code, which is optimized once, as a whole.

    LLVM's loop vectorizer is off: our loops are vectorized by hand, and its versions only slow the short
    ones.
    """

    def add_ir_module(self, module: Any) -> None:
        """Align each function's stack, or a vector that is spilled there may straddle two cache lines."""
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.alignstack = 64
                function.attributes.add("nounwind")  # llvmlite drops an alignment that stands alone.
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Skip Numba's passes over single functions, and only set the data layout as it does."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        manager, builder = self._codegen._module_pass_manager(loop_vectorize=False)
        manager.run(self._final_module, builder)


class _PieceLibrary(_KernelLibrary):
    """A piece's LLVM code, which is neither optimized nor turned into machine code.

    Numba would do both for each callee, only to do them again in every caller.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _PieceCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _PieceLibrary(self.state.targetctx.codegen(), function.__qualname__)
        # A piece has no entry point. Numba only needs a built-in function of its own to know it by.
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=lambda *_: object().__dir__)
        return super().compile_extra(function)


_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
PIECE_OPTIONS = _OPTIONS | {"forceinline": True, "pipeline_class": _PieceCompiler}


def portable(function: Function) -> Function:
    """Mark maths that runs on lanes, on a GPU thread and on NumPy arrays.

    The function stays a Python function, and is inlined where compiled code calls it.
    """
    return cast(Function, register_jitable(**PIECE_OPTIONS)(function))


def compile_as(primitive: Function, function: Function) -> None:
    """Make compiled code that calls `primitive` run this portable function, which has its parameters."""
    overload(primitive, jit_options=PIECE_OPTIONS, strict=False)(
        functools.wraps(function)(lambda *_: function)
    )


def inlined(function: Function) -> Function:
    """Mark a piece of a CPU kernel. It is inlined where compiled code calls it; Python cannot call it."""
    dispatcher = njit(no_cpython_wrapper=True, **PIECE_OPTIONS)(function)
    # Otherwise Numba compiles the function again for each constant that it is called with.
    typed = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: typed([types.unliteral(arg) for arg in args], kws)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Mark a function that Python calls without the GIL, or a kernel as a `Part`. It is cached on disk."""
    dispatcher = njit(nogil=True, pipeline_class=_KernelCompiler, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function.__qualname__)
    return cast(Function, dispatcher)
