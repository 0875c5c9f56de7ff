"""The law of each start: its last stage that the data resolve, or the one on a range that the user gave."""

from typing import NamedTuple

import numpy as np

from fastneuron.analysis import thresholds
from fastneuron.analysis.curves import Curves, at_bin, between, last_of
from fastneuron.analysis.endings import Endings
from fastneuron.analysis.laws import (
    EXPONENTIAL,
    FALLING,
    OF_EXPONENT,
    OF_FLOOR,
    PLATEAU,
    POWER,
    UNDETERMINED,
    Fit,
)
from fastneuron.analysis.records import Stages, blank_stages, falling_stages, level_stages
from fastneuron.analysis.stages import cut
from fastneuron.analysis.thresholds import AFTER, BINS, DEPARTED
from fastneuron.arrays import Flags, Floats

# Why a start has no law, or what follows its law. "{}" is the name of the curve.
REMARKS = {
    "": "",
    "failed": "it has not converged",
    "outside": "no recorded step lies in the range",
    "sparse": "fewer than six recorded steps lie in the range and above rounding",
    "early": "no law holds for long enough; run longer",
    "vanished": "no law holds for long enough before the {} is rounding",
    "samples": "no law holds while the samples resolve the {}; use more samples",
    "unclear": "this range does not single out one law; change it, or name the law",
    "flat": "the {} does not fall beyond its noise in this range",
    "later": "the {} has entered a later stage, whose law does not show yet; run longer",
    "drift": "the exponent changes along the curve, so no one value describes it",
    "shared": "the {} meets the others' floor before a law shows",
    "floor": "then a floor",
    "nears": "then it nears a floor that it has not reached",
    "faster": "then it falls faster",
    "slower": "then it falls more slowly",
    "rises": "then it rises",
}


class LawsAndStages(NamedTuple):
    laws: Stages  # one row for each curve, whose `law` may be undetermined
    stages: Stages  # every stage of every curve


def find_laws(curves: Curves, ends: Endings, is_exact: Flags) -> LawsAndStages:
    """Cut each curve into stages, and choose its law: the last falling stage that may be one, or its level.

    `is_exact` says where nothing but too few samples can keep a curve from zero.
    """
    stages, curve_numbers = cut(curves, ends), np.arange(len(curves.log))
    starts = stages["start"]
    is_falling = stages["law"] != PLATEAU
    is_vague = stages["systematic"][:, OF_EXPONENT] >= 1  # The exponent is not known within a factor e.
    reaches_end = stages["reach"][:, 1] == BINS - 1

    laws, level = blank_stages(curve_numbers), blank_stages(curve_numbers)
    is_last_level = ~is_falling & reaches_end
    laws[starts[is_last_level]] = level[starts[is_last_level]] = stages[is_last_level]
    holds = is_falling & ~is_vague & _may_be_last(stages, curves, ends, is_exact)
    laws[starts[holds]] = stages[holds]  # If a start has several, the last one is written last.

    # A level that follows a start's law is its floor.
    floored = (level["law"] == PLATEAU) & (laws["law"] != PLATEAU)
    laws["floor"][floored], laws["remark"][floored] = level["floor"][floored], "floor"
    for margin in ("systematic", "random"):
        laws[margin][floored, OF_FLOOR] = level[margin][floored, OF_FLOOR]

    # A start without a law gets the first of these remarks that applies.
    reasons = {
        "sparse": curves.known.sum(axis=1) < thresholds.FEWEST_BINS,
        "drift": np.isin(curve_numbers, starts[is_vague & reaches_end]),
        "vanished": ends.vanished,
        "samples": ~curves.resolved[:, -1],
        "later": np.isin(curve_numbers, starts[is_falling]),
    }
    lacks = laws["law"] == UNDETERMINED
    laws["remark"][lacks] = np.select(list(reasons.values()), list(reasons), "early")[lacks]
    return LawsAndStages(laws, stages)


@np.errstate(all="ignore")  # a curve without a level
def _may_be_last(stages: Stages, curves: Curves, ends: Endings, is_exact: Flags) -> Flags:
    """Whether each stage may be its start's law: what follows is short beside it, and no saddle or rise.

    It must be short on both of the axes that make the law straight. The time at a floor does not count, and
    after a power law neither does what the samples no longer resolve.
    """
    starts, is_power = stages["start"], stages["law"] == POWER
    first, last = stages["range"][:, 0], stages["reach"][:, 1]
    log = curves.log[starts]
    above_level = np.where(ends.level[starts, None], log - np.log(ends.value[starts, None]), np.inf)
    seen = np.where(is_power[:, None], curves.resolved[starts], curves.known[starts])
    time = np.where(is_power[:, None], np.log(curves.geometric[starts]), curves.arithmetic[starts])

    def share_after(axis: Floats, bins: Flags) -> Floats:
        """The length on this axis from each stage's end to the last of these bins, over its own length."""
        end = np.maximum(last_of(bins), last)
        return np.abs((at_bin(axis, end) - at_bin(axis, last)) / (at_bin(axis, last) - at_bin(axis, first)))

    # Too few samples end a power law with a sudden fall, and their floor may hide a slower stage.
    ends_by_samples = (is_exact & ~ends.vanished)[starts]
    is_short = share_after(time, seen & (np.abs(above_level) > np.log(DEPARTED))) < AFTER
    is_short &= share_after(log, seen) < np.where(ends_by_samples & is_power, 1 / AFTER, AFTER)
    may_hide_stage = ends_by_samples & ends.level[starts] & ~is_power
    is_saddle = (stages["law"] == PLATEAU) & (last < BINS - 1) & curves.resolved[starts, last]
    before_saddle = np.append(is_saddle[1:] & (np.diff(starts) == 0), False)[: len(starts)]
    has_risen = np.maximum(log[:, -1], log[:, -1] - above_level[:, -1]) > at_bin(log, last) + np.log(DEPARTED)
    return is_short & ~(before_saddle | has_risen | may_hide_stage)


@np.errstate(all="ignore")  # a constant curve
def fit_given_range(curves: Curves, law: str | None) -> LawsAndStages:
    """Fit all the bins as one stage, by the given law or by the one that describes them."""
    laws = blank_stages(np.arange(len(curves.log)))
    enough = curves.known.sum(axis=1) >= thresholds.FEWEST_BINS
    laws["remark"] = np.where(enough, "flat" if law else "unclear", "sparse")
    starts, curves = np.flatnonzero(enough), curves.take(enough)
    fits = {name: Fit(curves, curves.known, np.full(len(starts), name == POWER)) for name in FALLING}
    found = {name: falling_stages(starts, fit) for name, fit in fits.items()}
    if law is None:
        levels = _levels_among(found[EXPONENTIAL], curves)
        laws[levels["start"]] = levels
    for name, rival in (FALLING, FALLING[::-1]):
        own = found[name]
        describes = own["systematic"][:, OF_EXPONENT] <= thresholds.CAUTION * thresholds.VAGUEST
        describes &= fits[rival].scatter > 2 * fits[name].scatter
        fall = at_bin(fits[name].line, own["range"][:, 0]) - fits[name].line[:, -1]
        falls_beyond_noise = fall > np.sqrt(fits[name].scatter) + 1e-9
        chosen = falls_beyond_noise & (describes if law is None else law == name)
        laws[starts[chosen]] = own[chosen]
    return LawsAndStages(laws, laws[laws["law"] != UNDETERMINED])


def _levels_among(lines: Stages, curves: Curves) -> Stages:
    """A plateau for each curve whose fitted exponential, in `lines`, is flat even with its random margin."""
    steepest = np.abs(lines["exponent"]) * (1 + lines["random"][:, OF_EXPONENT])
    change = steepest * (lines["last"] - lines["first"])
    is_level = ~(change >= thresholds.FLAT * np.log(lines["last"] / lines["first"]))
    mean = np.mean(curves.log, axis=1, where=curves.known)
    spread = np.std(curves.log, axis=1, where=curves.known)
    return level_stages(lines["start"], curves, lines["range"], np.exp(mean), 2 * spread)[is_level]


def with_held_exponent(laws: Stages, curves: Curves, exponent: float) -> Stages:
    """A copy of `laws` in which each falling one is fitted again on its range, with this exponent."""
    starts = np.flatnonzero(np.isin(laws["law"], FALLING))
    own, held = laws[starts], laws.copy()
    # Only a range that goes to the curve's end can have had its floor fitted too.
    floor = np.where(own["range"][:, 1] == BINS - 1, np.nan_to_num(own["floor"]), 0)
    fit = Fit(curves.take(starts), between(*own["range"].T), own["law"] == POWER, floor=floor, held=exponent)
    own["exponent"], own["log_prefactor"], own["shift"] = exponent, fit.log_prefactor, fit.shift
    for name, margins in zip(("systematic", "random"), fit.margins(), strict=True):
        own[name][:, :OF_FLOOR] = margins[:, :OF_FLOOR]  # The floor and its margins stay.
    held[starts] = own
    return held
