"""Quantiles of bounded values, and the intervals of weighted sums of them.

A *draw* is one independent piece of a study: a seed with all its starts, or one independent start. A draw
recurs in every cell, so a resample takes it in all cells or in none, which keeps the cells' correlation.
Each quantile is taken of the lower and of the upper bounds, so an interval holds whatever lies between them.
All values here are logarithms.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from fastneuron.analysis.intervals import UPPER_QUANTILE
from fastneuron.arrays import Floats, Integers

_RESAMPLES = 2000  # This leaves 50 in either tail of a 95% interval.
_FEWEST_FOR_PERCENTILES = 4  # With fewer draws the resamples have no tails, and their deviation stands in.
_MOST_BLOCKS = 100  # More draws than this are resampled in blocks, which bounds the time and the memory.


class Resamples:
    """The resamples of so many draws.

    `counts[resample, block]` says how often each takes each block of draws. The first is the study itself.
    """

    def __init__(self, draws: int) -> None:
        self.blocks = blocks = min(draws, _MOST_BLOCKS)
        generator = np.random.default_rng(0)  # The same study always gets the same interval.
        taken = generator.multinomial(blocks, np.full(blocks, 1 / blocks), _RESAMPLES * (blocks > 1))
        self.counts = np.vstack([np.ones(blocks), taken])

    def quantiles(self, values: Floats, draws: Integers, share: float) -> Floats:
        """The `share` quantile of values from these `draws` in each resample; NaN if it has none."""
        order = np.argsort(values)
        up_to = np.zeros((len(values), self.blocks), np.int32)  # how many of a block's values, by rank
        up_to[np.arange(len(values)), draws[order] % self.blocks] = 1
        np.cumsum(up_to, axis=0, out=up_to)
        total = self.counts @ up_to[-1]
        wanted = np.round(share * total, 6)
        # Where the share falls between two values, their mean counts, as for the median of an even number.
        needed = np.maximum([np.ceil(wanted), np.floor(wanted) + 1], 1)
        # Bisect for the first rank up to which each resample has the needed number of values.
        first, last = np.zeros(needed.shape, int), np.full(needed.shape, len(values) - 1)
        while np.any(first < last):
            middle = (first + last) // 2
            is_enough = np.einsum("nrb,rb->nr", up_to[middle], self.counts) >= needed
            first = np.where(is_enough, first, np.minimum(middle + 1, last))
            last = np.where(is_enough, middle, last)
        with np.errstate(invalid="ignore"):
            return np.where(total > 0, values[order[first]].mean(axis=0), np.nan)


_AS_IT_IS = Resamples(1)  # the study itself, with no resamples


class Estimate(NamedTuple):
    """A number, with its bounds in each resample."""

    value: float
    lows: Floats
    highs: Floats

    @classmethod
    def of_quantile(cls, bounds: Floats, draws: Integers, share: float, resamples: Resamples) -> Self:
        """The logarithm of a quantile of one cell's starts, which have these `bounds` and `draws`.

        Its value is not finite if starts without a value leave it unbounded on either side.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            low, value, high = np.log(bounds)
            ends = (np.where(np.isnan(value), end, value) for end in (low, high))
            middle = sum(_AS_IT_IS.quantiles(end, draws, share)[0] for end in ends) / 2
        lows = resamples.quantiles(low, draws, share)
        highs = lows if np.array_equal(low, high) else resamples.quantiles(high, draws, share)
        return cls(float(middle), np.fmax(lows, -np.inf), np.fmin(highs, np.inf))

    @classmethod
    def of_sum(cls, weights: Floats, terms: list[Self]) -> Self:
        """A weighted sum of estimates. Each of its bounds takes every term at its least favourable one."""
        lows, highs = np.zeros((2, len(terms[0].lows)))
        with np.errstate(invalid="ignore"):
            for weight, term in zip(weights, terms, strict=True):
                if abs(weight) > 1e-9 * np.abs(weights).max():  # A cell without weight may be unbounded.
                    lows += weight * (term.lows if weight > 0 else term.highs)
                    highs += weight * (term.highs if weight > 0 else term.lows)
        value = float(weights @ [term.value for term in terms])
        return cls(value, np.fmax(lows, -np.inf), np.fmin(highs, np.inf))

    def interval(self, resamples: Resamples, among: int = 1) -> tuple[float, float]:
        """The 95% interval, or one that holds for all of `among` such numbers at once.

        Resampling a few draws understates their spread, so the percentiles are stretched as Student's are.
        It needs at least two draws.
        """
        blocks = resamples.blocks
        student = stdtrit(blocks - 1, 1 - (1 - UPPER_QUANTILE) / among)
        stretch = math.sqrt(blocks / (blocks - 1)) * student / ndtri(UPPER_QUANTILE)

        def upper_end(highs: Floats) -> float:
            """The stretched upper percentile, from the study's own bound and then the resamples'."""
            far = np.quantile(highs[1:], UPPER_QUANTILE, method="higher")
            if blocks < _FEWEST_FOR_PERCENTILES and np.isfinite(highs).all():
                far = max(far, highs[0] + ndtri(UPPER_QUANTILE) * highs[1:].std())
            own = highs[0] if highs[0] > -np.inf else far
            return float(own + stretch * (far - own) if far > own else own)

        return -upper_end(-self.lows), upper_end(self.highs)
