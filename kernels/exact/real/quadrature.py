"""The tables that turn a function's values at some nodes into its Hermite coefficients.

The rule is the trapezoid's, which converges exponentially on smooth functions. A *grade* is a number of terms
with nodes to match. The orthonormal Hermite polynomial h_k oscillates at the frequency √k, so the nodes
sample a little over twice the highest one.
"""

import math

from fastneuron.kernels.maths.elementary import exp
from fastneuron.kernels.simd.compiling import kernel
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Struct

BLOCK = 4  # terms of one parity that are summed together
# The columns of `Quadrature.grades`.
BLOCKS, NODES, FIRST_NODE, FIRST_ENTRY = range(4)


class Quadrature(Struct):
    """The tables of all grades, one grade after the other. Threads share them."""

    # (grade, 4), int64: its blocks of each parity, its nodes, and its first place and first entry.
    grades: Array
    places: Array  # (node, 2): a value g > 0, and the weight that g and −g have together
    entries: Array  # (·, BLOCK): weight·h_k(g), by grade, parity of k, block and node
    roots: Array  # √k
    per_roots: Array  # 1/√k, for k > 0


@kernel
def fill_quadrature(quadrature: Quadrature, spacings: Array, scratch: Array) -> None:
    """Fill `places` and `entries`, given `grades` and each grade's distance between nodes.

    It uses the recurrence √(k + 1)·h_(k+1) = g·h_k − √k·h_(k−1). `scratch` is (2, node).
    """
    places, entries, roots = quadrature.places, quadrature.entries, quadrature.roots
    for grade in range(len(spacings)):
        blocks, nodes = quadrature.grades[grade, BLOCKS], quadrature.grades[grade, NODES]
        first, spacing = quadrature.grades[grade, FIRST_NODE], spacings[grade]
        for node in range(nodes):
            g = (node + 0.5) * spacing
            weight = spacing * math.sqrt(2 / math.pi) * exp(-0.5 * g * g)
            places[first + node, 0], places[first + node, 1] = g, weight
            scratch[0, node], scratch[1, node] = weight, 0.0
        for k in range(2 * BLOCK * blocks):
            parity, term = k % 2, k // 2
            entry = quadrature.grades[grade, FIRST_ENTRY] + (parity * blocks + term // BLOCK) * nodes
            root, per_root = roots[k], quadrature.per_roots[k + 1]
            for node in range(nodes):
                now, before = scratch[parity, node], scratch[1 - parity, node]
                entries[entry + node, term % BLOCK] = now
                scratch[1 - parity, node] = (places[first + node, 0] * now - root * before) * per_root
