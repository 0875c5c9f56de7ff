"""The exact loss between two models, from the losses D between single units.

Give the student's units the coefficients c = o, and the teacher's c = −o. With C = Σ c and E_a = E[f_a²],

    L = ½·C·Σ c_a·E_a − Σ_{a<b} c_a·c_b·D_ab.

Between two neurons C is 0 and L is D, with all its digits. A unit is first *prepared*: its scaled weights,
then the rows named below.
"""

import math

from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.exact.overlap import Phase, Teacher, exact_terms, phase_of
from fastneuron.kernels.formulas.elementary import angle_of, larger
from fastneuron.kernels.formulas.unit import COLLAPSED_SIZE, OUTPUT, PHASE, add_coordinate, add_weight_terms
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import broadcast, like
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, fma, sqrt, where
from fastneuron.kernels.simd.structs import Struct

NORM, PER_NORM, ANGLE, SINE, COSINE, POWER, COEFFICIENT = range(PROFILE := 7)
_PER_TURN = 1 / (2 * math.pi)


class Pairs(Struct):
    """One thread's own."""

    shape: Shape
    all_real: bool  # of the student's units
    scales: Array  # (2d)
    constant: float  # the teacher's own pairs' share of the loss
    teacher: Array  # its point; with lanes if `units` has them
    units: Array  # the student's and then the teacher's, prepared
    rest: Array  # (2d, LANES) scratch


@inlined
def prepare(pairs: Pairs, point: Array, first: int, sign: float) -> tuple[Real, Real]:
    """Fill `pairs.units` from `first` on. Returns Σ c and Σ c·E over them."""
    inputs, units = 2 * pairs.shape.dim, pairs.units
    balance = energy = like(load(point, (0, 0)), 0.0)
    for unit in range(len(point)):
        size, row = like(balance, 0.0), first + unit
        for k in range(inputs):
            weight = load(point, (unit, k)) * load(pairs.scales, k)
            store(units, (row, k), weight)
            size = fma(weight, weight, size)
        norm, phase = (
            where(size < COLLAPSED_SIZE, 0.0, sqrt(size)),
            phase_of(load(point, (unit, inputs + PHASE))),
        )
        coefficient = sign * load(point, (unit, inputs + OUTPUT))
        profile = (
            norm,
            where(norm > 0.0, 1.0 / norm, 0.0),
            phase[0],
            phase[1],
            phase[2],
            phase[3],
            coefficient,
        )
        for k in range(PROFILE):
            store(units, (row, inputs + k), profile[k])
        balance, energy = balance + coefficient, fma(coefficient * _PER_TURN * phase.power, size, energy)
    return balance, energy


@inlined
def _wide(unit: Array, k: int) -> Real:
    return like(broadcast(0.0), load(unit, k))


@inlined
def _phase_in(unit: Array, first: int) -> Phase:
    return Phase(
        _wide(unit, first + ANGLE),
        _wide(unit, first + SINE),
        _wide(unit, first + COSINE),
        _wide(unit, first + POWER),
    )


@inlined
def _add_pair(pairs: Pairs, own: Array, other: Array, slopes: Array) -> tuple[Real, Real]:
    """Add −c·∂D/∂w to `slopes`, and return −c·D and −c·∂D/∂ψ."""
    dim, inputs, rest = pairs.shape.dim, 2 * pairs.shape.dim, pairs.rest
    norm, per_norm = _wide(other, inputs + NORM), _wide(other, inputs + PER_NORM)
    dot = re = im = size = broadcast(0.0)
    for k in range(inputs):
        dot = fma(load(own, k), load(other, k), dot)
    base = where(dot > 0.5 * norm * norm, 1.0, 0.0)  # measure from v or from 0, whichever is nearer
    for k in range(dim):
        v_re, v_im = load(other, k), load(other, dim + k)
        store(rest, k, fma(-base, v_re, load(own, k)))
        store(rest, dim + k, fma(-base, v_im, load(own, dim + k)))
        re, im = add_coordinate(re, im, load(rest, k), load(rest, dim + k), v_re, v_im)
    re, im = re * per_norm, im * per_norm
    for k in range(dim):
        u_re, u_im = add_weight_terms(
            load(rest, k),
            load(rest, dim + k),
            -re * per_norm,
            -im * per_norm,
            load(other, k),
            load(other, dim + k),
        )
        store(rest, k, u_re)
        store(rest, dim + k, u_im)
        size = fma(u_re, u_re, fma(u_im, u_im, size))
    length = where((norm > 0.0) & (dim == 1), 0.0, sqrt(size))
    along, gap = fma(base, norm, re), fma(base - 1.0, norm, re)
    terms = exact_terms(
        along, im, length, gap, _phase_in(own, inputs), Teacher(norm, _phase_in(other, inputs))
    )

    weight = -_wide(other, inputs + COEFFICIENT)
    by_rest = weight * where(length > 0.0, terms.rest / length, 0.0)
    by_along, by_across = weight * per_norm * terms.along, weight * per_norm * terms.across
    for k in range(dim):
        re, im = (
            fma(by_rest, load(rest, k), load(slopes, k)),
            fma(by_rest, load(rest, dim + k), load(slopes, dim + k)),
        )
        re, im = add_weight_terms(re, im, by_along, by_across, load(other, k), load(other, dim + k))
        store(slopes, k, re)
        store(slopes, dim + k, im)
    return weight * terms.loss, weight * terms.phase


@inlined
def _add_real_pair(pairs: Pairs, own: Array, other: Array, slopes: Array) -> tuple[Real, Real]:
    """Likewise and quicker for two real units, but for the slope along w itself, which it returns second.

    D = |w − v|²/4 − (h − θ·w·v)/(2π), with h = |w|·|v|·sin θ. Near θ = 0 and π, h keeps half its digits,
    but its error cancels against θ's.
    """
    inputs = 2 * pairs.shape.dim
    dot = second = broadcast(0.0)
    for k in range(0, inputs, 2):
        dot, second = (
            fma(load(own, k), load(other, k), dot),
            fma(load(own, k + 1), load(other, k + 1), second),
        )
    dot += second
    own_norm, norm, weight = (
        load(own, inputs + NORM),
        load(other, inputs + NORM),
        -load(other, inputs + COEFFICIENT),
    )
    height = sqrt(larger(fma(-dot, dot, (own_norm * norm) * (own_norm * norm)), 0.0))
    angle = angle_of(height, dot)
    by_other = weight * fma(_PER_TURN, angle, -0.5)
    for k in range(inputs):
        store(slopes, k, fma(by_other, load(other, k), load(slopes, k)))
    loss = fma(
        -_PER_TURN, fma(-angle, dot, height), 0.25 * fma(own_norm, own_norm, fma(-2.0, dot, norm * norm))
    )
    per_norm = load(own, inputs + PER_NORM)
    return weight * loss, weight * fma(-_PER_TURN * height, per_norm * per_norm, 0.5)


@inlined
def unit_gradient(pairs: Pairs, own: Array, skipped: int, balance: Real, energy: Real, slopes: Array) -> Real:
    """Write the gradient of a prepared unit in each lane to `slopes`, and return its share of the loss.

    Its pair with the student's unit `skipped` is left out. A unit's pair with itself is 0.
    """
    inputs, width = 2 * pairs.shape.dim, pairs.shape.width
    among = taught = by_phase = radial = broadcast(0.0)
    for k in range(inputs):
        store(slopes, k, 0.0)
    for partner in range(len(pairs.units)):
        if partner == skipped:
            continue
        if pairs.all_real and partner < width:
            loss, slope = _add_real_pair(pairs, own, pairs.units[partner], slopes)
            radial += slope
        else:
            loss, slope = _add_pair(pairs, own, pairs.units[partner], slopes)
            by_phase += slope
        among, taught = (among + loss, taught) if partner < width else (among, taught + loss)

    norm, phase, coefficient = (
        load(own, inputs + NORM),
        _phase_in(own, inputs),
        load(own, inputs + COEFFICIENT),
    )
    is_open = norm > 0.0  # at w = 0 no input opens the gate
    radial = fma(balance * _PER_TURN, phase.power, radial)
    for k in range(inputs):
        slope = fma(radial, load(own, k), load(slopes, k)) * load(pairs.scales, k)
        store(slopes, k, where(is_open, coefficient * slope, 0.0))
    by_phase = fma(2.0 * _PER_TURN * balance * phase.cosine, phase.cosine * norm * norm, by_phase)
    store(slopes, inputs + PHASE, coefficient * by_phase)
    own_energy = 0.5 * balance * _PER_TURN * phase.power * norm * norm
    store(
        slopes,
        inputs + OUTPUT,
        where(is_open & (phase.angle > 0.0), 0.5 * energy + own_energy + among + taught, 0.0),
    )
    return coefficient * fma(0.5, among, taught)
