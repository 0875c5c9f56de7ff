"""Where each curve is heading, judged by its last rows: has it levelled off, or is it still moving?

A smooth curve is extrapolated from how its slope changes. In a noisy curve that change is lost, so there the
slopes over three stretches are compared with what the noise alone would give. All slopes are of ln(value)
against ln t, so a slope of -0.1 is a fall like t^-0.1.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.special import exprel

from fastneuron.analysis.thresholds import CREEP, DEPARTED, FLAT, REBOUND, ROUGHNESS_WEIGHT, SLOWING
from fastneuron.arrays import Flags, Floats, Integers

NO_CHANGE = 1e-9  # A smaller change of ln(value) may be rounding, so it is neither a rise nor a fall.
FEWEST_ROWS = 3  # A tail needs this many, to have two slopes that can be compared.
LATE = 2  # t grows by this factor over the late rows, which are thus the second half of the steps.

# A smooth curve's slope is taken to change as a power of t between these. That keeps its forecast finite.
_FASTEST_FADING, _FASTEST_GROWTH = -20, 2

# The steepest slopes, beyond their noise, of a noisy curve that is level
_STEADY = 2 * FLAT  # over the late rows, which are too few to ask for FLAT
_STEADY_AFTER_REBOUND = 1  # the same after a rebound, since a mean of rare spikes wanders far
_STILL = FLAT / 3  # over the last two thirds, which must be flatter if they stand in for a flat decade
_WANDER_WEIGHT = 4  # A flat decade's deviation adds this many times to the late slope that is allowed.

_MEDIAN_KINK = 0.6745 * np.sqrt(6)  # the median size of a second difference of normal noise of variance 1


class Tail(NamedTuple):
    """The last rows of some curves, on logarithmic axes."""

    log_steps: Floats  # by row
    logs: Floats  # by curve and row

    @classmethod
    def of(cls, steps: Floats, values: Floats, rounding: Floats, growth: float) -> Self:
        """The rows over which t grows by this factor. Values under `rounding` are raised to it."""
        first = int(np.searchsorted(steps, steps[-1] / growth, "right")) - 1
        first_positive = 1 if steps[0] <= 0 else 0
        rows = slice(max(min(first, len(steps) - FEWEST_ROWS), first_positive), None)
        least = np.maximum(rounding, np.finfo(float).tiny)
        return cls(np.log(steps[rows]), np.log(np.maximum(values[:, rows], least)))

    @property
    def rows(self) -> slice:
        """Its place among all the rows."""
        return slice(-len(self.log_steps), None)

    @property
    def row_weights(self) -> Floats:
        """Each row's share of ln t. The last row may closely follow the one before, and counts little."""
        lengths = np.diff(self.log_steps, prepend=2 * self.log_steps[0] - self.log_steps[1])
        return lengths / lengths.sum()


class Trend(NamedTuple):
    """Each field has an entry for each curve. `Endings` explains those that it takes over."""

    value: Floats
    margin: Floats
    level: Flags
    has_lasted: Flags  # The level is beyond doubt: it is smooth, has lasted a decade, or is a rebound.
    slowing: Flags
    creeping: Flags


def smooth_trend(first_values: Floats, late: Tail) -> Trend:
    """The trend of curves without noise. A curve is level if it has all but stopped, and will stay so."""
    pace, growth = _pace(late)
    change = np.abs(late.logs[:, 0] - late.logs[:, -1])
    next_decade = np.abs(pace) * np.log(10) * exprel(growth * np.log(10))  # the integral of that pace
    margin = change + next_decade
    # The late change is compared with the whole change too, or a curve that has hardly begun would pass.
    whole_change = np.abs(np.log(first_values) - late.logs[:, -1])
    has_stopped = change <= FLAT * np.minimum(whole_change, 1) + NO_CHANGE
    level = has_stopped & (margin < FLAT * np.log(LATE * 10))
    slowing = growth < -SLOWING
    creeping = (pace > NO_CHANGE) & (~slowing | (pace > CREEP))
    return Trend(np.exp(late.logs[:, -1]), margin, level, level.copy(), slowing, creeping)


def _pace(tail: Tail) -> tuple[Floats, Floats]:
    """How steeply each curve falls in the tail's later half, and the power of t by which that pace grows."""
    x, y = tail
    middle = len(x) // 2
    earlier, later = (y[:, [0, middle]] - y[:, [middle, -1]]).T / np.diff(x[[0, middle, -1]])[:, None]
    growth = np.nan_to_num(np.log(np.abs(later / earlier))) * 2 / (x[-1] - x[0])
    return later, np.clip(growth, _FASTEST_FADING, _FASTEST_GROWTH)


def noisy_trend(steps: Floats, values: Floats, rounding: Floats, run_numbers: Integers) -> Trend:
    """The trend of noisy curves, in which only a slope beyond the noise counts.

    A curve is level if its late rows are steady, and a longer stretch or a rebound confirms that.
    """
    late, two_thirds, decade = (Tail.of(steps, values, rounding, growth) for growth in (LATE, 3, 10))
    late_values = values[:, late.rows]
    value = _weighted_sums(late_values, late.row_weights, run_numbers)
    margin = ROUGHNESS_WEIGHT * late_values.std(axis=1) / np.sqrt(len(late.log_steps) - 1) / value

    has_rebounded = value > REBOUND * _least_lasting_value(values)
    decade_slope, decade_margin = _slope(decade, run_numbers)
    has_flat_decade = np.abs(decade_slope) < FLAT + decade_margin

    # A flat decade shows how far the noise wanders, which the scatter from row to row does not.
    wander = has_flat_decade * _WANDER_WEIGHT * np.minimum(decade.logs.std(axis=1), FLAT)
    late_slope, late_margin = _slope(late, run_numbers)
    steepest = np.where(has_rebounded, _STEADY_AFTER_REBOUND, _STEADY) + late_margin + wander
    is_steady = (np.abs(late_slope) < steepest) & _halves_agree(late_values)

    slope, slope_margin = _slope(two_thirds, run_numbers)
    has_lasted = is_steady & (has_flat_decade | has_rebounded)
    level = has_lasted | (is_steady & (np.abs(slope) < _STILL + slope_margin))
    creeping = slope < -CREEP - slope_margin
    return Trend(value, margin, level, has_lasted, slowing=np.zeros_like(level), creeping=creeping)


def _least_lasting_value(values: Floats) -> Floats:
    """The least value at or under which each curve stays for three rows, so that a mere dip is left out."""
    return np.maximum(np.maximum(values[:, 2:], values[:, 1:-1]), values[:, :-2]).min(axis=1)


def _halves_agree(values: Floats) -> Flags:
    """Whether each curve has about the same mean in both halves of these rows."""
    earlier, later = (half.mean(axis=1) for half in np.array_split(values, 2, axis=1))
    return np.abs(np.log(earlier / later)) < np.log(DEPARTED)


def _slope(tail: Tail, run_numbers: Integers) -> tuple[Floats, Floats]:
    """Each curve's least-squares slope, and the margin that the noise from row to row gives it."""
    weights = tail.row_weights
    x = tail.log_steps - weights @ tail.log_steps
    # The median ignores the end of a steep fall, which is no noise.
    noise = np.median(np.abs(np.diff(tail.logs, 2)), axis=1) / _MEDIAN_KINK
    lever = weights * x / (weights @ x**2)
    return _weighted_sums(tail.logs, lever, run_numbers), ROUGHNESS_WEIGHT * noise * np.linalg.norm(lever)


def _weighted_sums(curves: Floats, weights: Floats, run_numbers: Integers) -> Floats:
    """`curves @ weights`, taken for the curves of each run by themselves.

    BLAS rounds a row by its place in the matrix, and a run must end the same alone as among others.
    """
    bounds = [0, *(np.flatnonzero(np.diff(run_numbers)) + 1).tolist(), len(run_numbers)]
    return np.concatenate([curves[begin:end] @ weights for begin, end in pairwise(bounds)])
