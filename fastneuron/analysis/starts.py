"""The law of each start: its last stage that the data resolve, or the one on a range that the user gave."""

from typing import NamedTuple

import numpy as np

from fastneuron.analysis import thresholds
from fastneuron.analysis.curves import Curves, Flags, Floats, at_bin, between, last_of
from fastneuron.analysis.endings import Endings
from fastneuron.analysis.laws import EXPONENTIAL, FALLING, PLATEAU, POWER, UNDETERMINED, Fit
from fastneuron.analysis.records import Stages, blank_stages, falling_stages, level_stages
from fastneuron.analysis.stages import cut
from fastneuron.analysis.thresholds import AFTER, BINS, DEPARTED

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
    """`is_exact` says where nothing but too few samples can keep a curve from zero."""
    stages, count = cut(curves, ends), len(curves.log)
    starts, is_falling = stages["start"], stages["law"] != PLATEAU
    is_vague = stages["systematic"][:, 0] >= 1
    holds = is_falling & ~is_vague & _may_be_last(stages, curves, ends, is_exact)
    laws, level = (blank_stages(np.arange(count)) for _ in range(2))
    is_final = ~is_falling & (stages["reach"][:, 1] == BINS - 1)
    laws[starts[is_final]] = level[starts[is_final]] = stages[is_final]
    laws[starts[holds]] = stages[holds]  # a start's last one is written last

    # A level that follows a start's law is its floor.
    floored = (level["law"] == PLATEAU) & (laws["law"] != PLATEAU)
    laws["floor"][floored], laws["remark"][floored] = level["floor"][floored], "floor"
    for margin in ("systematic", "random"):
        laws[margin][floored, 2] = level[margin][floored, 2]

    reasons = {
        "sparse": curves.known.sum(axis=1) < thresholds.FEWEST_BINS,
        "drift": np.isin(np.arange(count), starts[is_vague & (stages["reach"][:, 1] == BINS - 1)]),
        "vanished": ends.vanished,
        "samples": ~curves.resolved[:, -1],
        "later": np.isin(np.arange(count), starts[is_falling]),
    }
    lacks = laws["law"] == UNDETERMINED
    laws["remark"][lacks] = np.select(list(reasons.values()), list(reasons), "early")[lacks]
    return LawsAndStages(laws, stages)


@np.errstate(all="ignore")  # a curve without a level
def _may_be_last(stages: Stages, curves: Curves, ends: Endings, is_exact: Flags) -> Flags:
    """Whether what follows each stage is short beside it, on both of the axes that make it straight.

    The time at a floor does not count, and after a power law neither does what the samples no longer resolve.
    """
    starts, is_power = stages["start"], stages["law"] == POWER
    first, last, log = stages["range"][:, 0], stages["reach"][:, 1], curves.log[starts]
    above_level = np.where(ends.level[starts, None], log - np.log(ends.value[starts, None]), np.inf)
    seen = np.where(is_power[:, None], curves.resolved[starts], curves.known[starts])
    time = np.where(is_power[:, None], np.log(curves.geometric[starts]), curves.arithmetic[starts])

    def share_after(axis: Floats, bins: Flags) -> Floats:
        end = np.maximum(last_of(bins), last)
        return np.abs((at_bin(axis, end) - at_bin(axis, last)) / (at_bin(axis, last) - at_bin(axis, first)))

    # Too few samples end a power law with a sudden fall, and their floor may hide a slower stage.
    ends_by_samples = (is_exact & ~ends.vanished)[starts]
    is_short = share_after(time, seen & (np.abs(above_level) > np.log(DEPARTED))) < AFTER
    is_short &= share_after(log, seen) < np.where(ends_by_samples & is_power, 1 / AFTER, AFTER)
    is_saddle = (stages["law"] == PLATEAU) & (last < BINS - 1) & curves.resolved[starts, last]
    before_saddle = np.append(is_saddle[1:] & (np.diff(starts) == 0), False)[: len(starts)]
    has_risen = np.maximum(log[:, -1], log[:, -1] - above_level[:, -1]) > at_bin(log, last) + np.log(DEPARTED)
    return is_short & ~(before_saddle | has_risen | (ends_by_samples & ends.level[starts] & ~is_power))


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
        line = found[EXPONENTIAL]
        change = np.abs(line["exponent"]) * (1 + line["random"][:, 0]) * (line["last"] - line["first"])
        is_level = ~(change >= thresholds.FLAT * np.log(line["last"] / line["first"]))
        mean, spread = (of(curves.log, axis=1, where=curves.known) for of in (np.mean, np.std))
        laws[starts[is_level]] = level_stages(starts, curves, line["range"], np.exp(mean), 2 * spread)[
            is_level
        ]
    for name, rival in (FALLING, FALLING[::-1]):
        own = found[name]
        describes = own["systematic"][:, 0] <= thresholds.CAUTION * thresholds.VAGUEST
        describes &= fits[rival].scatter > 2 * fits[name].scatter
        fall = at_bin(fits[name].line, own["range"][:, 0]) - fits[name].line[:, -1]
        chosen = (fall > np.sqrt(fits[name].scatter) + 1e-9) & (describes if law is None else law == name)
        laws[starts[chosen]] = own[chosen]
    return LawsAndStages(laws, laws[laws["law"] != UNDETERMINED])


def with_held_exponent(laws: Stages, curves: Curves, exponent: float) -> Stages:
    """Each falling law fitted again on its own range, to measure the prefactor."""
    starts = np.flatnonzero(np.isin(laws["law"], FALLING))
    own, held = laws[starts], laws.copy()
    floor = np.where(own["range"][:, 1] == BINS - 1, np.nan_to_num(own["floor"]), 0)  # if it was fitted too
    fit = Fit(curves.take(starts), between(*own["range"].T), own["law"] == POWER, floor=floor, held=exponent)
    own["exponent"], own["log_prefactor"], own["shift"] = exponent, fit.log_prefactor, fit.shift
    own["systematic"][:, :2], own["random"][:, :2] = (margins[:, :2] for margins in fit.margins())
    held[starts] = own
    return held
