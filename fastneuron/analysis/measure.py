"""The rate of one run, or of several that differ in their seed alone."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Curves, Flags
from fastneuron.analysis.estimate import Estimate, estimate_freely, estimate_in_range
from fastneuron.analysis.fates import count_fates, fates_of
from fastneuron.analysis.history import History
from fastneuron.analysis.laws import FITTERS, PLATEAU, POWER, UNDETERMINED
from fastneuron.analysis.pooling import pooled
from fastneuron.analysis.rate import Rate
from fastneuron.analysis.request import Request
from fastneuron.store import RUNNING

Judged = tuple[History, NDArray[np.str_]]  # a run and the fates of its starts


def measure(runs: Sequence[History], request: Request) -> Rate:
    loss = runs[0].loss_name(request.loss)
    judged = [(run, fates_of(run)) for run in runs]
    # A seed none of whose starts converged says nothing about the law.
    telling = [(run, fates) for run, fates in judged if "converged" in fates] or judged
    estimate = _of_run(*telling[0], request) if len(telling) == 1 else _of_seeds(telling, request)
    # Only now, since seeds together may settle what none does alone.
    if request.window is None and estimate.is_vague:
        estimate = Estimate(UNDETERMINED, "the exponent varies along the curve; run longer, or more seeds")
    if any("outcome" in run and RUNNING in run["outcome"] for run in runs):
        estimate = estimate.noting("the run is not finished")
    counts = count_fates(np.concatenate([fates for _, fates in judged]))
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


def _of_run(run: History, fates: NDArray[np.str_], request: Request) -> Estimate:
    if request.window is None and _too_early(fates):
        return Estimate(UNDETERMINED, "too few starts have converged yet; run longer")
    if "converged" in fates:
        return _of_starts(run, fates == "converged", request, _limit(run))
    if "undecided" in fates:
        return _of_starts(run, fates == "undecided", request, None).noting("these starts are undecided")
    if "stalled" in fates:
        estimate = _of_starts(run, fates == "stalled", request, "no start converged, and some stalled")
        if estimate.law == PLATEAU:
            return estimate
    return Estimate(UNDETERMINED, "no start converged")


def _too_early(fates: NDArray[np.str_]) -> bool:
    """The first starts to converge are the lucky ones, and may still be in an earlier stage."""
    return bool(np.sum(fates == "undecided") > np.sum(fates == "converged"))


def _in_slow_stage(run: History, starts: Flags) -> bool:
    return not run.cannot_represent and bool(run.creeping()[starts].mean() > 0.5)


def _is_ready(run: History, fates: NDArray[np.str_]) -> bool:
    return "converged" in fates and not _too_early(fates) and not _in_slow_stage(run, fates == "converged")


def _of_seeds(seeds: list[Judged], request: Request) -> Estimate:
    """Each seed has its own range and floor. If that settles nothing, their curves are fitted together."""
    estimate = pooled([_of_run(run, fates, request) for run, fates in seeds])
    ready = all(_is_ready(run, fates) for run, fates in seeds)
    if not ready or not (estimate.law == UNDETERMINED or estimate.is_vague):
        return estimate
    each = [curves for run, fates in seeds if (curves := _curves(run, fates == "converged", request))]
    if len(each) < len(seeds) or not all(np.array_equal(one.last, each[0].last) for one in each):
        return estimate
    curves = replace(each[0], log_loss=np.array([one.typical() for one in each]))
    joint = replace(_of_curves(curves, request, _limit(seeds[0][0])), leeway=0.0)
    return estimate if joint.law == UNDETERMINED else joint.noting("each seed entered as its middle start")


def _of_starts(run: History, starts: Flags, request: Request, limited_by: str | None) -> Estimate:
    if (curves := _curves(run, starts, request)) is None:
        return Estimate(UNDETERMINED, f"no recorded step lies in the range; the last is {run.steps[-1]:,.0f}")
    estimate = _of_curves(curves, request, limited_by)
    if estimate.floor and request.window is None and _in_slow_stage(run, starts):
        return Estimate(UNDETERMINED, "the loss looks level, but still falls at a steady pace; run longer")
    if run.oscillates(run.loss_name(request.loss), starts):
        return estimate.noting("the loss oscillates, so its means between rows are used")
    return estimate


def _curves(run: History, starts: Flags, request: Request) -> Curves | None:
    loss = run.loss_name(request.loss)
    steps, values = run.curve(loss, starts)
    first, last = request.steps
    rows = slice(np.searchsorted(steps, max(first, 1)), np.searchsorted(steps, last, "right"))
    return Curves.binned(steps[rows], values[:, rows], run.rounding(loss)) if len(steps[rows]) else None


def _of_curves(curves: Curves, request: Request, limited_by: str | None) -> Estimate:
    if request.window is None:
        return estimate_freely(curves, limited_by=limited_by)
    return estimate_in_range(curves, request.law)


def _limit(run: History) -> str | None:
    """Why a level loss is not a sampling floor, if that is known."""
    if run.cannot_represent:
        return "the student cannot represent its teacher"
    if run.spec and run.spec.data.mode == "population":
        return "the exact dynamics stop there"
    return None
