"""Each start of each run through the fit, a bounded number at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from fastneuron.analysis.curves import Bins, Curves, Flags, Floats, bins_of, blocks
from fastneuron.analysis.endings import endings_of
from fastneuron.analysis.laws import FALLING
from fastneuron.analysis.request import Request
from fastneuron.analysis.starts import (
    Levels,
    Starts,
    blank_starts,
    excuse_shared_floors,
    find_laws,
    fit_given_range,
    hold_exponent,
)
from fastneuron.analysis.subjects import Subject
from fastneuron.analysis.thresholds import DEPARTED
from fastneuron.analysis.units import dead_units

Label = TypeVar("Label")
_STARTS_AT_ONCE = 1024


class _Part(NamedTuple):
    """Some starts of a run, binned, and the rows of its table that they fill."""

    table: Starts
    rows: NDArray[np.int64]
    bins: Bins
    curves: Curves
    levels: Levels


def fit_each(subjects: Iterable[tuple[Label, Subject]], request: Request) -> Iterator[tuple[Label, Starts]]:
    """The table of each subject's starts. Small runs are fitted together, and none is kept once binned."""
    waiting: list[tuple[Label, Starts]] = []
    parts: list[_Part] = []
    for label, subject in subjects:
        table = blank_starts(len(subject.fates), "failed")
        table["fate"], table["reached_half_pi"] = subject.fates, subject.run.reached_half_pi
        table["averaged"] = subject.averaged
        if subject.run.is_network:
            dead = dead_units(subject.run)
            table["units"], table["dead_units"] = dead.shape[1], dead.sum(axis=1)
        table["remark"][subject.wanted] = "no steps"
        waiting.append((label, table))
        for part in _parts(subject, table, request):
            parts.append(part)
            if sum(len(part.rows) for part in parts) >= _STARTS_AT_ONCE:
                _fill(parts, request)
        if request.exponent is not None:
            _fill(parts, request)
            _hold(subject, table, request.law, request.exponent, request)
        del subject
        if not parts or sum(len(table) for _, table in waiting) >= _STARTS_AT_ONCE:
            yield from _finished(waiting, parts, request)
    yield from _finished(waiting, parts, request)


def _finished(
    waiting: list[tuple[Label, Starts]], parts: list[_Part], request: Request
) -> Iterator[tuple[Label, Starts]]:
    _fill(parts, request)
    for label, table in waiting:
        excuse_shared_floors(table)
        yield label, table
    waiting.clear()


def _parts(subject: Subject, table: Starts, request: Request) -> Iterator[_Part]:
    run, (first, last), averaged = subject.run, request.steps, subject.averaged
    versions = [(run.steps, subject.values, subject.wanted & ~averaged)]
    if subject.means is not None and averaged.any():
        versions.append((subject.middles, subject.means.__getitem__, averaged))
    for steps, values_of, chosen in versions:
        rows = slice(np.searchsorted(steps, max(first, 1)), np.searchsorted(steps, last, "right"))
        for some in blocks(len(table), len(steps)):
            if len(steps[rows]) and chosen[some].any():
                yield _part(subject, table, bins_of(steps[rows]), values_of(some), some, chosen[some], rows)


def _part(
    subject: Subject, table: Starts, bins: Bins, values: Floats, some: slice, chosen: Flags, rows: slice
) -> _Part:
    run, starts, values = subject.run, some.start + np.flatnonzero(chosen), values[chosen]
    pair = subject.pair and (subject.pair[0][some][chosen, rows], subject.pair[1][some][chosen, rows])
    curves = Curves.binned(bins, values[:, rows], subject.lowest, pair, run.has_batches)
    ends = endings_of(run.steps, values)
    level = (ends.level | run.rebounded[starts]) & (ends.mean > subject.lowest)
    unseen = np.zeros_like(level)
    if subject.name == "test" and pair:  # it is made of samples itself, and means nothing past their reach
        test, train = map(bins.means, pair)
        missed = train > np.maximum(DEPARTED * test, subject.lowest)
        unseen |= missed.any(axis=1) | (~curves.resolved & ~np.isnan(curves.log)).any(axis=1)
        curves = curves.cut(missed)
        curves, level = curves._replace(log=np.where(curves.resolved, curves.log, np.nan)), level & ~unseen
    falls_short = run.cannot_represent | (subject.fates[starts] == "stalled") | run.rebounded[starts]
    creeping = level & (ends.creeping | run.creeping[starts]) & ~falls_short
    floor = np.where(level & ~creeping, ends.mean, np.nan)
    # Unless noise explains a floor, it may be a slower stage.
    hidden = unseen | (run.is_noise_free & ~np.isnan(floor))
    return _Part(
        table,
        starts,
        bins,
        curves,
        Levels(floor, falls_short, ends.mean <= subject.lowest, creeping, unseen, hidden),
    )


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def _fill(parts: list[_Part], request: Request) -> None:
    """And empty the list."""
    alike = defaultdict(list)
    while parts:
        part = parts.pop()
        alike[part.bins].append(part)
    for bins, group in alike.items():
        curves = Curves(*map(np.concatenate, zip(*(part.curves for part in group), strict=True)))
        if request.window is None:
            levels = Levels(*map(np.concatenate, zip(*(part.levels for part in group), strict=True)))
            with _blas().limit(limits=1):  # its threads gain little here, and spin on a busy machine
                found = find_laws(bins, curves, levels)
        else:
            found = fit_given_range(bins, curves, request.law)
        ends = np.cumsum([len(part.rows) for part in group])
        for part, own in zip(group, np.split(found, ends[:-1]), strict=True):
            for name in ("fate", "reached_half_pi", "averaged", "units", "dead_units"):
                own[name] = part.table[name][part.rows]
            part.table[part.rows] = own


def _hold(subject: Subject, table: Starts, law: str | None, exponent: float, request: Request) -> None:
    """For the given law, or else for the one that most starts follow."""
    law = law or max(FALLING, key=lambda name: np.sum(table["law"] == name))
    for part in _parts(subject, table, request):
        own = table[part.rows]
        hold_exponent(own, part.bins, part.curves, law, exponent)
        table[part.rows] = own
