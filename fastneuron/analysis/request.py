"""What the user asks of a fit."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fastneuron.analysis.laws import FALLING
from fastneuron.arguments import checked
from fastneuron.exceptions import BadInput
from fastneuron.spec.values import choice, shown

FitWindow = tuple[float | None, float | None]  # the first and the last step to fit


@dataclass(frozen=True)
class Request:
    """The arguments of `fit_rate`, checked. None leaves a choice to the data."""

    loss: str | None = None
    window: FitWindow | None = None
    law: str | None = None
    exponent: float | None = None
    of: str | None = None

    def __post_init__(self) -> None:
        if self.law is not None:
            checked("law", choice(*FALLING), self.law)
        if self.exponent is not None and not (
            isinstance(self.exponent, Real) and -math.inf < self.exponent < 0
        ):
            raise BadInput(f"the exponent to hold must be a negative number, not {shown(self.exponent)}")
        if self.of is not None and self.loss is not None:
            raise BadInput("choose a loss or an error to fit, not both")
        if self.law and self.window is None and self.exponent is None:
            raise BadInput("naming the law needs the range of steps to fit too")
        if self.window is not None:
            ends = list(self.window) if np.iterable(self.window) else []
            if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
                raise BadInput(f"window must be (first step, last step), not {shown(self.window)}")
            if not 0 <= self.steps[0] < self.steps[1]:
                raise BadInput("the range to fit must start at step 0 or later, and end after its start")

    @property
    def steps(self) -> tuple[float, float]:
        """The ends of the fit window, which are 0 and infinity where the user left them open."""
        first, last = (None, None) if self.window is None else self.window
        return first or 0, math.inf if last is None else last


def checked_level(level: Any) -> float:
    """Check a loss that starts are to reach, and return it as a float."""
    if not (isinstance(level, Real) and 0 < float(level) < math.inf):
        raise BadInput(f"the level must be a positive number, not {shown(level)}")
    return float(level)
