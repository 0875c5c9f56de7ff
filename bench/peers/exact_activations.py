"""The gradient of the exact loss of erf and tanh networks, for any array library, with the arrays of `exact`.

erf has its closed form. tanh has its Hermite series, of which only the odd terms are computed. It has the
fewest terms and nodes that keep the gradient of the case's own descent within `_GRADIENT_ERROR`.
"""

import math

import numpy as np

from bench.peers.case import Case, Floats
from bench.peers.exact import combined, dots, squared_norm
from bench.peers.library import Array, Arrays, Constants, Form, Library, Problem
from bench.peers.with_numpy import NumPy

_GRADIENT_ERROR = 2e-11  # With more, a peer would not follow fastneuron's trajectory closely enough.
_MOST_TERMS = 400
_LAST_NODE = 7.5


def gradient(
    library: Library,
    form: Form,
    problem: Problem,
    constants: Constants,
    weights: Array,
    _phase: Array,
    outputs: Array,
) -> Array:
    """By the weights, and then by the output weights if they are learned."""
    slopes = {"erf": _erf_slopes, "tanh": _tanh_slopes}[problem.activation]
    return library.xp.concatenate(
        slopes(library, form, constants, weights, outputs)[: 1 + problem.learns_outputs], 0
    )


def _with_teacher(library: Library, own: Array, teacher: Array) -> Array:
    xp = library.xp
    return xp.concatenate([own, xp.broadcast_to(teacher, (*teacher.shape[:2], own.shape[2]))], 1)


def _erf_slopes(library: Library, form: Form, constants: Constants, weights: Array, outputs: Array) -> Arrays:
    """Two units overlap by (2/π)·asin(u·u'), where u = w/√(1 + |w|²)."""
    xp, taught = library.xp, constants.teacher_weights
    shrinking = 1 / xp.sqrt(1 + squared_norm(form, weights))
    own = weights * shrinking
    others = _with_teacher(library, own, taught / xp.sqrt(1 + squared_norm(form, taught)))
    factors = _with_teacher(library, outputs, -constants.teacher_outputs)[:, None] * (2 / math.pi)
    sines = dots(library, form, own, others)
    slopes = factors / xp.sqrt(1 - sines * sines)
    of_weights = combined(library, form, slopes, others) - (slopes * sines).sum(2) * own
    return outputs * shrinking * of_weights, (factors * xp.asin(sines)).sum(2)


def _terms(library: Library, nodes: Array, table: Array, norms: Array) -> Array:
    """q_k = c_k/|w| for k = 1, 3, 5 and so on, from the slope of tanh at the positive nodes."""
    values = library.xp.tanh(nodes * norms)
    return (table @ (1 - values * values).reshape(len(nodes), -1)).reshape(len(table), *norms.shape[1:])


def _tanh_slopes(
    library: Library, form: Form, constants: Constants, weights: Array, outputs: Array
) -> Arrays:
    """Three polynomials in ρ² for each pair, by Horner's rule. docs/exact.md has the series."""
    nodes, table, teacher_axes, teacher_terms = constants.series
    norms = library.xp.sqrt(squared_norm(form, weights))
    axes, terms = weights / norms, _terms(library, nodes, table, norms)
    others = _with_teacher(library, axes, teacher_axes)
    other_terms = _with_teacher(library, outputs * norms * terms, teacher_terms)[:, None]
    cosines, terms = dots(library, form, axes, others), terms[:, :, None]
    squares, last = cosines * cosines, len(table) - 1
    value, slope, radial = terms[last:] * other_terms[last:], 0.0, 0.0
    for row in reversed(range(last)):
        other, k = other_terms[row : row + 1], 2 * row + 1
        radial = radial * squares + (math.sqrt((k + 1) * (k + 2)) * terms[row + 1 : row + 2]) * other
        value, slope = value * squares + terms[row : row + 1] * other, slope * squares + value
    of_weights = (
        combined(library, form, value + 2 * squares * slope, others) + (radial * cosines).sum(2) * axes
    )
    return outputs * of_weights, norms * (value * cosines).sum(2)


def _series(library: Library, count: int, teacher: Floats, teacher_outputs: Floats) -> tuple[Floats, ...]:
    """The trapezoid rule's nodes and its table for so many terms, and the teacher's axes and terms."""
    spacing = 2 * math.pi / (2 * math.sqrt(2 * count) + 4)
    nodes = np.arange(spacing / 2, _LAST_NODE, spacing)
    rows = [0 * nodes, spacing * math.sqrt(2 / math.pi) * np.exp(-(nodes**2) / 2)]
    for k in range(2 * count - 2):
        rows.append((nodes * rows[-1] - math.sqrt(k) * rows[-2]) / math.sqrt(k + 1))
    table = np.array(rows[1::2]) / np.sqrt(np.arange(1, 2 * count, 2))[:, None]
    norms, nodes = np.linalg.norm(teacher, axis=0, keepdims=True), nodes[:, None, None]
    return nodes, table, teacher / norms, -teacher_outputs * norms * _terms(library, nodes, table, norms)


def series_for(case: Case) -> tuple[Floats, ...]:
    """What `Constants.series` holds for this case."""
    if case.spec.data.mode != "population" or case.spec.student.activation != "tanh":
        return ()
    library, (teacher, _, teacher_outputs) = NumPy("cpu"), (part[None].T for part in case.teacher)
    weights, _, outputs = (np.concatenate(part[[0, -1]]).T for part in case.trajectory)

    # A descent comes to the teacher's norm, so the series must be long enough there too.
    grown = weights * np.linalg.norm(teacher, axis=0).max() / np.linalg.norm(weights, axis=0)
    weights, outputs = np.concatenate([weights, grown], 2), np.tile(outputs, 2)

    def gradient_with(count: int) -> Floats:
        constants = Constants(*[None] * 5, _series(library, count, teacher, teacher_outputs))
        return np.concatenate(_tanh_slopes(library, Form(), constants, weights, outputs))

    exact = gradient_with(_MOST_TERMS)
    count = next(
        count
        for count in range(8, _MOST_TERMS, 4)
        if np.abs(gradient_with(count) - exact).max() < _GRADIENT_ERROR
    )
    return _series(library, count, teacher, teacher_outputs)
