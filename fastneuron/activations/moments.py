"""A unit's means over Gaussian inputs, by a small quadrature of its activation.

The unit's z is `bias` + `size`·g. Each part of g is standard normal, so `size` is the length of the weights
on inputs of variance 1. The nodes are evenly spaced in log|g|, which resolves a bend near 0 at any size.
Results are good to about 1%, and to less where a jump or a steep bend lies away from 0.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.activations.activation import Activation
from fastneuron.arrays import Complexes, Floats

_RADII = np.exp(np.arange(-120, 21) / 10)  # from 6e-6 to 7.4
_ANGLES = 32  # None lies on an axis, where many activations have a kink.


class Moments(NamedTuple):
    mean: Complexes
    mean_square: Floats  # E|f|²


@cache
def gaussian_nodes(is_complex: bool) -> tuple[Complexes, Floats]:
    """Values of g on the real line or in the plane, and their weights, which add up to 1."""
    directions = np.exp(2j * np.pi * (np.arange(_ANGLES) + 0.5) / _ANGLES) if is_complex else [-1 + 0j, 1]
    radii = _RADII[_RADII > 1e-3] if is_complex else _RADII  # The plane has less weight near 0.
    weights = np.repeat(radii ** (1 + is_complex) * np.exp(-(radii**2) / 2), len(directions))
    return np.outer(radii, directions).ravel(), weights / weights.sum()


@np.errstate(all="ignore")  # An activation that overflows gets moments that are not finite.
def moments(
    activation: Activation,
    size: ArrayLike,
    parameter: ArrayLike = 0.0,
    bias: ArrayLike = 0.0,
    complex_labels: bool = False,
) -> Moments:
    """The mean and mean square of a unit's output f, which is Re σ(z) unless the labels are complex.

    `size`, `parameter` and `bias` may be arrays with an entry for each unit.
    """
    nodes, weights = gaussian_nodes(activation.is_complex)
    size, parameter, bias = (np.expand_dims(each, -1) for each in np.broadcast_arrays(size, parameter, bias))
    outputs = activation(bias + size * nodes, parameter)
    if not complex_labels:
        outputs = outputs.real.astype(np.complex128)
    return Moments((weights * outputs).sum(axis=-1), (weights * np.abs(outputs) ** 2).sum(axis=-1))
