"""One rate from the laws of a run's starts, or from those of several seeds.

Each run is first reduced to a small `Tally`, in which the starts of each law are averaged. The tallies of a
cell's seeds then make its `Rate`.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastneuron.analysis.averaging import mean_of, with_intervals
from fastneuron.analysis.causes import Causes, texts_of
from fastneuron.analysis.fates import FATES
from fastneuron.analysis.fitting import Fitted
from fastneuron.analysis.laws import FALLING, LAWS, MIXED, PLATEAU, POWER, UNDETERMINED
from fastneuron.analysis.rate import Rate, curve_name
from fastneuron.analysis.records import Stages
from fastneuron.analysis.request import Request
from fastneuron.analysis.starts import REMARKS
from fastneuron.analysis.thresholds import AS_GOOD, FEWEST_FITTED, MOST_OTHERS
from fastneuron.arrays import Flags


class _Group(NamedTuple):
    """The starts of one run that follow one law."""

    mean: Stages  # one row
    counts: Counter[str]  # of its "starts", the "distinct" ones, and those that its "floor" rests on
    spread: tuple[float, float]  # of their exponents, or of their plateaus
    sequels: Counter[str]  # what follows their laws

    @classmethod
    def of(cls, own: Stages, merged: Flags, lawless: Stages) -> Self:
        """Average the stages `own`. A start flagged in `merged` only repeats another, and is left out.

        The `lawless` starts have a floor but no law. They count towards the floor of a falling law that has
        one.
        """
        numbers = own["floor" if own["law"][0] == PLATEAU else "exponent"]
        distinct = own if merged[own["start"]].all() else own[~merged[own["start"]]]
        floors = int(np.count_nonzero(own["floor"] > 0))
        if own["law"][0] == PLATEAU or not floors:
            lawless = lawless[:0]
        with_floor = distinct[distinct["floor"] > 0]
        if len(lawless):
            with_floor = np.append(with_floor, lawless)
        return cls(
            mean=mean_of(distinct, with_floor, independent=False),
            counts=Counter(starts=len(own), distinct=len(distinct), floor=floors + len(lawless)),
            spread=(float(numbers.min()), float(numbers.max())),
            sequels=Counter(filter(None, own["remark"].tolist())),
        )


class Tally(NamedTuple):
    """All that a rate needs of one run, however many starts it has."""

    fates: Counter[str]
    fitted_fate: str  # that of the starts that were fitted, or "" if there are none
    groups: dict[str, _Group]  # by law
    earlier: dict[str, _Group]  # by law, of each start's last stage of that kind before its own law
    lacks: Counter[str]  # why starts have no law, by the keys of REMARKS
    counts: Counter[str]  # of "averaged" and "disagreeing" starts, and of "units" and "dead_units"

    @classmethod
    def of(cls, run: Fitted) -> Self:
        """Count one run's fates, and group its starts' laws and earlier stages by their kind."""
        laws, stages = _sharing_floors(run.laws[run.wanted]), run.stages
        lacking = laws[laws["law"] == UNDETERMINED]
        # All stages of a start without a law count as earlier ones, since its `first` is NaN.
        before = stages[~(stages["first"] >= run.laws["first"][stages["start"]])]
        groups, earlier = {}, {}
        for law, own in _split(laws):
            groups[law] = _Group.of(own, run.merged, lacking[lacking["floor"] > 0])
        for law, own in _split(before):
            last = own[np.append(own["start"][1:], -1) != own["start"]]
            earlier[law] = _Group.of(last, run.merged, lawless=own[:0])
        counts = Counter(
            averaged=int(np.count_nonzero(run.averaged & run.wanted)),
            disagreeing=run.disagreeing,
            units=run.units * len(run.fates),
            dead_units=int(run.dead_units.sum()),
        )
        fitted_fate = min(set(run.fates[run.wanted].tolist()), key=FATES.index, default="")
        fates, lacks = Counter(run.fates.tolist()), Counter(lacking["remark"].tolist())
        return cls(fates, fitted_fate, groups, earlier, lacks, counts)


def _split(stages: Stages) -> list[tuple[str, Stages]]:
    """Each law that occurs, with its stages."""
    occurring = set(stages["law"].tolist())
    return [(law, stages[stages["law"] == law]) for law in LAWS if law in occurring]


def _sharing_floors(laws: Stages) -> Stages:
    """Change `laws` in place, so that starts which end at one floor do not make the run mixed.

    If at least as many fall to a floor by a law as only rest on a plateau, those resting at that floor lose
    their law. Otherwise the falling ones become plateaus, provided that all have a floor and none lies far
    lower.
    """
    if not np.count_nonzero(is_level := laws["law"] == PLATEAU):
        return laws
    falls, floors = np.isin(laws["law"], FALLING), laws["floor"]
    if np.sum(falls & (floors > 0)) >= is_level.sum():
        shared = is_level & (floors <= AS_GOOD * np.nanmax(floors[falls]))
        laws["law"][shared], laws["remark"][shared] = UNDETERMINED, "shared"
    elif np.all(AS_GOOD * floors[falls] >= floors[is_level].min()):
        laws["law"][falls] = PLATEAU
    return laws


def _total(counters: Iterable[Counter[str]]) -> Counter[str]:
    """The sum of the counters, without the keys that count 0."""
    total = Counter[str]()
    for counter in counters:
        total.update(counter)
    return +total


def _by_law(seeds: list[dict[str, _Group]]) -> dict[str, list[_Group]]:
    """Regroup each seed's groups into a list for each law that occurs."""
    return {law: own for law in LAWS if (own := [groups[law] for groups in seeds if law in groups])}


def rate_of(tallies: Sequence[Tally], name: str, causes: Causes, request: Request) -> Rate:
    """The rate of runs that differ in their seed alone. `name` is that of the curve that was fitted."""
    has_fit_window = request.window is not None
    fates, counts = _total(one.fates for one in tallies), _total(one.counts for one in tallies)
    # A seed none of whose starts converged says nothing about the law of those that did.
    fitted_fate = min((tally.fitted_fate for tally in tallies), key=(*FATES, "").index)
    tallies = [tally for tally in tallies if tally.fitted_fate == fitted_fate]
    lacks = _total(one.lacks for one in tallies)
    seeds = _by_law([tally.groups for tally in tallies])
    laws = {law: sum(group.counts["starts"] for group in own) for law, own in seeds.items()}
    fitted = sum(laws.values())
    whys = {why: REMARKS[why].format(curve_name(name)) for why in lacks}
    remarks = [f"{n:,} {'has' if n == 1 else 'have'} no law: {whys[why]}" for why, n in lacks.most_common()]
    rate = Rate(
        law=UNDETERMINED,
        loss=name,
        fates={fate: fates[fate] for fate in FATES},
        laws=laws | ({UNDETERMINED: lacks.total()} if lacks else {}),
        reason=next(iter(whys.values())) if not fitted and len(whys) == 1 else "; ".join(remarks),
        causes=texts_of(causes, has_interval=False),
        units=counts["units"] or None,
        dead_units=counts["dead_units"] if counts["units"] else None,
    )
    # The first starts to show a law are the lucky ones, and may still be in an earlier stage.
    if not has_fit_window and fates["undecided"] > fates[fitted_fate] and fitted_fate != "undecided":
        return replace(rate, reason="too few starts have converged yet; run longer")
    if not fitted_fate or (fitted_fate == "stalled" and not fitted):
        return replace(rate, reason="no start converged")
    earlier = _earlier_stages(rate, tallies)
    if not fitted or (not has_fit_window and _are_too_few(laws, lacks)):
        return replace(rate, earlier=earlier)

    law = max(laws, key=laws.__getitem__)
    is_mixed = fitted - laws[law] > MOST_OTHERS * fitted
    reason = "; ".join([*_how_it_was_fitted(tallies, laws, request), *remarks])
    rate = replace(rate, reason=reason, causes=texts_of(causes, has_interval=is_mixed or law in FALLING))
    if is_mixed:
        groups = {law: _with_law(rate, law, own) for law, own in seeds.items()}
        return replace(rate, law=MIXED, fitted=fitted, groups=groups, earlier=earlier)
    return replace(_with_law(rate, law, seeds[law]), earlier=earlier)


def _are_too_few(laws: dict[str, int], lacks: Counter[str]) -> bool:
    """Whether the starts that have a law are too few to speak for the run.

    They are if their share is small. Unless they all have a power law, they also are if they are outnumbered
    by starts that have gone on to a later stage.
    """
    fitted = sum(laws.values())
    are_overtaken = lacks["later"] > fitted and list(laws) != [POWER]
    return are_overtaken or fitted < FEWEST_FITTED * (fitted + lacks.total())


def _how_it_was_fitted(tallies: Sequence[Tally], laws: dict[str, int], request: Request) -> Iterator[str]:
    """The first clauses of the `reason` of a rate that has a law. All the tallies fitted the same fate."""
    if (fate := tallies[0].fitted_fate) != "converged":
        yield f"no start converged, and these are {fate}"
    else:
        yield "each start was fitted on its own range" if request.window is None else "the range was given"
    if averaged := sum(tally.counts["averaged"] for tally in tallies):
        yield f"in {averaged:,} the loss oscillates, so its means between rows are used"
    if disagreeing := sum(tally.counts["disagreeing"] for tally in tallies):
        yield f"the held exponent lies outside the own interval of {disagreeing:,}"
    if request.exponent is not None and not laws.keys() & ({request.law} if request.law else set(FALLING)):
        yield f"the exponent is not held, as no start follows {'that' if request.law else 'a falling'} law"


def _earlier_stages(rate: Rate, tallies: Sequence[Tally]) -> dict[str, Rate]:
    """A rate for each earlier stage that half of the starts have, unless its interval spans a factor of 2."""
    stages = {
        law: _with_law(replace(rate, reason="an earlier stage", causes=()), law, seeds)
        for law, seeds in _by_law([tally.earlier for tally in tallies]).items()
        if 2 * sum(group.counts["starts"] for group in seeds) >= sum(rate.laws.values())
    }
    return {
        law: own for law, own in stages.items() if not own.interval or own.interval[0] > 2 * own.interval[1]
    }


def _with_law(rate: Rate, law: str, seeds: list[_Group]) -> Rate:
    """A copy of `rate` with this law, and with the mean numbers of each seed's starts that follow it."""
    means = seeds[0].mean
    if len(seeds) > 1:
        means = np.array([group.mean[0] for group in seeds], means.dtype)
    # An exponential follows the slowest direction of its samples, which errs to the same side in every seed.
    (row,) = mean_of(means, means[means["floor"] > 0], independent=law == POWER)
    counts, sequels = _total(one.counts for one in seeds), _total(one.sequels for one in seeds)
    numbers: dict[str, Any] = {}
    exponent, prefactor, floor = np.array(with_intervals(row)).tolist()
    known = {("floor", "floor_interval"): floor} if 2 * counts["floor"] >= counts["starts"] else {}
    if law in FALLING:
        known |= {("exponent", "interval"): exponent, ("prefactor", "prefactor_interval"): prefactor}
        numbers["log_prefactor"] = float(row["log_prefactor"])
        numbers["shift"] = float(row["shift"]) if law == POWER else None
        if row["end"] > 0:
            numbers |= {"end": int(row["end"]), "sequel": max(sorted(sequels), key=sequels.__getitem__)}
    for (name, interval), (value, low, high) in known.items():
        if not math.isnan(value):
            numbers |= {name: value, interval: (low, high)}
    within_seed = "starts" if counts["distinct"] > 1 else "steps"
    return replace(
        rate,
        law=law,
        fitted=counts["starts"],
        distinct=counts["distinct"],
        floor_starts=counts["floor"] if "floor" in numbers else 0,
        interval_over="seeds" if len(seeds) > 1 else within_seed,
        window=(math.floor(row["first"]), math.ceil(row["last"])),
        spread=(min(group.spread[0] for group in seeds), max(group.spread[1] for group in seeds)),
        **numbers,
    )
