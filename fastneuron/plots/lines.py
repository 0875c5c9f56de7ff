"""The lines of a panel: a quantity over the starts, and a fitted law."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from fastneuron.analysis.curves import blocks
from fastneuron.analysis.laws import EXPONENTIAL, PLATEAU, POWER
from fastneuron.analysis.rate import Rate
from fastneuron.analysis.subjects import Subject
from fastneuron.arrays import Flags, Floats, Integers
from fastneuron.plots.style import GREY

MOST_POINTS = 1000  # of a line, on either scale
MOST_FAILED = 50  # starts that are drawn one by one
HIGHEST = 1e100  # No larger value is drawn, since the margins of a taller axis overflow.
LAW_LINES: dict[str, dict[str, Any]] = {
    law: {"color": "black", "linewidth": 0.9, "linestyle": dashes}
    for law, dashes in ((POWER, (0, (6, 3))), (EXPONENTIAL, (0, (1, 1.6))), (PLATEAU, "-"))
}
_SHARES = np.array([[0.1], [0.5], [0.9]])  # the quantiles of a band's lower edge, its line and its upper edge
_MOST_STAND_INS = 9


class MedianCurve(NamedTuple):
    """The median of some starts, in a band of the middle 80%. Nothing under `lowest` is drawn."""

    steps: Floats
    quantiles: Floats  # (share, step)
    lowest: float
    has_band: bool
    # To pool seeds: a few evenly ranked values at each step, and how many starts each stands for.
    stand_ins: Floats = np.empty((0, 0))
    weight: float = 1.0

    @classmethod
    def of(cls, steps: Floats, values: Callable[[slice], Floats], starts: Flags, lowest: float) -> Self:
        """The quantiles over the chosen `starts` of `values(slice)`, which gives (start, step).

        Each quantile is one start's value, never a mean of two, which would blend their laws.
        """
        rows, filled = drawn_rows(steps), 0
        chosen = np.empty((len(rows), np.count_nonzero(starts)))
        for some in blocks(len(starts), len(steps)):
            own = values(some)[starts[some]][:, rows]
            chosen[:, filled : filled + len(own)] = own.T
            filled += len(own)
        chosen.sort(axis=1)
        known = np.count_nonzero(~np.isnan(chosen), axis=1)
        count = max(1, min(filled, _MOST_STAND_INS))
        quantiles, stand_ins = (
            chosen[np.arange(len(rows)), (shares * known).astype(int)]
            for shares in (_SHARES, (np.arange(count)[:, None] + 0.5) / count)
        )
        return cls(steps[rows], quantiles, lowest, filled > 1, stand_ins, filled / count)

    @classmethod
    def of_subject(cls, subject: Subject, starts: Flags) -> Self:
        """The curve that was fitted for these starts: their values, or their means between rows."""
        if subject.means is not None and is_averaged(subject, starts):
            return cls.of(subject.middles, subject.means, starts, subject.lowest)
        return cls.of(subject.run.steps, subject.values, starts, subject.lowest)

    @classmethod
    def of_seeds(cls, seeds: list[Self]) -> Self:
        """Pool the curves of several seeds into the quantiles over all their starts, from the stand-ins."""
        longest = max(seeds, key=lambda seed: len(seed.steps))
        if len(seeds := [seed for seed in seeds if len(seed.steps)]) < 2:
            return longest
        values = np.array(
            [np.interp(longest.steps, one.steps, row, right=np.nan) for one in seeds for row in one.stand_ins]
        )
        order = np.argsort(values, axis=0)
        weights = np.concatenate([np.full(len(one.stand_ins), one.weight) for one in seeds])[order]
        values = np.take_along_axis(values, order, axis=0)
        up_to = np.cumsum(np.where(np.isnan(values), 0, weights), axis=0)
        ranks = (up_to > _SHARES[..., None] * up_to[-1]).argmax(axis=1)
        return cls(longest.steps, np.take_along_axis(values, ranks, axis=0), longest.lowest, True)

    def draw(self, axes: Axes, *, band: bool = True, **line: Any) -> None:
        low, middle, high = np.where(self.quantiles < HIGHEST, self.quantiles, np.nan)
        (drawn,) = axes.plot(self.steps, np.where(middle > self.lowest, middle, np.nan), **line)
        if band and self.has_band and np.any(shown := high > self.lowest):
            low = np.maximum(low, self.lowest or high[shown].min() / 10)
            axes.fill_between(self.steps, low, high, shown, color=drawn.get_color(), alpha=0.2, linewidth=0)


def draw_spread(axes: Axes, steps: ArrayLike, values: ArrayLike, *, lowest: float = 0, **line: Any) -> None:
    """Draw the median of `values[start, step]`, in a band of the middle 80% unless `band=False`."""
    known = np.asarray(values, float)
    curve = MedianCurve.of(np.asarray(steps, float), known.__getitem__, np.ones(len(known), bool), lowest)
    curve.draw(axes, **line)


def shown_starts(subject: Subject) -> tuple[Flags, str]:
    """Which starts a figure shows, and their fate: the converged, or else those of the most hopeful fate."""
    hopeful = ("converged", "undecided", "stalled", "collapsed", "dead", "diverged")
    fate = next(fate for fate in hopeful if fate in subject.fates)
    return subject.fates == fate, fate


def is_averaged(subject: Subject, starts: Flags) -> bool:
    """Whether most of these starts were fitted by their means between rows, since their loss jitters."""
    return bool(subject.averaged[starts].mean() > 0.5)


def drawn_rows(steps: Floats) -> Integers:
    """The rows after step 0, thinned if there are more than a figure can show."""
    rows = np.flatnonzero(steps > 0)
    if len(rows) <= 2 * MOST_POINTS:
        return rows
    spread = [space(rows[0] + 1, rows[-1] + 1, MOST_POINTS) for space in (np.linspace, np.geomspace)]
    return np.unique(np.rint(spread).astype(np.int64)) - 1


def draw_others(axes: Axes, subject: Subject, starts: Flags) -> None:
    """Draw these starts one by one in grey. They do not widen the axes, since one may diverge."""
    steps, numbers = subject.run.steps, np.flatnonzero(starts)
    rows = drawn_rows(steps)
    lines = [
        np.column_stack([steps[rows], subject.values(slice(n, n + 1))[0, rows]])
        for n in numbers[:MOST_FAILED]
    ]
    label = f"{len(numbers):,} other start{'s' * (len(numbers) > 1)}"
    label += f" ({MOST_FAILED} drawn)" * (len(numbers) > MOST_FAILED)
    axes.add_collection(LineCollection(lines, colors=GREY, linewidths=0.6, label=label), autolim=False)


def draw_law(axes: Axes, rate: Rate, lowest: float = 0, **line: Any) -> set[str]:
    """Draw the law over its fitted range, with a tick at each end, and return the names of the laws drawn.

    Mixed starts get each of their laws.
    """
    drawn = [group for group in rate.groups.values() or [rate] if group.window]
    for group in drawn:
        assert group.window
        steps = np.geomspace(max(group.window[0], 1), group.window[1], 100)
        steps = steps[: max(np.count_nonzero(group.predict(steps) > lowest), 2)]
        ticks: dict[str, Any] = {"marker": "|", "markevery": [0, -1], "markersize": 6}
        axes.plot(steps, group.predict(steps), **LAW_LINES[group.law], **ticks, **line)
    return {group.law for group in drawn}
