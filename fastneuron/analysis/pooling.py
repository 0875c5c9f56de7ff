"""One rate from the table of a run's starts, or from those of several seeds."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastneuron.analysis import thresholds
from fastneuron.analysis.causes import Causes, texts_of
from fastneuron.analysis.curves import Floats
from fastneuron.analysis.fates import FATES
from fastneuron.analysis.intervals import mean_margin
from fastneuron.analysis.laws import EXPONENTIAL, MIXED, PLATEAU, POWER, UNDETERMINED
from fastneuron.analysis.rate import Rate, curve_name
from fastneuron.analysis.starts import REMARKS, Starts

LAWS = (POWER, EXPONENTIAL, PLATEAU)
_LOG_OF_LARGEST = math.log(sys.float_info.max)


class _Group(NamedTuple):
    """The starts that follow one law."""

    mean: Starts  # one row
    starts: int
    spread: tuple[float, float]  # of their exponents, or of their plateaus
    sequels: Counter[str]  # what follows their laws


@dataclass(frozen=True)
class Tally:
    """All that a rate needs of one run, however many starts it has."""

    fates: Counter[str]
    fitted_fate: str
    groups: dict[str, _Group]
    lacks: Counter[str]  # why starts have no law
    averaged: int
    disagreeing: int
    units: int
    dead_units: int

    @classmethod
    def of(cls, starts: Starts) -> Self:
        units = int(starts["units"].sum()), int(starts["dead_units"].sum())
        fates, starts = Counter(starts["fate"].tolist()), starts[starts["remark"] != "failed"]
        groups = {}
        for law in LAWS:
            if len(own := starts[starts["law"] == law]):
                numbers = own["floor" if law == PLATEAU else "exponent"]
                spread = float(numbers.min()), float(numbers.max())
                groups[law] = _Group(_mean(own, False), len(own), spread, Counter(own["remark"].tolist()))
        lacks = Counter(starts["remark"][starts["law"] == UNDETERMINED].tolist())
        return cls(
            fates,
            min(set(starts["fate"].tolist()), key=FATES.index, default=""),
            groups,
            lacks,
            int(starts["averaged"].sum()),
            int(starts["disagrees"].sum()),
            *units,
        )


def rate_of(tallies: Sequence[Tally], name: str, causes: Causes, any_range: bool) -> Rate:
    """Of runs that differ in their seed alone."""
    fates = sum((tally.fates for tally in tallies), Counter[str]())
    units, dead_units = sum(one.units for one in tallies), sum(one.dead_units for one in tallies)
    # A seed none of whose starts converged says nothing about the law of those that did.
    fitted_fate = min((tally.fitted_fate for tally in tallies), key=(*FATES, "").index)
    tallies = [tally for tally in tallies if tally.fitted_fate == fitted_fate]
    lacks = sum((tally.lacks for tally in tallies), Counter[str]())
    seeds = {law: own for law in LAWS if (own := [one.groups[law] for one in tallies if law in one.groups])}
    laws = {law: sum(group.starts for group in own) for law, own in seeds.items()}
    remarks = [
        f"{count:,} {'has' if count == 1 else 'have'} no law: {REMARKS[why].format(curve_name(name))}"
        for why, count in lacks.most_common()
    ]
    rate = Rate(
        law=UNDETERMINED,
        loss=name,
        fates={fate: fates[fate] for fate in FATES},
        laws=laws | ({UNDETERMINED: lacks.total()} if lacks else {}),
        reason="; ".join(remarks),
        causes=texts_of(causes),
        units=units or None,
        dead_units=dead_units if units else None,
    )
    fitted = sum(laws.values())
    # The first starts to show a law are the lucky ones, and may still be in an earlier stage.
    if not any_range and fates["undecided"] > fates[fitted_fate] and fitted_fate != "undecided":
        return replace(rate, reason="too few starts have converged yet; run longer")
    if not fitted_fate or (fitted_fate == "stalled" and not fitted):
        return replace(rate, reason="no start converged")
    are_few = not any_range and fitted < thresholds.FEWEST_FITTED * (fitted + lacks.total())
    if not fitted or are_few or (list(laws) != [POWER] and lacks["slow stage"] > fitted):
        only = REMARKS[next(iter(lacks))].format(curve_name(name))
        return replace(rate, reason=only if not fitted and len(lacks) == 1 else rate.reason)

    how = "the range was given" if any_range else "each start was fitted on its own range"
    if fitted_fate != "converged":
        how = f"no start converged, and these are {fitted_fate}"
    if averaged := sum(tally.averaged for tally in tallies):
        how += f"; in {averaged:,} the loss oscillates, so its means between rows are used"
    if disagreeing := sum(tally.disagreeing for tally in tallies):
        how += f"; the held exponent lies outside the own interval of {disagreeing:,}"
    rate = replace(rate, reason="; ".join([how, *remarks]))
    groups = {law: _described(rate, law, own) for law, own in seeds.items()}
    law = max(laws, key=laws.__getitem__)
    if fitted - laws[law] > thresholds.MIXED * fitted:
        return replace(rate, law=MIXED, fitted=fitted, groups=groups)
    return groups[law]


def _described(rate: Rate, law: str, seeds: list[_Group]) -> Rate:
    # An exponential follows the slowest direction of its samples, which errs to the same side in every seed.
    (row,) = _mean(np.concatenate([group.mean for group in seeds]), independent=law == POWER)
    fitted, sequels = (
        sum(group.starts for group in seeds),
        sum((one.sequels for one in seeds), Counter[str]()),
    )
    sequel = max(sequels.keys() - {""}, key=lambda name: (sequels[name], name), default="")
    numbers: dict[str, Any] = {name: float(row[name]) for name in ("shift", "floor")}
    numbers = {name: number for name, number in numbers.items() if not math.isnan(number)}
    if law != PLATEAU:
        exponent, low, high, *prefactors = (float(number) for number in intervals(row))
        numbers |= {
            "exponent": exponent,
            "interval": (low, high),
            "interval_over": "seeds" if len(seeds) > 1 else "starts" if fitted > 1 else "steps",
            "prefactor": prefactors[0],
            "prefactor_interval": tuple(prefactors[1:]),
        }
    if not math.isnan(row["end"]):
        numbers |= {"end": int(row["end"]), "sequel": sequel}
    return replace(
        rate,
        law=law,
        fitted=fitted,
        window=(int(row["first"]), int(row["last"])),
        spread=(min(group.spread[0] for group in seeds), max(group.spread[1] for group in seeds)),
        **numbers,
    )


def intervals(starts: Any) -> tuple[Any, ...]:
    """The exponent with the ends of its interval, and the prefactor likewise, of a row or a table."""
    margin = np.hypot(starts["bias"], starts["chance"])
    log = starts["height"] - starts["exponent"] * starts["pivot"]
    log_margin = np.hypot(np.hypot(starts["height_bias"], starts["height_chance"]), margin * starts["pivot"])
    return (
        *(starts["exponent"] + side * margin for side in (0, -1, 1)),
        *(np.exp(np.minimum(log + side * log_margin, _LOG_OF_LARGEST)) for side in (0, -1, 1)),
    )


def _mean(rows: Starts, independent: bool) -> Starts:
    """One row for all. The samples' errors shrink with the number of rows only if they are `independent`."""
    if len(rows) == 1:
        return rows
    mean = rows[:1].copy()
    for name in ("first", "last", "shift", "end", "floor"):
        known = np.sort(rows[name][~np.isnan(rows[name])])
        # One start's value. The larger shift keeps t + shift positive.
        mean[name] = known[(len(known) - (name != "shift")) // 2] if 2 * len(known) > len(rows) else np.nan
    if rows["law"][0] == PLATEAU:
        return mean

    def average(values: Floats, bias: str, chance: str) -> tuple[float, Floats]:
        # A vaguely known value counts less, but only as far as the values agree with each other.
        margins = np.hypot(rows[bias], rows[chance])
        weights = 1 / (margins**2 + np.var(values) + sys.float_info.epsilon**2)
        weights /= weights.sum()
        shared = np.linalg.norm(weights * rows[chance]) if independent else weights @ rows[chance]
        mean[bias], mean[chance] = (
            weights @ rows[bias],
            math.hypot(shared, mean_margin(values, weights, margins)),
        )
        return weights @ values, weights

    if not rows["held"][0]:
        mean["exponent"], weights = average(rows["exponent"], "bias", "chance")
        mean["pivot"] = weights @ rows["pivot"]
    heights = rows["height"] + rows["exponent"] * (mean["pivot"] - rows["pivot"])
    mean["height"], _ = average(heights, "height_bias", "height_chance")
    return mean
