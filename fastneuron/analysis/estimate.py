"""From the loss curves of one run's converged starts to a law, its numbers and their uncertainty."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fastneuron.analysis import floors, search
from fastneuron.analysis.curves import Curves, Floats
from fastneuron.analysis.intervals import jackknife_margin, mean_margin
from fastneuron.analysis.laws import FITTERS, PLATEAU, POWER, UNDETERMINED

BLOCKS = 5
CLEARANCE = 10  # a fitted loss is this many times the floor
VAGUEST = 0.3  # the largest margin, as a share of the exponent, at which a law counts as found


@dataclass(frozen=True)
class Estimate:
    law: str
    reason: str
    window: tuple[int, int] | None = None
    floor: float | None = None
    # One entry for each start that was fitted, or for each seed:
    exponents: Floats = field(default_factory=lambda: np.empty(0))
    intercept: float = math.nan
    shift: float = math.nan
    # How the exponent moves when each fifth of the range is left out. Unlike the spread over starts, this
    # shows what they share: their data set's noise, and what is left of a transient or a floor.
    changes: Floats = field(default_factory=lambda: np.zeros(BLOCKS))
    leeway: float = 0.0  # for a drift slower than a fifth of the range; between seeds, their spread shows it

    @property
    def exponent(self) -> float:
        return float(np.mean(self.exponents))

    @property
    def margin(self) -> float:
        return math.hypot(mean_margin(self.exponents), self.margin_along_curve)

    @property
    def margin_along_curve(self) -> float:
        return math.hypot(jackknife_margin(self.changes), self.leeway)

    @property
    def is_vague(self) -> bool:
        return self.law in FITTERS and self.margin_along_curve > VAGUEST * abs(self.exponent)

    def noting(self, remark: str) -> Self:
        return replace(self, reason=f"{self.reason}; {remark}")


def estimate_freely(curves: Curves, *, limited_by: str | None) -> Estimate:
    """Find the range too. `limited_by` says why a floor would be the descent's own limit, if it would."""
    typical = curves.typical()
    at_rounding = bool(np.isneginf(typical[~np.isnan(typical)][-1:]).any())
    curves, typical = _finite_part(curves)
    level = None if at_rounding or not len(curves) else floors.level_from(curves, typical)
    if level is None:
        estimate = _search(curves, typical)
        return estimate.noting("the loss ends in rounding, which is left out") if at_rounding else estimate

    plateau = _plateau(curves[level:], typical[level:], limited_by or "no law holds before it")
    if limited_by:
        return plateau
    floor = math.exp(np.median(typical[level:]))
    before = int(np.argmax(typical < math.log(CLEARANCE * floor)))
    curves = curves[:before].less(floor)
    estimate = _search(*_finite_part(curves))
    return plateau if estimate.law == UNDETERMINED or estimate.is_vague else replace(estimate, floor=floor)


def estimate_in_range(curves: Curves, law: str | None) -> Estimate:
    """Use all the bins that are above rounding."""
    curves, typical = _finite_part(curves)
    if len(curves) < search.FEWEST_BINS:
        needed = search.FEWEST_BINS
        return Estimate(UNDETERMINED, f"the range needs {needed} recorded steps with a loss above rounding")
    if law is None and floors.is_level(curves, typical):
        return _plateau(curves, typical, "in the given range")
    if law := law or search.law_of_all(curves, typical):
        return _fit_starts(curves, law, "the range was given")
    return Estimate(UNDETERMINED, "this range does not single out one law; change it, or name the law")


def _finite_part(curves: Curves) -> tuple[Curves, Floats]:
    typical = curves.typical()
    finite = np.isfinite(typical)
    return curves[finite], typical[finite]


def _window(curves: Curves) -> tuple[int, int]:
    return int(curves.first[0]), math.ceil(curves.last[-1])


def _plateau(curves: Curves, typical: Floats, why: str) -> Estimate:
    return Estimate(PLATEAU, f"the loss is level: {why}", _window(curves), math.exp(np.median(typical)))


def _search(curves: Curves, typical: Floats) -> Estimate:
    found = search.find_law(curves, typical)
    if isinstance(found, str):
        return Estimate(UNDETERMINED, found)
    return _fit_starts(curves[found.bins], found.law, "the law fits this range best")


def _fit_starts(curves: Curves, law: str, reason: str) -> Estimate:
    known = np.isfinite(curves.log_loss)
    enough = known.sum(axis=1) >= max(search.FEWEST_BINS, len(curves) // 2)
    if not enough.any():
        return Estimate(UNDETERMINED, "no single start stays above rounding over the range")
    log_loss, known = curves.log_loss[enough], known[enough]
    fits = FITTERS[law](curves, log_loss, known)
    # A start that came late, or that met its floor early, is not in the law over this range.
    scatter, exponent = (np.quantile(of, 0.5, method="lower") for of in (fits.scatter, fits.exponent))
    allowed = 2 * scatter + 0.003 * np.ptp(fits.fitted, axis=1)
    kept = (fits.scatter <= allowed) & (np.abs(fits.exponent - exponent) <= abs(exponent) / 2)
    if not kept.any():
        return Estimate(UNDETERMINED, "the starts follow no common law")
    log_loss, known = log_loss[kept], known[kept]

    blocks = (np.cumsum(known, axis=1) - 1) * BLOCKS // known.sum(axis=1, keepdims=True)
    without = [np.mean(FITTERS[law](curves, log_loss, known & (blocks != k)).exponent) for k in range(BLOCKS)]
    exponents = fits.exponent[kept]
    # The prefactor is that of the middle start, so that the law drawn is one that a start followed.
    shift = float(np.median(fits.shift[kept]))
    x = np.log(curves.geometric + shift) if law == POWER else curves.arithmetic
    intercept = np.median(np.mean(log_loss - np.mean(exponents) * x, axis=1, where=known))
    estimate = Estimate(
        law,
        reason,
        _window(curves),
        exponents=exponents,
        intercept=float(intercept),
        shift=shift,
        changes=without - exponents.mean(),
        leeway=search.leeway(*_finite_part(replace(curves, log_loss=log_loss)), law),
    )
    strays = len(curves.log_loss) - len(exponents)
    return (
        estimate.noting(f"{strays:,} of the starts do not follow it there, and are left out")
        if strays
        else estimate
    )
