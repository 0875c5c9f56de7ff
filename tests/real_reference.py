"""The loss between real units with two inputs, and its slopes, by quadrature over the plane.

It shares nothing with the engine: no series, no closed form, and slopes that were worked out by hand.
"""

import mpmath
import numpy as np
import scipy.special

SWISH = "a/(1 + exp(-p*a))"
NAMES = ("weights", "bias", "parameter", "output_weights")


class Arrays:
    """NumPy, under the names that mpmath has."""

    exp, tanh, sin, cos, sqrt, log, pi = np.exp, np.tanh, np.sin, np.cos, np.sqrt, np.log, np.pi
    erf = scipy.special.erf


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


def _as_slopes(means):
    slopes = np.array(means[1:], float).reshape(-1, 5)
    return float(means[0]), dict(zip(NAMES, (slopes[:, :2], *slopes.T[2:]), strict=True))


def _disc(spacing):
    line = spacing * np.arange(-(9.3 // spacing), 9.3 // spacing + 1)
    x, y = (each.ravel() for each in np.meshgrid(line, line))
    return x[x * x + y * y < 86], y[x * x + y * y < 86]


def on_a_grid(names, student, teacher, spacing):
    """For smooth units, by the trapezoid rule in float64. The units are given as `rows_of` gives them."""
    x, y = _disc(spacing)
    weights = np.exp(-(x * x + y * y) / 2) * spacing**2 / (2 * np.pi)
    return _as_slopes([np.sum(weights * term) for term in _terms(names, student, teacher, x, y, Arrays)])


@mpmath.workdps(50)
def to_50_digits(student, teacher, spacing):
    """The same in 50-digit arithmetic. Without a spacing it is for ramps, from kink to kink."""
    names = student.activation, teacher.activation
    rows = [[list(map(mpmath.mpf, row)) for row in rows_of(each)] for each in (student, teacher)]
    if spacing:
        nodes = [(mpmath.mpf(x), mpmath.mpf(y)) for x, y in zip(*_disc(spacing), strict=True)]
        weights = [mpmath.exp(-(x * x + y * y) / 2) * spacing**2 / (2 * mpmath.pi) for x, y in nodes]
    else:  # Every term that counts grows as the squared radius, whose mean is 2.
        kinks = sorted(
            mpmath.atan2(side * w, -side * v) for w, v, *_ in rows[0] + rows[1] for side in (1, -1)
        )
        arcs = list(zip(kinks, [*kinks[1:], kinks[0] + 2 * mpmath.pi], strict=True))
        rule = mpmath.calculus.quadrature.GaussLegendre(mpmath.mp)
        turns = [node for arc in arcs for node in rule.get_nodes(*arc, 4, mpmath.mp.prec)]
        nodes = [(mpmath.cos(turn), mpmath.sin(turn)) for turn, _ in turns]
        weights = [weight / mpmath.pi for _, weight in turns]
    terms = (_terms(names, *rows, x, y, mpmath) for x, y in nodes)
    return _as_slopes([mpmath.fdot(weights, each) for each in zip(*terms, strict=True)])
