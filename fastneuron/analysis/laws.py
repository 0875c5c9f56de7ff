"""Least-squares fits of each law to ln(loss), for many curves or many ranges at once."""

from typing import NamedTuple

import numpy as np

from fastneuron.analysis.curves import Curves, Flags, Floats

POWER, EXPONENTIAL, PLATEAU, UNDETERMINED = "power", "exponential", "plateau", "undetermined"
GAUSS_NEWTON_STEPS = 5


class Fits(NamedTuple):
    """ln(loss) = intercept + exponent·x, one fit a row. x is t or ln(t + shift)."""

    exponent: Floats
    intercept: Floats
    shift: Floats
    fitted: Floats  # (fit, bin), also outside the bins used
    scatter: Floats  # root mean square of the residuals
    lever: Floats  # the spread of x that the shift cannot imitate: a misfit of r moves the exponent r/lever


def _mean(values: Floats, weights: Floats) -> Floats:
    return np.sum(values * weights, axis=-1, keepdims=True)


def _centred(values: Floats, weights: Floats) -> Floats:
    return values - _mean(values, weights)


def _slope(y: Floats, x: Floats, weights: Floats) -> Floats:
    """Of y against a centred x."""
    return _mean(x * y, weights) / _mean(x * x, weights)


def _weighted(log_loss: Floats, used: Flags) -> tuple[Floats, Floats]:
    return np.where(used, log_loss, 0), used / used.sum(axis=-1, keepdims=True)


def fit_lines(x: Floats, log_loss: Floats, used: Flags) -> Fits:
    y, weights = _weighted(log_loss, used)
    centred = _centred(x, weights)
    slope = _slope(y, centred, weights)
    intercept = _mean(y - slope * x, weights)
    fitted = intercept + slope * x
    scatter, lever = (np.sqrt(_mean(values**2, weights))[:, 0] for values in (y - fitted, centred))
    return Fits(slope[:, 0], intercept[:, 0], np.zeros(len(used)), fitted, scatter, lever)


def _exponential(curves: Curves, log_loss: Floats, used: Flags) -> Fits:
    return fit_lines(curves.arithmetic, log_loss, used)


def _power(curves: Curves, log_loss: Floats, used: Flags) -> Fits:
    """C·(t + shift)^p: a power law whose clock did not start at step 0."""
    y, weights = _weighted(log_loss, used)
    steps = curves.geometric
    first = np.where(used, steps, np.inf).min(axis=-1, keepdims=True)
    last = np.where(used, steps, 0).max(axis=-1, keepdims=True)
    elapsed = np.maximum(steps - first, 0)
    # The unknown is the age, first + shift. Unbounded, it would let a power law imitate an exponential.
    age, youngest, oldest = first, first / 5, first + np.sqrt(first * last)
    for _ in range(GAUSS_NEWTON_STEPS):
        x, bend = _centred(np.log(elapsed + age), weights), _centred(age / (elapsed + age), weights)
        straight = x - _slope(x, bend, weights) * bend
        exponent = _slope(y, straight, weights)
        change = _slope(y - exponent * x, bend, weights) / np.where(exponent == 0, np.inf, exponent)
        age = np.clip(age * np.exp(np.clip(change, -1.5, 1.5)), youngest, oldest)
    fits = fit_lines(np.log(elapsed + age), log_loss, used)
    return fits._replace(shift=(age - first)[:, 0], lever=np.sqrt(_mean(straight**2, weights))[:, 0])


# Each takes `used` of shape (fit, bin), and a `log_loss` that broadcasts to it.
FITTERS = {POWER: _power, EXPONENTIAL: _exponential}
