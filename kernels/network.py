"""A two-layer ReLU network on samples.

A network is `units` (width, 2d + 2), each row `[W_j, b_j, o_j]`. Its *pulls* have the same shape: row j is
G_j = E[residual·gate_j·(x, 1)], then a share of the loss. The whole gradient follows from them.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastneuron.kernels.compiling import inlined, kernel, subroutine
from fastneuron.kernels.lane_memory import load, store
from fastneuron.kernels.lanes import LANES, TRUTHS, broadcast, mask_bits, total
from fastneuron.kernels.primitives import Real, fma, where
from fastneuron.kernels.rule import next_weight
from fastneuron.kernels.tiles import Array

# Positions after a unit's 2·d weights.
UNIT_BIAS, OUTPUT = range(UNIT_EXTRAS := 2)


@intrinsic
def _truths_of(_typer: Any, bits: Any) -> Any:
    """The reverse of `mask_bits`."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.trunc(args[0], ir.IntType(LANES)), context.get_value_type(TRUTHS))

    return TRUTHS(types.uint16), emit


@inlined
def _residuals(units: Array, tiles: Array, tile: int, gates: Array, dim: int) -> Real:
    """Output minus label, and 0 for blanks. Notes each unit's open gates in `gates` (width,)."""
    output = broadcast(0.0)
    for j in range(len(units)):
        first, second = broadcast(units[j, 2 * dim + UNIT_BIAS]), broadcast(0.0)
        for k in range(dim):
            first = fma(units[j, k], load(tiles, (tile, k)), first)
            second = fma(units[j, dim + k], load(tiles, (tile, dim + k)), second)
        level = first + second
        gates[j] = mask_bits(level > 0.0)
        output = fma(units[j, 2 * dim + OUTPUT], where(level > 0.0, level, 0.0), output)
    label = load(tiles, (tile, 2 * dim))
    return where(label == label, output - label, 0.0)


@subroutine
def forward(units: Array, tiles: Array, gates: Array, residuals: Array) -> float:
    """Fill `gates` (tile, width) and `residuals` (tile, LANES). Returns the sum of squared residuals."""
    dim, squares = tiles.shape[1] // 2, broadcast(0.0)
    for tile in range(len(tiles)):
        if dim == 1:  # a copy with nothing left of the inner loop
            residual = _residuals(units, tiles, tile, gates[tile], 1)
        else:
            residual = _residuals(units, tiles, tile, gates[tile], dim)
        store(residuals, tile, residual)
        squares = fma(residual, residual, squares)
    return total(squares)


@subroutine
def add_pulls(tiles: Array, gates: Array, residuals: Array, pulls: Array) -> None:
    """Add the sums for G over a block that `forward` has been through."""
    dim = tiles.shape[1] // 2
    for j in range(len(pulls)):
        for k in range(dim):
            first = second = constant = broadcast(0.0)
            for tile in range(len(tiles)):
                passed = where(_truths_of(gates[tile, j]), load(residuals, tile), 0.0)
                first = fma(passed, load(tiles, (tile, k)), first)
                second = fma(passed, load(tiles, (tile, dim + k)), second)
                constant += passed
            pulls[j, k] += total(first)
            pulls[j, dim + k] += total(second)
            if k == 0:
                pulls[j, 2 * dim + UNIT_BIAS] += total(constant)


@subroutine
def update_units(units: Array, pulls: Array, step_size: float, learns_bias: bool) -> bool:
    """∂(W_j, b_j) = o_j·G_j and ∂o_j = (W_j, b_j)·G_j. Returns whether anything moved."""
    inputs, moved = units.shape[1] - UNIT_EXTRAS, False
    for j in range(len(units)):
        output, by_output = units[j, inputs + OUTPUT], 0.0
        for k in range(inputs + 1 if learns_bias else inputs):
            by_output = fma(units[j, k], pulls[j, k], by_output)
            value = next_weight(units[j, k], output * pulls[j, k], step_size)
            moved |= value != units[j, k]
            units[j, k] = value
        units[j, inputs + OUTPUT] = next_weight(output, by_output, step_size)
        moved |= units[j, inputs + OUTPUT] != output
    return moved


@kernel
def network_squared_errors(
    networks: Array, tiles: Array, gates: Array, residuals: Array, errors: Array
) -> None:
    """Add each network's squared residuals on these samples to its entry of `errors`."""
    for first in range(0, len(tiles), len(gates)):
        for index in range(len(networks)):
            errors[index] += forward(networks[index], tiles[first : first + len(gates)], gates, residuals)
