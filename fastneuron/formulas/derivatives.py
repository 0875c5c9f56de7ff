"""Derivatives in reverse mode: the nodes that carry a slope from a formula's outputs back to its inputs."""

import math
from collections import defaultdict
from collections.abc import Sequence

from fastneuron.formulas.graph import (
    Node,
    Term,
    add,
    apply,
    divide,
    multiply,
    negate,
    nodes_under,
    pick,
    subtract,
)


def _unless_zero(slope: Term, factor: Term) -> Term:
    """slope·factor, where a slope of 0 outweighs a factor that has overflowed, as far out in a sigmoid."""
    return pick(apply("abs", slope), 0.0, multiply(slope, factor), 0.0)


def _passed_back(node: Node, slope: Term) -> list[Term]:
    """The slope in each of a node's arguments, from the slope in the node."""
    first, last = node.arguments[0], node.arguments[-1]
    match node.operation:
        case "add":
            return [slope, slope]
        case "multiply":
            return [multiply(slope, last), multiply(slope, first)]
        case "negate":
            return [negate(slope)]
        case "abs":
            return [pick(first, 0.0, slope, pick(0.0, first, negate(slope), 0.0))]
        case "pick":
            switch = node.arguments[:2]
            return [0.0, 0.0, pick(*switch, slope, 0.0), pick(*switch, 0.0, slope)]  # type: ignore[call-arg]
        case "reciprocal":
            return [negate(multiply(multiply(slope, node), node))]
        case "power":
            by_base = multiply(last, divide(node, first))
            by_exponent = multiply(node, apply("log", pick(first, 0.0, first, 1.0)))
            return [_unless_zero(slope, by_base), _unless_zero(slope, by_exponent)]
        case "sqrt":
            return [multiply(divide(slope, node), 0.5)]
        case "exp":
            return [_unless_zero(slope, node)]
        case "expm1":
            return [_unless_zero(slope, add(node, 1.0))]
        case "log":
            return [divide(slope, first)]
        case "softplus":
            return [negate(multiply(slope, apply("expm1", negate(node))))]
        case "sin":
            return [multiply(slope, apply("cos", first))]
        case "cos":
            return [negate(multiply(slope, apply("sin", first)))]
        case "tanh":
            return [multiply(slope, subtract(1.0, multiply(node, node)))]
        case "erf":
            return [multiply(slope, multiply(add(last, 1.0), 2 / math.sqrt(math.pi))), 0.0]
    raise NotImplementedError(node.operation)


def slopes_in(inputs: Sequence[Node], weighted: Sequence[tuple[Term, Term]]) -> list[Term]:
    """The slope of Σ output·weight in each input, for pairs (output, weight). Weights count as constants."""
    slopes: dict[Term, Term] = defaultdict(float)
    for output, weight in weighted:
        slopes[output] = add(slopes[output], weight)
    for node in reversed(list(nodes_under(output for output, _ in weighted))):
        if node.arguments and slopes[node] != 0:
            for argument, slope in zip(node.arguments, _passed_back(node, slopes[node]), strict=True):
                slopes[argument] = add(slopes[argument], slope)
    return [slopes[each] for each in inputs]
