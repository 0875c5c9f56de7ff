"""An activation and its slopes at the nodes of a quadrature over a standard normal g.

This is the only kernel of the package that is compiled anew for each formula.
"""

from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.simd.compiling import kernel
from fastneuron.kernels.simd.lanes import broadcast
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import fma
from fastneuron.kernels.simd.structs import Struct

# The rows of `Nodes.unit`. The caller gives |w|, b and p, and gets E[σ], E[σ²] and the last nodes' share.
GIVEN_NORM, GIVEN_BIAS, GIVEN_PARAMETER, MEAN_VALUE, MEAN_SQUARE, LAST_SQUARE = range(NODE_ROWS := 6)
# The first index of `Nodes.derivatives`: the even parts of ∂σ/∂a and ∂σ/∂p. Each is followed by its odd part.
BY_A, BY_P = 0, 2


class Nodes(Struct):
    """The nodes, and the arrays in which `evaluate_nodes` takes and gives values. Each thread has its own."""

    sigma: Sigma
    places: Array  # (node, 2): a value g > 0, and the weight that g and −g have together
    unit: Array  # (NODE_ROWS, LANES)
    derivatives: Array  # (4, node, LANES)


@kernel
def evaluate_nodes(nodes: Nodes, first: int, count: int, sides: int) -> None:
    """Evaluate σ(norm·g + bias) at `count` places g from `first` on, and with two `sides` at −g too.

    The slopes are split into the parts that are even and odd in g. With one side, the whole slopes stand in
    the place of the even parts. LAST_SQUARE is the outermost nodes' share of the mean square.
    """
    sigma, unit, slopes = nodes.sigma, nodes.unit, nodes.derivatives
    norm, bias, parameter = load(unit, GIVEN_NORM), load(unit, GIVEN_BIAS), load(unit, GIVEN_PARAMETER)
    mean = square = last = weighted = value = broadcast(0.0)
    for side in range(sides):
        for node in range(count):
            inner = sigma.inner(fma(norm, load(nodes.places, (first + node, 0)), bias), 0.0, parameter)
            value = sigma.output(inner, 0.0)[0]  # type: ignore[arg-type]
            by_a, _, by_p = sigma.slopes(inner, 0.0, (1.0, 0.0))  # type: ignore[arg-type]
            store(slopes, (BY_A + side, node), by_a)
            store(slopes, (BY_P + side, node), by_p)
            weighted = value * load(nodes.places, (first + node, 1))
            mean, square = mean + weighted, fma(weighted, value, square)
        norm, last = -norm, fma(weighted, value, last)
    store(unit, MEAN_VALUE, mean * (1.0 / sides))
    store(unit, MEAN_SQUARE, square * (1.0 / sides))
    store(unit, LAST_SQUARE, last)
    for node in range(count if sides == 2 else 0):
        for row in (BY_A, BY_P):
            right, left = load(slopes, (row, node)), load(slopes, (row + 1, node))
            store(slopes, (row, node), 0.5 * (right + left))
            store(slopes, (row + 1, node), 0.5 * (right - left))
