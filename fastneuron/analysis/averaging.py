"""The mean of several stages, with its intervals.

Exponents, prefactors and floors differ by factors, so their logarithms are averaged.
No interval crosses zero.
"""

import math
import sys
from typing import Any

import numpy as np

from fastneuron.analysis.curves import Floats
from fastneuron.analysis.intervals import mean_margin
from fastneuron.analysis.laws import PLATEAU, POWER
from fastneuron.analysis.records import Stages, margins_of


@np.errstate(over="ignore", invalid="ignore")
def with_intervals(stages: Any) -> list[Floats]:
    """The exponent, the prefactor and the floor of a row or a table, each with the ends of its interval.

    The prefactor of a late exponential can be too large for a float. It is then NaN.
    """
    margins = np.minimum(margins_of(stages), 100)  # A wider one says no more, and could overflow.
    exponent, prefactor, floor = (np.exp(np.multiply.outer([0, -1, 1], own)) for own in margins)
    prefactor *= np.exp(stages["log_prefactor"])
    return [
        stages["exponent"] / exponent,
        np.where(prefactor[2] < np.inf, prefactor, np.nan),
        stages["floor"] * floor,
    ]


def _log_law(rows: Stages, step: Floats) -> Floats:
    x = np.where(rows["law"] == POWER, np.log(np.fmax(step + rows["shift"], 1)), step)
    return rows["log_prefactor"] + rows["exponent"] * x


def mean_of(rows: Stages, with_floor: Stages, *, independent: bool) -> Stages:
    """One row for these, which have one law. Its floor is that of the rows `with_floor`.

    Random errors shrink with the number of rows only if those are `independent`.
    """
    if len(rows) == 1 and len(with_floor) <= 1:
        return rows
    mean = rows[:1].copy()
    for name in ("first", "last", "shift", "end"):
        known = np.sort(rows[name][~np.isnan(rows[name])])
        # Each is one row's value. The larger of two middle shifts keeps t + shift positive.
        mean[name] = known[(len(known) - (name != "shift")) // 2] if 2 * len(known) > len(rows) else np.nan

    def average(own: Stages, number: int, values: Floats, weights: Floats) -> float:
        weights, random = weights / weights.sum(), own["random"][:, number]
        shared = np.linalg.norm(weights * random) if independent else weights @ random
        mean["systematic"][0, number] = weights @ own["systematic"][:, number]
        mean["random"][0, number] = math.hypot(shared, mean_margin(values, weights, margins_of(own)[number]))
        return float(np.clip(weights @ values, values.min(), values.max()))

    if rows["law"][0] != PLATEAU:
        is_held = not rows["systematic"][:, 0].any()
        values = rows["log_prefactor"] if is_held else np.log(-rows["exponent"])
        # A vaguely known value counts less, but only as far as the values agree with each other.
        weights = 1 / (margins_of(rows)[int(is_held)] ** 2 + np.var(values) + sys.float_info.epsilon**2)
        mean["log_prefactor"] = average(rows, 1, rows["log_prefactor"], weights)
        if not is_held:
            mean["exponent"] = -math.exp(average(rows, 0, values, weights))
            # Starts reach their laws at different steps, so the mean law goes through the middle one.
            step = np.sqrt(mean["first"] * mean["last"])
            mean["log_prefactor"] += np.median(_log_law(rows, step)) - _log_law(mean, step)
    if len(with_floor):
        mean["floor"] = math.exp(
            average(with_floor, 2, np.log(with_floor["floor"]), np.ones(len(with_floor)))
        )
    return mean
