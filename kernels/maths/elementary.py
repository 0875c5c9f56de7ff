"""Elementary functions without branches or tables, good to about one rounding error.

A maths library offers no versions for SIMD lanes, and differs between machines.
"""

import math

import numpy as np

from fastneuron.kernels.simd.compiling import compile_as, portable
from fastneuron.kernels.simd.primitives import Real, fma, from_bits, raised, to_bits, where

HALF_PI = math.pi / 2

# Taylor coefficients in x², highest first.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(7, 0, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, -1, -1))
_TWICE_ATANH = tuple(2 / (2 * k + 1) for k in range(9, -1, -1))

# The Chebyshev fit of (atan(x)/x − 1)/x² for |x| ≤ tan(π/8), in x², highest first; its error is 3e-17.
_ARCTANGENT = (
    -0.01917688711906226,
    0.03923165829558719,
    -0.0508544973794026,
    0.0585814891280221,
    -0.06664511447381948,
    0.07692183190826087,
    -0.09090904578123903,
    0.11111111015256361,
    -0.14285714284666542,
    0.1999999999999552,
    -0.3333333333333333,
)
_ARCTANGENT_EVEN, _ARCTANGENT_ODD = _ARCTANGENT[::2], _ARCTANGENT[1::2]  # two short chains run side by side
_TAN_EIGHTH = math.sqrt(2) - 1

MANTISSA_WIDTH = np.uint64(52)
_MANTISSA = np.uint64(2**52 - 1)
_ROOT_HALF_BITS = to_bits(math.sqrt(0.5))
_ROOT_HALF_TO_ONE = to_bits(1.0) - _ROOT_HALF_BITS
_INTEGER_BITS = to_bits(2.0**52)  # a float with these bits holds an integer in its mantissa
_LOG_2 = math.log(2)
_EXPONENTIAL = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_EXPONENTIAL_RISE = _EXPONENTIAL[:-1]  # of (exp(x) − 1)/x
_TO_EXPONENT = 2.0**52 + 1023  # adding it rounds to an integer, and leaves that in the low bits, biased


@portable
def polynomial(x: Real, coefficients: tuple[float, ...]) -> Real:
    """A polynomial's value by Horner's rule. The coefficients begin with that of the highest power."""
    value = fma(x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        value = fma(value, x, coefficient)
    return value


@portable
def smaller(a: Real, b: Real) -> Real:
    return where(b < a, b, a)


@portable
def larger(a: Real, b: Real) -> Real:
    return where(b > a, b, a)


@portable
def small_sin_cos(angle: Real) -> tuple[Real, Real]:
    """The sine and cosine of an angle with |angle| ≤ π/4."""
    square = angle * angle
    return fma(angle * square, polynomial(square, _SINE), angle), polynomial(square, _COSINE)


@portable
def phase_sin_cos(phase: Real) -> tuple[Real, Real]:
    """The sine and cosine of a phase in [0, π/2]. The float nearest to π/2 has the cosine 0."""
    upper = phase > HALF_PI / 2
    sine, cosine = small_sin_cos(where(upper, HALF_PI - phase, phase))
    return where(upper, cosine, sine), where(upper, sine, cosine)


@portable
def sine_deficit(angle: Real, sine: Real) -> Real:
    """angle − sin(angle) for an angle ≥ 0, by its series where the difference would cancel."""
    square = angle * angle
    return where(angle < HALF_PI / 2, -angle * square * polynomial(square, _SINE), angle - sine)


@portable
def angle_of(y: Real, x: Real) -> Real:
    """atan2(y, x) for y ≥ 0, measured from the nearest multiple of π/4. It is 0 at the origin."""
    run = abs(x)
    low, high = y <= _TAN_EIGHTH * run, run < _TAN_EIGHTH * y
    below = where(low, where(run > 0.0, run, 1.0), where(high, y, y + run))
    ratio = where(low, y, where(high, -run, y - run)) / below
    base = where(low, 0.0, where(high, HALF_PI, HALF_PI / 2))
    base, ratio = where(x < 0.0, math.pi - base, base), where(x < 0.0, -ratio, ratio)
    square = ratio * ratio
    fourth = square * square
    series = fma(square, polynomial(fourth, _ARCTANGENT_ODD), polynomial(fourth, _ARCTANGENT_EVEN))
    return fma(ratio * square, series, base + ratio)


@portable
def log(x: Real) -> Real:
    """The logarithm of a positive normal float, as 2^exponent · mantissa with the mantissa in [√½, √2)."""
    shifted = to_bits(x) + _ROOT_HALF_TO_ONE
    exponent = from_bits((shifted >> MANTISSA_WIDTH) | _INTEGER_BITS) - (2.0**52 + 1023)
    mantissa = from_bits((shifted & _MANTISSA) + _ROOT_HALF_BITS)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return fma(ratio, polynomial(ratio * ratio, _TWICE_ATANH), exponent * _LOG_2)


@portable
def _split_exponent(x: Real) -> tuple[Real, Real]:
    """A power of two `scale` and a small `rest` with exp(x) = scale·exp(rest), if that is a normal float."""
    biased = fma(x, 1 / _LOG_2, _TO_EXPONENT)
    return from_bits(to_bits(biased) << MANTISSA_WIDTH), fma(biased - _TO_EXPONENT, -_LOG_2, x)


@portable
def exp(x: Real) -> Real:
    """e^x. It is 0 for an x under −708, and infinite above 709."""
    scale, rest = _split_exponent(x)
    return where(x < -708.0, 0.0, where(x > 709.0, math.inf, polynomial(rest, _EXPONENTIAL) * scale))


@portable
def expm1(x: Real) -> Real:
    """exp(x) − 1, with all its digits for a small x."""
    scale, rest = _split_exponent(larger(x, -40.0))
    return where(x > 709.0, math.inf, fma(scale, rest * polynomial(rest, _EXPONENTIAL_RISE), scale - 1.0))


@portable
def power(base: Real, exponent: Real) -> Real:
    """base^exponent for a base ≥ 0. A result under 1e-304 is 0.

    The relative error is about 2e-16·|exponent·log(base)|.
    """
    logarithm = exponent * log(base)
    return where((logarithm > -700.0) & (base > 0.0), exp(logarithm), 0.0)


compile_as(raised, power)
