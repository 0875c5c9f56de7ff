"""For each start and each law, the range that pins the exponent best. Nothing here knows any theory.

Every fit of every range is linear in the curve, so all starts are tried in a few matrix products.
"""

from functools import lru_cache

import numpy as np

from fastneuron.analysis import thresholds
from fastneuron.analysis.curves import Bins, Curves, Flags, Floats
from fastneuron.analysis.laws import EXPONENTIAL, POWER, Errors, Weights, power_terms
from fastneuron.analysis.thresholds import OLDEST, YOUNGEST

_MOST_ENDS = 28  # candidates for each end of a range
_AGES = 16  # candidates for a power law's shift; between them the fit is linearised
_STARTS_AT_ONCE = 64  # so that the products stay in the cache


class _Ranges:
    def __init__(self, bins: Bins) -> None:
        ends = np.unique(np.linspace(0, len(bins) - 1, _MOST_ENDS).round().astype(int))
        first, last = (grid.ravel() for grid in np.meshgrid(ends, ends))
        wanted = last - first + 1 >= thresholds.FEWEST_BINS
        first, self.last = first[wanted], last[wanted]
        numbers = np.arange(len(bins))
        self.used = (numbers >= first[:, None]) & (numbers <= self.last[:, None])
        over = Weights(self.used)
        self.count, self.means = over.count, over.values.T
        begin, end = bins.geometric[first], bins.geometric[self.last]
        self.log_span = np.log(end / begin)

        time = over.centred(bins.arithmetic)
        self.time = (time / over.size(time) * over.values).T
        self.time_lever, self.time_reach = over.size(time)[:, 0], bins.arithmetic[self.last]
        self.duration = bins.arithmetic[self.last] - bins.arithmetic[first]

        # The axes are (range, age, bin).
        ages = np.geomspace(YOUNGEST * begin, np.maximum(OLDEST * end, begin), _AGES, axis=1)
        over = Weights(self.used[:, None])
        elapsed = np.maximum(bins.geometric - begin[:, None], 0)[:, None]
        x, bend = map(over.centred, power_terms(elapsed, ages[..., None]))
        self.age_terms = [
            np.ascontiguousarray((term / over.size(term) * over.values).reshape(-1, len(bins)).T)
            for term in (x, over.without(bend, x))
        ]
        self.spread, self.lever = (over.size(term).ravel() for term in (x, over.without(x, bend)))
        spans = np.minimum(1 + (end - begin)[:, None] / ages, (end / begin)[:, None])
        spans[:, 0] = 0  # a shift at its bound was not fitted
        self.is_long = (spans >= thresholds.POWER_SPAN).ravel()


_ranges_of = lru_cache(maxsize=8)(_Ranges)


def best_ranges(bins: Bins, curves: Curves) -> dict[str, Flags]:
    """For each law, the bins of each start's best range; none where the law holds nowhere."""
    best = {law: np.zeros(curves.log.shape, bool) for law in (POWER, EXPONENTIAL)}
    if len(bins) < thresholds.FEWEST_BINS:
        return best
    ranges = _ranges_of(bins)
    for begin in range(0, len(curves.log), _STARTS_AT_ONCE):
        starts = slice(begin, begin + _STARTS_AT_ONCE)
        for law, margins in _margins(ranges, curves.of_starts(starts)).items():
            best[law][starts] = (
                ranges.used[margins.argmin(axis=1)] & np.isfinite(margins.min(axis=1))[:, None]
            )
    return best


@np.errstate(divide="ignore", invalid="ignore")  # a constant curve
def _margins(ranges: _Ranges, curves: Curves) -> dict[str, Floats]:
    """As shares of the exponent, by start and range; infinite where the law does not hold."""
    y = np.where(curves.resolved, curves.log, 0)
    variance = y**2 @ ranges.means - (y @ ranges.means) ** 2
    roughness, sampling = curves.roughness @ ranges.means, curves.sampling @ ranges.means
    whole = (~curves.resolved).astype(float) @ ranges.means == 0

    def margins(
        scatter: Floats, exponent: Floats, lever: Floats, reach: Floats | int, holds: Flags
    ) -> Floats:
        errors = Errors.of(np.maximum(scatter, 0), roughness, sampling, -exponent * reach, ranges.count)
        holds = holds & whole & errors.allow(-exponent * lever, scatter - roughness)
        # Among many short ranges one always fits well by luck, so length counts once more.
        return np.where(holds, errors.total / (-exponent * lever * np.sqrt(ranges.count)), np.inf)

    along_time = y @ ranges.time
    rate, time_scatter = along_time / ranges.time_lever, variance - along_time**2
    falls_far = -rate * ranges.duration >= np.log(thresholds.EXPONENTIAL_FALL)

    along, across = (y @ term for term in ranges.age_terms)
    ages = along.reshape(len(y), -1, _AGES).argmin(axis=2) + _AGES * np.arange(len(ranges.count))
    along, across = (np.take_along_axis(of, ages, axis=1) for of in (along, across))
    is_long = ranges.is_long[ages]
    power_scatter = variance - along**2 - across**2 * is_long
    is_power = power_scatter < time_scatter
    return {
        POWER: margins(power_scatter, along / ranges.spread[ages], ranges.lever[ages], 1, is_long & is_power),
        EXPONENTIAL: margins(time_scatter, rate, ranges.time_lever, ranges.time_reach, falls_far & ~is_power),
    }
