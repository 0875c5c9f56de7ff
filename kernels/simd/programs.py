"""Compiling a formula's `Program` into the kernel that evaluates it.

The program is run once, at compile time, on LLVM's values in place of numbers, so each of its steps emits its
own instructions. No Python source is made or evaluated for it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import lower_builtin, type_callable

from fastneuron.kernels.program import Operations
from fastneuron.kernels.simd.internals import cgutils
from fastneuron.kernels.simd.lanes import REALS, convert
from fastneuron.kernels.simd.structs import Code


def evaluator_with(operations: Operations) -> Callable[[Code, tuple[Any, ...]], tuple[Any, ...]]:
    """A portable function that runs a `Code` on a tuple of inputs, with these operations for its steps.

    If any input has lanes, all outputs do.
    """

    @np.errstate(all="ignore")
    def evaluate(code: Code, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return code.program.run(operations, map(np.float64, inputs), np.float64)

    @type_callable(evaluate)
    def _type(_context: Any) -> Any:
        def typer(code: Any, inputs: Any) -> Any:
            return types.UniTuple(REALS if REALS in tuple(inputs) else types.float64, len(code.owner.outputs))

        return typer

    @lower_builtin(evaluate, types.Any, types.BaseTuple)
    def _lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        """Emit a program's code, by running it on LLVM's values."""
        (code, given), kind, typing = signature.args, signature.return_type.dtype, context.typing_context

        def emitter(operation: Any) -> Callable[..., Any]:
            """The operation as a function of LLVM's values, which emits a call of its compiled form."""

            def emit(*values: Any) -> Any:
                function = typing.resolve_value_type(operation)
                call = function.get_call_type(typing, (kind,) * len(values), {})
                return context.get_function(function, call)(builder, values)

            return emit

        def constant(number: float) -> Any:
            return convert(context, builder, context.get_constant(types.float64, number), types.float64, kind)

        inputs = zip(cgutils.unpack_tuple(builder, args[1]), given, strict=True)
        outputs = code.owner.run(
            {name: emitter(operation) for name, operation in operations.items()},
            [convert(context, builder, *each, kind) for each in inputs],
            constant,
        )
        return context.make_tuple(builder, signature.return_type, outputs)

    return evaluate
