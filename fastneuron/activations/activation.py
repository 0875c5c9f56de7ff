"""An activation σ, and the facts about it that other code relies on.

A real unit is o·σ(a). A complex one is o·σ(z), where z = a − i·c. With real labels the output is the real
part, so some facts depend on the labels.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.arrays import Complexes


@dataclass(frozen=True)
class Activation:
    """The base of all activations.

    Its answers claim nothing, and so are safe for any: passes are full, no exact loss is known, and no unit
    comes to rest early.
    """

    text: str  # as a spec gives it: a name or a formula
    is_complex: bool = False  # whether it takes z
    parameter_name: str | None = None  # in specs and results, if it has a parameter
    usual_parameter: float | None = None  # where the spec gives none
    parameter_range: tuple[float, float] = (-math.inf, math.inf)
    shut_parameter: float = math.nan  # at which almost no input opens the unit
    has_edges: bool = False  # whether it jumps along a sector's edges, and so needs their term

    def __call__(self, z: ArrayLike, parameter: ArrayLike = 0.0) -> Complexes:
        """σ(z) in NumPy, with its imaginary part. A real unit takes the real part of z."""
        raise NotImplementedError

    def slopes(self, z: ArrayLike, parameter: ArrayLike = 0.0) -> Complexes:
        """The slopes of σ in a, c and p, along a new first axis. Those of a jump are left out."""
        raise NotImplementedError

    def check(self, parameters: ArrayLike, is_learned: bool) -> None:
        """Raise ValueError if no descent could use the activation with these values of its parameter.

        The message completes a sentence that begins with the spec's key.
        """

    @property
    def is_gated(self) -> bool:
        """Whether its real part is the input a times a slope that only p and the direction of z decide."""
        return False

    def has_line_loss(self, complex_labels: bool) -> bool:
        """Whether its output is made of ReLUs or zReLUs, whose loss can be integrated along lines."""
        return False

    @property
    def is_smooth(self) -> bool:
        """Whether it is real and has derivatives of every order, as far as its formula shows."""
        return False

    def is_stuck_at_zero(self, complex_labels: bool) -> bool:
        """Whether its output and all its slopes are 0 at z = 0, whatever the parameter."""
        return False


@dataclass(frozen=True)
class Zrelu(Activation):
    """z inside the sector |arg z| ≤ ψ, and else 0. It jumps, and so it alone has no formula."""

    text: str = "zrelu"
    is_complex: bool = True
    parameter_name: str | None = "phase"
    parameter_range: tuple[float, float] = (0.0, math.pi / 2)
    shut_parameter: float = 0.0
    has_edges: bool = True

    def __call__(self, z: ArrayLike, parameter: ArrayLike = 0.0) -> Complexes:
        z = np.asarray(z, np.complex128)
        return np.where((np.abs(np.angle(z)) <= parameter) & (z.real > 0), z, 0)

    def slopes(self, z: ArrayLike, parameter: ArrayLike = 0.0) -> Complexes:
        return np.multiply.outer([1, -1j, 0], self(z, parameter) != 0)

    @property
    def is_gated(self) -> bool:
        return True

    def has_line_loss(self, complex_labels: bool) -> bool:
        return not complex_labels

    def is_stuck_at_zero(self, complex_labels: bool) -> bool:
        return True
