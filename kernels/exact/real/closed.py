"""The two methods whose overlaps have a closed form: for erf and for ramps. Neither allows a bias."""

import math

from fastneuron.kernels.exact.pairs import add_product
from fastneuron.kernels.exact.real.nodes import BY_A, BY_P, GIVEN_NORM, GIVEN_PARAMETER
from fastneuron.kernels.exact.real.units import (
    SIZE,
    OverlapMethod,
    PreparedUnits,
    TiledStudent,
    of_partner,
    over_start,
    squared_norm,
    write_direction,
    write_vector,
)
from fastneuron.kernels.maths.elementary import HALF_PI, larger, polynomial
from fastneuron.kernels.maths.unit import OUTPUT, PARAMETER
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import broadcast
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, fma, sqrt, where
from fastneuron.kernels.simd.structs import Part, call, method

_TWO_OVER_PI, _ROOT_HALF, _SINE_EIGHTH = 2 / math.pi, math.sqrt(0.5), math.sin(math.pi / 8)

# The Chebyshev fit of (asin(x)/x − 1)/x² for |x| ≤ sin(π/8), in x², highest first; its error is 5e-18.
_ARCSINE = (
    0.015490515601026664,
    0.005144609258487766,
    0.010442101076906674,
    0.011465526094022774,
    0.013971776546656867,
    0.01735240947296351,
    0.022372170361403255,
    0.030381944236455183,
    0.044642857144819914,
    0.0749999999999928,
    0.16666666666666666,
)
_ARCSINE_EVEN, _ARCSINE_ODD = _ARCSINE[::2], _ARCSINE[1::2]  # Two short chains run side by side.

STRENGTH, SHRINKING = range(2)  # An erf unit's profile: o·height, and t.
ANGLES, RADIAL = range(2)  # Its sums: of o'·height' times asin x, and times −x/√(1 − x²).
EVEN, ODD, NORM = range(3)  # A ramp's profile: o·|w|·e, o·|w|·l and |w|.
EVEN_BY_P, ODD_BY_P, RAMP_TERMS = 2, 3, 4  # Its terms are e and l, and then their slopes in p.
ARCS, DOTS, SINES = range(3)  # Its sums: of (2/π)·EVEN'·ρ·asin ρ, of ODD'·ρ, and of (2/π)·EVEN'·√(1 − ρ²).


@inlined
def _arcsine(sine: Real, cosine: Real) -> Real:
    """asin(sine), measured from the nearest multiple of π/4. Being given the cosine spares a division."""
    size = abs(sine)
    low, high = size <= _SINE_EIGHTH, cosine < _SINE_EIGHTH
    rest = where(low, size, where(high, -cosine, _ROOT_HALF * (size - cosine)))
    square = rest * rest
    fourth = square * square
    series = fma(square, polynomial(fourth, _ARCSINE_ODD), polynomial(fourth, _ARCSINE_EVEN))
    angle = fma(rest * square, series, rest + where(low, 0.0, where(high, HALF_PI, HALF_PI / 2)))
    return where(sine < 0.0, -angle, angle)


class Arcsines(OverlapMethod):
    """Units σ(a) = height·√(π/2)·erf(steepness·a/√2).

    With t = 1/√(1 + steepness²·|w|²), a unit's vector is steepness·t·w. Two units whose vectors have the dot
    product x overlap by height·height'·asin(x).
    """

    height: float
    steepness: float

    @method
    def prepare_units(self, student: TiledStudent, points: Array) -> None:
        inputs, size = len(student.scales), broadcast(0.0)
        for tile in range(student.tiles):
            point, unit = points[tile], student.units.rows[tile]
            stretched = self.steepness * self.steepness * squared_norm(student, point)
            shrinking, strength = 1.0 / sqrt(1.0 + stretched), self.height * load(point, inputs + OUTPUT)
            write_vector(student, point, self.steepness * shrinking, unit)
            store(unit, inputs + STRENGTH, strength)
            store(unit, inputs + SHRINKING, shrinking)
            size += strength * strength * stretched * shrinking * shrinking  # This is nearly E[f²].
        store(student.totals, SIZE, over_start(student, size))

    @method
    def add_partner(
        self, student: TiledStudent, tile: int, others: PreparedUnits, other: int, dot: Real
    ) -> Real:
        """Add the partner at x = `dot` to ANGLES and RADIAL. Returns o'·height'/√(1 − x²)."""
        inputs = len(student.scales)
        shrinking = load(student.units.rows, (tile, inputs + SHRINKING))
        cosine = sqrt(larger(fma(-dot, dot, 1.0), shrinking * shrinking))  # Only rounding could make it less.
        strength = of_partner(others, others.rows, other, inputs + STRENGTH)
        slope = strength / cosine
        add_product(student.sums, inputs + ANGLES, strength, _arcsine(dot, cosine))
        add_product(student.sums, inputs + RADIAL, -slope, dot)
        return slope

    @method
    def overlap_sum(self, student: TiledStudent, tile: int) -> Real:
        return self.height * load(student.sums, len(student.scales) + ANGLES)

    @method
    def finish_tile(
        self, student: TiledStudent, tile: int, point: Array, gradient: Array
    ) -> tuple[Real, Real]:
        inputs, unit = len(student.scales), student.units.rows[tile]
        factor = self.steepness * load(unit, inputs + STRENGTH) * load(unit, inputs + SHRINKING)
        return load(student.sums, inputs + RADIAL), factor


class Ramps(OverlapMethod):
    """Units σ(a) = e·|a| + l·a, where e and l may depend on p.

    A unit's vector has the length 1. Two units at the cosine ρ overlap by |w|·|w'| times
    e·e'·(2/π)·(√(1 − ρ²) + ρ·asin ρ) + l·l'·ρ.
    """

    evaluate: Part  # `evaluate_nodes`, whose only node is g = 1
    node_unit: Array  # These two are that kernel's `Nodes.unit` and `Nodes.derivatives`.
    node_slopes: Array

    @method
    def prepare_units(self, student: TiledStudent, points: Array) -> None:
        """Prepare the units. Their l and e are the even and odd parts of σ's slope at a = ±1."""
        inputs, size, slopes = len(student.scales), broadcast(0.0), self.node_slopes
        store(self.node_unit, GIVEN_NORM, 1.0)
        for tile in range(student.tiles):
            point, unit = points[tile], student.units.rows[tile]
            store(self.node_unit, GIVEN_PARAMETER, load(point, inputs + PARAMETER))
            call(self.evaluate, 0, 1, 2)  # This takes the one node on both sides.
            norm = write_direction(student, point, unit)
            strength = load(point, inputs + OUTPUT) * norm
            even, odd = strength * load(slopes, (BY_A + 1, 0)), strength * load(slopes, (BY_A, 0))
            store(unit, inputs + EVEN, even)
            store(unit, inputs + ODD, odd)
            size += fma(even, even, odd * odd)
            store(unit, inputs + NORM, norm)
            terms = student.units.terms[tile]
            store(terms, EVEN, load(slopes, (BY_A + 1, 0)))
            store(terms, ODD, load(slopes, (BY_A, 0)))
            store(terms, EVEN_BY_P, load(slopes, (BY_P, 0)))
            store(terms, ODD_BY_P, load(slopes, (BY_P + 1, 0)))
        store(student.totals, SIZE, over_start(student, size))

    @method
    def add_partner(
        self, student: TiledStudent, tile: int, others: PreparedUnits, other: int, dot: Real
    ) -> Real:
        """Add the partner at ρ = `dot` to the three sums. Returns e·(2/π)·EVEN'·asin ρ + l·ODD'.

        Near ρ = ±1 the root keeps only half its digits, but its error cancels against the angle's.
        """
        inputs, own = len(student.scales), student.units.terms[tile]
        root = sqrt(larger(fma(-dot, dot, 1.0), 0.0))
        even = _TWO_OVER_PI * of_partner(others, others.rows, other, inputs + EVEN)
        arc, odd = even * _arcsine(dot, root), of_partner(others, others.rows, other, inputs + ODD)
        add_product(student.sums, inputs + ARCS, arc, dot)
        add_product(student.sums, inputs + DOTS, odd, dot)
        add_product(student.sums, inputs + SINES, even, root)
        return fma(load(own, EVEN), arc, load(own, ODD) * odd)

    @method
    def overlap_sum(self, student: TiledStudent, tile: int) -> Real:
        return _ramp_sum(student, tile, EVEN, ODD)

    @method
    def finish_tile(
        self, student: TiledStudent, tile: int, point: Array, gradient: Array
    ) -> tuple[Real, Real]:
        inputs = len(student.scales)
        output = load(point, inputs + OUTPUT)
        store(gradient, inputs + PARAMETER, output * _ramp_sum(student, tile, EVEN_BY_P, ODD_BY_P))
        return load(student.units.terms, (tile, EVEN)) * load(student.sums, inputs + SINES), output


@inlined
def _ramp_sum(student: TiledStudent, tile: int, even: int, odd: int) -> Real:
    """Σ o'·E[σ·σ'], with the tile's terms in the rows `even` and `odd` standing for e and l.

    The sum is linear in e and l, so their slopes in p give its slope in p.
    """
    inputs, own, sums = len(student.scales), student.units.terms[tile], student.sums
    of_even = load(sums, inputs + ARCS) + load(sums, inputs + SINES)
    overlaps = fma(load(own, even), of_even, load(own, odd) * load(sums, inputs + DOTS))
    return load(student.units.rows, (tile, inputs + NORM)) * overlaps
