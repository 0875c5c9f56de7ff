"""Least-squares fits of a law to the logarithm of each start's curve, and how far they can be trusted."""

from typing import NamedTuple

import numpy as np

from fastneuron.analysis import thresholds
from fastneuron.analysis.curves import Bins, Curves, Flags, Floats
from fastneuron.analysis.thresholds import OLDEST, YOUNGEST

POWER, EXPONENTIAL, PLATEAU, UNDETERMINED, MIXED = "power", "exponential", "plateau", "undetermined", "mixed"
FALLING = (POWER, EXPONENTIAL)
_GAUSS_NEWTON_STEPS = 8


class Errors(NamedTuple):
    """Of ln(loss) over a range, at 95%. Each moves a fitted number by itself over that number's lever."""

    misfit: Floats  # the smooth residuals that no noise explains, which every data set may share
    roughness: Floats  # noise from bin to bin, which averages out
    sampling: Floats  # the data set's

    @classmethod
    def of(cls, scatter: Floats, roughness: Floats, sampling: Floats, pace: Floats, bins: Floats) -> "Errors":
        """From the three variances. Samples make the descent's clock run fast or slow by their relative
        error, which moves ln(loss) by that times `pace`, its slope against ln t."""
        rough = np.minimum(roughness, scatter)
        noise = (
            thresholds.ROUGHNESS_WEIGHT**2 * rough / bins,
            thresholds.SAMPLING_WEIGHT**2 * sampling * pace**2,
        )
        unexplained = np.maximum(thresholds.MISFIT_WEIGHT**2 * (scatter - rough) - noise[0] - noise[1], 0)
        return cls(np.sqrt(unexplained + thresholds.LEAST_MISFIT**2), *map(np.sqrt, noise))

    def allow(self, fall: Floats, smooth: Floats) -> Flags:
        """Whether a law holds, from its exponent times its lever and its smooth residuals' variance."""
        is_close = (self.of_curve <= thresholds.VAGUEST * fall) & (
            smooth <= (thresholds.WORST_MISFIT * fall) ** 2
        )
        return is_close & (self.total < fall)

    @property
    def of_curve(self) -> Floats:
        return np.sqrt(self.misfit**2 + self.roughness**2)

    @property
    def total(self) -> Floats:
        return np.sqrt(self.misfit**2 + self.roughness**2 + self.sampling**2)


class Fits(NamedTuple):
    """ln(loss) = height + exponent·(x − pivot), one fit for each start. x is t, or ln(t + shift)."""

    exponent: Floats
    height: Floats
    pivot: Floats
    shift: Floats
    fitted: Floats  # (start, bin), also after the range
    scatter: Floats  # the variance of the residuals
    errors: Errors
    lever: Floats  # the spread of x that the shift cannot imitate
    height_lever: Floats


class Weights:
    """Equal ones over the bins of each range, on the last axis."""

    def __init__(self, used: Flags) -> None:
        self.count = used.sum(axis=-1)
        self.values = used / self.count[..., None]

    def mean(self, values: Floats) -> Floats:
        return np.vecdot(values, self.values)[..., None]

    def centred(self, values: Floats) -> Floats:
        return values - self.mean(values)

    def size(self, values: Floats) -> Floats:
        return np.sqrt(self.mean(values**2))

    def slope(self, y: Floats, x: Floats) -> Floats:
        return self.mean(x * y) / self.mean(x * x)

    def without(self, y: Floats, x: Floats) -> Floats:
        return y - self.slope(y, x) * x


def power_terms(elapsed: Floats, age: Floats) -> tuple[Floats, Floats]:
    """ln(t + shift), and its derivative by ln(age)."""
    return np.log(elapsed + age), age / (elapsed + age)


@np.errstate(divide="ignore", invalid="ignore")  # a constant curve
def fit(law: str, bins: Bins, curves: Curves, used: Flags, held: float | None = None) -> Fits:
    """On the bins `used[start]`, with the exponent free or held."""
    over, y = Weights(used), np.where(used, curves.log, 0)
    if law == POWER:
        x, bend, shift = _power_axis(bins.geometric, y, used, over, held)
        height_lever = np.sqrt(1 - over.mean(bend) ** 2 / over.mean(bend**2))
        reach = np.ones_like(shift)
    else:
        x, shift = np.broadcast_to(bins.arithmetic, y.shape), np.full((len(y), 1), np.nan)
        height_lever, reach = np.ones_like(shift), x.max(axis=1, where=used, initial=0, keepdims=True)
    pivot, height = over.mean(x), over.mean(y)
    x = x - pivot
    exponent = over.slope(y, x) if held is None else np.full_like(height, held)
    fitted = height + exponent * x
    scatter, roughness, sampling = (
        over.mean(of)[:, 0] for of in ((y - fitted) ** 2, curves.roughness, curves.sampling)
    )
    return Fits(
        exponent[:, 0],
        height[:, 0],
        pivot[:, 0],
        shift[:, 0],
        fitted,
        scatter,
        Errors.of(scatter, roughness, sampling, np.abs(exponent * reach)[:, 0], over.count),
        over.size(over.without(x, over.centred(bend)) if law == POWER else x)[:, 0],
        height_lever[:, 0],
    )


@np.errstate(divide="ignore", invalid="ignore")
def steady_drift(bins: Bins, curves: Curves, used: Flags, fits: Fits) -> Floats:
    """The change of a power law's exponent with ln t, where that explains its residuals; otherwise 0."""
    over, residuals = Weights(used), np.where(used, curves.log - fits.fitted, 0)
    time = np.where(used, bins.geometric + fits.shift[:, None], 1)
    x, bend = over.centred(np.log(time)), over.centred(1 / time)
    bow = over.without(over.without(over.centred(x**2), x), over.without(bend, x))
    curvature = over.slope(residuals, bow)
    explained, rest = (over.size(of)[:, 0] for of in (curvature * bow, residuals - curvature * bow))
    noise = np.hypot(fits.errors.roughness, fits.errors.sampling)
    return np.where(explained > thresholds.EXPLAINED * rest + noise, 2 * curvature[:, 0], 0)


def _power_axis(
    steps: Floats, y: Floats, used: Flags, over: Weights, held: float | None
) -> tuple[Floats, Floats, Floats]:
    """The terms of the power law whose shift fits best, and that shift."""
    first = np.where(used, steps, np.inf).min(axis=1, keepdims=True)
    last = np.where(used, steps, 0).max(axis=1, keepdims=True)
    elapsed, age = np.maximum(steps - first, 0), first
    for _ in range(_GAUSS_NEWTON_STEPS):
        x, bend = map(over.centred, power_terms(elapsed, age))
        exponent = over.slope(y, over.without(x, bend)) if held is None else held
        change = np.nan_to_num(over.slope(y - exponent * x, bend) / exponent)
        age = np.clip(
            age * np.exp(np.clip(change, -1.5, 1.5)), YOUNGEST * first, np.maximum(OLDEST * last, first)
        )
    return *power_terms(elapsed, age), age - first
