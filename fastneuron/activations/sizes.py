"""How large a unit is, in a measure that is the same for every activation.

A unit's *size* is the length of the weights with which a ReLU's output would have the same mean square.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.activations.activation import Activation
from fastneuron.activations.moments import gaussian_nodes, moments
from fastneuron.activations.symmetries import symmetries_of
from fastneuron.arrays import Floats

_NODES_PER_OCTAVE = 32
_VALUES_AT_ONCE = 2**16


def sizes_with_bias(
    activation: Activation, lengths: ArrayLike, parameter: ArrayLike, bias: ArrayLike, complex_labels: bool
) -> Floats:
    """The sizes of units with weights of these lengths, by a quadrature for each. `bias` is added to z."""
    nodes, weights = gaussian_nodes(activation.is_complex)
    arrays = np.broadcast_arrays(lengths, parameter, bias)
    flat, together = [array.ravel() for array in arrays], _VALUES_AT_ONCE // len(nodes)
    squares = np.empty(len(flat[0]))
    for first in range(0, len(squares), together):
        some = slice(first, first + together)
        length, own_parameter, own_bias = (array[some] for array in flat)
        squares[some] = moments(activation, length, own_parameter, own_bias, complex_labels).mean_square
    # The ReLU is measured on the same nodes, so that its own size is exact.
    of_relu = weights @ nodes.real**2 / 2
    return np.sqrt(squares / of_relu).reshape(arrays[0].shape)


@np.errstate(all="ignore")  # a unit without weights, or a diverging one
def sizes_of(activation: Activation, lengths: Floats, parameter: Floats, complex_labels: bool) -> Floats:
    """The sizes of units without a bias, quickly even for many.

    A homogeneous unit's size is an exact power of its weights' length. Other sizes are interpolated.
    """
    if activation.has_edges:  # The quadrature does not resolve a sector's edges.
        within = 4 * parameter if complex_labels else 2 * parameter + np.sin(2 * parameter)
        return lengths * np.sqrt(within / np.pi)
    scaling = symmetries_of(activation, None, complex_labels).scaling
    if scaling is None:
        return _interpolated(activation, lengths, parameter, complex_labels)
    if not activation.parameter_name:
        return lengths**scaling.degree * _size_at_length_1(activation, complex_labels)
    if scaling.parameter_degree:
        parameter = parameter / np.maximum(lengths, 1e-30) ** scaling.parameter_degree
    return lengths**scaling.degree * _interpolated(activation, np.ones(()), parameter, complex_labels)


@lru_cache(256)
def _size_at_length_1(activation: Activation, complex_labels: bool) -> float:
    return float(sizes_with_bias(activation, 1.0, parameter=0.0, bias=0.0, complex_labels=complex_labels))


def _interpolated(activation: Activation, lengths: Floats, parameter: Floats, complex_labels: bool) -> Floats:
    """Sizes by bilinear interpolation in the length and the parameter.

    The grid is fixed, so that equal units get equal sizes, whatever other units there are.
    """
    sizes = np.zeros(np.broadcast_shapes(lengths.shape, parameter.shape))
    for (length, share), (value, other_share) in product(_neighbours(lengths), _neighbours(parameter)):
        pairs, places = np.unique(np.nan_to_num(length + 1j * value), return_inverse=True)
        at_nodes = sizes_with_bias(activation, pairs.real, pairs.imag, 0.0, complex_labels)
        sizes += share * other_share * at_nodes[places]
    return sizes


def _neighbours(values: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The grid's node under each value and the one over it, each with its weight in the interpolation."""
    spacing = np.ldexp(0.5 / _NODES_PER_OCTAVE, np.frexp(values)[1])
    under, share = np.divmod(values / spacing, 1)
    yield under * spacing, 1 - share
    if share.any():
        yield (under + 1) * spacing, share
