"""Elementary functions without branches or tables, good to about one rounding error.

A maths library offers no versions for SIMD lanes, and differs between machines.
"""

import math

import numpy as np

from fastneuron.kernels.compiling import formula
from fastneuron.kernels.primitives import Real, fma, from_bits, to_bits, where

HALF_PI = math.pi / 2

# Taylor coefficients in x², highest first.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(7, 0, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, -1, -1))
_TWICE_ATANH = tuple(2 / (2 * k + 1) for k in range(9, -1, -1))

MANTISSA_WIDTH = np.uint64(52)
_MANTISSA = np.uint64(2**52 - 1)
_ROOT_HALF_BITS = to_bits(math.sqrt(0.5))
_ROOT_HALF_TO_ONE = to_bits(1.0) - _ROOT_HALF_BITS
_INTEGER_BITS = to_bits(2.0**52)  # a float with these bits holds an integer in its mantissa
_LOG_2 = math.log(2)


@formula
def polynomial(x: Real, coefficients: tuple[float, ...]) -> Real:
    value = fma(x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        value = fma(value, x, coefficient)
    return value


@formula
def smaller(a: Real, b: Real) -> Real:
    return where(b < a, b, a)


@formula
def larger(a: Real, b: Real) -> Real:
    return where(b > a, b, a)


@formula
def small_sin_cos(angle: Real) -> tuple[Real, Real]:
    """For |angle| ≤ π/4."""
    square = angle * angle
    return fma(angle * square, polynomial(square, _SINE), angle), polynomial(square, _COSINE)


@formula
def phase_sin_cos(phase: Real) -> tuple[Real, Real]:
    """For a phase in [0, π/2]. The float nearest to π/2 stands for π/2, so its cosine is 0."""
    upper = phase > HALF_PI / 2
    sine, cosine = small_sin_cos(where(upper, HALF_PI - phase, phase))
    return where(upper, cosine, sine), where(upper, sine, cosine)


@formula
def log(x: Real) -> Real:
    """For a positive normal float, split as 2^exponent · mantissa with the mantissa in [√½, √2)."""
    shifted = to_bits(x) + _ROOT_HALF_TO_ONE
    exponent = from_bits((shifted >> MANTISSA_WIDTH) | _INTEGER_BITS) - (2.0**52 + 1023)
    mantissa = from_bits((shifted & _MANTISSA) + _ROOT_HALF_BITS)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(ratio, polynomial(ratio * ratio, _TWICE_ATANH), exponent * _LOG_2)
