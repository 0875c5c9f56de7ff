"""The loss between real units with two inputs, and its slopes, by quadrature over the plane.

It shares nothing with the engine: no series, no closed form, and slopes that were worked out by hand.
"""

import mpmath
import numpy as np
import scipy.special

SWISH = "a/(1 + exp(-p*a))"
NAMES = ("weights", "bias", "parameter", "output_weights")


class Float64:
    exp, tanh, sin, cos, sqrt, atan2, erf = (
        np.exp,
        np.tanh,
        np.sin,
        np.cos,
        np.sqrt,
        np.atan2,
        scipy.special.erf,
    )
    numbers, pi = np.vectorize(float), np.pi


class FiftyDigits:
    """The same for arrays of mpmath's numbers."""

    exp, tanh, sin, cos, sqrt, atan2, erf, numbers = (
        np.vectorize(getattr(mpmath, name), [object])
        for name in ("exp", "tanh", "sin", "cos", "sqrt", "atan2", "erf", "mpf")
    )
    pi = mpmath.pi


def unit_at(name, a, p, m):
    """σ and its slopes in a and in p, with the functions of `m`."""
    if name == "tanh":
        value = m.tanh(a)
        return value, 1 - value * value, 0 * a
    if name == "erf":
        return m.erf(a / m.sqrt(2)), m.sqrt(2 / m.pi) * m.exp(-a * a / 2), 0 * a
    if name == "square":
        return a * a, 2 * a, 0 * a
    if name == "sin(p*a)":
        return m.sin(p * a), p * m.cos(p * a), a * m.cos(p * a)
    if name == SWISH:
        gate = (1 + m.tanh(p * a / 2)) / 2
        return a * gate, gate + p * a * gate * (1 - gate), a * a * gate * (1 - gate)
    below = (a <= 0) * 1
    slope = 1 - below + below * {"leaky_relu": p, "relu": 0}[name]
    return slope * a, slope, below * a


def rows_of(network):
    """Each unit as (w₁, w₂, b, p, o)."""
    width = len(network.weights)
    others = (np.zeros(width) if each is None else each for each in (network.bias, network.parameter))
    return np.column_stack([network.weights, *others, network.output_weights])


def _terms(names, student, teacher, x, y, m):
    """At some inputs: the loss, and then each student's unit's five slopes."""
    units = [
        [unit_at(name, w * x + v * y + b, p, m) for w, v, b, p, _ in rows]
        for name, rows in zip(names, (student, teacher), strict=True)
    ]
    outputs = [
        sum(row[4] * unit[0] for row, unit in zip(*each, strict=True))
        for each in zip((student, teacher), units, strict=True)
    ]
    residual = outputs[0] - outputs[1]
    yield residual * residual / 2
    for row, (value, by_a, by_p) in zip(student, units[0], strict=True):
        slope = residual * row[4] * by_a
        yield from (slope * x, slope * y, slope, residual * row[4] * by_p, residual * value)


def _nodes(rows, spacing, m):
    """Inputs x and y, and their weights. Smooth units get the trapezoid rule with this spacing.

    Ramps have no spacing. All that counts of them grows as the squared radius, whose mean is 2, so they get
    Gauss's rule on the unit circle, from kink to kink.
    """
    if spacing:
        line = spacing * np.arange(-(9.3 // spacing), 9.3 // spacing + 1)
        x, y = (each.ravel() for each in np.meshgrid(line, line))
        x, y = (m.numbers(each[x * x + y * y < 86]) for each in (x, y))
        return x, y, m.exp(-(x * x + y * y) / 2) * spacing**2 / (2 * m.pi)
    kinks = np.sort(np.hstack([m.atan2(side * rows[:, 0], -side * rows[:, 1]) for side in (1, -1)]))
    halves = np.diff(kinks, append=kinks[0] + 2 * m.pi)[:, None] / 2
    with mpmath.workdps(50):
        rule = mpmath.calculus.quadrature.GaussLegendre(mpmath.mp).get_nodes(-1, 1, 4, mpmath.mp.prec)
    places, weights = m.numbers(np.array(rule)).T
    turns = (kinks[:, None] + halves * (1 + places)).ravel()
    return m.cos(turns), m.sin(turns), (halves * weights).ravel() / m.pi


@mpmath.workdps(50)
def by_quadrature(student, teacher, spacing, m=Float64):
    """The loss and the student's slopes."""
    rows = [m.numbers(rows_of(each)) for each in (student, teacher)]
    x, y, weights = _nodes(np.vstack(rows), spacing, m)
    terms = _terms((student.activation, teacher.activation), *rows, x, y, m)
    loss, *slopes = (float(np.sum(weights * term)) for term in terms)
    slopes = np.reshape(slopes, (-1, 5))
    return loss, dict(zip(NAMES, (slopes[:, :2], *slopes.T[2:]), strict=True))
