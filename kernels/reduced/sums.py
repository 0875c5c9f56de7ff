"""The sums over a step's samples: the gradient in the span, and the Gram matrix Δ·Δᴴ of the units' slopes.

A tile is one sample, or has one in each lane. The point then has lanes too, or is the same for all of them.
"""

from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, Complex, add_coordinate, add_weight_terms
from fastneuron.kernels.passes.terms import Terms, fill_outputs, fill_residuals, fill_slopes
from fastneuron.kernels.reduced.columns import Columns, add_inner, number_at, put_number
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import like
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, fma
from fastneuron.kernels.simd.structs import Struct


class Sums(Struct):
    """One thread's scratch for `sum_tiles`. Its arrays have lanes if the samples do."""

    terms: Terms  # Its `staged` ends as the transpose of Δ.
    columns: Columns
    per_sample: float  # 1 over the batch's size
    gram: Array  # (unit, lines·unit): the lower triangle of Δ·Δᴴ


@inlined
def _is_complex(sums: Sums) -> bool:
    """Whether the sums need imaginary parts: the activation reads them, or the coordinates have them."""
    return sums.terms.sigma.lines == 2 or sums.columns.parts == 2


@inlined
def _preactivation(sums: Sums, point: Array, unit: int, tiles: Array, tile: int) -> Complex:
    """A unit's z = a + ic on one tile: its bias, plus weights times sample over the `seen` columns."""
    dim, sample_dim, some = sums.columns.dim, sums.columns.sample_dim, load(tiles, (tile, 0))
    a = like(some, load(point, (unit, 2 * dim + BIAS_RE)))
    c = like(some, load(point, (unit, 2 * dim + BIAS_IM)))
    for k in range(sums.columns.seen):
        w, x = load(point, (unit, k)), load(tiles, (tile, k))
        if _is_complex(sums):
            w_im, x_im = load(point, (unit, dim + k)), load(tiles, (tile, sample_dim + k))
            a, c = add_coordinate(a, c, w, w_im, x, x_im)
        else:
            a = fma(w, x, a)
    return a, c


@inlined
def _add_to_weights(sums: Sums, unit: int, tiles: Array, count: int, gradient: Array, adds: bool) -> None:
    """Write a unit's Σ slope·sample over `count` tiles to its gradient; with `adds`, on top of it."""
    dim, sample_dim, zero = sums.columns.dim, sums.columns.sample_dim, like(load(tiles, (0, 0)), 0.0)
    for k in range(sums.columns.seen):
        re = load(gradient, (unit, k)) if adds else zero
        im = load(gradient, (unit, dim + k)) if adds and _is_complex(sums) else zero
        for tile in range(count):
            along, across = number_at(sums.terms.staged, tile, unit, sums.terms.sigma.lines)
            x = load(tiles, (tile, k))
            if _is_complex(sums):
                re, im = add_weight_terms(re, im, along, across, x, load(tiles, (tile, sample_dim + k)))
            else:
                re = fma(along, x, re)
        store(gradient, (unit, k), re)
        if _is_complex(sums):
            store(gradient, (unit, dim + k), im)


@inlined
def _add_to_gram(sums: Sums, unit: int, count: int, adds: bool) -> None:
    """Write the inner products of a unit's slopes with its own and the earlier units' to `sums.gram`."""
    slopes, lines = sums.terms.staged, sums.terms.sigma.lines
    zero = like(load(slopes, (0, 0)), 0.0)
    for other in range(unit + 1):
        total = number_at(sums.gram, unit, other, lines) if adds else (zero, zero)
        for tile in range(count):
            own, theirs = number_at(slopes, tile, unit, lines), number_at(slopes, tile, other, lines)
            total = add_inner(total, own, theirs, lines)
        put_number(sums.gram, unit, other, total, lines)


@inlined
def sum_tiles(
    sums: Sums, point: Array, sectors: Array, tiles: Array, count: int, gradient: Array, adds: bool
) -> Real:
    """Fill the gradient and the Gram matrix from so many tiles, or add to them. Returns Σ |residual|²."""
    terms, columns = sums.terms, sums.columns
    for unit in range(columns.width):
        for tile in range(count):
            z = _preactivation(sums, point, unit, tiles, tile)
            put_number(terms.staged, tile, unit, z, terms.sigma.lines)
    fill_outputs(terms, 0, point, sectors, count)
    squares = fill_residuals(terms, tiles, count, columns.sample_dim, sums.per_sample)
    fill_slopes(terms, 0, point, sectors, count, gradient, 2 * columns.dim, adds)
    for unit in range(columns.width):
        _add_to_weights(sums, unit, tiles, count, gradient, adds)
        if columns.has_gram:
            _add_to_gram(sums, unit, count, adds)
    return squares
