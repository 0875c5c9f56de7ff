"""The sizes of a point's weights, for one start or for one in each lane."""

from fastneuron.kernels.descent.starts import Shape, unit_size
from fastneuron.kernels.maths.unit import OUTPUT
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import like
from fastneuron.kernels.simd.memory import Array, load
from fastneuron.kernels.simd.primitives import Real, fma
from fastneuron.kernels.simd.rows import dot

_FEW_WEIGHTS = 8  # Up to so many are quicker to sum one by one than by `dot`.


@inlined
def squared_size(point: Array, unit: int, count: int) -> Real:
    """The sum of the squares of a unit's first `count` numbers."""
    size = load(point, (unit, 0)) * load(point, (unit, 0))
    for k in range(1, count):
        size = fma(load(point, (unit, k)), load(point, (unit, k)), size)
    return size


@inlined
def squared_output(shape: Shape, point: Array, unit: int) -> Real:
    """|o|² of a unit's output weight, which is complex if the labels are."""
    re = load(point, (unit, 2 * shape.dim + OUTPUT))
    im = load(point, (unit, unit_size(shape.dim, shape.parts) - 1))
    return fma(im, im, re * re) if shape.parts == 2 else re * re


@inlined
def strength_of(shape: Shape, point: Array) -> Real:
    """Σ |o|²·|w|² over the units, which says how fast a step of the phase can move an edge."""
    strength, count = like(load(point, (0, 0)), 0.0), 2 * shape.dim
    for unit in range(shape.width):
        size = (
            squared_size(point, unit, count)
            if count <= _FEW_WEIGHTS
            else dot(point[unit], point[unit], count)
        )
        strength = fma(squared_output(shape, point, unit), size, strength)
    return strength
