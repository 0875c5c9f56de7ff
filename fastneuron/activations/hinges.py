"""A piecewise linear function of one variable as a sum of ReLUs, for which the loss along lines is known.

The function is followed outwards from 0, to either side. Each change of its slope is one *hinge*.
"""

from typing import NamedTuple

import numpy as np

from fastneuron.activations.inputs import P
from fastneuron.arrays import Floats
from fastneuron.formulas.derivatives import slopes_in
from fastneuron.formulas.graph import Node, Term, nodes_under, subtract
from fastneuron.formulas.programs import evaluated, program_of


class Hinges(NamedTuple):
    """The sum of gain·max(sign·x + offset, 0) over the last axis. A gain of 0 only fills a place."""

    gain: Floats
    sign: Floats
    offset: Floats


def _value_and_slope(term: Term, variable: Node, x: Floats, parameters: Floats) -> list[Floats]:
    """A term's value and its slope in the variable at x, which has a row for each of the parameters."""
    program = program_of([variable, P], [term, *slopes_in([variable], [(term, 1.0)])])
    return evaluated(program, x, parameters[:, None])


def _pieces(knots: Floats) -> tuple[Floats, Floats]:
    """A point inside the piece that begins at each knot, and that piece's end. The last piece has no end."""
    ends = np.column_stack([knots[:, 1:], np.full(len(knots), np.nan)])
    is_last = np.isnan(ends)
    return np.where(is_last, 2 * knots + 1, (knots + ends) / 2), np.where(is_last, np.inf, ends)


@np.errstate(all="ignore")  # A switch that is flat on a piece has no root there.
def _on_one_side(term: Term, variable: Node, parameters: Floats, side: float) -> Hinges:
    """The hinges that make up a term's change from 0 outwards, on the `side` 1 or −1. A *knot* is a bend."""
    knots = np.zeros((len(parameters), 1))  # These are distances from 0, in order, and then NaN.
    for node in nodes_under([term]):
        if node.operation in ("abs", "pick"):
            # What the node switches on is linear between the knots that were found before it.
            switch = node.arguments[0] if node.operation == "abs" else subtract(*node.arguments[:2])
            inside, ends = _pieces(knots)
            value, slope = _value_and_slope(switch, variable, side * inside, parameters)
            roots = inside - value / (side * slope)
            knots = np.sort(np.hstack([knots, np.where((knots < roots) & (roots < ends), roots, np.nan)]))
            knots = knots[:, : max(1, np.isfinite(knots).any(axis=0).sum())]
    slopes = side * _value_and_slope(term, variable, side * _pieces(knots)[0], parameters)[1]
    gains = np.where(np.isnan(knots), 0.0, np.diff(slopes, prepend=0.0))
    return Hinges(gains, np.full_like(knots, side), -np.nan_to_num(knots))


def hinges_of(term: Term, variable: Node, parameters: Floats) -> Hinges:
    """The hinges of a term in this variable and p, with a row for each p. The first hinge is constant."""
    zeros = np.zeros((len(parameters), 1))
    constant = Hinges(_value_and_slope(term, variable, zeros, parameters)[0], zeros, zeros + 1)
    sides = (_on_one_side(term, variable, parameters, side) for side in (1.0, -1.0))
    return Hinges(*map(np.hstack, zip(constant, *sides, strict=True)))
