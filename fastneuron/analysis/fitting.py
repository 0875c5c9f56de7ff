"""Takes the starts of any number of runs through the fit, in batches of a bounded size.

Small runs share a batch, since a fit of few curves is mostly overhead. A large run is spread over several.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from fastneuron.analysis.curves import CurveBinner, RecordedCurves, blocks, joined
from fastneuron.analysis.endings import Endings
from fastneuron.analysis.laws import FALLING, OF_EXPONENT
from fastneuron.analysis.records import Stages, blank_stages, margins_of
from fastneuron.analysis.request import Request
from fastneuron.analysis.starts import find_laws, fit_given_range, with_held_exponent
from fastneuron.analysis.subjects import Subject
from fastneuron.analysis.units import dead_units
from fastneuron.arrays import Flags, Integers

Tag = TypeVar("Tag")  # whatever the caller knows a subject by
_STARTS_AT_ONCE = 512  # about the size of a batch: enough to hide NumPy's calls, in little memory
_FEWEST_ROWS = 256  # A shorter curve counts as this long, since its bins and scores take the memory.


class Fitted:
    """What the fit found in one run, with what the tables say of each start. It keeps none of the curves."""

    def __init__(self, subject: Subject) -> None:
        run = subject.run
        self.name, self.fates, self.wanted = subject.name, subject.fates, subject.wanted
        self.repeats, self.reached_half_pi = run.repeats, run.reached_half_pi
        self.averaged, self.merged = subject.averaged, subject.merged
        dead = dead_units(run) if run.is_network else np.zeros((len(run.repeats), 0), bool)
        self.units, self.dead_units = dead.shape[1], dead.sum(axis=1)
        self.laws = blank_stages(np.arange(len(run.repeats)))  # a row for each start
        self.laws["remark"] = np.where(subject.wanted, "outside", "failed")
        self.disagreeing = 0  # the starts whose own interval excludes a held exponent
        # Each batch adds its stages, and its laws with the held exponent, to these empty tables.
        self.stage_parts, self.held_parts = [self.laws[:0]], [self.laws[:0]]

    @property
    def stages(self) -> Stages:
        """Every stage of every start that was fitted."""
        # Joining tables is slow beside the fit of a small run, which has one part after the empty one.
        return self.stage_parts[-1] if len(self.stage_parts) <= 2 else np.concatenate(self.stage_parts)

    def hold(self, exponent: float, law: str | None) -> None:
        """Put the fits with the held exponent into `laws`, for this law or the commoner falling one."""
        held, counts = np.concatenate(self.held_parts), Counter(self.laws["law"].tolist())
        held = held[held["law"] == (law or max(FALLING, key=counts.__getitem__))]
        free = self.laws[held["start"]]
        misses = np.abs(np.log(free["exponent"] / exponent))
        self.disagreeing = int(np.sum(misses > margins_of(free)[OF_EXPONENT]))
        self.laws[held["start"]] = held


class _SomeStarts(NamedTuple):
    """A run's part of a batch: some of its starts, whose curves the binner holds."""

    run: Fitted
    starts: Integers
    ends: Endings
    is_exact: bool


def fit_each(
    subjects: Iterable[tuple[Tag, Subject]], request: Request, *, failed_too: bool = False
) -> Iterator[tuple[Tag, Fitted]]:
    """Fit the wanted starts of each subject, or with `failed_too` all, and yield the runs in their order.

    No subject is used after the next has been asked for, so a sweep's cells need not stay in memory.
    """
    waiting: list[tuple[Tag, Fitted]] = []
    parts: list[_SomeStarts] = []
    binner = CurveBinner()

    def finished() -> Iterator[tuple[Tag, Fitted]]:
        """Fit what is left of the waiting runs, and hand them over."""
        _fit_parts(parts, binner, request)
        for tag, run in waiting:
            if request.exponent is not None:
                run.hold(request.exponent, request.law)
            yield tag, run
        waiting.clear()

    for tag, subject in subjects:
        waiting.append((tag, run := Fitted(subject)))
        for part, rows in _parts(subject, run, request, subject.wanted | failed_too):
            parts.append(part)
            binner.add(rows)
            del rows
            if len(part.starts) * len(parts) >= _STARTS_AT_ONCE:
                _fit_parts(parts, binner, request)
        del subject
        if len(run.laws) * len(waiting) >= _STARTS_AT_ONCE:
            yield from finished()
    yield from finished()


def _parts(
    subject: Subject, run: Fitted, request: Request, chosen: Flags
) -> Iterator[tuple[_SomeStarts, RecordedCurves]]:
    """The `chosen` starts in blocks, each with its curves over the steps that the request allows."""
    steps, (first, last) = subject.run.steps, request.steps
    rows = slice(np.searchsorted(steps, max(first, 1)), np.searchsorted(steps, last, "right"))
    for some in blocks(len(chosen), max(len(steps), _FEWEST_ROWS)):
        if len(steps[rows]) and len(starts := some.start + np.flatnonzero(chosen[some])):
            recorded, ends = subject.to_fit(some, chosen[some], rows)
            yield _SomeStarts(run, starts, ends, subject.is_exact), recorded


@cache
def _blas() -> ThreadpoolController:
    """The handle on BLAS's threads, which is slow to make."""
    return ThreadpoolController()


def _fit_parts(parts: list[_SomeStarts], binner: CurveBinner, request: Request) -> None:
    """Fit the parts as one batch, give each run its rows, and empty the list."""
    if not parts:
        return
    runs, starts, ends, is_exact = zip(*parts, strict=True)
    curves, sizes = binner.take(), [len(own) for own in starts]
    with _blas().limit(limits=1):  # Its threads gain little here, and spin on a busy machine.
        if request.window is None:
            laws, stages = find_laws(curves, joined(ends), np.repeat(is_exact, sizes))
        else:
            laws, stages = fit_given_range(curves, request.law)
        held = laws[:0] if request.exponent is None else with_held_exponent(laws, curves, request.exponent)

    def by_part(table: Stages) -> list[Stages]:
        """Split a table of the batch into the parts, and number each start as its run does."""
        bounds = np.searchsorted(table["start"], np.cumsum([0, *sizes])).tolist()
        table["start"] = np.concatenate(starts)[table["start"]]
        return [table[begin:end] for begin, end in pairwise(bounds)]

    for run, own_laws, own_stages, own_held in zip(runs, *map(by_part, (laws, stages, held)), strict=True):
        run.laws[own_laws["start"]] = own_laws
        run.stage_parts.append(own_stages)
        run.held_parts.append(own_held)
    parts.clear()
