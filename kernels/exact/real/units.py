"""Real units in tiles, and what a kind of overlap must offer for them.

A *tile* has a unit in each lane: the same unit of several starts, or several units of one start. A prepared
unit is a vector in the direction of its scaled weights, and then a *profile* of rows that its kind names.
The *overlap* E[σ·σ'] of two units depends on their profiles and on the dot product of their vectors.
"""

from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import LANES, broadcast, lane_of
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, fma
from fastneuron.kernels.simd.structs import Struct, method

PROFILE = 3
SUM_EXTRAS = 3  # These rows follow a unit's sums over its partners' vectors, and its kind names them.

# The rows of `TiledStudent.totals`. SIZE is Σ o²·E[σ²], and ERROR estimates how much of that is wrong.
DUE, SIZE, ERROR, SHARE = range(TOTALS := 4)

_LANE_BITS = LANES.bit_length() - 1


class PreparedUnits(Struct):
    count: int
    is_laned: int  # a Constant: whether a tile holds one unit of several starts
    rows: Array  # (tile, 2d + PROFILE, LANES), with zeros up to a multiple of four units
    terms: Array  # (tile, ·, LANES): each unit's series, if its kind has one


class TiledStudent(Struct):
    """One thread's own."""

    units: PreparedUnits
    tiles: int
    is_one_start: bool  # whether all lanes belong to it
    scales: Array  # (2d)
    sums: Array  # (2d + SUM_EXTRAS, LANES), zero between tiles
    totals: Array  # (TOTALS, LANES)


class OverlapMethod(Struct):
    """A way to find overlaps. It works on one tile of the student at a time, against one partner."""

    @method
    def prepare_units(self, student: TiledStudent, points: Array) -> None:
        """Fill the student's units from `points` (tile, ·, LANES), and its SIZE and ERROR."""
        raise NotImplementedError

    @method
    def add_partner(
        self, student: TiledStudent, tile: int, others: PreparedUnits, other: int, dot: Real
    ) -> Real:
        """Add a pair to the tile's sums. Returns the factor of the partner's vector in the gradient."""
        raise NotImplementedError

    @method
    def overlap_sum(self, student: TiledStudent, tile: int) -> Real:
        """Σ o'·E[σ·σ'] over the partners so far."""
        raise NotImplementedError

    @method
    def finish_tile(
        self, student: TiledStudent, tile: int, point: Array, gradient: Array
    ) -> tuple[Real, Real]:
        """Write the slopes in the bias and in p.

        Returns the factor of the tile's own vector, and then that of the whole gradient in the weights.
        """
        raise NotImplementedError


@inlined
def of_partner(units: PreparedUnits, array: Array, unit: int, row: int) -> Real:
    """A unit's number in `rows` or in `terms`, as each lane of a tile meets it."""
    if units.is_laned:
        return load(array, (unit, row))
    return broadcast(load(array, (unit >> _LANE_BITS, row, unit & (LANES - 1))))


@inlined
def add_product(array: Array, row: int, left: Real, right: Real) -> None:
    store(array, row, fma(left, right, load(array, row)))


@inlined
def squared_norm(student: TiledStudent, point: Array) -> Real:
    """Of a tile's scaled weights."""
    size = broadcast(0.0)
    for k in range(len(student.scales)):
        weight = load(point, k) * load(student.scales, k)
        size = fma(weight, weight, size)
    return size


@inlined
def write_vector(student: TiledStudent, point: Array, factor: Real, unit: Array) -> None:
    for k in range(len(student.scales)):
        store(unit, k, load(point, k) * load(student.scales, k) * factor)


@inlined
def over_start(student: TiledStudent, values: Real) -> Real:
    """Each lane's sum over its whole start, from its sum over the tiles.

    Lanes are added in order, as tiles are, so that a start has the same bits whichever way its units lie.
    """
    if not student.is_one_start:
        return values
    whole = 0.0
    for lane in range(LANES):
        whole += lane_of(values, lane)
    return broadcast(whole)
