"""The gradient of the exact loss against a unit teacher, for any array library. Starts are the last axis."""

import math
from collections.abc import Iterator

from bench.peers.library import Array, Arrays, Constants, Form, Library
from bench.peers.sampled import sin_cos, times_i


def gradient(library: Library, form: Form, constants: Constants, weights: Array, phase: Array) -> Array:
    """(2d + 1, starts). The loss is |w|²·s(ψ)/(4π) − overlap(P, Q, |w|², ψ), with P + iQ = w·conj(v)."""
    xp, inputs = library.xp, len(weights)
    teacher, turned = constants.teacher_weights.mT, times_i(library, constants.teacher_weights).mT
    overlap = _plane_overlap if inputs == 2 else _corner_overlap

    def dot(left: Array, right: Array) -> Array:
        if form.dots == "unrolled":
            return sum(left[k : k + 1] * right[k : k + 1] for k in range(inputs))
        return (left * right).sum(0)[None]

    def parts(weights: Array, phase: Array) -> Arrays:
        real, imaginary, size = (dot(weights, other) for other in (teacher, turned, weights))
        sine, cosine = sin_cos(library, phase)
        edge, other_edge = (phase, sine, cosine), tuple(constants.teacher_edge[:, k] for k in range(3))
        spread = (phase + sine * cosine) / (2 * math.pi)
        return size, spread, cosine, *overlap(library, real, imaginary, size, edge, other_edge)

    if form.autodiff:

        def loss(weights: Array, phase: Array) -> Array:
            size, spread, _, value, *_ = parts(weights, phase)
            return (size * spread - value).sum()

        return xp.concatenate(library.gradient_of(loss)(weights, phase), 0)
    size, spread, cosine, _, by_real, by_imaginary, by_size, by_phase = parts(weights, phase)
    # One array, or torch computes these again for each coordinate.
    slopes = xp.concatenate(
        [2 * (spread - by_size), by_real, by_imaginary, size * cosine * cosine / math.pi - by_phase], 0
    )
    return xp.concatenate(
        [slopes[:1] * weights - slopes[1:2] * teacher - slopes[2:3] * turned, slopes[3:]], 0
    )


def _plane_overlap(
    library: Library, real: Array, imaginary: Array, size: Array, edge: Arrays, other_edge: Arrays
) -> Arrays:
    """The overlap at d = 1, and its derivatives by P, Q, |w|² and ψ. Compilers drop what goes unused."""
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
        q = xp.sqrt(xp.clip(size - u * u, 1e-300, None))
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
