"""The *grades* at which a Hermite series can be cut, their quadrature, and how far each of them reaches.

A longer series serves a larger norm of the weights. A grade's *reach* is the largest norm for which it is
enough. The kernels take it as a first guess, and then check each start.
"""

import math
from functools import cache, lru_cache

import numpy as np

from fastneuron.activations import Activation
from fastneuron.activations.exact import EVEN, NO_PARITY
from fastneuron.arrays import Floats
from fastneuron.engine.sigmas import sigma_of
from fastneuron.kernels.exact.real.nodes import (
    BY_A,
    GIVEN_NORM,
    GIVEN_PARAMETER,
    NODE_ROWS,
    Nodes,
    evaluate_nodes,
)
from fastneuron.kernels.exact.real.quadrature import BLOCK, Quadrature, fill_quadrature
from fastneuron.kernels.exact.real.series import (
    CHOSEN,
    EXPANSION_ROWS,
    MISSED,
    SQUARE,
    TOLERANCE,
    Expansion,
    expand,
)
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Part

# A grade has twice BLOCK terms for each of its blocks. The long ones are rare, and further apart.
_BLOCKS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 31, 39, 50, 70, 100, 150, 260, 512])
TOP_GRADE, MOST_TERMS = len(_BLOCKS) - 1, 2 * BLOCK * int(_BLOCKS[-1])

_FREQUENCIES = np.sqrt(2 * BLOCK * _BLOCKS)  # of each grade's last polynomial
_SPACINGS = 2 * math.pi / (2 * _FREQUENCIES + 4)
_NODES = np.ceil((8.3 + _FREQUENCIES / 10) / _SPACINGS).astype(np.int64)  # Steep growth needs the far ones.
TABLE_BYTES = 8 * BLOCK * int((2 * _BLOCKS * _NODES).sum())

_TRIALS = 16  # norms that are tried in one round of the search for a reach
_LEAST_NORM, _FIRST_RATIO = 2.0**-24, 8.0
_ROUNDS = 3
_MARGIN = 0.5  # A guess keeps this far within the tolerance, so that few are checked in vain.


@cache
def quadrature() -> Quadrature:
    """The tables of all grades. They take TABLE_BYTES, and are made once in a process."""
    entries = 2 * _BLOCKS * _NODES
    grades = np.column_stack([_BLOCKS, _NODES, np.cumsum(_NODES) - _NODES, np.cumsum(entries) - entries])
    roots = np.sqrt(np.arange(MOST_TERMS + 3.0))
    places, per_roots = np.zeros((_NODES.sum(), 2)), 1 / roots.clip(1)
    tables = Quadrature(grades, places, np.empty((entries.sum(), BLOCK)), roots, per_roots)
    fill_quadrature(tables, _SPACINGS, np.zeros((2, _NODES[-1])))
    return tables


def formula_at(activation: Activation, places: Floats) -> tuple[Part, Floats, Floats]:
    """The kernel that evaluates an activation at some of these places, with its `unit` and `derivatives`."""
    unit, slopes = aligned_zeros((NODE_ROWS, LANES)), aligned_zeros((4, min(len(places), _NODES[-1]), LANES))
    nodes = Nodes(sigma_of(activation, 1), places, unit, slopes)
    return Part(evaluate_nodes, nodes, first=0, count=0, sides=0), unit, slopes


def stored_terms(parity: int) -> tuple[int, int]:
    """The k of a unit's first term, and the stride to the next."""
    lowest = 2 if parity == EVEN else 1
    stride = 1 if parity == NO_PARITY else 2
    return lowest, stride


def expansion_of(activation: Activation, parity: int) -> Expansion:
    """One thread's `Expansion` for an activation of this parity."""
    formula = formula_at(activation, quadrature().places)
    return Expansion(quadrature(), *formula, *stored_terms(parity), aligned_zeros((EXPANSION_ROWS, LANES)))


@lru_cache(64)
def reaches_of(activation: Activation, parity: int, parameter: float) -> Floats:
    """For each grade, the largest norm at which it is enough for a unit with this p and no bias."""
    expansion, terms = expansion_of(activation, parity), aligned_zeros((MOST_TERMS + 2, LANES))
    expansion.node_unit[GIVEN_PARAMETER] = parameter
    expansion.lanes[CHOSEN] = 1.0

    def are_enough(grade: int, norms: Floats) -> Array:
        """Whether the grade is enough for each of a tile of norms."""
        expansion.node_unit[GIVEN_NORM] = norms
        expand(expansion, grade, BY_A, terms, 0)
        return expansion.lanes[MISSED] < _MARGIN * TOLERANCE * expansion.lanes[SQUARE]

    def reach_of(grade: int) -> float:
        """Search a geometric series of norms, and in each further round the interval after the best.

        The last norm that passes counts, since a formula's own rounding may fail the very small ones.
        """
        reach, ratio = _LEAST_NORM, _FIRST_RATIO
        for _ in range(_ROUNDS):
            norms = np.cumprod([reach, *[ratio] * (_TRIALS - 1)])
            passed = np.hstack([are_enough(grade, tile) for tile in norms.reshape(tiles_for(_TRIALS), LANES)])
            if ratio == _FIRST_RATIO and passed[-1]:
                return math.inf  # It is a polynomial.
            reach = norms[passed].max(initial=reach)
            ratio = math.sqrt(math.sqrt(math.sqrt(math.sqrt(ratio))))  # This is its _TRIALS-th root.
        return float(reach)

    reaches = [0.0]
    for grade in range(TOP_GRADE + 1):
        reaches.append(math.inf if reaches[-1] == math.inf else max(reaches[-1], reach_of(grade)))
    # A formula that passes nowhere, such as one that is 0 at this p, is left to the check of each start.
    return np.array(reaches[1:]) if reaches[-1] > _LEAST_NORM else np.full(TOP_GRADE + 1, math.inf)
