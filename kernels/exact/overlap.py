"""The exact loss of a neuron without bias and its gradient, for Gaussian inputs. docs/exact.md has the maths.

The loss sees w through three lengths: P + iQ, its complex coordinate along v, and ρ, the norm of the rest.
"""

import math
from typing import NamedTuple

from fastneuron.kernels.formulas.elementary import angle_of, larger, phase_sin_cos, sine_deficit, smaller
from fastneuron.kernels.formulas.unit import COLLAPSED_SIZE
from fastneuron.kernels.simd.compiling import formula, inlined
from fastneuron.kernels.simd.lanes import broadcast, mask_bits
from fastneuron.kernels.simd.primitives import Real, fma, sqrt, where

_PER_TURN = 1 / (2 * math.pi)
_TINY = 1e-300  # decides a tie on a kink itself


class Phase(NamedTuple):
    angle: Real
    sine: Real
    cosine: Real
    power: Real  # s(ψ) = 2ψ + sin 2ψ, which is 2π·E[f²] for |w| = 1


class Teacher(NamedTuple):
    norm: Real
    phase: Phase


class Terms(NamedTuple):
    """The loss and its derivatives by P, Q, ρ and ψ."""

    loss: Real
    along: Real
    across: Real
    rest: Real
    phase: Real


@formula
def phase_of(angle: Real) -> Phase:
    sine, cosine = phase_sin_cos(angle)
    return Phase(angle, sine, cosine, 2.0 * fma(sine, cosine, angle))


@formula
def _inverse_of(size: Real) -> Real:
    return where(size < COLLAPSED_SIZE, 0.0, 1.0 / size)


@inlined
def _planar_terms(
    along: Real, gap: Real, lateral: Real, own: Phase, teacher: Teacher
) -> tuple[Real, Real, Real, Real]:
    """The loss and its derivatives by P, `lateral` ≥ 0 and ψ, where only the angle θ from v to w matters.

    `gap` is P − |v|. Near the teacher no two terms cancel, so tiny losses keep their digits.
    """
    norm, other = teacher
    size = fma(along, along, lateral * lateral)

    # D = |ψ − ψ_v| and Σ = ψ + ψ_v; `excess` is half of |s(ψ) − s(ψ_v)|.
    spread, wider = abs(own.angle - other.angle), own.angle > other.angle
    spread_cosine = fma(own.cosine, other.cosine, own.sine * other.sine)
    spread_sine = abs(own.sine * other.cosine - own.cosine * other.sine)
    deficit = sine_deficit(spread, spread_sine)
    spread_sine = spread - deficit
    cosines, sines = own.cosine + other.cosine, own.sine - other.sine
    one_plus_cosine = 0.5 * fma(cosines, cosines, sines * sines)  # of Σ
    excess = fma(spread_sine, one_plus_cosine, deficit)
    shared = smaller(own.power, other.power)

    # One sector inside the other.
    distance = fma(gap, gap, lateral * lateral)
    loss = fma(0.5 * shared, distance, excess * where(wider, size, norm * norm))
    by_along = fma(shared, gap, where(wider, 2.0 * excess * along, 0.0))
    by_phase = own.cosine * (size - where(wider, 0.0, 2.0 * norm * along))

    if not mask_bits(2.0 * lateral >= along * spread_sine):  # θ < D/2 in every lane, so the rest adds 0
        by_lateral = own.power * lateral
        by_phase = 2.0 * _PER_TURN * own.cosine * by_phase
        return _PER_TURN * loss, _PER_TURN * by_along, _PER_TURN * by_lateral, by_phase

    # What changes when it sticks out by k = θ − D.
    inverse, radius, angle = _inverse_of(size), sqrt(size), angle_of(lateral, along)
    outside, apart = angle >= spread, angle >= larger(own.angle + other.angle, _TINY)
    crossing = outside & ~apart
    height = fma(lateral, spread_cosine, -(along * spread_sine))  # |w|·sin k
    versine = 0.5 * inverse * fma(radius - along, radius - along, lateral * lateral)  # 1 − cos θ
    bulge = sine_deficit(angle - spread, height * radius * inverse)
    loss = fma(norm, where(outside, fma(bulge, along, height * (one_plus_cosine - versine)), 0.0), loss)
    by_along = fma(norm, where(outside, angle - fma(along * lateral, inverse, excess), 0.0), by_along)
    kink = fma(own.cosine, own.cosine, other.cosine * other.cosine) - lateral * lateral * inverse
    by_lateral = fma(own.power, lateral, where(crossing, norm * kink, 0.0))
    pull = fma(own.cosine, fma(gap, along, lateral * lateral), -norm * lateral * own.sine)
    by_phase = where(outside, pull, by_phase)

    return (
        _PER_TURN * where(apart, 0.5 * fma(own.power, size, other.power * norm * norm), loss),
        _PER_TURN * where(apart, own.power * along, by_along),
        _PER_TURN * by_lateral,
        2.0 * _PER_TURN * own.cosine * where(apart, size * own.cosine, by_phase),
    )


@formula
def _corner(
    along: Real,
    across: Real,
    rest: Real,
    inverse: Real,
    own: Phase,
    own_sine: Real,
    sine: Real,
    cosine: Real,
) -> Terms:
    """The part of one pair of edges α = ±ψ and β = ±ψ_v that depends on A. `sine` and `cosine` are β's."""
    sines, cosines = own_sine * sine, own.cosine * cosine
    turn_cosine, turn_sine = cosines + sines, own_sine * cosine - own.cosine * sine
    u, p = fma(along, turn_cosine, across * turn_sine), fma(along, turn_sine, -(across * turn_cosine))
    q = sqrt(fma(p, p, fma(rest, rest, _TINY)))
    angle, per_q = angle_of(q, -u), 1.0 / q
    tilt, lift = p * per_q, rest * per_q
    arm = fma(q, sines, -(p * tilt * cosines))
    by_angle = fma(along, angle, arm) * inverse
    by_u = by_angle * q
    by_q = fma(angle, fma(tilt * tilt, cosines, sines), -(by_angle * u))
    by_p = tilt * fma(angle, -2.0 * cosines, by_q)
    half_square = 0.5 * angle * angle
    by_edge = fma(tilt * u * cosine, fma(tilt, tilt, -3.0), sine * fma(tilt, p, q))
    return Terms(
        fma(along, half_square, angle * arm),
        fma(by_u, turn_cosine, fma(by_p, turn_sine, half_square)),
        fma(by_u, turn_sine, -(by_p * turn_cosine)),
        by_q * lift,
        fma(angle, by_edge, -(p * lift * lift * cosine)),  # by α, over cos α
    )


@formula
def _signed_sum(first: Real, second: Real, third: Real, fourth: Real) -> Real:
    """In an order that gives exactly 0 if either phase is 0."""
    return (first - second) + (fourth - third)


@formula
def _corner_terms(along: Real, across: Real, rest: Real, own: Phase, teacher: Teacher) -> Terms:
    """For any w, as a sum over the four pairs of edges. Its rounding error is near 1e-16·|w|·|v|."""
    norm, other = teacher
    size = fma(along, along, fma(across, across, rest * rest))
    inverse = _inverse_of(size)
    a = _corner(along, across, rest, inverse, own, own.sine, other.sine, other.cosine)
    b = _corner(along, across, rest, inverse, own, -own.sine, other.sine, other.cosine)
    c = _corner(along, across, rest, inverse, own, own.sine, -other.sine, other.cosine)
    d = _corner(along, across, rest, inverse, own, -own.sine, -other.sine, other.cosine)
    # The terms free of A, summed over the corners.
    linear = own.power * other.power - 4.0 * own.sine * own.cosine * (other.sine * other.cosine)
    edges = fma(8.0 * other.angle * own.cosine, along, (a.phase - c.phase) + (b.phase - d.phase))

    power, scale = _PER_TURN * own.power, _PER_TURN * _PER_TURN * norm
    overlap = fma(linear, along, _signed_sum(a.loss, b.loss, c.loss, d.loss))
    return Terms(
        fma(-scale, overlap, 0.5 * fma(power, size, _PER_TURN * other.power * norm * norm)),
        fma(-scale, linear + _signed_sum(a.along, b.along, c.along, d.along), power * along),
        fma(-scale, _signed_sum(a.across, b.across, c.across, d.across), power * across),
        fma(-scale, _signed_sum(a.rest, b.rest, c.rest, d.rest), power * rest),
        own.cosine * fma(-scale, edges, 2.0 * _PER_TURN * size * own.cosine),
    )


@formula
def _finished(terms: Terms, size: Real) -> Terms:
    """Rounding must not make a loss negative, and w = 0 has gradient 0."""
    live = size >= COLLAPSED_SIZE
    return Terms(
        larger(terms.loss, 0.0),
        where(live, terms.along, 0.0),
        where(live, terms.across, 0.0),
        where(live, terms.rest, 0.0),
        where(live, terms.phase, 0.0),
    )


@inlined
def exact_terms(along: Real, across: Real, rest: Real, gap: Real, own: Phase, teacher: Teacher) -> Terms:
    """Each lane takes the planar form if it applies. The branches only skip what no lane needs."""
    zero = broadcast(0.0)
    in_line = rest == 0.0
    planar = in_line | ((own.cosine == 0.0) & (teacher.phase.cosine == 0.0))
    terms = Terms(zero, zero, zero, zero, zero)
    if mask_bits(~planar):
        terms = _corner_terms(along, across, rest, own, teacher)
    if mask_bits(planar):
        lateral = abs(across)
        to_across, to_rest = where(across > 0.0, 1.0, where(across < 0.0, -1.0, 0.0)), zero
        if mask_bits(~in_line):  # to two real neurons, Q and ρ are one direction
            lateral = where(in_line, lateral, sqrt(fma(across, across, rest * rest)))
            alone = in_line | (lateral == 0.0)
            to_across, to_rest = where(alone, to_across, across / lateral), where(alone, 0.0, rest / lateral)
        loss, by_along, by_lateral, by_phase = _planar_terms(along, gap, lateral, own, teacher)
        terms = Terms(
            where(planar, loss, terms.loss),
            where(planar, by_along, terms.along),
            where(planar, by_lateral * to_across, terms.across),
            where(planar, by_lateral * to_rest, terms.rest),
            where(planar, by_phase, terms.phase),
        )
    return _finished(terms, fma(along, along, fma(across, across, rest * rest)))
