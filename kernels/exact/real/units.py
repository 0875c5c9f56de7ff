"""Real units in tiles, and what a method for their overlaps must offer.

A *tile* has a unit in each lane: the same unit of several starts, or several units of one start. A *prepared*
unit is a vector in the direction of its scaled weights, and then a *profile* of rows that the method names.
The *overlap* E[σ·σ'] of two units depends on their profiles and on the dot product of their vectors. A prime
marks the *partner*, the other unit of a pair.
"""

from fastneuron.kernels.maths.unit import COLLAPSED_SIZE
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import LANES, broadcast, lane_of
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, fma, sqrt, where
from fastneuron.kernels.simd.structs import Struct, method

PROFILE = 3
SUM_EXTRAS = 3  # These rows follow a unit's sums over its partners' vectors, and the method names them.

# The rows of `TiledStudent.totals`. DUE is negative where a lane's result is not wanted. SIZE is Σ o²·E[σ²],
# and ERROR estimates how much of that is wrong. SHARE is the latest tile's share of the loss.
DUE, SIZE, ERROR, SHARE = range(TOTALS := 4)

_LANE_BITS = LANES.bit_length() - 1


class PreparedUnits(Struct):
    """A student's or a teacher's prepared units."""

    count: int
    is_laned: int  # a Constant: whether a tile holds one unit of several starts
    rows: Array  # (tile, 2d + PROFILE, LANES), with zeros up to a multiple of four units
    terms: Array  # (tile, ·, LANES): further rows that the method names, such as a unit's series


class TiledStudent(Struct):
    """A student's prepared units, and the sums that are made of them. Each thread has its own."""

    units: PreparedUnits
    tiles: int
    is_one_start: bool  # whether all lanes belong to one start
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
        """Add the partner `other` to the tile's sums, given the `dot` product of their vectors.

        Returns the factor of the partner's vector in the tile's gradient.
        """
        raise NotImplementedError

    @method
    def overlap_sum(self, student: TiledStudent, tile: int) -> Real:
        """Σ o'·E[σ·σ'] over the partners so far."""
        raise NotImplementedError

    @method
    def finish_tile(
        self, student: TiledStudent, tile: int, point: Array, gradient: Array
    ) -> tuple[Real, Real]:
        """Write the slopes in the bias and in p, and return `radial` and `factor` for those in the weights.

        The gradient in the scaled weights is factor·(radial·vector + Σ f'·vector'), with f' from
        `add_partner`.
        """
        raise NotImplementedError


@inlined
def of_partner(units: PreparedUnits, array: Array, unit: int, row: int) -> Real:
    """One row of a partner, from `array`, which is `units.rows` or `units.terms`, for each lane of a tile."""
    if units.is_laned:
        return load(array, (unit, row))
    return broadcast(load(array, (unit >> _LANE_BITS, row, unit & (LANES - 1))))


@inlined
def squared_norm(student: TiledStudent, point: Array) -> Real:
    """The squared length of a tile's scaled weights."""
    size = broadcast(0.0)
    for k in range(len(student.scales)):
        weight = load(point, k) * load(student.scales, k)
        size = fma(weight, weight, size)
    return size


@inlined
def write_vector(student: TiledStudent, point: Array, factor: Real, unit: Array) -> None:
    """Write a tile's scaled weights, times the factor, as the vector of `unit`."""
    for k in range(len(student.scales)):
        store(unit, k, load(point, k) * load(student.scales, k) * factor)


@inlined
def write_direction(student: TiledStudent, point: Array, unit: Array) -> Real:
    """Write the direction of a tile's scaled weights as the vector of `unit`. Returns their length."""
    squared = squared_norm(student, point)
    norm = where(squared < COLLAPSED_SIZE, 0.0, sqrt(squared))
    write_vector(student, point, where(norm > 0.0, 1.0 / norm, 0.0), unit)
    return norm


@inlined
def over_start(student: TiledStudent, values: Real) -> Real:
    """Each lane's sum over its whole start, given `values`, its sum over the tiles.

    Lanes are added in order, as tiles are, so that a start has the same bits whichever way its units lie.
    """
    if not student.is_one_start:
        return values
    whole = 0.0
    for lane in range(LANES):
        whole += lane_of(values, lane)
    return broadcast(whole)
