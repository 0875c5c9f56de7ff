"""The overlaps of smooth units, by their Hermite series.

Write σ(|w|·g + b) = Σ c_k·h_k(g). Two units at the cosine ρ overlap by Σ c_k·c'_k·ρ^k. A unit's *terms* are
t_k = √k·c_k/|w| for k ≥ 1. That is the coefficient of h_(k−1) in σ's slope, and a quadrature of that gives
it, so small weights lose no digits. With R_k = Σ o'·c'_k·ρ^k over a unit's partners, the loss's slopes are

    ∂o = Σ c_k·R_k        ∂b = o·Σ t_(k+1)·R_k
    ∂w = o·Σ √(k + 1)·t_(k+2)·R_k·u + o·Σ o'·|w'|·Σ t_k·t'_k·ρ^(k−1)·u'

where u and u' are the directions of the unit and of a partner. An odd or even σ without a bias has only
every other term, and the rest are not stored.

All series of a start are cut at one grade (`quadrature.py`), which depends on that start alone. Its largest
norm gives a guess. The grade then rises until the terms account for the mean square of σ itself. Aliasing
would not pass this check, since it gives σ and its slope different frequencies.
"""

import math

from fastneuron.kernels.exact.pairs import add_product
from fastneuron.kernels.exact.real.nodes import (
    BY_A,
    BY_P,
    GIVEN_BIAS,
    GIVEN_NORM,
    GIVEN_PARAMETER,
    LAST_SQUARE,
    MEAN_SQUARE,
    MEAN_VALUE,
)
from fastneuron.kernels.exact.real.quadrature import BLOCK, BLOCKS, FIRST_ENTRY, FIRST_NODE, NODES, Quadrature
from fastneuron.kernels.exact.real.units import (
    DUE,
    ERROR,
    SIZE,
    OverlapMethod,
    PreparedUnits,
    TiledStudent,
    of_partner,
    over_start,
    write_direction,
)
from fastneuron.kernels.maths.elementary import larger
from fastneuron.kernels.maths.unit import BIAS_RE, OUTPUT, PARAMETER
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES, broadcast, lane_of, mask_bits
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, Truth, fma, where
from fastneuron.kernels.simd.structs import Part, Struct, call, method

NORM, STRENGTH, MEAN = range(3)  # A unit's profile: |w|, o·|w|, and o·c_0.
MEANS = 0  # The row of its sums that holds R_0.
# The rows of `Expansion.lanes`: positive where a lane is to be expanded; E[σ²]; what its terms miss.
CHOSEN, SQUARE, MISSED = range(EXPANSION_ROWS := 3)
GRADE, COUNT = range(2)  # the entries of `HermiteSeries.cut`

TOLERANCE = 5e-14  # the share of Σ o²·E[σ²] that a grade may miss
_HOPELESS = 4.0  # Past so many times the last grade's reach, the nodes might miss a narrow feature.
_NEGLIGIBLE = 1e-17  # A pair's series ends once the power of ρ is under this.
_STRETCH = 8  # terms between two checks of that power


class Expansion(Struct):
    """What `expand` needs to turn a tile's units into terms. Each thread has its own."""

    quadrature: Quadrature
    evaluate: Part  # `evaluate_nodes`
    node_unit: Array  # These two are that kernel's `Nodes.unit` and `Nodes.derivatives`.
    node_slopes: Array
    lowest: int  # the k of the first term: 2 for an even σ, and else 1
    stride: int  # from one k to the next: 2 for an odd or even σ, and else 1
    lanes: Array  # (EXPANSION_ROWS, LANES)


@inlined
def _keep(terms: Array, row: int, term: Real, chosen: Truth, kept: int) -> None:
    """Store a term in the chosen lanes. The others keep theirs if the row is under `kept`, and else get 0."""
    store(terms, row, where(chosen, term, load(terms, row) if row < kept else broadcast(0.0)))


@kernel
def expand(expansion: Expansion, grade: int, slope: int, terms: Array, kept: int) -> None:
    """Write into `terms` the Hermite coefficients of σ's `slope`, BY_A or BY_P, for the CHOSEN lanes.

    The other lanes keep their first `kept` terms. The call for BY_A must come first: it evaluates the formula
    for the unit in `node_unit`. Only after that call do SQUARE and MISSED hold E[σ²] and an estimate of the
    error, which is |E[σ²] − Σ c_k²| plus the shares of the last terms and nodes.
    """
    grades, entries, stride = expansion.quadrature.grades, expansion.quadrature.entries, expansion.stride
    blocks, nodes, sides = grades[grade, BLOCKS], grades[grade, NODES], 3 - stride
    chosen, unit, squares = load(expansion.lanes, CHOSEN) > 0.0, expansion.node_unit, broadcast(0.0)
    if slope == BY_A:
        call(expansion.evaluate, grades[grade, FIRST_NODE], nodes, sides)
    last, per_roots = squares, expansion.quadrature.per_roots
    for side in range(sides):
        values = expansion.node_slopes[slope + side]
        entry = grades[grade, FIRST_ENTRY] + (expansion.lowest - 1 + side) * blocks * nodes
        for block in range(blocks):
            first = second = third = fourth = broadcast(0.0)
            for node in range(nodes):
                value, place = load(values, node), entry + block * nodes + node
                first = fma(load(entries, (place, 0)), value, first)
                second = fma(load(entries, (place, 1)), value, second)
                third = fma(load(entries, (place, 2)), value, third)
                fourth = fma(load(entries, (place, 3)), value, fourth)
            row = side + sides * BLOCK * block
            _keep(terms, row, first, chosen, kept)
            _keep(terms, row + sides, second, chosen, kept)
            _keep(terms, row + 2 * sides, third, chosen, kept)
            _keep(terms, row + 3 * sides, fourth, chosen, kept)
            k = expansion.lowest + stride * row
            first, second = first * load(per_roots, k), second * load(per_roots, k + 2)
            third, fourth = third * load(per_roots, k + 4), fourth * load(per_roots, k + 6)
            squares += fma(first, first, second * second) + fma(third, third, fourth * fourth)
            last = fma(fourth, fourth, last) if block == blocks - 1 else last
    for row in range(sides * BLOCK * blocks, sides * BLOCK * blocks + 2):
        store(terms, row, 0.0)  # The slopes read two terms ahead.
    if stride == 2 and expansion.lowest == 1:
        store(unit, MEAN_VALUE, 0.0)  # An odd σ was evaluated on one side only.
    norm, mean, square = load(unit, GIVEN_NORM), load(unit, MEAN_VALUE), load(unit, MEAN_SQUARE)
    unexplained = fma(-norm * norm, squares, fma(-mean, mean, square))
    store(expansion.lanes, SQUARE, square)
    store(expansion.lanes, MISSED, fma(norm * norm, last, abs(unexplained) + load(unit, LAST_SQUARE)))


class HermiteSeries(OverlapMethod):
    """The method for smooth units, by the formulas of this module. Each thread has its own."""

    expansion: Expansion
    expand: Part
    reaches: Array  # (grade): the largest norm for which it is the guess
    least_grade: int  # the grade that the teacher's terms need
    teacher_size: float  # the teacher's Σ o²·E[σ²]
    learns_parameter: bool  # If so, the stride must be 1.
    by_parameter: Array  # (tile, ·, LANES): the terms of σ's slope in p
    means: Array  # (tile, LANES): c_0
    partners: Array  # (·, LANES): √k·R_k for the tile in hand, zero between tiles
    cut: Array  # int64: the highest GRADE in use, and its COUNT of terms

    @method
    def prepare_units(self, student: TiledStudent, points: Array) -> None:
        """Prepare the units, and expand each start at the first grade that is enough, from its guess on.

        A start that is not wanted, or is far beyond the last grade, gets an infinite ERROR.
        """
        inputs, largest, top = len(student.scales), broadcast(0.0), len(self.reaches) - 1
        for tile in range(student.tiles):
            point, unit = points[tile], student.units.rows[tile]
            norm = write_direction(student, point, unit)
            store(unit, inputs + NORM, norm)
            store(unit, inputs + STRENGTH, load(point, inputs + OUTPUT) * norm)
            largest = larger(largest, norm)
        for lane in range(LANES if student.is_one_start else 0):
            largest = larger(largest, lane_of(largest, lane))

        waiting = (load(student.totals, DUE) >= 0.0) & (largest <= _HOPELESS * self.reaches[top])
        store(student.totals, SIZE, 0.0)
        store(student.totals, ERROR, math.inf)
        self.cut[COUNT] = 0
        for grade in range(self.least_grade, top + 1):
            chosen = waiting if grade == top else waiting & (largest <= self.reaches[grade])
            if mask_bits(chosen):
                waiting &= ~chosen | _expand_and_check(self, student, points, grade, chosen)
            if not mask_bits(waiting):
                break

    @method
    def add_partner(
        self, student: TiledStudent, tile: int, others: PreparedUnits, other: int, dot: Real
    ) -> Real:
        """Add o'·c'_k·ρ^k to each R_k, where ρ is `dot`. Returns o'·|w'|·Σ t_k·t'_k·ρ^(k−1)."""
        inputs, own, sums, terms = len(student.scales), student.units.terms[tile], self.partners, others.terms
        lowest, stride, count = self.expansion.lowest, self.expansion.stride, self.cut[COUNT]
        add_product(student.sums, inputs + MEANS, of_partner(others, others.rows, other, inputs + MEAN), 1.0)
        strength = of_partner(others, others.rows, other, inputs + STRENGTH)
        power = strength * dot if lowest == 2 else strength
        growth = dot * dot if stride == 2 else dot
        least, slope = _NEGLIGIBLE * abs(strength), broadcast(0.0)
        for first in range(0, count, _STRETCH):
            for row in range(first, min(first + _STRETCH, count)):
                term = of_partner(others, terms, other, row) * power
                add_product(sums, row, term, dot)
                slope, power = fma(load(own, row), term, slope), power * growth
            goes_on = abs(power) > least
            if not mask_bits(goes_on):
                break
            power = where(goes_on, power, 0.0)  # So a lane's sums do not depend on the other lanes.
        return slope

    @method
    def overlap_sum(self, student: TiledStudent, tile: int) -> Real:
        """Σ c_k·R_k."""
        inputs, own = len(student.scales), student.units.terms[tile]
        even = odd = broadcast(0.0)
        for row in range(self.cut[COUNT] - 2, -1, -2):  # The small terms come first.
            even = fma(load(own, row) * _per_root(self, row), _partner_sum(self, row), even)
            odd = fma(load(own, row + 1) * _per_root(self, row + 1), _partner_sum(self, row + 1), odd)
        of_means = load(self.means, tile) * load(student.sums, inputs + MEANS)
        return fma(load(student.units.rows, (tile, inputs + NORM)), even + odd, of_means)

    @method
    def finish_tile(
        self, student: TiledStudent, tile: int, point: Array, gradient: Array
    ) -> tuple[Real, Real]:
        """Write ∂b and ∂p, and clear the R_k. Returns Σ √(k + 1)·t_(k+2)·R_k, and o."""
        inputs, own, roots = len(student.scales), student.units.terms[tile], self.expansion.quadrature.roots
        lowest, stride = self.expansion.lowest, self.expansion.stride
        output, means = load(point, inputs + OUTPUT), load(student.sums, inputs + MEANS)
        if stride == 1:
            store(gradient, inputs + BIAS_RE, output * _projection(self, own, means))
        if self.learns_parameter:
            store(gradient, inputs + PARAMETER, output * _projection(self, self.by_parameter[tile], means))
        radial, ahead = broadcast(0.0), 3 - stride
        if stride == 1 or lowest == 2:
            radial = load(own, 2 - lowest) * means
        for row in range(self.cut[COUNT]):
            factor = load(roots, lowest + stride * row + 1) * _per_root(self, row)
            radial = fma(factor * load(own, row + ahead), load(self.partners, row), radial)
            store(self.partners, row, 0.0)
        return radial, output


@inlined
def _expand_and_check(
    series: HermiteSeries, student: TiledStudent, points: Array, grade: int, chosen: Truth
) -> Truth:
    """Expand all units of the chosen lanes at this grade. Returns the lanes where that misses too much."""
    inputs, expansion, kept = len(student.scales), series.expansion, series.cut[COUNT]
    given, size, error = expansion.node_unit, broadcast(0.0), broadcast(0.0)
    store(expansion.lanes, CHOSEN, where(chosen, 1.0, 0.0))
    for tile in range(student.tiles):
        point, unit = points[tile], student.units.rows[tile]
        store(given, GIVEN_NORM, load(unit, inputs + NORM))
        store(given, GIVEN_BIAS, load(point, inputs + BIAS_RE))
        store(given, GIVEN_PARAMETER, load(point, inputs + PARAMETER))
        call(series.expand, grade, BY_A, student.units.terms[tile], kept)
        output = load(point, inputs + OUTPUT)
        mean = where(chosen, load(given, MEAN_VALUE), load(series.means, tile))
        store(series.means, tile, mean)
        store(unit, inputs + MEAN, output * mean)
        size += output * output * load(expansion.lanes, SQUARE)
        error += output * output * load(expansion.lanes, MISSED)
        if series.learns_parameter:
            call(series.expand, grade, BY_P, series.by_parameter[tile], kept)
    size, error = over_start(student, size), over_start(student, error)
    store(student.totals, SIZE, where(chosen, size, load(student.totals, SIZE)))
    store(student.totals, ERROR, where(chosen, error, load(student.totals, ERROR)))
    series.cut[GRADE] = grade
    series.cut[COUNT] = (3 - expansion.stride) * BLOCK * expansion.quadrature.grades[grade, BLOCKS]
    return error > TOLERANCE * (size + series.teacher_size)


@inlined
def _per_root(series: HermiteSeries, row: int) -> float:
    """1/√k, for the term in this row."""
    expansion = series.expansion
    return load(expansion.quadrature.per_roots, expansion.lowest + expansion.stride * row)


@inlined
def _partner_sum(series: HermiteSeries, row: int) -> Real:
    """R_k, for the term in this row."""
    return load(series.partners, row) * _per_root(series, row)


@inlined
def _projection(series: HermiteSeries, terms: Array, means: Real) -> Real:
    """E[slope·residual] = Σ terms[k]·R_k, for a slope with these Hermite coefficients. `means` is R_0."""
    mean = load(terms, 0) * means
    for k in range(1, series.cut[COUNT]):
        mean = fma(load(terms, k), _partner_sum(series, k - 1), mean)
    return mean
