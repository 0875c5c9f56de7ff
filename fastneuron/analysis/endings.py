"""How each curve ends: at rounding, at a level, or still moving. Fates and floors both rest on this."""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import exprel

from fastneuron.analysis.curves import Flags, Floats, Integers
from fastneuron.analysis.thresholds import CREEP, DEPARTED, FLAT, JITTER, REBOUND, ROUGHNESS_WEIGHT, SLOWING

_NO_CHANGE = 1e-9  # A smaller change of ln(loss) may be rounding.
_SPIKE = 1000  # A rise by this factor from one row to the next is no rounding.
_MOSTLY = 0.4  # A curve has vanished if more than this share of its late rows are rounding.
_FEWEST_ROWS = 3


class Endings(NamedTuple):
    """Each field has one entry for each curve. "Late" is the second half of the steps that it has made."""

    last_row: Integers
    value: Floats  # the last value, or the late mean if the curve is noisy
    margin: Floats  # of ln(value), at 95%
    dip: Floats  # how far a jitter dips under that value
    jitters: Flags
    restless: Flags  # its level has lasted, and a tenth of the rows dip far under it
    vanished: Flags  # many late values are rounding,
    spikes: Flags  # but some jump far above it
    level: Flags  # it has all but stopped, above rounding
    slowing: Flags  # its slope against ln t fades, as on the way to a floor
    creeping: Flags  # it keeps falling, however slowly

    @classmethod
    def of(
        cls,
        steps: Floats,
        values: Floats,
        lowest: Floats | float,
        means: Floats | None = None,
        runs: Integers | int = 0,
    ) -> Self:
        """Judge `values[curve, row]`, which is NaN for the rows that a start has not reached.

        Values under `lowest` are rounding. `means` between the rows stand in where a curve jitters.
        The curves may be those of several `runs`, each with its own `lowest`.
        """
        count = len(values)
        lowest, runs = np.full(count, lowest), np.full(count, runs)
        last_rows = len(steps) - 1 - np.argmin(np.isnan(values[:, ::-1]), axis=1)
        last = values[np.arange(count), last_rows]
        ends = cls(last_rows, last, *np.zeros((2, count)), *np.zeros((7, count), bool))
        ends.vanished[:] = last <= lowest
        for row in np.unique(last_rows):
            if np.count_nonzero(steps[: row + 1] > 0) >= _FEWEST_ROWS:
                own, rows = last_rows == row, slice(row + 1)
                own_means = None if means is None else means[own, rows]
                judged = _judged(steps[rows], values[own, rows], lowest[own, None], own_means, runs[own])
                for name, field in judged.items():
                    getattr(ends, name)[own] = field
        return ends

    def take(self, curves: Any) -> Self:
        return type(self)(*[field[curves] for field in self])

    @property
    def settled(self) -> Flags:
        return self.level | self.vanished


@np.errstate(all="ignore")  # zeros, and diverging starts
def _judged(
    steps: Floats, values: Floats, lowest: Floats, means: Floats | None, runs: Integers
) -> dict[str, Any]:
    """The fields of `Endings`, for curves that all end at the last of these steps."""
    x, raw = _tail(steps, values, 2, lowest)
    at_rounding = (values[:, -len(x) :] <= lowest).mean(axis=1) > _MOSTLY
    noisy = jitters = _often_rises(raw)
    if means is not None:
        values = np.where(jitters[:, None], means, values)
        noisy = jitters & _often_rises(_tail(steps, values, 2, lowest)[1])
    trend = _smooth_trend(values[:, 0], *_tail(steps, values, 2, lowest))
    if noisy.any():
        for field, own in zip(
            trend, _noisy_trend(steps, values[noisy], lowest[noisy], runs[noisy]), strict=True
        ):
            field[noisy] = own
    # The means between rows show a steady jitter that most rows miss.
    vanished = at_rounding & ~(trend.level & (values[:, -len(x) :] > lowest).all(axis=1))
    low = np.exp(np.sort(raw, axis=1))
    return {
        "value": trend.value,
        "margin": trend.margin,
        "dip": np.where(jitters, trend.value - low[:, 0], 0),
        "jitters": jitters & ~vanished,
        "restless": jitters & trend.has_lasted & ~vanished & (low[:, len(x) // 10] < trend.value / DEPARTED),
        "vanished": vanished,
        "spikes": vanished & (np.diff(raw) > np.log(_SPIKE)).any(axis=1),
        "level": trend.level & ~vanished,
        "slowing": trend.slowing,
        "creeping": trend.creeping,
    }


class _Trend(NamedTuple):
    value: Floats
    margin: Floats
    level: Flags
    has_lasted: Flags  # it is level beyond doubt
    slowing: Flags
    creeping: Flags


def _smooth_trend(first: Floats, x: Floats, y: Floats) -> _Trend:
    """A smooth curve's slope grows or fades as some power of t, which says how far it will yet move."""
    middle, fall = len(x) // 2, np.abs(y[:, 0] - y[:, -1])
    earlier, later = (y[:, [0, middle]] - y[:, [middle, -1]]).T / np.diff(x[[0, middle, -1]])[:, None]
    growth = np.clip(np.nan_to_num(np.log(np.abs(later / earlier))) * 2 / (x[-1] - x[0]), -20, 2)
    margin = fall + np.abs(later) * np.log(10) * exprel(growth * np.log(10))  # with the next decade's change
    # A curve that has hardly begun to move is not level.
    has_moved = fall <= FLAT * np.minimum(np.abs(np.log(first) - y[:, -1]), 1) + _NO_CHANGE
    level, slowing = has_moved & (margin < FLAT * np.log(2 * 10)), growth < -SLOWING
    creeping = (later > _NO_CHANGE) & (~slowing | (later > CREEP))
    return _Trend(np.exp(y[:, -1]), margin, level, level.copy(), slowing, creeping)


def _noisy_trend(steps: Floats, values: Floats, lowest: Floats, runs: Integers) -> _Trend:
    """Only a slope beyond the noise counts, over the last half, two thirds or nine tenths of the steps."""
    tails = [_tail(steps, values, factor, lowest) for factor in (2, 3, 10)]
    (half, half_error), (most, most_error), (decade, decade_error) = (_slope(*tail, runs) for tail in tails)
    x = tails[0][0]
    late = values[:, -len(x) :]
    value = _products(late, _weights(x), runs)
    least = np.maximum(np.maximum(values[:, 2:], values[:, 1:-1]), values[:, :-2]).min(axis=1)
    has_rebounded = value > REBOUND * least  # The least of three rows in a row is no mere dip.
    is_flat = np.abs(decade) < FLAT + decade_error
    # A flat decade shows how far the noise wanders, which the rows' own scatter does not.
    wander = is_flat * 4 * np.minimum(tails[2][1].std(axis=1), FLAT)
    early, later = (part.mean(axis=1) for part in np.array_split(late, 2, axis=1))
    is_steady = np.abs(half) < np.where(has_rebounded, 1, 2 * FLAT) + half_error + wander
    is_steady &= np.abs(np.log(early / later)) < np.log(DEPARTED)
    has_lasted = is_steady & (is_flat | has_rebounded)
    level = has_lasted | (is_steady & (np.abs(most) < FLAT / 3 + most_error))
    margin = ROUGHNESS_WEIGHT * late.std(axis=1) / np.sqrt(len(x) - 1) / value
    return _Trend(value, margin, level, has_lasted, np.zeros_like(level), most < -CREEP - most_error)


def _tail(steps: Floats, values: Floats, factor: float, lowest: Floats) -> tuple[Floats, Floats]:
    """ln t and ln(value) over the last rows, in which t grows by this factor."""
    first = min(int(np.searchsorted(steps, steps[-1] / factor, "right")) - 1, len(steps) - _FEWEST_ROWS)
    rows = slice(max(first, int(steps[0] <= 0)), None)
    return np.log(steps[rows]), np.log(np.maximum(values[:, rows], np.maximum(lowest, np.finfo(float).tiny)))


def _often_rises(y: Floats) -> Flags:
    rises = np.diff(y) > _NO_CHANGE
    return (rises.mean(axis=1) > JITTER) & ~rises.all(axis=1)


def _weights(x: Floats) -> Floats:
    """Each row's share of ln t. The last row may follow the one before it closely, and then counts little."""
    lengths = np.diff(x, prepend=2 * x[0] - x[1])
    return lengths / lengths.sum()


def _products(curves: Floats, weights: Floats, runs: Integers) -> Floats:
    """Run by run, since BLAS rounds a row by its place, and a run must end the same among any others."""
    bounds = [0, *(np.flatnonzero(np.diff(runs)) + 1).tolist(), len(runs)]
    return np.concatenate([curves[begin:end] @ weights for begin, end in pairwise(bounds)])


def _slope(x: Floats, y: Floats, runs: Integers) -> tuple[Floats, Floats]:
    """Each curve's slope, and the margin that the noise from row to row gives it."""
    weights = _weights(x)
    x = x - weights @ x
    # The median ignores the end of a steep fall, which is no noise.
    noise = np.median(np.abs(np.diff(y, 2)), axis=1) / (0.6745 * np.sqrt(6))
    lever = weights * x / (weights @ x**2)
    return _products(y, lever, runs), ROUGHNESS_WEIGHT * noise * np.linalg.norm(lever)
