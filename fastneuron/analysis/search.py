"""Every range of each curve, scored by how well a law pins its exponent there. No theory enters.

A trial fit needs only sums over its range, so all ranges are tried in a few matrix products.
"""

from typing import NamedTuple, Self

import numpy as np

from fastneuron.analysis import thresholds
from fastneuron.analysis.curves import BIN_NUMBERS, Curves, between, first_of
from fastneuron.analysis.laws import YOUNGEST, SquaredErrors
from fastneuron.analysis.thresholds import BINS, FALL, FEWEST_BINS, SPAN, VAGUEST
from fastneuron.arrays import Flags, Floats

_STRIDE = 3  # A range begins and ends at every so many bins.
# The ranges are the pairs of a first and a last bin that span enough bins.
_FIRSTS, _LASTS = BIN_NUMBERS[:-_STRIDE:_STRIDE], BIN_NUMBERS[2 * _STRIDE - 1 :: _STRIDE]
_ROW, _COLUMN = np.nonzero(_FIRSTS[:, None] + FEWEST_BINS <= _LASTS + 1)
FIRST, LAST = _FIRSTS[_ROW], _LASTS[_COLUMN]  # the bins at the ends of each range
_REACHES_END = (LAST == BINS - 1)[:, None]
_IN_RANGE = between(FIRST, LAST).astype(float)  # A product with this sums the bins of each range.
_UP_TO = (_LASTS[:, None] >= BIN_NUMBERS).astype(float)  # This one sums the bins up to each last one.

_TRIAL_AGE = 1.5  # A power law is linearised about this age, which is t + shift over t at its first step.
_OLDEST = 2.5  # The linear form holds up to this age.
_CURVES_AT_ONCE = 64  # So many keep the arrays in the cache.


class Scores(NamedTuple):
    """How good each range of each curve would be as a stage. Each field has the shape (curve, range)."""

    score: Floats  # less is better; infinite where neither law holds
    is_power: Flags
    age: Floats  # of the power law

    @classmethod
    def of(cls, curves: Curves) -> Self:
        begins = range(0, len(curves.log), _CURVES_AT_ONCE)
        parts = [_scored(curves.take(slice(begin, begin + _CURVES_AT_ONCE))) for begin in begins]
        return cls(*(np.concatenate(own, axis=1).T for own in zip(*parts, strict=True)))


class _RangeFits(NamedTuple):
    """One law fitted to every range. Each field has the shape (range, curve)."""

    exponent: Floats
    scatter: Floats  # the variance of the residuals
    lever: Floats  # the variance of the law's axis that no other of its numbers can imitate


@np.errstate(all="ignore")  # a constant curve, and empty bins
def _scored(curves: Curves) -> tuple[Floats, Flags, Floats]:
    """The fields of `Scores`, with the shape (range, curve).

    y is ln(loss). In the names here, a doubled letter is a variance over a range, and two are a covariance.
    """
    known = curves.known.T
    t = curves.arithmetic.T * known
    y = (curves.log - curves.log[:, -1:]).T * known
    count = _IN_RANGE @ known
    terms = y, y * y, t, t * t, t * y, curves.roughness.T, curves.wander.T, curves.sampling.T
    mean_y, yy, mean_t, tt, ty, roughness, wander, sampling = _IN_RANGE @ np.stack(terms) / count
    yy, tt, ty = yy - mean_y**2, tt - mean_t**2, ty - mean_t * mean_y
    noise = roughness + wander
    exponential = _RangeFits(ty / tt, yy - ty * ty / tt, tt)

    firsts = np.maximum(_FIRSTS[:, None], first_of(curves.known)).clip(max=BINS - 1)
    begins = np.take_along_axis(curves.geometric.T, firsts, axis=0)
    power, age, unshifted = _power_laws(curves.geometric.T, begins, y, mean_y, yy, count)
    growth = curves.geometric.T[LAST] / begins[_ROW]
    span = np.log(np.minimum(growth, 1 + (growth - 1) / age))  # how far both ln t and ln(t + shift) grow

    def beats(own: Floats, rival: Floats) -> Flags:
        """Whether a law's residuals have clearly less variance than its rival's, beyond the noise."""
        return rival - own > 2 * np.maximum(own - noise, 0)

    # First, which law lasts long enough and beats the other?
    # A steep power law reaches rounding before t has grown much, so its fall may stand in for its span.
    is_steep = (span >= np.log(2)) & (power.exponent * span <= -2 * np.log(FALL)) & (age < _TRIAL_AGE)
    is_long = (span >= np.log(SPAN)) | is_steep
    is_long &= _REACHES_END | (power.exponent * span <= -np.log(10))
    is_power = is_long & beats(power.scatter, exponential.scatter)
    falls_far = exponential.exponent * (t[LAST] - begins[_ROW]) <= -np.log(FALL)
    holds = (count >= FEWEST_BINS) & (is_power | (falls_far & beats(exponential.scatter, unshifted)))

    # Second, does the range pin that law's exponent? An error over `fall` is a squared share of the exponent.
    exponent, scatter, lever = (np.where(is_power, *pair) for pair in zip(power, exponential, strict=True))
    errors = SquaredErrors.of(
        np.maximum(scatter, 0), roughness, wander + is_power * sampling * exponent**2, count
    )
    fall = exponent**2 * lever
    own = errors.misfit + errors.roughness
    # The samples' error may explain a misfit, but only so much of it. A shift at its bound was not fitted.
    vagueness = np.maximum(own, 2 * (scatter - noise)) / (VAGUEST**2 * fall)
    is_close = np.where(is_power, (vagueness <= 1) & (age > YOUNGEST) & (age < _OLDEST), vagueness <= 2)
    # A curve's last decade cannot be lengthened, so there it is enough that it looks straight.
    looks_straight = (unshifted - noise <= thresholds.STRAIGHT**2 * yy) & (growth >= 10)
    looks_straight &= is_power & _REACHES_END & (errors.roughness <= (2 * VAGUEST) ** 2 * fall)
    squared_margin = (own + errors.lasting) / fall
    holds &= (exponent < 0) & ((is_close & (squared_margin < 1)) | (looks_straight & (squared_margin < 4)))
    # Among many short ranges one always fits well by luck, so length counts once more.
    score = np.where(holds, squared_margin / count, np.inf)
    return score, is_power, age


def _power_laws(
    steps: Floats, begins: Floats, y: Floats, mean_y: Floats, yy: Floats, count: Floats
) -> tuple[_RangeFits, Floats, Floats]:
    """The best power law on every range, its age, and the variance that a law without a shift leaves there.

    `begins` has the step at each of _FIRSTS. A power law is a line in x = ln(t + shift), and a small change
    of ln(age) adds that multiple of z to x. So the age comes from a linear fit too.
    """
    sums = np.empty((7, len(FIRST), len(y.T)))
    for row, (first, begin) in enumerate(zip(_FIRSTS, begins, strict=True)):
        ratio = np.maximum(steps[first:] / (_TRIAL_AGE * begin) + (1 - 1 / _TRIAL_AGE), 1)
        terms = np.empty((7, *ratio.shape))
        x, z = np.log(ratio, out=terms[0]), np.subtract(1 / ratio, 1, out=terms[1])
        np.multiply(terms[:2], terms[:2], out=terms[2:4])
        np.multiply(x, z, out=terms[4])
        np.multiply(terms[:2], y[first:], out=terms[5:])
        begin_at = np.searchsorted(_ROW, row)
        np.matmul(_UP_TO[row:, first:], terms, out=sums[:, begin_at : begin_at + len(_LASTS) - row])
    mean_x, mean_z, xx, zz, xz, xy, zy = sums / count
    xx, zz, xz = xx - mean_x**2, zz - mean_z**2, xz - mean_x * mean_z
    xy, zy = xy - mean_x * mean_y, zy - mean_z * mean_y

    def along(change: Floats | float) -> tuple[Floats, Floats]:
        """The exponent and the variance of the residuals, after this change of ln(age)."""
        covariance = xy + change * zy
        exponent = covariance / (xx + change * (2 * xz + change * zz))
        return exponent, yy - exponent * covariance

    change = (zy * xx - xy * xz) / (xy * zz - zy * xz)  # the one that leaves the least variance
    age = np.clip(_TRIAL_AGE * np.exp(change), YOUNGEST, _OLDEST)
    exponent, scatter = along(np.log(age / _TRIAL_AGE))
    _, unshifted = along(-np.log(_TRIAL_AGE))
    return _RangeFits(exponent, scatter, lever=xx - xz * xz / zz), age, unshifted
