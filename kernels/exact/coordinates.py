"""How a narrow model's weights fill the lanes, and their inner products.

Usually each lane has a start. A few long starts would leave most lanes empty. So one start may be *spread*
instead: each row of its weights then holds LANES coordinates, and all lanes hold the same bias, phase and
output weight. Only an inner product must tell the two apart, and it rounds alike in both.
"""

from fastneuron.kernels.descent.loop import READY
from fastneuron.kernels.maths.unit import EXTRAS, Complex, add_coordinate
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES, broadcast, lane_of, like
from fastneuron.kernels.simd.memory import Array, flat, load, load_run, store, store_run
from fastneuron.kernels.simd.primitives import Real, fma
from fastneuron.kernels.simd.rows import dot
from fastneuron.kernels.simd.structs import Part, Records, Struct, call, method


class CoordinateRows(Struct):
    """How weights lie in rows of lanes, which is all that an inner product needs to know."""

    dim: int  # So many rows hold the weights' real parts, and as many their imaginary parts.
    is_long: int  # a Constant: whether sums go in the order that a spread start needs, be it spread or not
    is_spread: int  # a Constant: whether the lanes hold coordinates, and not starts


@inlined
def _long_dot(coordinates: CoordinateRows, left: Array, right: Array) -> Real:
    """The dot product of the first `dim` rows of two arrays, with the same bits whether spread or not."""
    if coordinates.is_spread:
        return broadcast(dot(flat(left), flat(right), coordinates.dim * LANES))
    return dot(left, right, coordinates.dim)


@inlined
def real_inner(coordinates: CoordinateRows, left: Array, right: Array) -> Real:
    """Re Σ left·conj(right), which is the dot product of all 2d real numbers."""
    dim = coordinates.dim
    if right.ndim == 2:  # noqa: SIM102  (Numba drops this branch only if the test stands alone.)
        if coordinates.is_long:
            return _long_dot(coordinates, left, right) + _long_dot(coordinates, left[dim:], right[dim:])
    re = im = like(load(left, 0), 0.0)
    for k in range(dim):
        re, im = fma(load(left, k), load(right, k), re), fma(load(left, dim + k), load(right, dim + k), im)
    return re + im


@inlined
def complex_inner(coordinates: CoordinateRows, left: Array, right: Array) -> Complex:
    """Σ left·conj(right)."""
    dim = coordinates.dim
    if right.ndim == 2:  # noqa: SIM102
        if coordinates.is_long:
            across = _long_dot(coordinates, left[dim:], right) - _long_dot(coordinates, left, right[dim:])
            return real_inner(coordinates, left, right), across
    re = im = broadcast(0.0)
    for k in range(dim):
        re, im = add_coordinate(
            re, im, load(left, k), load(left, dim + k), load(right, k), load(right, dim + k)
        )
    return re, im


class SpreadSource(Struct):
    """Lets a narrow model's source evaluate one spread start at a time. Each thread has its own.

    To the loop it is a wide source (`networks.WideSource`), since `starts` has a record for each start.
    """

    starts: Records
    dim: int
    losses: Array  # (start, ·): the first number is used
    spread: Records  # one record, for the start in hand, with zeros after its last coordinate
    evaluate: Part  # the narrow source, on that record

    @method
    def loss_of(self, index: int) -> float:
        return load(self.losses, (index, 0))


@inlined
def _copy(target: Array, source: Array, count: int) -> None:
    """Copy the first `count` numbers, LANES at a time as far as that goes."""
    whole = count & -LANES
    for k in range(0, whole, LANES):
        store_run(target, k, load_run(source, k))
    for k in range(whole, count):
        store(target, k, load(source, k))


@kernel
def fill_spread(source: SpreadSource, index: int, _low: int, _high: int, _pace: Array) -> bool:
    """Spread the start `index`, evaluate it, and copy back its loss and gradient. False if aborted."""
    start, spread, dim = source.starts[index], source.spread[0], source.dim
    rows = (spread.point.shape[1] - EXTRAS) // 2
    for unit in range(len(start.point)):
        for part in range(2):
            _copy(flat(spread.point[unit, part * rows :]), start.point[unit, part * dim :], dim)
        for k in range(EXTRAS):
            store(spread.point, (unit, 2 * rows + k), load(start.point, (unit, 2 * dim + k)))
    bundle, served, idle = 0, False, False
    if call(source.evaluate, bundle, served, idle) != READY:
        return False
    for unit in range(len(start.point)):
        for part in range(2):
            _copy(start.gradient[unit, part * dim :], flat(spread.gradient[unit, part * rows :]), dim)
        for k in range(EXTRAS):
            store(start.gradient, (unit, 2 * dim + k), load(spread.gradient, (unit, 2 * rows + k, 0)))
    store(source.losses, (index, 0), lane_of(spread.loss, 0))
    return True
