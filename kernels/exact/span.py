"""Coordinates in the complex span of the teacher's units and the start's.

The exact gradient lies in that span, so a descent that is linear in it never leaves, and its step need not
grow with d. The basis is orthonormal but for rows of zeros, and begins with the teacher's first direction.
"""

from fastneuron.kernels.descent.starts import ROW_POINT
from fastneuron.kernels.descent.step import squared_size
from fastneuron.kernels.formulas.unit import COLLAPSED_SIZE, EXTRAS, add_coordinate, add_weight_terms
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.primitives import fma, sqrt


@inlined
def _take_out(basis: Array, count: int, rest: Array, placed: Array) -> float:
    """Move what `rest` (1, 2d) has along the first rows to `placed`. Returns the squared size left."""
    dim, span = basis.shape[1] // 2, len(basis)
    for row in range(count):
        re = im = 0.0
        for k in range(dim):
            re, im = add_coordinate(re, im, rest[0, k], rest[0, dim + k], basis[row, k], basis[row, dim + k])
        for k in range(dim):
            rest[0, k], rest[0, dim + k] = add_weight_terms(
                rest[0, k], rest[0, dim + k], -re, -im, basis[row, k], basis[row, dim + k]
            )
        placed[row] += re
        placed[span + row] += im
    return squared_size(rest, 0, 2 * dim)


@inlined
def _place(units: Array, basis: Array, rest: Array, placed: Array) -> None:
    """Gram–Schmidt, twice over. Each unit adds a row to the basis while there is room."""
    inputs, span = basis.shape[1], len(basis)
    for unit in range(len(units)):
        # Measured from the first unit where that is nearer, a copy of the teacher stays exactly one.
        dot = 0.0
        for k in range(inputs):
            dot = fma(units[unit, k], units[0, k], dot)
        base = 1.0 if unit and dot > 0.5 * placed[0, 0] ** 2 else 0.0
        for k in range(inputs):
            rest[0, k] = units[unit, k] - base * units[0, k]
        placed[unit, 0] = base * placed[0, 0]
        before = _take_out(basis, min(unit, span), rest, placed[unit])
        after = _take_out(basis, min(unit, span), rest, placed[unit])
        if unit < span and after >= max(0.5 * before, COLLAPSED_SIZE):
            placed[unit, unit] = sqrt(after)
            for k in range(inputs):
                basis[unit, k] = rest[0, k] / placed[unit, unit]
        for k in range(EXTRAS):
            placed[unit, 2 * span + k] = units[unit, inputs + k]


@kernel
def place_in_spans(units: Array, bases: Array, rest: Array, placed: Array) -> None:
    """Fill zeroed `bases` and `placed` for each start's `units`, which begin with the teacher's."""
    for start in range(len(units)):
        _place(units[start], bases[start], rest, placed[start])


@kernel
def leave_spans(bases: Array, counts: Array, rows: Array, placed: Array) -> None:
    """Turn the points of each start's first so many rows into weights. `placed` (unit, ·) is scratch."""
    span, dim = bases.shape[1], bases.shape[2] // 2
    width, size = placed.shape
    for start in range(len(bases)):
        basis = bases[start]
        for row in rows[start][: counts[start]]:
            for unit in range(width):
                for k in range(size):
                    placed[unit, k] = row[ROW_POINT + unit * size + k]
            for unit in range(width):
                first = ROW_POINT + unit * (2 * dim + EXTRAS)
                for k in range(dim):
                    re = im = 0.0
                    for j in range(span):
                        re, im = add_weight_terms(
                            re, im, placed[unit, j], placed[unit, span + j], basis[j, k], basis[j, dim + k]
                        )
                    row[first + k], row[first + dim + k] = re, im
                for k in range(EXTRAS):
                    row[first + 2 * dim + k] = placed[unit, 2 * span + k]
