"""The loss and gradient of a tile of real units, as a sum over its partners, by any `OverlapMethod`.

The teacher's output weights are negated, so that the loss is ½·Σ o·o'·E[σ·σ'] over all pairs of units.
"""

from fastneuron.kernels.exact.real.units import (
    SHARE,
    SUM_EXTRAS,
    OverlapMethod,
    PreparedUnits,
    TiledStudent,
    of_partner,
)
from fastneuron.kernels.maths.unit import OUTPUT
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import broadcast
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import fma
from fastneuron.kernels.simd.structs import Struct

TOGETHER = 4  # partners whose products with a tile stay in registers
PARTNERS = 16  # how many a tile meets at a time, in short loops whose iterations the processor overlaps


class RealPairs(Struct):
    """A student, its teacher, and the method for their overlaps. Each thread has its own."""

    overlaps: OverlapMethod
    student: TiledStudent
    teacher: PreparedUnits
    factors: Array  # (PARTNERS, LANES) scratch: dot products, and then the partners' factors


@kernel
def prepare_student(pairs: RealPairs, points: Array) -> None:
    """Prepare all units of the student from `points` (tile, ·, LANES), ahead of `evaluate_real_tile`."""
    pairs.overlaps.prepare_units(pairs.student, points)


@inlined
def _add_partners(pairs: RealPairs, tile: int, others: PreparedUnits) -> None:
    """Add all of the `others` to the sums of one tile of the student.

    For each few partners it takes the dot products, has the method turn those into factors, and adds
    factor·vector' to the sums.
    """
    student, factors, rows = pairs.student, pairs.factors, others.rows
    inputs, own, sums = len(student.scales), student.units.rows[tile], student.sums
    for low in range(0, others.count, PARTNERS):
        count = min(PARTNERS, others.count - low)
        for place in range(0, count, TOGETHER):
            first = second = third = fourth = broadcast(0.0)
            for k in range(inputs):
                weight = load(own, k)
                first = fma(weight, of_partner(others, rows, low + place, k), first)
                second = fma(weight, of_partner(others, rows, low + place + 1, k), second)
                third = fma(weight, of_partner(others, rows, low + place + 2, k), third)
                fourth = fma(weight, of_partner(others, rows, low + place + 3, k), fourth)
            store(factors, place, first)
            store(factors, place + 1, second)
            store(factors, place + 2, third)
            store(factors, place + 3, fourth)
        for place in range(count):
            dot = load(factors, place)
            store(factors, place, pairs.overlaps.add_partner(student, tile, others, low + place, dot))
        for place in range(0, count, TOGETHER):  # Past the last partner, the vectors and the factors are 0.
            first, second = load(factors, place), load(factors, place + 1)
            third, fourth = load(factors, place + 2), load(factors, place + 3)
            for k in range(inputs):
                slope = fma(first, of_partner(others, rows, low + place, k), load(sums, k))
                slope = fma(second, of_partner(others, rows, low + place + 1, k), slope)
                slope = fma(third, of_partner(others, rows, low + place + 2, k), slope)
                store(sums, k, fma(fourth, of_partner(others, rows, low + place + 3, k), slope))


@kernel
def evaluate_real_tile(pairs: RealPairs, tile: int, point: Array, gradient: Array) -> None:
    """Write a prepared tile's gradient and its SHARE of the loss, without the teacher's own pairs."""
    student, overlaps = pairs.student, pairs.overlaps
    inputs, own, sums = len(student.scales), student.units.rows[tile], student.sums
    _add_partners(pairs, tile, pairs.teacher)
    with_teacher = overlaps.overlap_sum(student, tile)
    _add_partners(pairs, tile, student.units)
    with_all = overlaps.overlap_sum(student, tile)
    store(student.totals, SHARE, 0.5 * load(point, inputs + OUTPUT) * (with_all + with_teacher))
    store(gradient, inputs + OUTPUT, with_all)
    radial, factor = overlaps.finish_tile(student, tile, point, gradient)
    for k in range(inputs):
        store(gradient, k, factor * fma(radial, load(own, k), load(sums, k)) * load(student.scales, k))
    for k in range(inputs + SUM_EXTRAS):
        store(sums, k, 0.0)
