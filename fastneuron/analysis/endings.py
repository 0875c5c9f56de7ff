"""How each curve ends: at rounding, at a level, or still moving. Fates and floors both rest on this.

The rules here look at a curve's late rows, which are the second half of the steps that it has made. They say
whether it jitters and whether it has vanished, and leave its slope to `trends`.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from fastneuron.analysis.thresholds import DEPARTED, JITTER
from fastneuron.analysis.trends import FEWEST_ROWS, LATE, NO_CHANGE, Tail, Trend, noisy_trend, smooth_trend
from fastneuron.arrays import Flags, Floats, Integers

# A curve has vanished if more than this share of its late rows are rounding. Spikes may fill the others.
_VANISHED_SHARE = 0.4
_SPIKE = 1000  # Rounding never rises by this factor from one row to the next, so such a rise is a spike.


class Endings(NamedTuple):
    """How some curves end. Each field has an entry for each curve."""

    last_row: Integers  # the last row that its start has reached
    value: Floats  # the last value, or the late mean if the curve is noisy
    margin: Floats  # of ln(value), at 95%
    dip: Floats  # how far a jitter dips under that value
    jitters: Flags  # It goes up and down, above rounding.
    restless: Flags  # It jitters about a lasting level, and a tenth of its late rows dip far under that.
    vanished: Flags  # It has fallen to rounding.
    spikes: Flags  # It has vanished, but some late rows jump far above rounding.
    level: Flags  # It has all but stopped, above rounding.
    slowing: Flags  # Its slope against ln t fades, as on the way to a floor.
    creeping: Flags  # It keeps falling, however slowly. A level curve can creep.

    @classmethod
    def of(
        cls,
        steps: Floats,
        values: Floats,
        rounding: Floats | float,
        means: Floats | None = None,
        run_numbers: Integers | int = 0,
    ) -> Self:
        """Judge `values[curve, row]`, which is NaN in the rows that a start has not reached.

        Values at or under `rounding` mean nothing. The `means` between rows stand in where a curve jitters.
        The curves may be those of several runs, and then each has its `rounding` and its run's number.
        """
        count = len(values)
        rounding, run_numbers = np.full(count, rounding), np.full(count, run_numbers)
        last_rows = len(steps) - 1 - np.argmin(np.isnan(values[:, ::-1]), axis=1)
        last_values = values[np.arange(count), last_rows]
        # A curve too short for a trend keeps these entries: its last value, and whether that is rounding.
        ends = cls(last_rows, last_values, *np.zeros((2, count)), *np.zeros((7, count), bool))
        ends.vanished[:] = last_values <= rounding
        for row in np.unique(last_rows):
            if np.count_nonzero(steps[: row + 1] > 0) >= FEWEST_ROWS:
                own, rows = last_rows == row, slice(row + 1)
                own_means = None if means is None else means[own, rows]
                part = _judge(
                    steps[rows], values[own, rows], rounding[own, None], own_means, run_numbers[own]
                )
                for field, entries in zip(ends, part, strict=True):
                    field[own] = entries
        return ends

    def take(self, curves: Any) -> Self:
        return type(self)(*[field[curves] for field in self])

    @property
    def settled(self) -> Flags:
        return self.level | self.vanished

    def without_creeping_levels(self, telling: "Endings") -> Self:
        """These endings, but neither level nor slowing where the `telling` curve creeps at a steady pace."""
        creeps = telling.level & telling.creeping & ~telling.slowing
        return self._replace(level=self.level & ~creeps, slowing=self.slowing & ~creeps)


@np.errstate(all="ignore")  # zeros, and diverging starts
def _judge(
    steps: Floats, values: Floats, rounding: Floats, means: Floats | None, run_numbers: Integers
) -> Endings:
    """The endings of curves that all reach the last of these steps."""
    late = Tail.of(steps, values, rounding, LATE)
    jitters = _often_rises(late)
    smoothed = values if means is None else np.where(jitters[:, None], means, values)
    trend = _trend(steps, smoothed, rounding, jitters, run_numbers)

    is_at_rounding = (values[:, late.rows] <= rounding).mean(axis=1) > _VANISHED_SHARE
    # The means between rows can show a steady jitter that most rows miss.
    has_level_above_rounding = trend.level & (smoothed[:, late.rows] > rounding).all(axis=1)
    vanished = is_at_rounding & ~has_level_above_rounding

    ranked = np.exp(np.sort(late.logs, axis=1))
    least, lowest_decile = ranked[:, 0], ranked[:, ranked.shape[1] // 10]
    return Endings(
        last_row=np.full(len(values), len(steps) - 1),
        value=trend.value,
        margin=trend.margin,
        dip=np.where(jitters, trend.value - least, 0),
        jitters=jitters & ~vanished,
        restless=jitters & ~vanished & trend.has_lasted & (lowest_decile < trend.value / DEPARTED),
        vanished=vanished,
        spikes=vanished & (np.diff(late.logs) > np.log(_SPIKE)).any(axis=1),
        level=trend.level & ~vanished,
        slowing=trend.slowing,
        creeping=trend.creeping,
    )


def _trend(steps: Floats, smoothed: Floats, rounding: Floats, jitters: Flags, run_numbers: Integers) -> Trend:
    """Each curve's trend. It is noisy if its rows jitter, and so do any means that stand in for them."""
    late = Tail.of(steps, smoothed, rounding, LATE)
    trend = smooth_trend(smoothed[:, 0], late)
    if jitters.any() and (noisy := jitters & _often_rises(late)).any():
        of_noisy = noisy_trend(steps, smoothed[noisy], rounding[noisy], run_numbers[noisy])
        for field, entries in zip(trend, of_noisy, strict=True):
            field[noisy] = entries
    return trend


def _often_rises(tail: Tail) -> Flags:
    """Whether each curve goes up and down. One that only rises is smooth."""
    rises = np.diff(tail.logs) > NO_CHANGE
    return (rises.mean(axis=1) > JITTER) & ~rises.all(axis=1)
