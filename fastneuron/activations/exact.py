"""Which method gives the exact loss between two activations. The formulas decide, and no name does."""

import math
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from fastneuron.activations.activation import Activation
from fastneuron.activations.formula import Formula
from fastneuron.activations.inputs import A
from fastneuron.activations.names import RELU
from fastneuron.formulas.graph import Node, Term, inputs_of, nodes_under

EVEN, ODD, NO_PARITY = 1, -1, 0
_KEEP_PARITY, _MAKE_EVEN = {"negate", "reciprocal", "sin", "tanh"}, {"abs", "cos"}

# The engine has 4,096 terms, which leaves room for a student whose norms pass the teacher's.
_TEACHER_TERMS = 1536
_NODES = (np.arange(-420, 420) + 0.5) / 32
_TAIL = 5e-14  # the share of E[σ²] that the terms may leave out


class Method(Enum):
    SECTORS = auto()  # ReLU and zReLU
    RAMPS = auto()  # one slope on each side of 0
    ARCSINES = auto()  # a multiple of erf
    SERIES = auto()  # any smooth formula


def exact_method(student: Activation, teacher: Activation, has_bias: bool) -> Method | None:
    """The best method for the exact loss and gradient, with real labels and Gaussian inputs; or None."""
    both = student, teacher
    if not has_bias and all(map(_is_sector, both)):
        return Method.SECTORS
    if not has_bias and all(each.is_gated and not each.is_complex for each in both):
        return Method.RAMPS
    if not has_bias and all(map(erf_factors, both)):
        return Method.ARCSINES
    return Method.SERIES if student.is_smooth and teacher.is_smooth else None


def _is_sector(activation: Activation) -> bool:
    """Whether it is zReLU, or ReLU with no parameter, which their closed form would take for a phase."""
    is_relu = _real_part(activation) == _real_part(RELU) and activation.parameter_name is None
    return activation.has_edges or is_relu


def _real_part(activation: Activation) -> Term:
    """The real part of a real unit's formula, or 0 for any other activation."""
    return activation.value.re if isinstance(activation, Formula) and not activation.is_complex else 0.0


def _without_factors(term: Term) -> tuple[float, Term]:
    """A term split into a constant factor and the rest, as in (−2, x) for −(x·2).

    The graph sorts a product's arguments, so a number always comes second.
    """
    factor = 1.0
    while isinstance(term, Node):
        if term.operation == "negate":
            factor, term = -factor, term.arguments[0]
        elif term.operation == "multiply" and not isinstance(number := term.arguments[1], Node):
            factor, term = factor * number, term.arguments[0]
        else:
            break
    return factor, term


def erf_factors(activation: Activation) -> tuple[float, float] | None:
    """(outer, inner) if the formula is outer·erf(inner·a), and else None."""
    outer, term = _without_factors(_real_part(activation))
    if not isinstance(term, Node) or term.operation != "erf":
        return None
    inner, argument = _without_factors(term.arguments[0])
    return (outer, inner) if argument == A else None


def parity_of(activation: Activation) -> int:
    """Whether a real formula is EVEN or ODD in a for every p, as far as its steps show; else NO_PARITY."""
    parities: dict[Term, int] = {A: ODD}
    for node in nodes_under([_real_part(activation)], [A]):
        given = [parities.get(argument, EVEN) for argument in node.arguments]
        if "a" not in inputs_of(node) or all(parity == EVEN for parity in given):
            parities[node] = EVEN
        elif node.operation == "multiply":
            parities[node] = given[0] * given[1]
        elif node.operation in _MAKE_EVEN:
            parities[node] = abs(given[0])
        elif node.operation in (*_KEEP_PARITY, "erf") or (node.operation == "add" and given[0] == given[1]):
            parities[node] = given[0]
        else:
            parities[node] = NO_PARITY
    return parities.get(_real_part(activation), NO_PARITY)


def degree_of(activation: Activation) -> float:
    """A real formula's degree as a polynomial in a, as far as its steps show, or else infinity."""
    degrees: dict[Term, float] = {A: 1}
    for node in nodes_under([_real_part(activation)], [A]):
        given = [degrees.get(argument, 0) for argument in node.arguments]
        if node.operation == "multiply":
            degrees[node] = sum(given)
        elif node.operation in ("add", "negate") or not any(given):
            degrees[node] = max(given, default=0)
        else:
            degrees[node] = math.inf
    return degrees.get(_real_part(activation), 0)


@lru_cache(1024)
@np.errstate(all="ignore")  # A formula that overflows has no series.
def has_short_series(activation: Activation, norm: float, bias: float, parameter: float) -> bool:
    """Whether a smooth unit's Hermite series converges soon enough for the unit to be a teacher's.

    The squared coefficients must add up to the unit's variance. They are computed from its slope and the
    variance from its value, so that a quadrature which is too coarse fails the test.
    """
    places, weights = norm * _NODES + bias, np.exp(-(_NODES**2) / 2)
    weights /= weights.sum()
    values, slopes = activation(places, parameter).real, norm * activation.slopes(places, parameter)[0].real
    squares = weights * values**2
    allowed = _TAIL * squares.sum() - squares[0] - squares[-1]
    # `left` is the part of E[σ²] that the terms so far leave out.
    left = squares.sum() - weights.dot(values) ** 2
    if not np.isfinite(left) or (norm > 0 and not allowed > 0):
        return False
    now, before = weights, np.zeros_like(weights)  # These are the weights times h_(k−1) and h_(k−2).
    for k in range(1, _TEACHER_TERMS):
        left -= now.dot(slopes) ** 2 / k
        if left <= allowed:
            return bool(left >= -allowed)
        now, before = (_NODES * now - (k - 1) ** 0.5 * before) / k**0.5, now
    return False
