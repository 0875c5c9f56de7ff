"""Real expressions as a graph of operations, simplified as they are built.

A *term* is a plain float or a `Node`. Two nodes that compute the same thing in the same way are equal, so a
program computes it once. The order of a node's arguments follows from its content alone, so a formula rounds
alike in every process.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator
from typing import TypeAlias, TypeGuard

import numpy as np

from fastneuron.formulas.operations import OPERATIONS


class Node:
    """An operation on some terms, or an input if it has none. Its `key` is a hash of all that it computes."""

    __slots__ = ("arguments", "inputs", "key", "operation")

    def __init__(self, operation: str, *arguments: "Term") -> None:
        self.operation, self.arguments = operation, arguments
        self.key = hashlib.sha256(" ".join([operation, *map(_key, arguments)]).encode()).hexdigest()
        self.inputs: frozenset[str] = frozenset().union(*map(inputs_of, arguments)) or frozenset([operation])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


Term: TypeAlias = float | Node


def _key(term: Term) -> str:
    """A text that identifies a term, and by which the arguments of a sum or product are sorted."""
    return term.key if isinstance(term, Node) else f"~{term!r}"  # A number sorts after every node.


def inputs_of(term: Term) -> frozenset[str]:
    """The names of the inputs that a term depends on."""
    return term.inputs if isinstance(term, Node) else frozenset()


def varies(term: Term) -> bool:
    """Whether a term depends on any input but an activation's parameter p, which all samples share."""
    return bool(inputs_of(term) - {"p"})


def nodes_under(terms: Iterable[Term], known: Iterable[Term] = ()) -> Iterator[Node]:
    """Each node that these terms need, once, after its own arguments. The `known` ones are not entered."""
    seen, pending = set(known), [(term, False) for term in terms][::-1]
    while pending:
        term, is_ready = pending.pop()
        if isinstance(term, Node) and is_ready:
            yield term
        elif isinstance(term, Node) and term not in seen:
            seen.add(term)
            pending += [(term, True), *((argument, False) for argument in term.arguments[::-1])]


def _is(term: Term, operation: str) -> TypeGuard[Node]:
    return isinstance(term, Node) and term.operation == operation


def apply(operation: str, *arguments: Term) -> Term:
    """One of OPERATIONS on these terms. If all are numbers, so is the result."""
    if any(isinstance(argument, Node) for argument in arguments):
        return Node(operation, *arguments)
    with np.errstate(all="ignore"):
        return float(OPERATIONS[operation](*arguments)) + 0.0


def negate(term: Term) -> Term:
    return term.arguments[0] if _is(term, "negate") else apply("negate", term)


def add(left: Term, right: Term) -> Term:
    left, right = sorted((left, right), key=_key)
    if left == 0 or right == 0:
        return right if left == 0 else left
    return 0.0 if left == negate(right) else apply("add", left, right)


def subtract(left: Term, right: Term) -> Term:
    return add(left, negate(right))


def multiply(left: Term, right: Term) -> Term:
    """The product, simplified. Signs move outwards, so that the two halves of Im(z·conj(z)) cancel."""
    for one, other in ((left, right), (right, left)):
        if one == 0:
            return 0.0
        if one in (1, -1):
            return other if one == 1 else negate(other)
        if _is(one, "negate"):
            return negate(multiply(one.arguments[0], other))
    if left == right and _is(left, "abs"):
        return multiply(left.arguments[0], left.arguments[0])
    if left == right and _is(left, "sqrt") and _is_sum_of_squares(left.arguments[0]):
        return left.arguments[0]
    return apply("multiply", *sorted((left, right), key=_key))


def _is_sum_of_squares(term: Term) -> bool:
    parts = term.arguments if _is(term, "add") else (term,)
    return all(_is(part, "multiply") and part.arguments[0] == part.arguments[1] for part in parts)


def divide(left: Term, right: Term) -> Term:
    """left/right, as a product with the reciprocal, which is 0 at 0 and which equal divisors share."""
    if isinstance(left, Node) or isinstance(right, Node) or right == 0:
        return multiply(left, apply("reciprocal", right))
    return left / right


def pick(left: Term, right: Term, if_above: Term, if_not: Term) -> Term:
    """`if_above` where left > right, and else `if_not`."""
    if not isinstance(left, Node) and not isinstance(right, Node):
        return if_above if left > right else if_not
    return if_above if if_above == if_not else Node("pick", left, right, if_above, if_not)


def extreme(left: Term, right: Term, largest: bool) -> Term:
    """The maximum if `largest`, else the minimum.

    At a tie the varying term counts as the lower one, as in PyTorch's ReLUs.
    """
    if not varies(left):
        left, right = right, left
    return pick(left, right, left, right) if largest else pick(left, right, right, left)


def erf(term: Term) -> Term:
    """erf of a term. Its node also takes expm1(−x²), which its value and its slope share."""
    return apply("erf", term, apply("expm1", negate(multiply(term, term))))


def floor(term: Term) -> Term:
    return apply("floor", term)


def log(term: Term) -> Term:
    """The logarithm. For a sum of two exponentials, such as 1 + exp(a), its form cannot overflow."""
    parts = term.arguments if _is(term, "add") else ()
    exponents = [
        part.arguments[0] if isinstance(part, Node) else math.log(part)
        for part in parts
        if (_is(part, "exp") if isinstance(part, Node) else part > 0)
    ]
    if len(exponents) == 2:
        return add(exponents[1], apply("softplus", subtract(*exponents)))
    return apply("log", term)
