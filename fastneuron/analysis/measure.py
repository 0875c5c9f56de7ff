"""The rate of one run, or of several that differ in their seed alone."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Curves, Flags
from fastneuron.analysis.estimate import Estimate, estimate_freely, estimate_in_range
from fastneuron.analysis.fates import count_fates, fates_of
from fastneuron.analysis.history import History
from fastneuron.analysis.laws import FITTERS, PLATEAU, POWER, UNDETERMINED
from fastneuron.analysis.rate import Rate
from fastneuron.errors import BadInput
from fastneuron.store import RUNNING

Window = tuple[float | None, float | None]


@dataclass(frozen=True)
class Request:
    """What the user chose; None leaves it to the data."""

    loss: str | None = None
    window: Window | None = None
    law: str | None = None

    def __post_init__(self) -> None:
        if self.law not in (None, *FITTERS):
            raise BadInput(f'law must be "power" or "exponential", not {self.law!r}')
        if self.law and self.window is None:
            raise BadInput("naming the law needs the range of steps to fit too")
        if self.window is not None:
            ends = list(self.window) if np.iterable(self.window) else []
            if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
                raise BadInput(f"window must be (first step, last step), not {self.window!r}")
            if not 0 <= self.steps[0] < self.steps[1]:
                raise BadInput("the range to fit must start at step 0 or later, and end after its start")

    @property
    def steps(self) -> tuple[float, float]:
        first, last = (None, None) if self.window is None else self.window
        return first or 0, math.inf if last is None else last


def measure(runs: Sequence[History], request: Request) -> Rate:
    loss = runs[0].loss_name(request.loss)
    fates = [fates_of(run) for run in runs]
    estimates = [_estimate(run, its_fates, request) for run, its_fates in zip(runs, fates, strict=True)]
    # A seed none of whose starts converged says nothing about the law.
    telling = [one for one, its in zip(estimates, fates, strict=True) if "converged" in its] or estimates
    estimate = telling[0] if len(telling) == 1 else _pooled(telling)
    counts = count_fates(np.concatenate(fates))
    if any("outcome" in run and RUNNING in run["outcome"] for run in runs):
        estimate = estimate.noting("the run is not finished")
    if estimate.law not in FITTERS:
        window, floor = estimate.window, estimate.floor
        return Rate(
            law=estimate.law, window=window, floor=floor, loss=loss, fates=counts, reason=estimate.reason
        )

    over = "seeds" if len(telling) > 1 else "starts" if len(estimate.exponents) > 1 else "steps"
    spec = runs[0].spec
    if over != "seeds" and spec and spec.data.mode != "population":
        estimate = estimate.noting(
            "the interval is for this data set: sweep over seed for one that covers others"
        )
    return Rate(
        law=estimate.law,
        exponent=estimate.exponent,
        interval=(estimate.exponent - estimate.margin, estimate.exponent + estimate.margin),
        interval_over=over,
        prefactor=math.exp(min(estimate.intercept, math.log(sys.float_info.max))),
        shift=estimate.shift if estimate.law == POWER else None,
        window=estimate.window,
        floor=estimate.floor,
        loss=loss,
        fates=counts,
        reason=estimate.reason,
    )


def _estimate(run: History, fates: NDArray[np.str_], request: Request) -> Estimate:
    if "converged" in fates:
        return _estimate_from(run, fates == "converged", request, _limit(run))
    if "undecided" in fates:
        if request.window is None:
            return Estimate(UNDETERMINED, "no start has converged yet; run longer")
        return _estimate_from(run, fates == "undecided", request, None).noting("these starts are undecided")
    if "stalled" in fates:
        estimate = _estimate_from(run, fates == "stalled", request, "no start converged, and some stalled")
        if estimate.law == PLATEAU:
            return estimate
    return Estimate(UNDETERMINED, "no start converged")


def _estimate_from(run: History, starts: Flags, request: Request, limited_by: str | None) -> Estimate:
    loss = run.loss_name(request.loss)
    steps, values = run.curve(loss, starts)
    first, last = request.steps
    rows = slice(np.searchsorted(steps, max(first, 1)), np.searchsorted(steps, last, "right"))
    if not len(steps[rows]):
        return Estimate(UNDETERMINED, f"no recorded step lies in the range; the last is {run.steps[-1]:,.0f}")
    curves = Curves.binned(steps[rows], values[:, rows], run.rounding(loss))
    if request.window is None:
        estimate = estimate_freely(curves, limited_by=limited_by)
    else:
        estimate = estimate_in_range(curves, request.law)
    if run.oscillates(loss, starts):
        estimate = estimate.noting("the loss oscillates, so its means between rows are used")
    return estimate


def _limit(run: History) -> str | None:
    """Why a level loss is not a sampling floor, if that is known."""
    if run.cannot_represent:
        return "the student cannot represent its teacher"
    if run.spec and run.spec.data.mode == "population":
        return "the exact dynamics stop there"
    return None


def _pooled(estimates: list[Estimate]) -> Estimate:
    """Each seed counts once, however many of its starts converged."""
    laws = Counter(one.law for one in estimates)
    law, votes = laws.most_common(1)[0]
    agreeing = [one for one in estimates if one.law == law]
    if 2 * votes <= len(estimates):
        return Estimate(
            UNDETERMINED, f"the seeds disagree: {', '.join(f'{n} {law}' for law, n in laws.items())}"
        )
    if law == UNDETERMINED:
        return Estimate(law, f"in {votes} of {len(estimates)} seeds; in the first, {agreeing[0].reason}")
    first, last = np.median([one.window or () for one in agreeing], axis=0)
    floors = [one.floor for one in agreeing if one.floor]
    return Estimate(
        law,
        f"{votes} of {len(estimates)} seeds follow this law; the range is the median of theirs",
        (int(first), int(last)),
        float(np.median(floors)) if 2 * len(floors) > votes else None,
        np.array([one.exponent for one in agreeing if law != PLATEAU]),
        float(np.mean([one.intercept for one in agreeing])),
        float(np.mean([one.shift for one in agreeing])),
        np.mean([one.changes for one in agreeing], axis=0),
    )
