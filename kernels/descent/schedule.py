"""A schedule's formula, as a kernel of its own that the step calls through a pointer.

So a new formula compiles only this kernel. Its numbers are arguments, so changing them seldom compiles.
"""

import math
from typing import Any

from fastneuron.kernels.maths.operations import OPERATIONS
from fastneuron.kernels.simd.compiling import kernel, portable
from fastneuron.kernels.simd.primitives import Real
from fastneuron.kernels.simd.programs import evaluator_with
from fastneuron.kernels.simd.structs import Code, Struct

_ROUNDING = 1e-12  # A factor that is negative by less than this is 0. The spec's check allows a tenth of it.


@portable
def _reciprocal(x: Real) -> Real:
    """1/x, and infinite at 0. The formulas' own gives 0 there, which would pass for a valid step."""
    return 1.0 / x


_evaluate: Any = evaluator_with({**OPERATIONS, "reciprocal": _reciprocal})


class Schedule(Struct):
    code: Code  # Its inputs are t and then the numbers.
    numbers: tuple[float, ...]


@kernel
def factor_at(schedule: Schedule, t: float) -> float:
    """The factor on update t. A negative or infinite one becomes NaN, which ends the start that takes it."""
    factor = _evaluate(schedule.code, (t,) + schedule.numbers)[0]  # noqa: RUF005 (Numba cannot unpack there)
    return max(factor, 0.0) if -_ROUNDING < factor < math.inf else math.nan
