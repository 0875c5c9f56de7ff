"""The standard normal density φ: tails, quantiles, and the integral of a linear function's square."""

import math
from typing import NamedTuple

from fastneuron.kernels.maths.elementary import exp, larger, log, polynomial, smaller
from fastneuron.kernels.simd.compiling import portable
from fastneuron.kernels.simd.primitives import Real, fma, sqrt, where

CUTOFF = 16.0  # A line is cut off at this distance, where the density is 1e-56.
_THIN = 0.01  # On a shorter interval, a difference of tails would cancel.

_LOG_PEAK = -0.5 * math.log(2 * math.pi)

# Chebyshev fits, highest power first. The tail over the density, in 4/(4 + t) − 0.6, for t in [0, CUTOFF]:
_MILLS_RATIO = (
    -0.0005261994543796313, 0.023385445778919167, -0.0076083092372577115, -0.054231168528674316,
    0.025311740598193536, 0.11060854558653242, -0.04023504130146906, -0.27226413898291196,
    -0.0893723577690352, 0.6811626190062043, 1.5827372864822424, 2.0020632083008656, 1.7596349782851461,
    1.1520994624823602, 0.3361166431400514,
)  # fmt: skip
# The quantile over 2p − 1, in √(2 − log(4p·(1 − p))), for p at least 2⁻³³ from 0 and 1:
_QUANTILE = (
    0.00023595805693834716, -0.007557583321176083, 0.10651938183307698, -0.8669543790604947,
    4.492880544760222, -15.41291512620683, 35.26678796479242, -53.03814940703551, 50.69379236516711,
    -27.517219282885932, 7.241536484524156,
)  # fmt: skip


class Cut(NamedTuple):
    """An end of an interval, with φ and its tail there."""

    place: Real
    density: Real
    tail: Real  # the distribution function, less 1 for a positive place


@portable
def quantile(share: Real) -> Real:
    """The place below which this share of the distribution lies, to within 1e-5."""
    return fma(2.0, share, -1.0) * polynomial(sqrt(2.0 - log(4.0 * share * (1.0 - share))), _QUANTILE)


@portable
def cut_at(place: Real) -> Cut:
    """The `Cut` at a place, or at ±CUTOFF if it lies beyond."""
    place = larger(smaller(place, CUTOFF), -CUTOFF)
    density = exp(fma(-0.5 * place, place, _LOG_PEAK))
    tail = density * polynomial(4.0 / (4.0 + abs(place)) - 0.6, _MILLS_RATIO)
    return Cut(place, density, where(place > 0.0, -tail, tail))


@portable
def integral_of_square(low: Cut, high: Cut, length: Real, intercept: Real, rise: Real) -> Real:
    """∫ (intercept + rise·t)²·φ(t) dt from `low` to `high`.

    `length` is the distance between the two, which the caller may know far better than the ends themselves.
    """
    first, last = fma(rise, low.place, intercept), fma(rise, high.place, intercept)
    mass = high.tail - low.tail + where((low.place <= 0.0) & (high.place > 0.0), 1.0, 0.0)
    ends = (intercept + first) * low.density - (intercept + last) * high.density
    thick = fma(fma(intercept, intercept, rise * rise), mass, rise * ends)
    # A thin interval gets the trapezoid rule, corrected by the slopes at its ends.
    left, right = first * low.density, last * high.density
    bend = left * fma(-low.place, first, 2.0 * rise) - right * fma(-high.place, last, 2.0 * rise)
    thin = length * fma(length * (1 / 12), bend, 0.5 * fma(left, first, right * last))
    return where(length < _THIN, thin, thick)
