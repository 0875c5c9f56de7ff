"""The law of each start, on a range of its own. docs/rates.md states the method."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis import thresholds
from fastneuron.analysis.curves import Bins, Curves, Flags, Floats
from fastneuron.analysis.laws import (
    EXPONENTIAL,
    FALLING,
    PLATEAU,
    POWER,
    UNDETERMINED,
    Fits,
    fit,
    steady_drift,
)
from fastneuron.analysis.search import best_ranges

# Why a start has no law, or what follows its law. "{}" is the name of the curve.
REMARKS = {
    "": "",
    "failed": "it has not converged",
    "no steps": "no recorded step lies in the range",
    "few steps": "too few recorded steps lie above rounding",
    "no law": "no law holds for long enough; run longer",
    "vanished": "no law holds for long enough before the {} is rounding",
    "unresolved": "no law holds while the samples resolve the {}; use more samples",
    "unclear": "this range does not single out one law; change it, or name the law",
    "not level": "the {} cannot reach zero, and is not level yet; run longer",
    "slow stage": "the {} has entered a slower stage, whose law does not show yet; run longer",
    "drift": "the exponent drifts along the curve, so no one value describes it",
    "early floor": "the {} meets its floor before a law shows",
    "floor": "then a floor",
    "faster": "then it falls faster",
    "slower": "then it falls more slowly",
}

Starts = NDArray[np.void]
_NUMBERS = ("exponent", "height", "pivot", "shift", "first", "last", "end", "floor")
# The margins of the exponent and of the height: the part that all data sets may share, and the rest.
_MARGINS = ("bias", "chance", "height_bias", "height_chance")
_COLUMNS = [
    ("fate", "U9"),
    ("law", "U12"),
    ("remark", "U11"),
    ("reached_half_pi", "?"),
    ("averaged", "?"),
    ("units", "i4"),  # of a network; 0 for a neuron
    ("dead_units", "i4"),
    ("held", "?"),
    ("disagrees", "?"),  # the held exponent lies outside its own interval
]
_DTYPE = np.dtype(_COLUMNS + [(name, "f8") for name in _NUMBERS + _MARGINS])


def blank_starts(count: int, remark: str) -> Starts:
    starts = np.zeros(count, _DTYPE)
    starts["law"], starts["remark"] = UNDETERMINED, remark
    for name in _NUMBERS + _MARGINS:
        starts[name] = np.nan
    return starts


class Levels(NamedTuple):
    """Where each start's curve has stopped for good."""

    floor: Floats  # NaN if it has not
    falls_short: Flags  # the start cannot reach zero, so it has no law but its plateau
    vanished: Flags  # it has come down to rounding
    creeping: Flags  # it only looks level
    unseen: Flags  # the curve was cut where its own samples no longer resolve it
    hidden: Flags  # its last stage cannot be seen, so an exponential may be only a transient


def find_laws(bins: Bins, curves: Curves, levels: Levels) -> Starts:
    """The last law that holds for each start."""
    count = len(curves.log)
    starts = blank_starts(count, "no law")
    known = ~np.isnan(curves.log)
    starts["remark"][levels.vanished] = "vanished"
    starts["remark"][levels.unseen | (known & ~curves.resolved).any(axis=1)] = "unresolved"
    starts["remark"][levels.creeping] = "slow stage"
    starts["remark"][levels.falls_short] = "not level"
    starts["remark"][known.sum(axis=1) < thresholds.FEWEST_BINS] = "few steps"
    _set_plateaus(starts, bins, curves, levels.floor)

    ranges = best_ranges(bins, curves.above(levels.floor))
    ends = {law: _last(used) for law, used in ranges.items()}
    power_end, exponential_end = (curves.log[np.arange(count), ends[law]] for law in FALLING)
    # The sudden end of a power law is no exponential stage.
    outlasted = (ends[EXPONENTIAL] >= 0) & (
        power_end - exponential_end >= np.log(thresholds.EXPONENTIAL_FALL)
    )
    is_power = (ends[POWER] >= 0) & ~outlasted
    for law, chosen in ((POWER, is_power), (EXPONENTIAL, ~is_power & ~levels.hidden)):
        chosen = chosen & (ends[law] >= 0) & ~levels.falls_short
        if chosen.any():
            own = curves.of_starts(chosen)
            starts[chosen] = _judged(law, bins, own, ranges[law][chosen], starts[chosen])
    return starts


def _judged(law: str, bins: Bins, curves: Curves, used: Flags, otherwise: Starts) -> Starts:
    """A law with what follows it, or `otherwise` where it is only an early stage."""
    floor = otherwise["floor"]
    above = curves.above(floor)
    fits = fit(law, bins, above, used)
    starts = described(law, bins, above, used, fits)
    gap = np.where(np.arange(len(bins)) > _last(used)[:, None], curves.log - fits.fitted, 0)
    share = fits.errors.total / np.abs(fits.exponent * fits.lever)
    away = (
        np.abs(gap)
        > np.log(thresholds.DEPARTED) + np.abs(fits.fitted - fits.height[:, None]) * share[:, None]
    )
    # A jitter or a dip is no end: the curve must stay away from its law.
    left = away & np.logical_and.accumulate((away | np.isnan(gap))[:, ::-1], axis=1)[:, ::-1]
    has_ended, end = left.any(axis=1), left.argmax(axis=1)
    is_slower = gap[np.arange(len(gap)), end] > 0
    starts["end"], starts["floor"] = np.where(has_ended, np.ceil(bins.last[end - 1]), np.nan), floor
    starts["remark"] = np.select([~np.isnan(floor), ~has_ended, is_slower], ["floor", "", "slower"], "faster")

    if law == EXPONENTIAL:  # whatever is slower decides the rate in the end
        is_far = gap > thresholds.VAGUEST * (fits.height[:, None] - fits.fitted)  # more than a nearby rate
        near_floor = curves.log < np.log(thresholds.DEPARTED * floor)[:, None]
        early, drifts = (left & is_far & ~near_floor).any(axis=1), np.zeros(len(gap), bool)
    else:  # it must have held for more decades than follow it
        last = np.max(np.where(left & above.resolved, bins.last, 0), axis=1)
        early, drifts = last / starts["last"] > starts["last"] / starts["first"], _drifts(bins, above, used)
    no_law = otherwise["law"] == UNDETERMINED
    otherwise["remark"][no_law & drifts] = "drift"
    otherwise["remark"][no_law & early & is_slower] = "slow stage"
    return np.where(early | drifts, otherwise, starts)


def _drifts(bins: Bins, curves: Curves, used: Flags) -> Flags:
    """Whether a power law's exponent changes evenly with ln t, as a logarithmic factor would make it.

    Over a short range a shift can imitate that, so the range is lengthened to two decades.
    """
    last = bins.last[_last(used), None]
    used = used | (curves.resolved & (bins.last <= last) & (bins.first >= last / 100))
    fits = fit(POWER, bins, curves, used)
    drift = steady_drift(bins, curves, used, fits)
    # A logarithmic factor would go on to move the exponent this far.
    return np.abs(drift) * np.log(last[:, 0]) > thresholds.DRIFT * np.abs(fits.exponent)


def excuse_shared_floors(starts: Starts) -> None:
    """Starts that met the floor of the others too soon to show a law follow no other law than they do."""
    floors, level = starts["floor"][np.isin(starts["law"], FALLING)], starts["law"] == PLATEAU
    if level.any() and np.sum(~np.isnan(floors)) >= level.sum():
        level &= starts["floor"] <= thresholds.AS_GOOD * np.nanmax(floors)
        starts["law"][level], starts["remark"][level] = UNDETERMINED, "early floor"


def fit_given_range(bins: Bins, curves: Curves, law: str | None) -> Starts:
    """On all the bins above rounding, by the given law or by the one that describes them."""
    used = ~np.isnan(curves.log)
    enough = used.sum(axis=1) >= thresholds.FEWEST_BINS
    starts = blank_starts(len(used), "few steps")
    used, curves = used[enough], curves.of_starts(enough)
    fits = {name: fit(name, bins, curves, used) for name in FALLING}
    found = blank_starts(len(used), "unclear")
    for name, rival in (FALLING, FALLING[::-1]):
        own = fits[name]
        holds = (own.errors.of_curve <= thresholds.VAGUEST * -own.exponent * own.lever) & (
            fits[rival].scatter > 2 * own.scatter
        )
        chosen = holds if law is None else np.full(len(used), law == name)
        found[chosen] = described(name, bins, curves, used, own)[chosen]
    if law is None:
        line = fits[EXPONENTIAL]
        change = (np.abs(line.exponent) + line.errors.roughness / line.lever) * (
            bins.last[-1] - bins.first[0]
        )
        level = (found["law"] == UNDETERMINED) & (
            change < thresholds.FLAT_SLOPE * np.log(bins.last[-1] / bins.first[0])
        )
        found["law"][level], found["remark"][level] = PLATEAU, ""
        found["floor"][level] = np.exp(line.height[level])
        found["first"][level], found["last"][level] = bins.first[0], bins.last[-1]
    starts[enough] = found
    return starts


def hold_exponent(starts: Starts, bins: Bins, curves: Curves, law: str, exponent: float) -> None:
    """Fit the starts that follow this law again, each on its range."""
    chosen = starts["law"] == law
    own = starts[chosen]
    curves = curves.of_starts(chosen).above(own["floor"])
    used = (bins.last >= own["first"][:, None]) & (bins.first <= own["last"][:, None]) & ~np.isnan(curves.log)
    held = described(law, bins, curves, used, fit(law, bins, curves, used, exponent))
    starts["disagrees"][chosen] = np.abs(own["exponent"] - exponent) > np.hypot(own["bias"], own["chance"])
    for name in ("exponent", "height", "pivot", "shift", "height_bias", "height_chance"):
        starts[name][chosen] = held[name]
    starts["bias"][chosen], starts["chance"][chosen], starts["held"][chosen] = 0, 0, True


def described(law: str, bins: Bins, curves: Curves, used: Flags, fits: Fits) -> Starts:
    starts = blank_starts(len(used), "")
    caution = np.where(fits.errors.sampling > 0, 1, thresholds.CAUTION)
    chance = np.hypot(caution * fits.errors.roughness, fits.errors.sampling)
    # What is left of a transient or a floor can hide in noise, but moves the exponent with the range's ends.
    place = (np.cumsum(used, axis=1) - 0.5) / used.sum(axis=1, keepdims=True)
    free, *trimmed = (
        fit(law, bins, curves, used & part).exponent
        for part in (True, place > thresholds.TRIMMED, place < 1 - thresholds.TRIMMED)
    )
    moved = thresholds.CAUTION * np.abs(np.array(trimmed) - free).max(axis=0) * fits.lever
    bias = np.sqrt(np.maximum((caution * fits.errors.misfit) ** 2, moved**2 - chance**2))
    columns: dict[str, Any] = {
        "law": law,
        **{name: getattr(fits, name) for name in ("exponent", "height", "pivot", "shift")},
        "first": np.floor(bins.first[used.argmax(axis=1)]),
        "last": np.ceil(bins.last[_last(used)]),
        "bias": bias / fits.lever,
        "chance": chance / fits.lever,
        "height_bias": bias / fits.height_lever,
        "height_chance": chance / fits.height_lever,
    }
    for name, values in columns.items():
        starts[name] = values
    return starts


def _set_plateaus(starts: Starts, bins: Bins, curves: Curves, floor: Floats) -> None:
    """From where the curve comes near its floor, to its end."""
    level = ~np.isnan(floor)
    log = curves.log[level]
    near = log <= np.log(floor[level, None]) + thresholds.FLAT_SLOPE
    dipped = log < np.log(floor[level, None] / thresholds.REBOUND)
    near &= np.arange(len(bins)) > _last(dipped)[:, None]
    starts["law"][level], starts["remark"][level], starts["floor"][level] = PLATEAU, "", floor[level]
    last = np.ceil(bins.last[_last(~np.isnan(log))])
    starts["last"][level] = last
    starts["first"][level] = np.floor(np.minimum(np.where(near, bins.first, np.inf).min(axis=1), last / 2))


def _last(used: Flags) -> NDArray[np.int64]:
    """The last bin of each range, or -1."""
    return np.where(used.any(axis=1), used.shape[1] - 1 - used[:, ::-1].argmax(axis=1), -1)
