"""The exact loss between two networks of ReLUs or zReLUs, as a sum over pairs of units.

Give the student's units the coefficients c = o, and the teacher's c = −o. A unit's *strength* is m = c·|w|,
and B_ab is the overlap (`overlap.py`) of two units with their weights scaled to the length 1. Then 2π·L = ½·Σ
m_a·m_b·B_ab. Each unit is first *prepared*: written as the direction of its scaled weights, and then the
PROFILE rows. Its *sums* then collect Σ_b m_b·∂B_ab, from which its gradient follows.
"""

from fastneuron.kernels.exact.coordinates import CoordinateRows, complex_inner, real_inner
from fastneuron.kernels.exact.overlap import PER_TURN, Phase, corner_overlap, phase_of, planar_overlap
from fastneuron.kernels.maths.elementary import angle_of, larger
from fastneuron.kernels.maths.unit import COLLAPSED_SIZE, OUTPUT, PARAMETER, add_weight_terms
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import broadcast
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, fma, sqrt, where
from fastneuron.kernels.simd.structs import Struct

NORM, COEFFICIENT, STRENGTH, ANGLE, SINE, COSINE, POWER = range(PROFILE := 7)
# A unit's sums have a row for each weight, and then two: the derivative by its phase, and the multiple of
# its own direction that is yet to be added to the weights' rows.
BY_PHASE, RADIAL = range(SUM_EXTRAS := 2)
REAL_PARTNERS = 16  # how many real units a unit is paired with at a time


class Pairs(Struct):
    """The prepared units of a student and its teacher, with scratch. Each thread has its own."""

    width: int  # the student's
    coordinates: CoordinateRows
    real_units: int  # how many of `units` are known to be real, from the first on
    scales: Array  # (2d), with lanes if a start is spread
    teacher_loss: float  # the share of the loss from the pairs within the teacher
    units: Array  # the student's and then the teacher's, prepared
    rest: Array  # (2d, LANES) scratch
    angles: Array  # (REAL_PARTNERS, 3, LANES) scratch: cos θ, sin θ and π − θ
    corners: Array  # from `make_corners`


@inlined
def prepare_unit(pairs: Pairs, row: Array, unit: Array, is_real: bool) -> None:
    """Prepare one row of a point into `unit`. A real unit must hold its phase already."""
    inputs = 2 * pairs.coordinates.dim
    for k in range(inputs):
        store(unit, k, load(row, k) * load(pairs.scales, k))
    size = real_inner(pairs.coordinates, unit, unit)
    norm = where(size < COLLAPSED_SIZE, 0.0, sqrt(size))
    per_norm = where(size < COLLAPSED_SIZE, 0.0, 1.0 / sqrt(size))
    for k in range(inputs):
        store(unit, k, load(unit, k) * per_norm)
    store(unit, inputs + NORM, norm)
    store(unit, inputs + COEFFICIENT, load(row, inputs + OUTPUT))
    store(unit, inputs + STRENGTH, load(row, inputs + OUTPUT) * norm)
    if not is_real:
        phase = phase_of(load(row, inputs + PARAMETER))
        store(unit, inputs + ANGLE, phase.angle)
        store(unit, inputs + SINE, phase.sine)
        store(unit, inputs + COSINE, phase.cosine)
        store(unit, inputs + POWER, phase.power)


@inlined
def _phase_in(unit: Array, first: int) -> Phase:
    """The phase of a prepared unit, whose profile begins at the row `first`."""
    return Phase(
        load(unit, first + ANGLE),
        load(unit, first + SINE),
        load(unit, first + COSINE),
        load(unit, first + POWER),
    )


@inlined
def add_product(sums: Array, k: int, factor: Real, value: Real) -> None:
    store(sums, k, fma(factor, value, load(sums, k)))


@inlined
def _add_complex(sums: Array, k: int, dim: int, factor: tuple[Real, Real], re: Real, im: Real) -> None:
    """Add factor·(re + i·im) to the complex coordinate k of `sums`."""
    re, im = add_weight_terms(load(sums, k), load(sums, dim + k), factor[0], factor[1], re, im)
    store(sums, k, re)
    store(sums, dim + k, im)


@inlined
def _add_pair(pairs: Pairs, own: Array, other: Array, sums: Array, other_sums: Array, mutual: bool) -> Real:
    """Add the pair of a = `own` and b = `other` to a's sums, and if `mutual` to b's too. Returns m_b·B_ab."""
    dim, inputs, rest = pairs.coordinates.dim, 2 * pairs.coordinates.dim, pairs.rest
    for k in range(dim):  # P − 1, Q and ρ come from the difference, so they are exactly 0 for a copy.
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
        add_product(sums, k, by_rest, load(rest, k))
        add_product(sums, dim + k, by_rest, load(rest, dim + k))
        _add_complex(sums, k, dim, by_other, load(other, k), load(other, dim + k))
    add_product(sums, inputs + BY_PHASE, strength, terms.phase)
    if mutual:  # Turning both units together leaves B as it is, which gives b's slopes from a's.
        mine = load(own, inputs + STRENGTH)
        by_other = mine * terms.value, mine * fma(across, terms.along, -(along * terms.across))
        turned = mine * fma(-along, terms.rest, terms.along), mine * fma(across, terms.rest, -terms.across)
        for k in range(dim):
            _add_complex(other_sums, k, dim, turned, load(rest, k), load(rest, dim + k))
            _add_complex(other_sums, k, dim, by_other, load(other, k), load(other, dim + k))
        add_product(other_sums, inputs + BY_PHASE, mine, terms.other_phase)
    return strength * terms.value


@inlined
def _find_angles(pairs: Pairs, own: Array, first: int, count: int) -> None:
    """Fill `pairs.angles` with the angles θ between a real unit and `count` real partners, from `first` on.

    There are two short loops, so that the processor can overlap their iterations. Near θ = 0 and π the sine
    keeps only half its digits, but its error cancels against the angle's.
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
    """Add a real partner to a real unit's sums. Their B is sin θ + (π − θ)·cos θ, and `angle` is π − θ."""
    dim, strength = pairs.coordinates.dim, load(other, 2 * pairs.coordinates.dim + STRENGTH)
    for k in range(dim):
        add_product(sums, k, strength * angle, load(other, k))
        add_product(sums, dim + k, strength * angle, load(other, dim + k))
    add_product(sums, 2 * dim + RADIAL, strength, sine)


@inlined
def add_pairs(pairs: Pairs, own: Array, sums: Array, all_sums: Array, first: int, mutual: bool) -> Real:
    """Add to the `sums` of a student's unit its pairs with the units from `first` on. Returns Σ m_b·B.

    If `mutual`, a pair within the student is also added to its other unit's entry of `all_sums`. If not, that
    unit will meet the pair again, so the pair counts half in the result.
    """
    width, units, angles, inputs = pairs.width, pairs.units, pairs.angles, 2 * pairs.coordinates.dim
    share = 1.0 if mutual else 0.5
    overlaps = broadcast(0.0)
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
    """Write a unit's gradient from its sums over all units, itself included, and clear the sums."""
    inputs, norm = 2 * pairs.coordinates.dim, load(unit, 2 * pairs.coordinates.dim + NORM)
    factor = where(norm > 0.0, PER_TURN * load(unit, inputs + COEFFICIENT), 0.0)  # w = 0 opens no gate.
    radial = load(sums, inputs + RADIAL)
    overlaps = real_inner(pairs.coordinates, sums, unit) + radial  # An overlap is of degree 1 in w.
    for k in range(inputs):
        store(gradient, k, factor * fma(radial, load(unit, k), load(sums, k)) * load(pairs.scales, k))
        store(sums, k, 0.0)
    store(gradient, inputs + PARAMETER, factor * norm * load(sums, inputs + BY_PHASE))
    store(gradient, inputs + OUTPUT, PER_TURN * norm * overlaps)
    store(sums, inputs + BY_PHASE, 0.0)
    store(sums, inputs + RADIAL, 0.0)
