"""Loss curves with known laws."""

import numpy as np
from scipy.signal import lfilter

from fastneuron.analysis.request import Request
from fastneuron.analysis.results import rates_of
from fastneuron.analysis.sources import subjects_of
from fastneuron.store import Result

STEPS = np.unique(np.append(0, np.rint(10 ** (np.arange(301) / 50)))).astype(np.int64)
T = STEPS.astype(float)


def result_of(losses, steps=STEPS, name="population_loss", **arrays):
    """A result with these losses by start and step, and with any further arrays of that shape."""
    result = Result({})
    result.add("step", ("step",), steps)
    for key, values in {name: np.atleast_2d(losses), **arrays}.items():
        result.add(key, ("repeat", "step"), values)
    return result


def pooled_rates(trials):
    """The rate of each list of seeds. Together they are fitted much faster than one by one."""
    subjects = (
        ({"trial": number}, subject)
        for number, seeds in enumerate(trials)
        for seed in seeds
        for _, subject in subjects_of(seed, Request())
    )
    return [rate for _, rate in rates_of(subjects, Request())]


def pooled_rate(seeds):
    return pooled_rates([seeds])[0]


def _power(rng):
    exponent, shift = -rng.uniform(0.4, 3.5), 10 ** rng.uniform(1.3, 2.3) * 2
    return "power", exponent, (1 + T / shift) ** exponent


def _power_after_transient(rng):
    law, exponent, curve = _power(rng)
    return law, exponent, curve + 3 * np.exp(-T / rng.uniform(10, 60))


def _power_before_floor(rng):
    law, exponent, curve = _power_after_transient(rng)
    exponent, curve = exponent - 1, curve / (1 + T / 100)
    return law, exponent, curve + np.interp(10 ** rng.uniform(4.5, 5), T, curve)


def _exponential(rng):
    time = 10 ** rng.uniform(1, 3.5)
    return "exponential", -1 / time, np.exp(-T / time) + 3 * np.exp(-3 * T / time)


def _exponential_before_floor(rng):
    law, exponent, curve = _exponential(rng)
    return law, exponent, curve + 10 ** rng.uniform(-11, -8)


# Each draws a curve, and returns its law, its exponent and its values at T.
SHAPES = {
    "power": _power,
    "power after a transient": _power_after_transient,
    "power before a floor": _power_before_floor,
    "exponential": _exponential,
    "exponential before a floor": _exponential_before_floor,
}


def scatter(rng, size, memory=0.0, starts=1):
    """Factors whose logarithms have this deviation, and this correlation from row to row."""
    white = rng.normal(size=(starts, 100 + len(T)))
    return np.exp(size * np.sqrt(1 - memory**2) * lfilter([1], [1, -memory], white)[:, 100:])


# Each gives the factors of every run; the drift that a run's starts share is their data set's error.
NOISES = {
    "3% noise": lambda rng: [scatter(rng, 0.03)],
    "30% noise": lambda rng: [scatter(rng, 0.3)],
    "10% drift": lambda rng: [scatter(rng, 0.1, 0.9)],
    "8 starts": lambda rng: [scatter(rng, 0.1, 0.9) * scatter(rng, 0.1, starts=8)],
    "4 seeds": lambda rng: [scatter(rng, 0.1, 0.9) * scatter(rng, 0.1, starts=2) for _ in range(4)],
}


def trial_shares(shape, noise, trials):
    """Fit so many random curves of this shape and noise, and return five figures.

    They are the shares of right and of wrong laws. Then, among the right ones: the coverage, and as shares of
    the exponent, the median margin and the error that 95% stay under.
    """
    rng = np.random.default_rng([list(SHAPES).index(shape), list(NOISES).index(noise)])
    truths, runs, errors, margins, wrong = [], [], [], [], 0
    for _ in range(trials):
        law, exponent, curve = SHAPES[shape](rng)
        truths.append((law, exponent))
        runs.append([result_of(curve * factors) for factors in NOISES[noise](rng)])
    for (law, exponent), rate in zip(truths, pooled_rates(runs), strict=True):
        if rate.law == law:
            errors.append(abs(rate.exponent / exponent - 1))
            margins.append(np.ptp(rate.interval) / 2 / -exponent)
        wrong += rate.law != law and rate.exponent is not None
    coverage = np.mean(np.less_equal(errors, margins))
    return len(errors) / trials, wrong / trials, coverage, np.median(margins), np.quantile(errors, 0.95)
