"""An activation and the facts about it that other code relies on."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Activation:
    """The defaults are the safe answers: they ask for full passes, and let no unit come to rest early."""

    name: str
    is_complex: bool = False  # whether it takes z, and not a alone
    parameter_name: str | None = None  # in specs and results
    parameter_range: tuple[float, float] = (-math.inf, math.inf)
    shut_parameter: float = math.nan  # at which almost no input opens the unit
    has_edges: bool = False  # whether it jumps along a sector's edges, and so needs their term
    is_gated: bool = False  # whether it is a times a slope that changes only with the direction of z
    is_stuck_at_zero: bool = False  # whether its output and slopes are 0 at z = 0

    def share(self, parameter: ArrayLike) -> NDArray[np.float64]:
        """The mean square of a unit's output, as a share of a ReLU's with the same weights."""
        phase = np.asarray(parameter, np.float64)
        return (2 * phase + np.sin(2 * phase)) / np.pi if self.has_edges else np.ones_like(phase)


RELU = Activation("relu", is_gated=True, is_stuck_at_zero=True)
ZRELU = Activation(
    "zrelu",
    is_complex=True,
    parameter_name="phase",
    parameter_range=(0.0, math.pi / 2),
    shut_parameter=0.0,
    has_edges=True,
    is_gated=True,
    is_stuck_at_zero=True,
)
