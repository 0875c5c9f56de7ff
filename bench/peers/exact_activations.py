"""The gradient of the other activations' exact loss, for any array library, with the arrays of `exact`.

Ramps and erf have their closed forms. Other smooth units have their Hermite series, of which an odd or even
unit needs every other term. docs/exact.md has the formulas, and `exact_tables` makes `Constants.exact`.
"""

import math

from bench.peers.case import Units
from bench.peers.exact import combined, dots, squared_norm
from bench.peers.library import Array, Arrays, Form, Library
from bench.peers.problem import BIAS, OUTPUTS, PARAMETER, WEIGHTS, Constants, Model, Problem
from fastneuron.activations.exact import EVEN, ODD, Method

# By its place in `Units`, the slope in each array. All but the output weights' lack the factor o.
Slopes = dict[int, Array]


def slopes(library: Library, form: Form, problem: Problem, constants: Constants, units: Units) -> list[Array]:
    """The slope of each of `problem.learned`."""
    method = problem.exact.method
    maths = (
        _ramp_slopes
        if method is Method.RAMPS
        else _erf_slopes
        if method is Method.ARCSINES
        else _series_slopes
    )
    found = maths(library, form, problem, constants.exact, units)
    return [found[place] if place == OUTPUTS else units.outputs * found[place] for place in problem.learned]


def _with_teacher(library: Library, own: Array, teacher: Array) -> Array:
    xp = library.xp
    return xp.concatenate([own, xp.broadcast_to(teacher, (*teacher.shape[:2], own.shape[2]))], 1)


def values_and_slopes(library: Library, model: Model, parameter: Array, a: Array) -> list[Array]:
    """σ(a) and its slope in a; and that in p, if p is learned."""
    values, kept = model.sigma.forward(library, parameter, a)
    lines, of_parameter = model.sigma.backward(library, kept, (1.0,))
    return [*values, *lines, *(each[0] for each in of_parameter)]


def ramp_factors(library: Library, model: Model, parameter: Array) -> list[Arrays]:
    """The e and l of e·|a| + l·a; and their slopes in p, if p is learned."""
    one = library.xp.ones_like(parameter)
    up, down = (
        values_and_slopes(library, model, parameter, one),
        values_and_slopes(library, model, parameter, -one),
    )
    return [((up[k] + down[k]) / 2, (up[k] - down[k]) / 2) for k in range(0, len(up), 2)]


def _ramp_slopes(library: Library, form: Form, problem: Problem, tables: Arrays, units: Units) -> Slopes:
    xp, (teacher_axes, teacher_even, teacher_odd, is_other) = library.xp, tables
    norms, factors = (
        xp.sqrt(squared_norm(form, units.weights)),
        ramp_factors(library, problem.student, units.parameter),
    )
    axes, (even, odd), lengths = units.weights / norms, factors[0], units.outputs * norms
    others = _with_teacher(library, axes, teacher_axes)
    other_even = _with_teacher(library, lengths * even, teacher_even)[:, None] * (2 / math.pi)
    other_odd = _with_teacher(library, lengths * odd, teacher_odd)[:, None]
    cosines = dots(library, form, axes, others)
    sines = is_other * xp.sqrt(library.larger(1 - cosines * cosines, 0.0))  # A unit's own is exactly 0.
    turning, radial = other_even * xp.atan2(cosines, sines), (other_even * sines).sum(2)
    by_even, by_odd = norms * (radial + (turning * cosines).sum(2)), norms * (other_odd * cosines).sum(2)
    along_others = even[:, :, None] * turning + odd[:, :, None] * other_odd
    return {
        WEIGHTS: combined(library, form, along_others, others) + even * radial * axes,
        PARAMETER: factors[-1][0] * by_even + factors[-1][1] * by_odd,
        OUTPUTS: even * by_even + odd * by_odd,
    }


def _erf_slopes(library: Library, form: Form, problem: Problem, tables: Arrays, units: Units) -> Slopes:
    """Two units erf(k·a) overlap by (2/π)·asin(u·u'), where u = w/√(1/2k² + |w|²)."""
    xp, (teacher_axes, teacher_factors), (outer, inner) = library.xp, tables, problem.exact.erf_factors
    shrinking = 1 / xp.sqrt(0.5 / inner**2 + squared_norm(form, units.weights))
    own = units.weights * shrinking
    others = _with_teacher(library, own, teacher_axes)
    factors = _with_teacher(library, units.outputs, teacher_factors)[:, None] * (2 * outer**2 / math.pi)
    sines = dots(library, form, own, others)
    slopes = factors / xp.sqrt(1 - sines * sines)
    found = {WEIGHTS: shrinking * (combined(library, form, slopes, others) - (slopes * sines).sum(2) * own)}
    if OUTPUTS in problem.learned:
        found[OUTPUTS] = (factors * xp.asin(sines)).sum(2)
    return found


def series_terms(
    library: Library, parity: int, tables: Arrays, norms: Array, values: Array, slopes: Array
) -> Array:
    """q_k = c_k/|w| for each order k in use, from σ and its slope at the nodes."""
    _, of_slopes, of_values, *_ = tables
    terms = _at_nodes(of_slopes, slopes)
    return (
        terms
        if parity == ODD
        else library.xp.concatenate([_at_nodes(of_values[:1], values) / norms, terms], 0)
    )


def _at_nodes(table: Array, values: Array) -> Array:
    return (table @ values.reshape(len(values), -1)).reshape(len(table), *values.shape[1:])


def _series_slopes(library: Library, form: Form, problem: Problem, tables: Arrays, units: Units) -> Slopes:
    """Each slope is a polynomial for each pair: in their cosine ρ, or with every other term in ρ²."""
    nodes, _, of_values, two_on, one_on, teacher_axes, teacher_terms = tables
    parity, count = problem.exact.parity, len(teacher_terms)
    norms = library.xp.sqrt(squared_norm(form, units.weights))
    axes, places = (
        units.weights / norms,
        nodes * norms + units.bias if problem.student.has_bias else nodes * norms,
    )
    values, slopes, *by_parameter = values_and_slopes(library, problem.student, units.parameter, places)
    terms = series_terms(library, parity, tables, norms, values, slopes)
    others = _with_teacher(library, axes, teacher_axes)
    other_terms = _with_teacher(library, units.outputs * norms * terms[:count], teacher_terms)
    lefts = {OUTPUTS: terms[:count], WEIGHTS: two_on * terms[-count:]}
    if BIAS in problem.learned:
        lefts[BIAS] = one_on * terms[1 : count + 1]
    if PARAMETER in problem.learned:
        lefts[PARAMETER] = _at_nodes(of_values, by_parameter[0])
    cosines = dots(library, form, axes, others)
    variable = cosines * cosines if parity else cosines
    polynomials = _by_horner if form.sums == "unrolled" else _by_powers
    slope, each = polynomials(
        library, [left[:, :, None] for left in lefts.values()], other_terms[:, None], variable
    )
    turning = (
        each[0] + 2 * variable * slope if parity == ODD else 2 * cosines * slope if parity == EVEN else slope
    )
    found = {place: (each[k] * cosines if parity == ODD else each[k]).sum(2) for k, place in enumerate(lefts)}
    found[WEIGHTS] = combined(library, form, turning, others) + found[WEIGHTS] * axes
    found[OUTPUTS] = norms * found[OUTPUTS]
    return found


def _by_horner(library: Library, lefts: list[Array], right: Array, u: Array) -> tuple[Array, list[Array]]:
    """The derivative of the first of the polynomials Σ left_j·right_j·u^j, and the value of each."""
    last = len(right) - 1
    slope, values = 0.0, [left[last:] * right[last:] for left in lefts]
    for j in reversed(range(last)):
        slope, other = slope * u + values[0], right[j : j + 1]
        values = [value * u + left[j : j + 1] * other for value, left in zip(values, lefts, strict=True)]
    return slope, values


def _by_powers(library: Library, lefts: list[Array], right: Array, u: Array) -> tuple[Array, list[Array]]:
    """The same in a few operations on long arrays."""
    xp = library.xp
    powers, orders = xp.ones_like(u), xp.cumsum(xp.ones_like(right[1:, :, :1, :1]), 0)
    while len(powers) < len(right):
        powers, u = xp.concatenate([powers, powers[: len(right) - len(powers)] * u], 0), u * u
    weighted = right * powers
    slope = ((orders * lefts[0][1:]) * right[1:] * powers[:-1]).sum(0)[None]
    return slope, [(left * weighted).sum(0)[None] for left in lefts]
