"""The language's arithmetic. Every value is a pair of real terms, and a real value has the imaginary part 0.

An operation that cannot be done raises ArithmeticError, with a sentence for the user.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fastneuron.formulas import graph
from fastneuron.formulas.graph import Node, Term, apply

_LARGEST_WHOLE_POWER = 1024  # Up to it, a power is a product, and so takes a negative or complex base.


class ComplexTerm(NamedTuple):
    """A value of the language: its real and its imaginary part, each a number or a node."""

    re: Term
    im: Term = 0.0

    @property
    def is_number(self) -> bool:
        return not (isinstance(self.re, Node) or isinstance(self.im, Node))

    def __complex__(self) -> complex:
        assert not isinstance(self.re, Node) and not isinstance(self.im, Node)
        return complex(self.re, self.im)


def add(left: ComplexTerm, right: ComplexTerm) -> ComplexTerm:
    return ComplexTerm(*map(graph.add, left, right))


def negate(value: ComplexTerm) -> ComplexTerm:
    return ComplexTerm(*map(graph.negate, value))


def subtract(left: ComplexTerm, right: ComplexTerm) -> ComplexTerm:
    return add(left, negate(right))


def conjugate(value: ComplexTerm) -> ComplexTerm:
    return ComplexTerm(value.re, graph.negate(value.im))


def multiply(left: ComplexTerm, right: ComplexTerm) -> ComplexTerm:
    times = graph.multiply
    return ComplexTerm(
        graph.subtract(times(left.re, right.re), times(left.im, right.im)),
        graph.add(times(left.re, right.im), times(left.im, right.re)),
    )


def _squared_modulus(value: ComplexTerm) -> Term:
    return graph.add(graph.multiply(value.re, value.re), graph.multiply(value.im, value.im))


def divide(left: ComplexTerm, right: ComplexTerm) -> ComplexTerm:
    if right == ComplexTerm(0.0):
        raise ArithmeticError("this divides by 0")
    if right.im != 0:
        left, right = multiply(left, conjugate(right)), ComplexTerm(_squared_modulus(right))
    return ComplexTerm(graph.divide(left.re, right.re), graph.divide(left.im, right.re))


def _whole_power(base: ComplexTerm, exponent: int) -> ComplexTerm:
    """A power as a product, by repeated squaring."""
    if exponent < 0:
        return divide(ComplexTerm(1.0), _whole_power(base, -exponent))
    if exponent <= 1:
        return base if exponent else ComplexTerm(1.0)
    half = _whole_power(base, exponent // 2)
    return multiply(multiply(half, half), _whole_power(base, exponent % 2))


def power(base: ComplexTerm, exponent: ComplexTerm) -> ComplexTerm:
    """base**exponent. A whole exponent takes any base, and any other exponent needs a real one."""
    if isinstance(base.re, float) and isinstance(exponent.re, float) and base.im == exponent.im == 0:
        try:
            return ComplexTerm(float(operator.pow(base.re, exponent.re)))
        except (ArithmeticError, TypeError):  # A negative base may give a complex number.
            raise ArithmeticError("this power has no finite, real value") from None
    fixed = exponent.re if isinstance(exponent.re, float) and exponent.im == 0 else None
    if fixed is not None and fixed.is_integer() and abs(fixed) <= _LARGEST_WHOLE_POWER:
        return _whole_power(base, int(fixed))
    if base.im != 0:
        raise ArithmeticError(f"a complex number takes only whole powers, up to {_LARGEST_WHOLE_POWER}")
    if exponent.im != 0:
        return exp(multiply(exponent, ComplexTerm(graph.log(base.re))))
    return ComplexTerm(apply("sqrt", base.re) if fixed == 0.5 else apply("power", base.re, exponent.re))


def modulus(value: ComplexTerm) -> ComplexTerm:
    return ComplexTerm(apply("abs", value.re) if value.im == 0 else apply("sqrt", _squared_modulus(value)))


def exp(value: ComplexTerm) -> ComplexTerm:
    return multiply(
        ComplexTerm(apply("exp", value.re)), ComplexTerm(apply("cos", value.im), apply("sin", value.im))
    )


def _cosh_sinh(term: Term) -> tuple[Term, Term]:
    up, down = apply("expm1", term), apply("expm1", graph.negate(term))
    return graph.add(graph.divide(graph.add(up, down), 2.0), 1.0), graph.divide(graph.subtract(up, down), 2.0)


def sin(value: ComplexTerm) -> ComplexTerm:
    cosh, sinh = _cosh_sinh(value.im)
    return ComplexTerm(
        graph.multiply(apply("sin", value.re), cosh), graph.multiply(apply("cos", value.re), sinh)
    )


def cos(value: ComplexTerm) -> ComplexTerm:
    cosh, sinh = _cosh_sinh(value.im)
    im = graph.negate(graph.multiply(apply("sin", value.re), sinh))
    return ComplexTerm(graph.multiply(apply("cos", value.re), cosh), im)


def tanh(value: ComplexTerm) -> ComplexTerm:
    real, sine, cosine = apply("tanh", value.re), apply("sin", value.im), apply("cos", value.im)
    return divide(
        ComplexTerm(graph.multiply(real, cosine), sine), ComplexTerm(cosine, graph.multiply(real, sine))
    )


def _of_reals(function: Callable[..., Term]) -> Callable[..., ComplexTerm]:
    """A function of real terms as one of the language, which refuses complex arguments."""

    def on_pairs(*values: ComplexTerm) -> ComplexTerm:
        if any(value.im != 0 for value in values):
            raise ArithmeticError("this takes real numbers only; use re, im or abs of a complex one")
        return ComplexTerm(function(*(value.re for value in values)))

    return on_pairs


BINARY_FUNCTIONS: dict[str, Callable[..., ComplexTerm]] = {
    "min": _of_reals(partial(graph.extreme, largest=False)),
    "max": _of_reals(partial(graph.extreme, largest=True)),
}
FUNCTIONS: dict[str, Callable[..., ComplexTerm]] = BINARY_FUNCTIONS | {
    "abs": modulus,
    "sqrt": _of_reals(partial(apply, "sqrt")),
    "exp": exp,
    "log": _of_reals(graph.log),
    "sin": sin,
    "cos": cos,
    "tanh": tanh,
    "erf": _of_reals(graph.erf),
    "floor": _of_reals(graph.floor),
    "ceil": _of_reals(lambda term: graph.negate(graph.floor(graph.negate(term)))),
    "round": _of_reals(lambda term: graph.floor(graph.add(term, 0.5))),
    "re": lambda value: ComplexTerm(value.re),
    "im": lambda value: ComplexTerm(value.im),
    "conj": conjugate,
}
