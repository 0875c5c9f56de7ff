"""Each curve cut into stages, by one criterion: the range that pins an exponent best is a stage.

A stage's *range* is the bins that were fitted, and its *reach* is all the bins around them that follow its
law. What is left on either side is cut in the same way, and a level stretch that no law reaches is a plateau.
docs/rates.md states the method.
"""

import numpy as np

from fastneuron.analysis import thresholds
from fastneuron.analysis.curves import BIN_NUMBERS, Curves, at_bin, between, first_of, last_of
from fastneuron.analysis.endings import Endings
from fastneuron.analysis.laws import OF_EXPONENT, OF_FLOOR, Fit
from fastneuron.analysis.records import Stages, falling_stages, level_stages, margins_of
from fastneuron.analysis.search import FIRST, LAST, Scores
from fastneuron.analysis.thresholds import BINS, DEPARTED, FLAT, LEVEL_SPAN
from fastneuron.arrays import Flags, Integers

_SHORTEST_SADDLE = 30  # A saddle must end after this step, since any descent is level in its first steps.
_DRIFT_SPAN = 100  # A drift is sought over at least this growth of t.
_FLOOR_GUESS = 0.7  # The fit of a floor that is not yet reached starts from this share of the last value.


@np.errstate(all="ignore")  # empty bins, or a law far outside its range
def cut(curves: Curves, ends: Endings) -> Stages:
    """The stages of all the curves, in the order of their starts and steps.

    Each round finds the best remaining stage of every curve that still has one.
    """
    scores, found = Scores.of(curves), []
    free = curves.known.copy()  # the bins that belong to no stage yet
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
        overlaps_stage = (first[:, None] <= LAST) & (last[:, None] >= FIRST)
        scores.score[starts] += np.where(overlaps_stage, np.inf, 0)
    stages = np.concatenate([*found, _last_levels(curves, ends, free), _saddles(curves, free)])
    return stages[np.lexsort((stages["reach"][:, 0], stages["start"]))]


def _find_reach(stages: Stages, fit: Fit, ends: Endings, free: Flags) -> None:
    """Set each stage's reach to the `free` bins that follow its law, and note what comes after it."""
    curves = fit.curves
    first, last = stages["range"].T
    gap = curves.log - fit.line
    # The samples' error moves a power law by its exponent times that error.
    worst_sampling = np.sqrt(np.maximum.accumulate(curves.sampling, 1))
    samples = np.abs(fit.is_power * fit.exponent)[:, None] * worst_sampling
    noise = thresholds.ROUGHNESS_WEIGHT * (np.sqrt(fit.scatter)[:, None] + samples)
    fall = np.abs(fit.line - (at_bin(fit.line, first) + at_bin(fit.line, last))[:, None] / 2)
    away = ~(np.abs(gap) <= np.minimum(thresholds.BAND * fall, thresholds.WIDEST_BAND) + noise)
    # A law that ends far under the curve's level is over once it passes that level.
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
    further_fall = np.maximum(at_bin(fit.line, last) - at_bin(fit.line, end), 1)
    bend = (np.abs(at_bin(gap, end)) - at_bin(noise, end)) / further_fall
    margin = stages["systematic"][:, OF_EXPONENT]
    margin[:] = np.fmax(margin, bend * (fit.is_power & ~ends.settled))


def _allow_for_drift(stages: Stages, fit: Fit) -> None:
    """Widen the margin of a power law that seems to have a logarithmic factor, as ln(t)/t has.

    A correction that dies away looks the same over a short range, so this looks at two decades or more.
    """
    if len(powers := np.flatnonzero(fit.is_power)):
        own = fit.curves.take(powers)
        first, end = stages["range"][powers, 0], stages["reach"][powers, 1]
        earliest_step = at_bin(own.last, end)[:, None] / _DRIFT_SPAN
        longer = np.minimum(first, first_of(own.known & (own.first >= earliest_step)))
        age = np.clip(1 + fit.shift[powers] / at_bin(own.geometric, longer), 0.5, 2)
        drift = Fit(own, between(longer, end), fit.is_power[powers], age=age, rounds=2).drift()
        stages["systematic"][powers, OF_EXPONENT] += np.where(drift > thresholds.DRIFT, drift, 0)


def _fit_floors(stages: Stages, fit: Fit, ends: Endings, free: Flags) -> None:
    """Make a floor one more number of a stage, if its law is then pinned as well up to the curve's end."""
    rest = stages["range"][:, :1] <= BIN_NUMBERS  # from each stage's first bin to the curve's end
    flattens = (ends.level | ends.slowing) & (fit.curves.log[:, -1] > fit.line[:, -1] + FLAT)
    is_last_stage = (free | ~rest).all(axis=1)
    if not len(tried := np.flatnonzero(flattens & is_last_stage & (stages["remark"] != "rises"))):
        return
    guess = ends.value[tried] * np.where(ends.level[tried], 1, _FLOOR_GUESS)
    floored = Fit(fit.curves.take(tried), rest[tried], fit.is_power[tried], floor=guess)
    new, old = falling_stages(stages["start"][tried], floored), stages[tried]
    is_reached = ends.level[tried] & (ends.value[tried] < (1 + FLAT) * floored.floor)
    new["reach"][:, 0], new["end"] = old["reach"][:, 0], new["last"]
    new["reach"][is_reached, 1] = last_of(floored.curves.last <= new["last"][:, None])[is_reached]
    new["remark"] = np.where(is_reached, "floor", "nears")
    is_better = margins_of(new)[OF_EXPONENT] <= margins_of(old)[OF_EXPONENT]
    is_better &= new["systematic"][:, OF_FLOOR] < thresholds.VAGUEST
    stages[tried[is_better]] = new[is_better]


def _last_levels(curves: Curves, ends: Endings, free: Flags) -> Stages:
    """The plateau of each curve that ends level, unless a law reaches its end. Its bins leave `free`."""
    starts = np.flatnonzero(ends.level & free[:, -1])
    own = curves.take(starts)
    is_late = own.last >= own.last[:, -1:] / LEVEL_SPAN
    level = np.log(ends.value[starts, None])
    # The plateau reaches back as far as the curve stays in the band of its late bins, deep dips apart.
    late = np.clip(np.where(is_late, own.log, level), level - np.log(DEPARTED), None)
    is_in_band = (own.log >= late.min(axis=1)[:, None] - FLAT) & (own.log <= late.max(axis=1)[:, None] + FLAT)
    first = last_of(~((is_late | is_in_band) & free[starts])) + 1
    free[starts] &= first[:, None] > BIN_NUMBERS
    bins = np.column_stack([first, np.full(len(starts), BINS - 1)])
    return level_stages(starts, own, bins, ends.value[starts], ends.margin[starts])


def _saddles(curves: Curves, free: Flags) -> Stages:
    """The plateaus among the free bins: stretches where a curve is level for a while, and then moves on."""
    change, time = np.diff(curves.log), np.diff(np.log(curves.geometric))
    noise = np.sqrt(curves.roughness[:, 1:] + curves.roughness[:, :-1])
    flat = free[:, :-1] & free[:, 1:] & (np.abs(change) <= FLAT * time + 2 * noise)
    # The edges come in pairs: where a flat stretch begins, and where it ends.
    edges: Integers = np.argwhere(np.diff(flat, prepend=False, append=False))
    starts, bins = edges[::2, 0], edges[:, 1].reshape(-1, 2)
    begin, end = curves.first[starts, bins[:, 0]], curves.last[starts, bins[:, 1]]
    is_long = (end >= np.maximum(LEVEL_SPAN * begin, _SHORTEST_SADDLE)) & (np.diff(bins)[:, 0] >= 3)
    starts, bins = starts[is_long], bins[is_long]
    own, used = curves.take(starts), between(*bins.T)
    level, spread = np.mean(own.log, axis=1, where=used), np.std(own.log, axis=1, where=used)
    # The curve must end far outside the scatter of the stretch, or this is only a part of its last level.
    moves_on = np.abs(own.log[:, -1] - level) > FLAT + 8 * spread
    return level_stages(starts, own, bins, np.exp(level), 2 * spread)[moves_on & (spread < FLAT)]
