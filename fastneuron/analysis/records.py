"""The table of stages, in which the fit hands on what it has found.

A stage is a stretch of a curve that follows one law. The table is a structured array with a row for each, of
any number of curves, so that thousands of starts are handled at once.
"""

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.curves import Curves, at_bin, first_of, last_of
from fastneuron.analysis.laws import EXPONENTIAL, OF_FLOOR, PLATEAU, POWER, UNDETERMINED, Fit
from fastneuron.arrays import Floats, Integers

Stages = NDArray[np.void]  # with the fields of _BLANK
# A stage is fitted from the step `first` to `last`, and the curve leaves its law at `end`. Unknown is NaN.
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
    """A row without a law for each of these starts."""
    stages = _BLANK.repeat(len(starts))
    stages["start"] = starts
    return stages


def falling_stages(starts: Integers, fit: Fit) -> Stages:
    """A row for each curve of a fit. Its `last` step is the last at which the law lies above its floor."""
    stages, curves = blank_stages(starts), fit.curves
    first = first_of(fit.used)
    stages["law"] = np.where(fit.is_power, POWER, EXPONENTIAL)
    stages["exponent"], stages["log_prefactor"], stages["shift"] = fit.exponent, fit.log_prefactor, fit.shift
    stages["systematic"], stages["random"] = fit.margins()
    stages["floor"] = np.where(fit.floor > 0, fit.floor, np.nan)
    above_floor = fit.used & (fit.line >= np.log(np.maximum(fit.floor, 1e-320))[:, None])
    stages["first"], stages["last"] = at_bin(curves.first, first), at_bin(curves.last, last_of(above_floor))
    stages["reach"] = stages["range"] = np.column_stack([first, last_of(fit.used)])
    return stages


def level_stages(starts: Integers, curves: Curves, bins: Integers, level: Floats, margin: Floats) -> Stages:
    """A plateau for each curve, from `bins[:, 0]` to `bins[:, 1]`. The `margin` is that of ln(level)."""
    stages = blank_stages(starts)
    stages["law"], stages["floor"] = PLATEAU, level
    stages["reach"] = stages["range"] = bins
    stages["first"], stages["last"] = at_bin(curves.first, bins[:, 0]), at_bin(curves.last, bins[:, 1])
    stages["systematic"][:, OF_FLOOR], stages["random"][:, OF_FLOOR] = 0, margin
    return stages


def margins_of(stages: Stages) -> Floats:
    """The systematic and random margins together. The first axis is OF_EXPONENT, OF_PREFACTOR, OF_FLOOR."""
    return np.hypot(stages["systematic"], stages["random"]).T
