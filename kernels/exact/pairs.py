"""The exact loss between two networks, as a sum over pairs of units.

Give the student's units the coefficients c = o, and the teacher's c = −o. With a unit's *strength* m = c·|w|
and the overlap B of two units' directions, 2π·L = ½·Σ m_a·m_b·B_ab. A unit is first *prepared*: the direction
of its scaled weights, then the rows named below. Its *sums* are Σ m_b·∂B_ab by its direction, and then by its
phase and by its length.
"""

from fastneuron.kernels.exact.coordinates import Coordinates, complex_inner, real_inner
from fastneuron.kernels.exact.overlap import PER_TURN, Phase, corner_overlap, phase_of, planar_overlap
from fastneuron.kernels.maths.elementary import angle_of, larger
from fastneuron.kernels.maths.unit import COLLAPSED_SIZE, OUTPUT, PARAMETER, add_weight_terms
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import broadcast
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, fma, sqrt, where
from fastneuron.kernels.simd.structs import Struct

NORM, COEFFICIENT, STRENGTH, ANGLE, SINE, COSINE, POWER = range(PROFILE := 7)
BY_PHASE, RADIAL = range(SUM_EXTRAS := 2)
REAL_PARTNERS = 16  # that a unit meets at a time


class Pairs(Struct):
    """One thread's own."""

    width: int
    coordinates: Coordinates
    real_units: int  # how many of `units` are known to be real, from the first on
    scales: Array  # (2d), with lanes if a start is spread
    constant: float  # the teacher's own pairs' share of the loss
    units: Array  # the student's and then the teacher's, prepared
    rest: Array  # (2d, LANES) scratch
    angles: Array  # (REAL_PARTNERS, 3, LANES) scratch: cos θ, sin θ and π − θ
    corners: Array  # from `make_corners`


@inlined
def prepare_unit(pairs: Pairs, weights: Array, unit: Array, is_real: bool) -> None:
    """Fill `unit`. That of a real unit has its phase already."""
    inputs = 2 * pairs.coordinates.dim
    for k in range(inputs):
        store(unit, k, load(weights, k) * load(pairs.scales, k))
    size = real_inner(pairs.coordinates, unit, unit)
    norm, per_norm = (
        where(size < COLLAPSED_SIZE, 0.0, sqrt(size)),
        where(size < COLLAPSED_SIZE, 0.0, 1.0 / sqrt(size)),
    )
    for k in range(inputs):
        store(unit, k, load(unit, k) * per_norm)
    store(unit, inputs + NORM, norm)
    store(unit, inputs + COEFFICIENT, load(weights, inputs + OUTPUT))
    store(unit, inputs + STRENGTH, load(weights, inputs + OUTPUT) * norm)
    if not is_real:
        phase = phase_of(load(weights, inputs + PARAMETER))
        store(unit, inputs + ANGLE, phase.angle)
        store(unit, inputs + SINE, phase.sine)
        store(unit, inputs + COSINE, phase.cosine)
        store(unit, inputs + POWER, phase.power)


@inlined
def _phase_in(unit: Array, first: int) -> Phase:
    return Phase(
        load(unit, first + ANGLE),
        load(unit, first + SINE),
        load(unit, first + COSINE),
        load(unit, first + POWER),
    )


@inlined
def _add(sums: Array, k: int, factor: Real, value: Real) -> None:
    store(sums, k, fma(factor, value, load(sums, k)))


@inlined
def _add_complex(sums: Array, k: int, dim: int, factor: tuple[Real, Real], re: Real, im: Real) -> None:
    re, im = add_weight_terms(load(sums, k), load(sums, dim + k), factor[0], factor[1], re, im)
    store(sums, k, re)
    store(sums, dim + k, im)


@inlined
def _add_pair(pairs: Pairs, own: Array, other: Array, sums: Array, other_sums: Array, mutual: bool) -> Real:
    """Add a pair to its first unit's sums, and if `mutual` to the other's. Returns m_b·B."""
    dim, inputs, rest = pairs.coordinates.dim, 2 * pairs.coordinates.dim, pairs.rest
    for k in range(dim):  # from the difference, so that units that coincide do so exactly
        store(rest, k, load(own, k) - load(other, k))
        store(rest, dim + k, load(own, dim + k) - load(other, dim + k))
    gap, across = complex_inner(pairs.coordinates, rest, other)
    along, phase, other_phase = 1.0 + gap, _phase_in(own, inputs), _phase_in(other, inputs)
    if dim == 1:
        store(rest, 0, 0.0)
        store(rest, 1, 0.0)
        terms = planar_overlap(along, across, angle_of(abs(across), along), 1.0, phase, other_phase)
    else:
        for k in range(dim):
            _add_complex(rest, k, dim, (-gap, -across), load(other, k), load(other, dim + k))
        size = real_inner(pairs.coordinates, rest, rest)
        terms = corner_overlap(along, across, size, 1.0, phase, other_phase, pairs.corners)

    strength = load(other, inputs + STRENGTH)
    by_other, by_rest = (strength * terms.along, strength * terms.across), strength * terms.rest
    for k in range(dim):
        _add(sums, k, by_rest, load(rest, k))
        _add(sums, dim + k, by_rest, load(rest, dim + k))
        _add_complex(sums, k, dim, by_other, load(other, k), load(other, dim + k))
    _add(sums, inputs + BY_PHASE, strength, terms.phase)
    if mutual:  # turning both units together changes nothing, which gives the other's slopes
        mine = load(own, inputs + STRENGTH)
        by_other = mine * terms.value, mine * fma(across, terms.along, -(along * terms.across))
        turned = mine * fma(-along, terms.rest, terms.along), mine * fma(across, terms.rest, -terms.across)
        for k in range(dim):
            _add_complex(other_sums, k, dim, turned, load(rest, k), load(rest, dim + k))
            _add_complex(other_sums, k, dim, by_other, load(other, k), load(other, dim + k))
        _add(other_sums, inputs + BY_PHASE, mine, terms.other_phase)
    return strength * terms.value


@inlined
def _find_angles(pairs: Pairs, own: Array, first: int, count: int) -> None:
    """Fill `pairs.angles` for these real partners, in short loops whose turns the processor overlaps.

    Near θ = 0 and π the sine keeps half its digits, but its error cancels against the angle's.
    """
    angles = pairs.angles
    for place in range(count):
        cosine = real_inner(pairs.coordinates, own, pairs.units[first + place])
        store(angles, (place, 0), cosine)
        store(angles, (place, 1), sqrt(larger(fma(-cosine, cosine, 1.0), 0.0)))
    for place in range(count):
        store(angles, (place, 2), angle_of(load(angles, (place, 1)), -load(angles, (place, 0))))


@inlined
def _add_real_side(pairs: Pairs, sums: Array, other: Array, sine: Real, angle: Real) -> None:
    """Two real units have B = sin θ + (π − θ)·cos θ, and `angle` is π − θ."""
    dim, strength = pairs.coordinates.dim, load(other, 2 * pairs.coordinates.dim + STRENGTH)
    for k in range(dim):
        _add(sums, k, strength * angle, load(other, k))
        _add(sums, dim + k, strength * angle, load(other, dim + k))
    _add(sums, 2 * dim + RADIAL, strength, sine)


@inlined
def add_pairs(pairs: Pairs, own: Array, sums: Array, all_sums: Array, first: int, mutual: bool) -> Real:
    """Add to a student's unit's sums its pairs with the units from `first` on. Returns its share of Σ m_b·B.

    If `mutual`, a pair within the student goes to its other unit's sums too. If not, it will be met again.
    """
    width, units, angles, overlaps = pairs.width, pairs.units, pairs.angles, broadcast(0.0)
    inputs, share = 2 * pairs.coordinates.dim, 1.0 if mutual else 0.5
    for low in range(first, pairs.real_units, REAL_PARTNERS):
        count = min(REAL_PARTNERS, pairs.real_units - low)
        _find_angles(pairs, own, low, count)
        for place in range(count):
            partner, sine, angle = low + place, load(angles, (place, 1)), load(angles, (place, 2))
            _add_real_side(pairs, sums, units[partner], sine, angle)
            if mutual and partner < width:
                _add_real_side(pairs, all_sums[partner], own, sine, angle)
            strength = load(units, (partner, inputs + STRENGTH)) * (share if partner < width else 1.0)
            overlaps = fma(strength, fma(angle, load(angles, (place, 0)), sine), overlaps)
    for partner in range(max(first, pairs.real_units), len(units)):
        both = mutual and partner < width
        overlap = _add_pair(pairs, own, units[partner], sums, all_sums[partner if both else 0], both)
        overlaps = fma(share if partner < width else 1.0, overlap, overlaps)
    return overlaps


@inlined
def write_gradient(pairs: Pairs, unit: Array, sums: Array, gradient: Array) -> None:
    """From a unit's sums over all units, itself included. It clears them."""
    inputs, norm = 2 * pairs.coordinates.dim, load(unit, 2 * pairs.coordinates.dim + NORM)
    factor = where(norm > 0.0, PER_TURN * load(unit, inputs + COEFFICIENT), 0.0)  # w = 0 opens no gate
    radial = load(sums, inputs + RADIAL)
    overlaps = real_inner(pairs.coordinates, sums, unit) + radial  # an overlap is of degree 1 in w
    for k in range(inputs):
        store(gradient, k, factor * fma(radial, load(unit, k), load(sums, k)) * load(pairs.scales, k))
        store(sums, k, 0.0)
    store(gradient, inputs + PARAMETER, factor * norm * load(sums, inputs + BY_PHASE))
    store(gradient, inputs + OUTPUT, PER_TURN * norm * overlaps)
    store(sums, inputs + BY_PHASE, 0.0)
    store(sums, inputs + RADIAL, 0.0)
