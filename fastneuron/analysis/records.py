"""A table of stages: one row for each, of any number of curves."""

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Curves, Floats, Integers, at_bin, first_of, last_of
from fastneuron.analysis.laws import EXPONENTIAL, PLATEAU, POWER, UNDETERMINED, Fit

Stages = NDArray[np.void]
_NUMBERS = ("first", "last", "end", "exponent", "log_prefactor", "shift", "floor")
_MARGINS = ("systematic", "random")  # Each has three entries, as in `Fit.margins`.
_BLANK = np.array(
    [(0, UNDETERMINED, "", 0, 0, *[np.nan] * len(_NUMBERS + _MARGINS))],
    [
        ("start", "i8"),  # the number of its curve
        ("law", "U12"),
        ("remark", "U8"),  # a key of `REMARKS`: what follows the stage, or why a start has no law
        ("range", "i2", 2),  # the first and last bin that were fitted
        ("reach", "i2", 2),  # the first and last bin that follow its law
        *((name, "f8") for name in _NUMBERS),
        *((name, "f8", 3) for name in _MARGINS),
    ],
)


def blank_stages(starts: Integers) -> Stages:
    stages = _BLANK.repeat(len(starts))
    stages["start"] = starts
    return stages


def falling_stages(starts: Integers, fit: Fit) -> Stages:
    stages, curves, first = blank_stages(starts), fit.curves, first_of(fit.used)
    stages["law"] = np.where(fit.is_power, POWER, EXPONENTIAL)
    stages["exponent"], stages["log_prefactor"], stages["shift"] = fit.exponent, fit.log_prefactor, fit.shift
    stages["systematic"], stages["random"] = fit.margins()
    stages["floor"] = np.where(fit.floor > 0, fit.floor, np.nan)
    above_floor = fit.used & (fit.line >= np.log(np.maximum(fit.floor, 1e-320))[:, None])
    stages["first"], stages["last"] = at_bin(curves.first, first), at_bin(curves.last, last_of(above_floor))
    stages["reach"] = stages["range"] = np.column_stack([first, last_of(fit.used)])
    return stages


def level_stages(starts: Integers, curves: Curves, bins: Integers, level: Floats, margin: Floats) -> Stages:
    """Plateaus from `bins[:, 0]` to `bins[:, 1]`."""
    stages = blank_stages(starts)
    stages["law"], stages["floor"], stages["reach"], stages["range"] = PLATEAU, level, bins, bins
    stages["first"], stages["last"] = at_bin(curves.first, bins[:, 0]), at_bin(curves.last, bins[:, 1])
    stages["systematic"][:, 2], stages["random"][:, 2] = 0, margin
    return stages


def margins_of(stages: Stages) -> Floats:
    """The whole margins of ln|exponent|, ln(prefactor) and ln(floor), on the first axis."""
    return np.hypot(stages["systematic"], stages["random"]).T
