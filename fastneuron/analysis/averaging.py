"""The mean of several stages, with its intervals.

Exponents, prefactors and floors differ by factors, so their logarithms are averaged. Thus no interval crosses
zero.
"""

import math
import sys
from typing import Any

import numpy as np

from fastneuron.analysis.intervals import mean_margin
from fastneuron.analysis.laws import OF_EXPONENT, OF_FLOOR, OF_PREFACTOR, PLATEAU, POWER
from fastneuron.analysis.records import Stages, margins_of
from fastneuron.arrays import Floats


@np.errstate(over="ignore", invalid="ignore")
def with_intervals(stages: Any) -> list[Floats]:
    """The exponent, the prefactor and the floor of a row or a table, each as (value, low end, high end).

    The prefactor of a late exponential can be too large for a float. It is then NaN.
    """
    margins = np.minimum(margins_of(stages), 100)  # A wider one says no more, and could overflow.
    # These are the factors that give a value and the two ends of its interval.
    exponent, prefactor, floor = (np.exp(np.multiply.outer([0, -1, 1], own)) for own in margins)
    prefactor *= np.exp(stages["log_prefactor"])
    return [
        stages["exponent"] / exponent,
        np.where(prefactor[2] < np.inf, prefactor, np.nan),
        stages["floor"] * floor,
    ]


def _log_law(rows: Stages, step: Floats) -> Floats:
    """The logarithm of each row's law at this step, without its floor."""
    x = np.where(rows["law"] == POWER, np.log(np.fmax(step + rows["shift"], 1)), step)
    return rows["log_prefactor"] + rows["exponent"] * x


def mean_of(rows: Stages, with_floor: Stages, *, independent: bool) -> Stages:
    """Average stages that follow one law into a table of one row. The floor is that of the rows `with_floor`.

    Random errors shrink with the number of rows only if those are `independent`.
    """
    if len(rows) == 1 and len(with_floor) <= 1:
        return rows
    mean = rows[:1].copy()
    for name in ("first", "last", "shift", "end"):
        known = np.sort(rows[name][~np.isnan(rows[name])])
        # Each is a median that is one row's value. The larger of two middle shifts keeps t + shift positive.
        middle = len(known) // 2 if name == "shift" else (len(known) - 1) // 2
        mean[name] = known[middle] if 2 * len(known) > len(rows) else np.nan

    def average(own: Stages, number: int, values: Floats, weights: Floats) -> float:
        """The weighted mean of `values`. Its margins go into `mean`, at the place `number`."""
        weights, random = weights / weights.sum(), own["random"][:, number]
        shared = np.linalg.norm(weights * random) if independent else weights @ random
        mean["systematic"][0, number] = weights @ own["systematic"][:, number]
        mean["random"][0, number] = math.hypot(shared, mean_margin(values, weights, margins_of(own)[number]))
        return float(np.clip(weights @ values, values.min(), values.max()))

    if rows["law"][0] != PLATEAU:
        is_held = not rows["systematic"][:, OF_EXPONENT].any()
        values = rows["log_prefactor"] if is_held else np.log(-rows["exponent"])
        margins = margins_of(rows)[OF_PREFACTOR if is_held else OF_EXPONENT]
        # A vaguely known value counts less, but only as far as the values agree with each other.
        weights = 1 / (margins**2 + np.var(values) + sys.float_info.epsilon**2)
        mean["log_prefactor"] = average(rows, OF_PREFACTOR, rows["log_prefactor"], weights)
        if not is_held:
            mean["exponent"] = -math.exp(average(rows, OF_EXPONENT, values, weights))
            # Starts reach their laws at different steps, so the mean law goes through the middle one.
            step = np.sqrt(mean["first"] * mean["last"])
            mean["log_prefactor"] += np.median(_log_law(rows, step)) - _log_law(mean, step)
    if len(with_floor):
        log_floors = np.log(with_floor["floor"])
        mean["floor"] = math.exp(average(with_floor, OF_FLOOR, log_floors, np.ones(len(with_floor))))
    return mean
