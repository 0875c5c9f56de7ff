"""The overlap 2π·E[f·g] of two zReLUs f and g without bias, for Gaussian inputs. A ReLU has the phase π/2.

f has the weights w and the `own` phase ψ. g has weights v of norm 1, and the `other` phase ψ'. The overlap
depends on w through three numbers only: P + iQ (`along`, `across`), its complex coordinate along v, and ρ²
(`rest_size`), the squared norm of the rest. `inverse` is 1/|w|². docs/exact.md has the maths.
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
TINY = 1e-300  # It decides ties on a kink, and keeps q from being 0 there.
_U, _P, _Q, _A = range(4)  # the rows of a corner: U, p, q and A of `corner_overlap`


class Phase(NamedTuple):
    """A zReLU's phase ψ, with the functions of it that the formulas need."""

    angle: Real
    sine: Real
    cosine: Real
    power: Real  # s(ψ) = 2ψ + sin 2ψ, which is 2π·E[f²] for |w| = 1


REAL_PHASE = Phase(math.pi / 2, 1.0, 0.0, math.pi)


class Overlap(NamedTuple):
    """The overlap of two units, and its derivatives."""

    value: Real
    along: Real  # by P
    across: Real  # by Q
    rest: Real  # by ρ, over ρ
    phase: Real  # by ψ
    other_phase: Real  # by ψ'


# Of one corner's term: A²; its derivatives by U, p and ρ (over ρ); and two parts of those by α and β.
Corner = tuple[Real, Real, Real, Real, Real, Real]


@portable
def phase_of(angle: Real) -> Phase:
    sine, cosine = phase_sin_cos(angle)
    return Phase(angle, sine, cosine, 2.0 * fma(sine, cosine, angle))


@inlined
def planar_overlap(
    along: Real, across: Real, angle: Real, inverse: Real, own: Phase, other: Phase
) -> Overlap:
    """The overlap for ρ = 0, where the sectors lie in one plane and w is turned from v by θ = `angle`.

    It is P·s(min(ψ, ψ')) if one sector is nested in the other, and 0 if they are apart. If they cross, it is
    |w|·((ψ + ψ' − θ)·cos θ + ½·sin(2ψ − θ) + ½·sin(2ψ' − θ)).
    """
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
    """Write U, p and q of the corner (α, β), given the cosine and sine of α − β."""
    p = fma(along, sine, -(across * cosine))
    store(corner, _U, fma(across, sine, along * cosine))
    store(corner, _P, p)
    store(corner, _Q, sqrt(fma(p, p, rest_size)))


@inlined
def _corner(corner: Array, along: Real, inverse: Real, sines: Real, cosines: Real) -> Corner:
    """The `Corner` of the term P·A²/2 + A·(q·sines − (p²/q)·cosines).

    `sines` is sin α·sin β, and `cosines` is cos α·cos β.
    """
    u, p, q, angle = load(corner, _U), load(corner, _P), load(corner, _Q), load(corner, _A)
    per_q = 1.0 / q
    tilt = p * per_q
    square, p2_per_q = tilt * tilt, tilt * p
    by_angle = fma(along, angle, fma(q, sines, -(p2_per_q * cosines))) * inverse
    by_q = fma(angle, fma(square, cosines, sines), -(by_angle * u))
    return (
        angle * angle,
        by_angle * q,
        tilt * fma(angle, -2.0 * cosines, by_q),
        by_q * per_q,
        fma(angle * tilt * u, square - 3.0, fma(p, square, -p)),
        angle * (p2_per_q + q),
    )


@portable
def _mirrored_sum(a: Corner, b: Corner, cosine: Real, sine: Real) -> tuple[Real, Real, Real, Real, Real]:
    """Add the corners a = (α, β) and b = (−α, −β), given the cosine and sine of α − β.

    Returns the derivatives by P, Q and ρ (over ρ), and the two parts of those by the phases.
    """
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
    """The overlap for any ρ, as a sum over the four *corners*: the pairs of edges α = ±ψ and β = ±ψ'.

    With Y = α − β, and σ the product of the two signs,

        U = P·cos Y + Q·sin Y     p = P·sin Y − Q·cos Y     q = √(ρ² + p²)     A = atan2(q, −U)
        term = P·A²/2 + A·(q·sin α·sin β − (p²/q)·cos α·cos β)
        2π·overlap = P·(s(ψ)·s(ψ') − sin 2ψ·sin 2ψ') + Σ σ·term

    Its rounding error is near 1e-16·|w|. The two pairs of corners cancel exactly if either phase is 0.
    """
    sines, cosines, floored = own.sine * other.sine, own.cosine * other.cosine, rest_size + TINY
    first, second = own.sine * other.cosine, own.cosine * other.sine
    # These are the cosine and sine of ψ − ψ', and of ψ + ψ'.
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
        fma(along, by_along, fma(across, by_across, rest_size * by_rest)),  # It is of degree 1 in w.
        by_along,
        by_across,
        by_rest,
        PER_TURN * own.cosine * by_own,
        PER_TURN * other.cosine * by_other,
    )
