"""After a step, rotate all but the teacher's columns so that the added ones are empty again.

The *vectors* are the units' weights, and then their moments. The modified Gram–Schmidt method gives vector i
coordinates in the first i + 1 columns alone. It keeps their inner products to rounding, whatever their rank,
and equal vectors stay exactly equal.
"""

import math

from fastneuron.kernels.descent.starts import MOVING, replaced
from fastneuron.kernels.maths.unit import Complex, add_weighted
from fastneuron.kernels.reduced.columns import Columns, add_inner
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import like, mask_bits
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Truth, sqrt, where
from fastneuron.kernels.simd.structs import Records, Struct

_NEGLIGIBLE = 1e-290  # A smaller squared length counts as 0, short of the slow subnormal numbers.


class Rotation(Struct):
    """One thread's inputs and scratch for `rotate`.

    A *group* of vectors is worked on at once. If the lanes hold starts, a group is one vector; otherwise it
    may have a vector in each lane. A group has room for 2·length numbers: its old coordinates, and then its
    new ones.
    """

    columns: Columns
    starts: Records
    work: Records
    count: int  # of vectors
    length: int  # a vector's real numbers
    together: int  # vectors in a group
    grouped: Array  # the scratch, with an entry for each number of a group
    single: Array  # the same memory, with an entry for each vector's number


@inlined
def _first_place(rotation: Rotation, vector: int) -> int:
    """Where a vector's first number lies in `single`. The next ones follow at a distance of `together`."""
    group, lane = divmod(vector, rotation.together)
    return 2 * group * rotation.length * rotation.together + lane


@inlined
def _number(array: Array, first: int, apart: int, column: int, parts: int) -> Complex:
    """Read a coordinate of the vector whose numbers lie `apart`, from `first` on."""
    re = load(array, first + apart * parts * column)
    return re, load(array, first + apart * (parts * column + parts - 1))


@inlined
def _put(array: Array, first: int, column: int, value: Complex, parts: int) -> None:
    """Write a coordinate of the group whose numbers begin at `first`."""
    store(array, first + parts * column, value[0])
    if parts == 2:
        store(array, first + 2 * column + 1, value[1])


@inlined
def _product(rotation: Rotation, array: Array, first: int, apart: int, pivot: int) -> Complex:
    """The inner product of the vector or group at `first` with the vector at `pivot` in `single`."""
    parts, zero = rotation.columns.parts, like(load(array, 0), 0.0)
    total = zero, zero
    for column in range(rotation.count + rotation.columns.added):
        theirs = _number(rotation.single, pivot, rotation.together, column, parts)
        total = add_inner(total, _number(array, first, apart, column, parts), theirs, parts)
    return total


@inlined
def _take_out(rotation: Rotation, vector: int) -> None:
    """One step of Gram–Schmidt: this vector's direction becomes the new column of the same number.

    It and all later vectors get their coordinate along that direction, and keep only what lies across it.
    """
    grouped, parts, together = rotation.grouped, rotation.columns.parts, rotation.together
    pivot = _first_place(rotation, vector)
    size = _product(rotation, rotation.single, pivot, together, pivot)[0]
    length, divisor = sqrt(size), where(size <= _NEGLIGIBLE, math.inf, size)
    # The pivot's own group comes last, since that takes the pivot out of itself.
    for group in range((rotation.count - 1) // together, vector // together - 1, -1):
        first = 2 * group * rotation.length
        re, im = _product(rotation, grouped, first, 1, pivot)
        re, im = re / divisor, im / divisor
        _put(grouped, first + rotation.length, vector, (re * length, im * length), parts)
        for column in range(rotation.count + rotation.columns.added if together > 1 or group > vector else 0):
            theirs = _number(rotation.single, pivot, together, column, parts)
            rest = add_weighted(_number(grouped, first, 1, column, parts), (-re, -im), theirs, parts)
            _put(grouped, first, column, rest, parts)


@inlined
def _copy_in(rotation: Rotation, units: Array, first_vector: int) -> None:
    """Copy the units' columns beyond the teacher's into the scratch, as vectors from `first_vector` on."""
    columns = rotation.columns
    for unit in range(columns.width):
        first = _first_place(rotation, first_vector + unit)
        for column in range(rotation.count + columns.added):
            for part in range(columns.parts):
                value = load(units, (unit, part * columns.dim + columns.taught + column))
                store(rotation.single, first + rotation.together * (columns.parts * column + part), value)


@inlined
def _copy_out(rotation: Rotation, units: Array, first_vector: int, has_moved: Truth) -> None:
    """Copy the new coordinates back into the units, for the starts that have moved."""
    columns, zero = rotation.columns, like(load(units, (0, 0)), 0.0)
    for unit in range(columns.width):
        first = _first_place(rotation, first_vector + unit) + rotation.together * rotation.length
        for column in range(rotation.count + columns.added):
            for part in range(columns.parts):
                place, value = (unit, part * columns.dim + columns.taught + column), zero
                if column <= first_vector + unit:
                    value = load(rotation.single, first + rotation.together * (columns.parts * column + part))
                store(units, place, replaced(has_moved, value, load(units, place)))


@kernel
def rotate(rotation: Rotation, index: int) -> None:
    """Rotate a start's weights and moments after its step. It is the loop's `moved`.

    A start that took no step is left alone, since a second rotation would round it again.
    """
    start, columns = rotation.starts[index], rotation.columns
    has_moved = (rotation.work[index].evaluated + 1.0 == start.step) & (start.status == MOVING)
    if not mask_bits(has_moved):
        return
    _copy_in(rotation, start.point, 0)
    if columns.hidden:
        _copy_in(rotation, start.moments[0], columns.width)
    for vector in range(rotation.count):
        _take_out(rotation, vector)
    _copy_out(rotation, start.point, 0, has_moved)
    if columns.hidden:
        _copy_out(rotation, start.moments[0], columns.width, has_moved)
