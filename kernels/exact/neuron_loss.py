"""The exact loss L = ½·E[(f − g)²] between two neurons, and its gradient, in the symbols of `overlap.py`.

The teacher's weights v have the length `norm`. Rates are measured on tiny losses, so beside a real teacher L
is computed by a formula in which no two terms cancel. Each lane has its own student, and `wanted` marks the
lanes whose results will be used.
"""

from typing import NamedTuple

from fastneuron.kernels.exact.overlap import PER_TURN, Phase, corner_overlap, planar_overlap
from fastneuron.kernels.maths.elementary import HALF_PI, angle_of, larger, polynomial, sine_deficit
from fastneuron.kernels.maths.sector import signed
from fastneuron.kernels.maths.unit import COLLAPSED_SIZE
from fastneuron.kernels.simd.compiling import inlined, portable
from fastneuron.kernels.simd.lanes import broadcast, mask_bits, seldom
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.primitives import Real, Truth, fma, sqrt, where

SMALL_TANGENT = 1 / 32  # Under it, these Taylor coefficients in tan²θ, highest first, give θ to rounding.
_SMALL_ARCTANGENT = (1 / 9, -1 / 7, 1 / 5, -1 / 3)


class Position(NamedTuple):
    """A student's weights w, relative to the teacher's direction."""

    along: Real  # P
    gap: Real  # P − |v|, which the caller may know better than that difference would give it
    across: Real  # Q
    rest_size: Real  # ρ²


Slopes = tuple[Real, Real, Real, Real, Real]  # a value, and its derivatives by P, Q, ρ (over ρ) and ψ


@portable
def size_of(position: Position) -> Real:
    """|w|²."""
    return fma(position.along, position.along, fma(position.across, position.across, position.rest_size))


@portable
def _chosen(condition: Truth, a: Slopes, b: Slopes) -> Slopes:
    """`where`, for all five numbers."""
    return (
        where(condition, a[0], b[0]),
        where(condition, a[1], b[1]),
        where(condition, a[2], b[2]),
        where(condition, a[3], b[3]),
        where(condition, a[4], b[4]),
    )


@inlined
def _beside_real_teacher(position: Position, own: Phase, norm: float, wanted: Truth) -> Slopes:
    """2π·L and its derivatives for a real teacher, where only the angle θ from v to w matters.

    That holds with ρ = 0, or for a real student. With G(x) = x − sin x, D = π/2 − ψ and k = max(θ − D, 0),

        2π·L = ½·s(ψ)·|w − v|² + ½·G(2D)·|v|² + |w|·|v|·(G(k)·cos θ + ((1 − sin ψ) − (1 − cos θ))·sin k)

    while the sectors meet. All of these terms are small near the teacher.
    """
    along, gap, across, rest_size = position
    aside = fma(across, across, rest_size)  # |w|²·sin²θ
    shortfall = HALF_PI - own.angle  # D
    size = fma(along, along, aside)
    excess = 0.5 * sine_deficit(2.0 * shortfall, 2.0 * own.sine * own.cosine)  # half of s(π/2) − s(ψ)

    # The student's sector lies inside the teacher's, or wholly apart from it, or else across its edge.
    margin = along * own.cosine
    crosses = aside * (own.sine * own.sine) > margin * margin
    is_apart = ~crosses & (along <= 0.0)
    gap, excess = where(is_apart, along, gap), where(is_apart, HALF_PI, excess)
    loss = fma(0.5 * own.power, fma(gap, gap, aside), excess * (norm * norm))
    by_along = own.power * gap
    by_phase = 2.0 * own.cosine * own.cosine * where(is_apart, size, fma(-2.0 * norm, along, size))
    clear = loss, by_along, own.power * across, own.power, by_phase
    if not seldom(mask_bits(wanted & crosses)):
        return clear

    # A sector that crosses the teacher's edge, by the angle k, adds the formula's last term.
    lateral, inverse, radius = sqrt(aside), 1.0 / size, sqrt(size)
    angle, sine = angle_of(lateral, along), lateral * inverse
    height = fma(lateral, own.sine, -margin)  # |w|·sin k
    versine = 0.5 * inverse * fma(radius - along, radius - along, aside)  # 1 − cos θ
    coversine = 0.5 * fma(own.cosine, own.cosine, (1.0 - own.sine) * (1.0 - own.sine))  # 1 − sin ψ
    bulge = sine_deficit(larger(angle - shortfall, 0.0), height * radius * inverse)
    by_aside = fma(-norm, sine, own.power)
    crossing = (
        fma(norm, fma(bulge, along, height * (coversine - versine)), loss),
        fma(norm, angle - fma(along, sine, excess), by_along),
        fma(by_aside, across, signed(norm * own.cosine * own.cosine, across)),
        by_aside,
        2.0 * own.cosine * fma(own.cosine, fma(gap, along, aside), -norm * lateral * own.sine),
    )
    return _chosen(crosses, crossing, clear)


@inlined
def _angle_in_plane(along: Real, across: Real, wanted: Truth) -> Real:
    """The angle θ from v to w. Most steps are near the teacher, where a short series gives it."""
    height = abs(across)
    tangent, is_small = height / along, height < SMALL_TANGENT * along
    angle = fma(tangent * (tangent * tangent), polynomial(tangent * tangent, _SMALL_ARCTANGENT), tangent)
    if seldom(mask_bits(wanted & ~is_small)):
        angle = where(is_small, angle, angle_of(height, along))
    return angle


@inlined
def _from_overlap(
    position: Position, own: Phase, norm: float, other: Phase, in_plane: Truth, wanted: Truth, corners: Array
) -> Slopes:
    """2π·L = ½·s(ψ)·|w|² + ½·s(ψ')·|v|² − |v|·overlap, and its derivatives. `in_plane` marks ρ = 0.

    Its rounding error is near 1e-16·|w|·|v|. The products are ordered to give exactly 0 at the teacher.
    """
    along, _, across, rest_size = position
    aside, zero = fma(across, across, rest_size), broadcast(0.0)
    size = fma(along, along, aside)
    inverse, overlap = 1.0 / size, (zero, zero, zero, zero, zero)
    if mask_bits(wanted & ~in_plane):
        terms = corner_overlap(along, across, rest_size, inverse, own, other, corners)
        overlap = terms.value, terms.along, terms.across, terms.rest, terms.phase
    if mask_bits(wanted & in_plane):
        terms = planar_overlap(
            along, across, _angle_in_plane(along, across, wanted & in_plane), inverse, own, other
        )
        overlap = _chosen(in_plane, (terms.value, terms.along, terms.across, zero, terms.phase), overlap)
    edge = 2.0 * own.cosine
    powers = fma(own.power, aside, along * (own.power * along)) + norm * (other.power * norm)
    return (
        0.5 * powers - norm * overlap[0],
        own.power * along - norm * overlap[1],
        fma(-norm, overlap[2], own.power * across),
        fma(-norm, overlap[3], own.power),
        fma(edge * own.cosine, aside, along * (edge * (along * own.cosine))) - norm * overlap[4],
    )


@inlined
def neuron_slopes(
    position: Position, own: Phase, norm: float, other: Phase, is_real: bool, wanted: Truth, corners: Array
) -> Slopes:
    """L and its derivatives. `is_real` says whether the teacher is, and `corners` is from `make_corners`.

    Each lane takes the formula that suits its own student, and a formula that no `wanted` lane takes is
    skipped. If `is_real` is compiled in, the formulas that it rules out are not compiled.
    """
    in_plane, zero = position.rest_size == 0.0, broadcast(0.0)
    angle_suffices = (in_plane | (own.cosine == 0.0)) & is_real
    slopes = zero, zero, zero, zero, zero
    if mask_bits(wanted & ~angle_suffices):
        slopes = _from_overlap(position, own, norm, other, in_plane, wanted & ~angle_suffices, corners)
    if mask_bits(wanted & angle_suffices):
        slopes = _chosen(
            angle_suffices, _beside_real_teacher(position, own, norm, wanted & angle_suffices), slopes
        )
    closed = size_of(position) < COLLAPSED_SIZE
    if seldom(mask_bits(wanted & closed)):  # At w = 0 no input opens the gate.
        slopes = _chosen(closed, (broadcast(0.5 * other.power * norm * norm), zero, zero, zero, zero), slopes)
    loss, along, across, rest, phase = slopes
    return (
        larger(PER_TURN * loss, 0.0),
        PER_TURN * along,
        PER_TURN * across,
        PER_TURN * rest,
        PER_TURN * phase,
    )
