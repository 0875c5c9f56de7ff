"""The compiled form of each operation of a formula's program.

`fastneuron/formulas/operations.py` defines them in NumPy. A formula may be given any float, so these also
handle the zeros, negative numbers and infinities that `elementary.py` leaves out.
"""

import math
import operator
from typing import Any

import numpy as np

from fastneuron.kernels.maths import elementary
from fastneuron.kernels.maths.elementary import (
    HALF_PI,
    exp,
    expm1,
    larger,
    polynomial,
    small_sin_cos,
    smaller,
)
from fastneuron.kernels.program import SHORT_OF_WHOLE, Operations
from fastneuron.kernels.simd.compiling import portable
from fastneuron.kernels.simd.primitives import Real, fma, sqrt, to_bits, where
from fastneuron.kernels.simd.programs import evaluator_with

# A rational fit of (1 − exp(x²)·erfc(x))/x on [0, 6], highest power first. It is within 2e-17 of erf.
_ERF_ABOVE = (
    0.0017560279002993408,
    0.024990861194482003,
    0.16105526083413932,
    0.5991040020623637,
    1.3595775674757191,
    1.800493116352162,
    1.1283791670955126,
)
_ERF_BELOW = (
    0.0017560221134107449,
    0.02598176919871418,
    0.17571118870520414,
    0.6977701634311941,
    1.745723759948235,
    2.737729731061787,
    2.4818724042563947,
    1.0,
)
_ERF_END = 6.0

_HALF_PI_REST = math.cos(HALF_PI)  # π/2 less the float nearest to it
_TO_INTEGER = 1.5 * 2.0**52  # Adding it rounds to an integer, and leaves that in the low bits.
_ALL_WHOLE = 2.0**52  # Every float from here on is a whole number.
_ZERO, _ONE, _TWO = np.uint64(0), np.uint64(1), np.uint64(2)


@portable
def _pick(left: Real, right: Real, if_above: Real, if_not: Real) -> Real:
    return where(left > right, if_above, if_not)


@portable
def _reciprocal(x: Real) -> Real:
    return where(x == 0.0, 0.0, 1.0 / x)


@portable
def _log(x: Real) -> Real:
    positive = where(x < math.inf, elementary.log(x), x)
    return where(x > 0.0, positive, where(x == 0.0, -math.inf, math.nan))


@portable
def _power(base: Real, exponent: Real) -> Real:
    return where(base == 0.0, 0.0, exp(exponent * _log(base)))


@portable
def _softplus(x: Real) -> Real:
    """log(1 + exp(x)), which cannot overflow."""
    small = exp(-abs(x))
    rounded = 1.0 + small  # What this sum loses is added back, so that the tail keeps its digits.
    return larger(x, 0.0) + (elementary.log(rounded) + (small - (rounded - 1.0)))


@portable
def _floor(x: Real) -> Real:
    """The whole number at or under x, where an x just short of one counts as that one."""
    x *= where(x < 0.0, 1 - SHORT_OF_WHOLE, 1 + SHORT_OF_WHOLE)
    shift = where(x < 0.0, -_ALL_WHOLE, _ALL_WHOLE)
    nearest = where(abs(x) < _ALL_WHOLE, (x + shift) - shift, x)
    return where(nearest > x, nearest - 1.0, nearest)


@portable
def _sine_turned(x: Real, quarters: float) -> Real:
    """sin(x + quarters·π/2). Past 1e15, where floats are too coarse for an angle, it is merely finite."""
    biased = fma(x, 1 / HALF_PI, _TO_INTEGER)
    turns = biased - _TO_INTEGER
    rest = fma(turns, -_HALF_PI_REST, fma(turns, -HALF_PI, x))
    sine, cosine = small_sin_cos(smaller(larger(rest, -1.0), 1.0))
    quadrant = to_bits(biased + quarters)
    value = where((quadrant & _ONE) == _ZERO, sine, cosine)
    return where((quadrant & _TWO) == _ZERO, value, -value)


@portable
def _sin(x: Real) -> Real:
    return _sine_turned(x, 0.0)


@portable
def _cos(x: Real) -> Real:
    return _sine_turned(x, 1.0)


@portable
def _tanh(x: Real) -> Real:
    decay = expm1(-2.0 * abs(x))
    return where(x < 0.0, decay, -decay) / (decay + 2.0)


@portable
def _erf(x: Real, decay: Real) -> Real:
    """erf(x), given `decay` = expm1(−x²). Its sum has two positive terms, so a small x keeps its digits."""
    size = smaller(abs(x), _ERF_END)
    ratio = size * polynomial(size, _ERF_ABOVE) / polynomial(size, _ERF_BELOW)
    value = fma(decay + 1.0, ratio, -decay)
    return where(x < 0.0, -value, value)


OPERATIONS: Operations = {
    "add": operator.add,
    "multiply": operator.mul,
    "negate": operator.neg,
    "abs": abs,
    "pick": _pick,
    "reciprocal": _reciprocal,
    "power": _power,
    "sqrt": sqrt,
    "exp": exp,
    "expm1": expm1,
    "log": _log,
    "softplus": _softplus,
    "floor": _floor,
    "sin": _sin,
    "cos": _cos,
    "tanh": _tanh,
    "erf": _erf,
}

evaluate: Any = evaluator_with(OPERATIONS)
"""`evaluate(code, inputs)` gives the outputs of a `Code` for a tuple of inputs."""
