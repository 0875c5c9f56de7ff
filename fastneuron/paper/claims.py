"""A prediction beside a measurement, and the verdict that follows from the two."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from fastneuron import Rate, Scaling

AGREES, DISAGREES, INCONCLUSIVE, MEASURED = "agrees", "disagrees", "inconclusive", "measured"
VERDICTS = (AGREES, DISAGREES, INCONCLUSIVE, MEASURED)

_UPPER = 0.975  # the quantile at the upper end of a 95% interval

Interval = tuple[float, float]
Floats = NDArray[np.float64]


class Measurement(NamedTuple):
    """A number with its interval. The value is NaN if there is none."""

    value: float
    interval: Interval
    basis: str  # what the interval is over, or why there is no value
    contrary: bool = False  # there is no value because the loss follows another law
    law: str | None = None  # the law that was found, if this measures its exponent

    def __str__(self) -> str:
        if math.isnan(self.value):
            return self.basis
        low, high = self.interval
        # Enough digits to tell the interval's ends apart.
        share = (high - low) / abs(self.value) if self.value else 0
        digits = int(np.clip(2 - math.log10(share), 3, 6)) if 0 < share < math.inf else 3
        value, lower, upper = (f"{number:#.{digits}g}".rstrip(".") for number in (self.value, low, high))
        return f"{value} [{lower}, {upper}], {self.basis}" if high > low else f"{self.value:g}, {self.basis}"


@dataclass(frozen=True)
class Claim:
    """One row of the report."""

    subject: str
    source: str  # a place in the paper, or "ours"
    predicted: str
    measured: Measurement
    accepted: Interval | None = None  # None where nothing is predicted
    headline: str | None = None  # the line of the report's answers that it counts towards

    def answering(self, headline: str) -> Self:
        """The same claim, counted towards this line of the report's answers."""
        return replace(self, headline=headline)

    @property
    def verdict(self) -> str:
        """To agree, all of the interval must lie in the accepted range; to disagree, none of it."""
        if self.accepted is None:
            return MEASURED
        (low, high), (least, most) = self.measured.interval, self.accepted
        if self.measured.contrary or high < least or low > most:
            return DISAGREES
        return AGREES if least <= low and high <= most else INCONCLUSIVE

    @property
    def accepted_text(self) -> str:
        if self.accepted is None:
            return ""
        least, most = self.accepted
        if math.inf in (-least, most):
            return f"≥ {least:.4g}" if most == math.inf else f"≤ {most:.4g}"
        return f"{least:.4g} to {most:.4g}"


class Findings(NamedTuple):
    """What a section makes of its runs."""

    claims: list[Claim]
    figure: Figure


def around(value: float, tolerance: float) -> Interval:
    """The interval within this share of a value."""
    return value - abs(value) * tolerance, value + abs(value) * tolerance


def at_least(value: float) -> Interval:
    return value, math.inf


def at_most(value: float) -> Interval:
    return -math.inf, value


def missing(why: str, contrary: bool = False) -> Measurement:
    """A measurement without a value."""
    return Measurement(math.nan, (math.nan, math.nan), why, contrary)


def exponent_of(rate: Rate, law: str | None = None) -> Measurement:
    """The exponent of a rate. If a `law` is given, the rate must follow it to have a value."""
    if rate.exponent is None or rate.interval is None or law not in (None, rate.law):
        is_contrary = rate.law != "undetermined" and law not in rate.groups
        return missing(rate.law_text(), is_contrary)._replace(law=rate.law)
    basis = f"{rate.law} law, over {rate.interval_over}, from {rate.basis_text()}, steps {rate.window_text()}"
    return Measurement(rate.exponent, rate.interval, basis, law=rate.law)


def mean(values: ArrayLike, over: str) -> Measurement:
    """The mean of independent values, with Student's interval. `over` names them, in the plural."""
    known = np.asarray(values, float)
    if len(known) < 2:
        return missing(f"too few {over}")
    middle, margin = float(known.mean()), stats.t.ppf(_UPPER, len(known) - 1) * stats.sem(known)
    return Measurement(middle, (middle - margin, middle + margin), f"over {len(known)} {over}")


def geometric_mean(values: ArrayLike, over: str) -> Measurement:
    log = mean(np.log(values), over)
    return Measurement(math.exp(log.value), (math.exp(log.interval[0]), math.exp(log.interval[1])), log.basis)


def median(values: ArrayLike, over: str) -> Measurement:
    """The median, with the interval of the sign test, which needs six values and assumes no distribution."""
    known = np.sort(np.asarray(values, float))
    if (outside := int(stats.binom.ppf(1 - _UPPER, len(known), 0.5)) - 1) < 0:
        return missing(f"too few {over}")
    interval = known[outside], known[-1 - outside]
    return Measurement(float(np.median(known)), interval, f"the median of {len(known)} {over}")


def share(chosen: NDArray[np.bool_], over: str) -> Measurement:
    """The share of true values, with the exact binomial interval."""
    if not len(chosen):
        return missing(f"no {over}")
    interval = stats.binomtest(int(chosen.sum()), len(chosen)).proportion_ci()
    return Measurement(float(chosen.mean()), (interval.low, interval.high), f"of {len(chosen):,} {over}")


def extremes(values: ArrayLike, over: str) -> Measurement:
    """The median of the values, with their whole range as the interval. It serves claims about every one."""
    known = np.asarray(values, float)
    if not known.size:
        return missing(f"no {over}")
    return Measurement(
        float(np.median(known)), (known.min(), known.max()), f"the range of {known.size} {over}"
    )


def power_of(scaling: Scaling) -> Measurement:
    """The p of a scaling law. Where the points bend, the interval also spans the slopes between them."""
    if scaling.exponent is None or scaling.interval is None:
        return missing(scaling.law_text())
    ends, table = list(scaling.interval), scaling.table
    basis = f"{scaling.statistic_text()}s of {len(table)} cells, over {scaling.draws} {scaling.interval_over}"
    if censored := table["censored"].sum():
        basis += f"; {censored} of {table['starts'].sum()} values are censored"
    if scaling.bends:
        ends += table["local_exponent"].dropna().tolist()
        basis += "; no power law, so with the slopes between neighbours"
    return Measurement(scaling.exponent, (min(ends), max(ends)), basis)
