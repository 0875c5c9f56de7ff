"""The gradient of ReLU's and zReLU's exact loss, for any array library. Arrays are (number, unit, start).

With coefficients c = o for the student's units and −o for the teacher's, the loss is ½·Σ c_a·c_b·E[f_a·f_b].
That *overlap* depends on w through |w|² and P + iQ = w·conj(v), with v the other unit's direction.
"""

import math
from collections.abc import Iterator
from functools import partial

from bench.peers.activations import Sectored, sin_cos
from bench.peers.case import Units
from bench.peers.library import Array, Arrays, Form, Library
from bench.peers.problem import OUTPUTS, PARAMETER, Constants, Problem

_TINY = 1e-300


def slopes(library: Library, form: Form, problem: Problem, constants: Constants, units: Units) -> list[Array]:
    """The slope of each of `problem.learned`."""
    if form.autodiff:
        loss = partial(_loss, library, form, problem, constants, units)
        return list(library.gradient_of(loss)(tuple([units[place] for place in problem.learned])))
    xp, (weights, _, phase, outputs) = library.xp, units
    edge, size = (phase, *sin_cos(library, phase)), squared_norm(form, weights)
    spread = _spread(*edge)

    # A unit's overlap with itself is 2·spread·|w|².
    of_weights, of_size = 0.0, outputs * spread
    of_phase, of_outputs = outputs * size * edge[2] * edge[2] / math.pi, 2 * outputs * spread * size
    for axes, terms in _pairs(
        library, form, problem, constants, (weights, edge, outputs), weights, edge, size
    ):
        # One array, or torch computes these again for each coordinate.
        by_axis = xp.concatenate(terms[1 : 1 + len(axes)], 0)
        for k, axis in enumerate(axes):
            of_weights = of_weights + combined(library, form, by_axis[k : k + 1], axis)
        of_outputs, of_size = of_outputs + terms[0].sum(2), of_size + terms[3].sum(2)
        of_phase = of_phase + terms[4].sum(2)
    rest = [outputs * of_phase] * (PARAMETER in problem.learned) + [of_outputs] * (OUTPUTS in problem.learned)
    joined = xp.concatenate([2 * of_size, *rest], 0)
    return [outputs * (of_weights + joined[:1] * weights), *(joined[k + 1 : k + 2] for k in range(len(rest)))]


def _loss(
    library: Library, form: Form, problem: Problem, constants: Constants, held: Units, learned: Arrays
) -> Array:
    """A number with the loss's gradient. Each pair counts once for each of its units, with the other held."""
    parts = list(held)
    for place, part in zip(problem.learned, learned, strict=True):
        parts[place] = part
    weights, _, phase, outputs = parts
    edge, size = (phase, *sin_cos(library, phase)), squared_norm(form, weights)
    own = held.weights, (held.parameter, *sin_cos(library, held.parameter)), held.outputs
    overlaps = outputs * _spread(*edge) * size
    for _, terms in _pairs(library, form, problem, constants, own, weights, edge, size):
        overlaps = overlaps + terms[0].sum(2)
    return (outputs * overlaps).sum()


def _spread(phase: Array, sine: Array, cosine: Array) -> Array:
    return (phase + sine * cosine) / (2 * math.pi)


def _pairs(
    library: Library,
    form: Form,
    problem: Problem,
    constants: Constants,
    own: tuple[Array, Arrays, Array],
    weights: Array,
    edge: Arrays,
    size: Array,
) -> Iterator[tuple[list[Array], list[Array]]]:
    """For the teacher's units and then the student's `own`: their axes, and the terms of the overlaps."""
    xp, teacher = library.xp, constants.teacher
    partners = [(teacher.weights, constants.exact, -teacher.outputs, False)] + [(*own, True)] * (
        problem.width > 1
    )
    is_complex, teacher_is_complex = (
        isinstance(m.sigma, Sectored) for m in (problem.student, problem.teacher)
    )
    for others, other_edge, coefficients, are_own in partners:
        norms = xp.sqrt(xp.clip(squared_norm(form, others), _TINY, None))
        axes, overlap = [others / norms], _real_overlap
        if is_complex or (teacher_is_complex and not are_own):
            axes.append(xp.concatenate([-axes[0][problem.dim :], axes[0][: problem.dim]], 0))
            overlap = _plane_overlap if problem.dim == 1 else _corner_overlap
        # From here on (1, unit, partner, start).
        parts, factor = [dots(library, form, weights, axis) for axis in axes], (coefficients * norms)[:, None]
        if are_own:
            unit = xp.cumsum(xp.ones_like(size[:, :, :1]), 1)
            factor, *parts = (library.masked(unit[:, :, None] != unit[:, None], a) for a in (factor, *parts))
        edges = tuple(part[:, :, None] for part in edge), tuple(part[:, None] for part in other_edge)
        yield (
            axes,
            [factor * term for term in overlap(library, parts[0], parts[-1], size[:, :, None], *edges)],
        )


def _total(form: Form, left: Array, right: Array) -> Array:
    if form.dots == "unrolled":
        return sum(left[k : k + 1] * right[k : k + 1] for k in range(len(left)))
    return (left * right).sum(0)[None]


def squared_norm(form: Form, weights: Array) -> Array:
    return _total(form, weights, weights)


def dots(library: Library, form: Form, weights: Array, axes: Array) -> Array:
    if form.dots == "matmul":
        return library.contracted("kas,kbs->abs", weights, axes)[None]
    return _total(form, weights[:, :, None], axes[:, None])


def combined(library: Library, form: Form, factors: Array, axes: Array) -> Array:
    if form.dots == "matmul":
        return library.contracted("abs,kbs->kas", factors[0], axes)
    if form.dots == "unrolled":
        return sum(factors[:, :, b] * axes[:, b : b + 1] for b in range(axes.shape[1]))
    return (factors * axes[:, None]).sum(2)


def _real_overlap(library: Library, real: Array, _: Array, size: Array, *_edges: Arrays) -> Arrays:
    """The overlap of two ReLUs, and its derivatives by P, Q, |w|² and ψ. Compilers drop what goes unused."""
    height = library.xp.sqrt(library.xp.clip(size - real * real, 0.0, None))
    shared, height = library.xp.atan2(height, -real) / (2 * math.pi), height / (2 * math.pi)
    return height + shared * real, shared, 0.0, height / (2 * size), 0.0


def _plane_overlap(
    library: Library, real: Array, imaginary: Array, size: Array, edge: Arrays, other_edge: Arrays
) -> Arrays:
    """The same for any two units at d = 1."""
    xp = library.xp
    (phase, sine, cosine), (other, other_sine, other_cosine) = edge, other_edge
    height = xp.abs(imaginary)
    angle = xp.atan2(height, real)
    nested, meeting, narrower = angle <= xp.abs(phase - other), angle <= phase + other, phase < other
    inner = 2 * xp.where(narrower, phase + sine * cosine, other + other_sine * other_cosine)
    shared = phase + other - angle + sine * cosine + other_sine * other_cosine
    squares = cosine * cosine + other_cosine * other_cosine

    def piecewise(if_nested: Array, if_meeting: Array) -> Array:
        return xp.where(nested, if_nested, xp.where(meeting, if_meeting, 0.0)) / (2 * math.pi)

    return (
        piecewise(real * inner, real * shared + height * (1 - squares)),
        piecewise(inner, shared + real * height / size),
        piecewise(0.0, xp.sign(imaginary) * (1 - squares - real * real / size)),
        0.0,
        piecewise(
            library.masked(narrower, 4 * real * cosine * cosine), 2 * cosine * (real * cosine + height * sine)
        ),
    )


def _corner_overlap(
    library: Library, real: Array, imaginary: Array, size: Array, edge: Arrays, other_edge: Arrays
) -> Arrays:
    """The same at any d: a sum over the four pairs of a student's edge α and a teacher's edge β."""
    corners = list(_corners(library, real, imaginary, size, edge, other_edge))
    return tuple(sum(terms) / (4 * math.pi**2) for terms in zip(*corners, strict=True))


def _corners(
    library: Library, real: Array, imaginary: Array, size: Array, edge: Arrays, other_edge: Arrays
) -> Iterator[Arrays]:
    xp = library.xp
    for side, other_side in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        sine, cosine = side * edge[1], edge[2]
        other_sine, other_cosine = other_side * other_edge[1], other_edge[2]
        gap = side * edge[0] - other_side * other_edge[0]
        ss, cc, sc, cs = sine * other_sine, cosine * other_cosine, sine * other_cosine, cosine * other_sine
        u = real * (cc + ss) + imaginary * (sc - cs)
        p = real * (sc - cs) - imaginary * (cc + ss)
        q = xp.sqrt(xp.clip(size - u * u, _TINY, None))
        angle, slope = xp.atan2(q, -u), p / q
        squares, bracket = (angle * angle - gap * gap) / 2, q * ss - p * slope * cc
        by_angle, by_q = real * angle + bracket, angle * (ss + slope * slope * cc)
        by_u, by_p = (by_angle - u * by_q) / q, -2 * angle * slope * cc - gap * (cc - ss)
        by_edge = angle * (q * cs + p * slope * sc) + p * (gap * (sc + cs) - cc + ss - by_u)
        sign = side * other_side
        yield (
            sign * (real * squares + angle * bracket - p * gap * (cc - ss)),
            sign * (squares + by_u * (cc + ss) + by_p * (sc - cs)),
            sign * (by_u * (sc - cs) - by_p * (cc + ss)),
            sign * (by_q - u * by_angle / size) / (2 * q),
            other_side * (by_edge + by_p * u - real * gap),
        )
