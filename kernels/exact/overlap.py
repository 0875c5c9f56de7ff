"""The overlap 2π·E[f·g] of two units without bias, for Gaussian inputs. docs/exact.md has the maths.

The other unit's weights v have norm 1. The overlap sees w through three lengths: P + iQ, its complex
coordinate along v, and ρ, the norm of the rest. `inverse` is 1/|w|².
"""

import math
from typing import NamedTuple

from fastneuron.kernels.maths.elementary import angle_of, larger, phase_sin_cos, smaller
from fastneuron.kernels.maths.sector import signed
from fastneuron.kernels.simd.compiling import inlined, portable
from fastneuron.kernels.simd.lanes import LANES, broadcast
from fastneuron.kernels.simd.memory import Array, aligned_zeros, load, store
from fastneuron.kernels.simd.primitives import Real, fma, sqrt, where

PER_TURN = 1 / (2 * math.pi)
TINY = 1e-300  # decides a tie on a kink itself
_U, _P, _Q, _A = range(4)


class Phase(NamedTuple):
    angle: Real
    sine: Real
    cosine: Real
    power: Real  # s(ψ) = 2ψ + sin 2ψ, which is 2π·E[f²] for |w| = 1


REAL_PHASE = Phase(math.pi / 2, 1.0, 0.0, math.pi)


class Overlap(NamedTuple):
    """A function of two units, and its derivatives."""

    value: Real
    along: Real  # by P
    across: Real  # by Q
    rest: Real  # by ρ, over ρ
    phase: Real
    other_phase: Real


# A²; the derivatives by U, p and ρ (over ρ); and two sums that make those by α and β.
Corner = tuple[Real, Real, Real, Real, Real, Real]


@portable
def phase_of(angle: Real) -> Phase:
    sine, cosine = phase_sin_cos(angle)
    return Phase(angle, sine, cosine, 2.0 * fma(sine, cosine, angle))


@inlined
def planar_overlap(
    along: Real, across: Real, angle: Real, inverse: Real, own: Phase, other: Phase
) -> Overlap:
    """For ρ = 0, where the sectors lie in one plane, turned by the `angle` θ ≥ 0."""
    height = abs(across)
    sine = height * inverse
    nested, meeting = angle < abs(own.angle - other.angle), angle < larger(own.angle + other.angle, TINY)
    crossing = meeting & ~nested
    inner, squares = smaller(own.power, other.power), fma(own.cosine, own.cosine, other.cosine * other.cosine)
    shared = fma(0.5, own.power + other.power, -angle)
    by_along = where(crossing, fma(along, sine, shared), where(nested, inner, 0.0))
    by_height = where(crossing, fma(height, sine, -squares), 0.0)
    # An edge counts while it lies in the other sector: both of the inner unit's, or one of each.
    own_edges = where(nested & (own.angle < other.angle), 2.0 * along * own.cosine, 0.0)
    other_edges = where(nested & (other.angle < own.angle), 2.0 * along * other.cosine, 0.0)
    return Overlap(
        fma(height, by_height, along * by_along),
        by_along,
        signed(by_height, across),
        broadcast(0.0),
        2.0 * own.cosine * where(crossing, fma(along, own.cosine, height * own.sine), own_edges),
        2.0 * other.cosine * where(crossing, fma(along, other.cosine, height * other.sine), other_edges),
    )


def make_corners() -> Array:
    """The scratch that `corner_overlap` needs: U, p, q and A for each pair of edges."""
    return aligned_zeros((4, 4, LANES))


@inlined
def _put_turned(corner: Array, along: Real, across: Real, rest_size: Real, cosine: Real, sine: Real) -> None:
    """U, p and q for a pair of edges α and β, from the cosine and sine of α − β."""
    p = fma(along, sine, -(across * cosine))
    store(corner, _U, fma(across, sine, along * cosine))
    store(corner, _P, p)
    store(corner, _Q, sqrt(fma(p, p, rest_size)))


@inlined
def _corner(corner: Array, along: Real, inverse: Real, sines: Real, cosines: Real) -> Corner:
    """The part of one pair of edges that depends on the angle A."""
    u, p, q, angle = load(corner, _U), load(corner, _P), load(corner, _Q), load(corner, _A)
    per_q = 1.0 / q
    tilt = p * per_q
    square, reach = tilt * tilt, tilt * p
    by_angle = fma(along, angle, fma(q, sines, -(reach * cosines))) * inverse
    by_q = fma(angle, fma(square, cosines, sines), -(by_angle * u))
    return (
        angle * angle,
        by_angle * q,
        tilt * fma(angle, -2.0 * cosines, by_q),
        by_q * per_q,
        fma(angle * tilt * u, square - 3.0, fma(p, square, -p)),
        angle * (reach + q),
    )


@portable
def _mirrored_sum(a: Corner, b: Corner, cosine: Real, sine: Real) -> tuple[Real, Real, Real, Real, Real]:
    """The corners (α, β) and (−α, −β): their derivatives by P, Q and ρ, and their two sums."""
    return (
        fma(a[1] + b[1], cosine, fma(a[2] - b[2], sine, 0.5 * (a[0] + b[0]))),
        fma(a[1] - b[1], sine, -((a[2] + b[2]) * cosine)),
        a[3] + b[3],
        a[4] - b[4],
        a[5] + b[5],
    )


@inlined
def corner_overlap(
    along: Real, across: Real, rest_size: Real, inverse: Real, own: Phase, other: Phase, corners: Array
) -> Overlap:
    """For any w, with ρ² given, as a sum over the four pairs of edges. Its rounding error is near 1e-16·|w|.

    The two pairs of corners cancel exactly if either phase is 0.
    """
    sines, cosines, floored = own.sine * other.sine, own.cosine * other.cosine, rest_size + TINY
    first, second = own.sine * other.cosine, own.cosine * other.sine
    near, far = (cosines + sines, first - second), (cosines - sines, first + second)
    _put_turned(corners[0], along, across, floored, near[0], near[1])
    _put_turned(corners[1], along, across, floored, near[0], -near[1])
    _put_turned(corners[2], along, across, floored, far[0], far[1])
    _put_turned(corners[3], along, across, floored, far[0], -far[1])
    for corner in range(len(corners)):  # All four arctangents at once would outgrow the registers.
        store(corners, (corner, _A), angle_of(load(corners, (corner, _Q)), -load(corners, (corner, _U))))
    alike = _mirrored_sum(
        _corner(corners[0], along, inverse, sines, cosines),
        _corner(corners[1], along, inverse, sines, cosines),
        *near,
    )
    unlike = _mirrored_sum(
        _corner(corners[2], along, inverse, -sines, cosines),
        _corner(corners[3], along, inverse, -sines, cosines),
        *far,
    )
    linear = fma(own.power, other.power, -4.0 * sines * cosines)  # the terms free of A
    by_along = PER_TURN * (linear + (alike[0] - unlike[0]))
    by_across, by_rest = PER_TURN * (alike[1] - unlike[1]), PER_TURN * (alike[2] - unlike[2])
    even = alike[4] + unlike[4]
    by_own = fma(
        8.0 * other.angle * own.cosine, along, fma(other.cosine, alike[3] - unlike[3], other.sine * even)
    )
    by_other = fma(
        8.0 * own.angle * other.cosine, along, fma(-own.cosine, alike[3] + unlike[3], own.sine * even)
    )
    return Overlap(
        fma(along, by_along, fma(across, by_across, rest_size * by_rest)),  # it is of degree 1 in w
        by_along,
        by_across,
        by_rest,
        PER_TURN * own.cosine * by_own,
        PER_TURN * other.cosine * by_other,
    )
