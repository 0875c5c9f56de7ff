"""Each curve cut into stages, by one criterion: the range that pins an exponent best is a stage.

A stage reaches as far as the curve follows its law. What is left on either side is cut in the same way, and
a level stretch that no law reaches is a plateau. docs/rates.md states the method.
"""

import numpy as np

from fastneuron.analysis import thresholds
from fastneuron.analysis.curves import (
    BIN_NUMBERS,
    Curves,
    Flags,
    Integers,
    at_bin,
    between,
    first_of,
    last_of,
)
from fastneuron.analysis.endings import Endings
from fastneuron.analysis.laws import Fit
from fastneuron.analysis.records import Stages, falling_stages, level_stages, margins_of
from fastneuron.analysis.search import FIRST, LAST, Scores
from fastneuron.analysis.thresholds import BINS, DEPARTED, FLAT, LEVEL_SPAN

_SHORTEST_SADDLE = 30  # Any descent is level for fewer steps than this.


@np.errstate(all="ignore")  # empty bins, or a law far outside its range
def cut(curves: Curves, ends: Endings) -> Stages:
    """The stages of all the curves, in the order of their starts and steps."""
    scores, found, free = Scores.of(curves), [], curves.known.copy()
    while len(starts := np.flatnonzero(np.isfinite(scores.score).any(axis=1))):
        best = scores.score[starts].argmin(axis=1)
        own, own_ends = curves.take(starts), ends.take(starts)
        used = between(FIRST[best], LAST[best]) & own.known
        fit = Fit(own, used, scores.is_power[starts, best], age=scores.age[starts, best], rounds=2)
        stages = falling_stages(starts, fit)
        _find_reach(stages, fit, own_ends, free[starts])
        _allow_for_drift(stages, fit)
        _fit_floors(stages, fit, own_ends, free[starts])
        found.append(stages)
        first, last = stages["reach"].T
        free[starts] &= ~between(first, last)
        scores.score[starts] += np.where((first[:, None] <= LAST) & (last[:, None] >= FIRST), np.inf, 0)
    stages = np.concatenate([*found, _last_levels(curves, ends, free), _saddles(curves, free)])
    return stages[np.lexsort((stages["reach"][:, 0], stages["start"]))]


def _find_reach(stages: Stages, fit: Fit, ends: Endings, free: Flags) -> None:
    """Extend each stage over the `free` bins that follow its law, and say what comes after it."""
    curves, (first, last), gap = fit.curves, stages["range"].T, fit.curves.log - fit.line
    samples = np.abs(fit.is_power * fit.exponent)[:, None] * np.sqrt(
        np.maximum.accumulate(curves.sampling, 1)
    )
    noise = thresholds.ROUGHNESS_WEIGHT * (np.sqrt(fit.scatter)[:, None] + samples)
    fall = np.abs(fit.line - (at_bin(fit.line, first) + at_bin(fit.line, last))[:, None] / 2)
    away = ~(np.abs(gap) <= np.minimum(thresholds.BAND * fall, thresholds.WIDEST_BAND) + noise)
    level = np.where(ends.level, np.log(ends.value), -np.inf)[:, None]
    away |= (fit.line < level) & (fit.line[:, -1:] < level - np.log(DEPARTED))

    # A dip or a spike ends no stage: the curve must stay away for two bins in a row.
    before = last_of((~free | (away & np.roll(away, 1, axis=1))) & (first[:, None] > BIN_NUMBERS))
    away[:, :-1] &= away[:, 1:]
    end = first_of((~free | away) & (last[:, None] < BIN_NUMBERS)) - 1
    stages["reach"] = np.column_stack([before + 1, end])
    stages["end"] = np.where(end < BINS - 1, at_bin(curves.last, end), np.nan)
    rises = curves.log[:, -1] > at_bin(curves.log, end) + np.log(DEPARTED)
    sequels = {"": end == BINS - 1, "rises": rises, "slower": at_bin(gap, end + 1) > 0}
    stages["remark"] = np.select(list(sequels.values()), list(sequels), "faster")

    # If a curve that is still falling bends away from its power law, the exponent is still changing.
    bend = (np.abs(at_bin(gap, end)) - at_bin(noise, end)) / np.maximum(
        at_bin(fit.line, last) - at_bin(fit.line, end), 1
    )
    stages["systematic"][:, 0] = np.fmax(stages["systematic"][:, 0], bend * (fit.is_power & ~ends.settled))


def _allow_for_drift(stages: Stages, fit: Fit) -> None:
    """Widen the margin of a power law that seems to have a logarithmic factor, as ln(t)/t has.

    A correction that dies away looks the same over a short range, so this looks at two decades or more.
    """
    if len(powers := np.flatnonzero(fit.is_power)):
        own, (_, end), (first, _) = (
            fit.curves.take(powers),
            stages["reach"][powers].T,
            stages["range"][powers].T,
        )
        longer = np.minimum(first, first_of(own.known & (own.first >= at_bin(own.last, end)[:, None] / 100)))
        age = np.clip(1 + fit.shift[powers] / at_bin(own.geometric, longer), 0.5, 2)
        drift = Fit(own, between(longer, end), fit.is_power[powers], age=age, rounds=2).drift()
        stages["systematic"][powers, 0] += np.where(drift > thresholds.DRIFT, drift, 0)


def _fit_floors(stages: Stages, fit: Fit, ends: Endings, free: Flags) -> None:
    """Make a floor one more number of a stage, if its law is then pinned as well up to the curve's end."""
    rest = stages["range"][:, :1] <= BIN_NUMBERS
    flattens = (ends.level | ends.slowing) & (fit.curves.log[:, -1] > fit.line[:, -1] + FLAT)
    if len(tried := np.flatnonzero(flattens & (stages["remark"] != "rises") & (free | ~rest).all(axis=1))):
        guess = ends.value[tried] * np.where(ends.level[tried], 1, 0.7)
        floored = Fit(fit.curves.take(tried), rest[tried], fit.is_power[tried], floor=guess)
        new, old = falling_stages(stages["start"][tried], floored), stages[tried]
        is_reached = ends.level[tried] & (ends.value[tried] < (1 + FLAT) * floored.floor)
        new["reach"][:, 0], new["end"] = old["reach"][:, 0], new["last"]
        new["reach"][is_reached, 1] = last_of(floored.curves.last <= new["last"][:, None])[is_reached]
        new["remark"] = np.where(is_reached, "floor", "nears")
        is_better = (margins_of(new)[0] <= margins_of(old)[0]) & (
            new["systematic"][:, 2] < thresholds.VAGUEST
        )
        stages[tried[is_better]] = new[is_better]


def _last_levels(curves: Curves, ends: Endings, free: Flags) -> Stages:
    """The plateau of each curve that ends level, unless a law reaches its end. It takes its bins."""
    starts = np.flatnonzero(ends.level & free[:, -1])
    own = curves.take(starts)
    is_late, level = own.last >= own.last[:, -1:] / LEVEL_SPAN, np.log(ends.value[starts, None])
    late = np.clip(np.where(is_late, own.log, level), level - np.log(DEPARTED), None)
    near = is_late | (
        (own.log >= late.min(axis=1)[:, None] - FLAT) & (own.log <= late.max(axis=1)[:, None] + FLAT)
    )
    first = last_of(~(near & free[starts])) + 1
    free[starts] &= first[:, None] > BIN_NUMBERS
    bins = np.column_stack([first, np.full(len(starts), BINS - 1)])
    return level_stages(starts, own, bins, ends.value[starts], ends.margin[starts])


def _saddles(curves: Curves, free: Flags) -> Stages:
    """The stretches of free bins on which a curve is level for a while, before it moves on."""
    change, time = np.diff(curves.log), np.diff(np.log(curves.geometric))
    noise = np.sqrt(curves.roughness[:, 1:] + curves.roughness[:, :-1])
    flat = free[:, :-1] & free[:, 1:] & (np.abs(change) <= FLAT * time + 2 * noise)
    edges: Integers = np.argwhere(np.diff(flat, prepend=False, append=False))
    starts, bins = edges[::2, 0], edges[:, 1].reshape(-1, 2)
    begin, end = curves.first[starts, bins[:, 0]], curves.last[starts, bins[:, 1]]
    is_long = (end >= np.maximum(LEVEL_SPAN * begin, _SHORTEST_SADDLE)) & (np.diff(bins)[:, 0] >= 3)
    starts, bins = starts[is_long], bins[is_long]
    own, used = curves.take(starts), between(*bins.T)
    level, spread = np.mean(own.log, axis=1, where=used), np.std(own.log, axis=1, where=used)
    moves_on = np.abs(own.log[:, -1] - level) > FLAT + 8 * spread
    return level_stages(starts, own, bins, np.exp(level), 2 * spread)[moves_on & (spread < FLAT)]
