"""From the units' pre-activations to the residuals, and on to the loss's slopes in those pre-activations.

A unit has one *line*, which holds a. If its activation reads c, a second line holds that. The arrays here may
have a last axis of lanes, with a sample or a start in each. Without one, a tile is a single sample.
"""

from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.maths.activations import COSTLY, Sigma
from fastneuron.kernels.maths.sector import in_window
from fastneuron.kernels.maths.unit import (
    BIAS_IM,
    BIAS_RE,
    OUTPUT,
    PARAMETER,
    Complex,
    add_conjugated,
    add_weighted,
)
from fastneuron.kernels.passes.tiles import add_square, output_weight, residual_at, sector_in, takes_all_terms
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import like, mask_bits
from fastneuron.kernels.simd.memory import Array, load, prefetch, store, with_item
from fastneuron.kernels.simd.primitives import Real
from fastneuron.kernels.simd.structs import Struct


class Terms(Struct):
    """One thread's room."""

    sigma: Sigma
    shape: Shape
    applies_outputs: int  # whether the slopes include the output weights; complex ones are always included
    staged: Array  # (tile, line): z, and later the loss's slope in it
    outputs: Array  # (tile, part): one start's, and later its residuals
    costly: Array  # (unit, tile, value): that start's costly inner values, kept for the slopes


@inlined
def _zero(terms: Terms) -> Real:
    return like(load(terms.outputs, (0, 0)), 0.0)


@inlined
def _staged_z(terms: Terms, tile: int, line: int) -> tuple[Real, Real]:
    a = load(terms.staged, (tile, line))
    return a, load(terms.staged, (tile, line + 1)) if terms.sigma.lines == 2 else _zero(terms)


@inlined
def _held_output(terms: Terms, tile: int) -> Complex:
    re = load(terms.outputs, (tile, 0))
    return re, load(terms.outputs, (tile, 1)) if terms.sigma.parts == 2 else _zero(terms)


@inlined
def _hold_output(terms: Terms, tile: int, value: Complex) -> None:
    store(terms.outputs, (tile, 0), value[0])
    if terms.sigma.parts == 2:
        store(terms.outputs, (tile, 1), value[1])


@inlined
def fill_outputs(terms: Terms, first_line: int, point: Array, sectors: Array, tiles: int) -> None:
    sigma, dim, zero = terms.sigma, terms.shape.dim, _zero(terms)
    for unit in range(terms.shape.width):
        line, sector = first_line + unit * sigma.lines, sector_in(sectors, unit)
        parameter = load(point, (unit, 2 * dim + PARAMETER))
        weight = output_weight(point, unit, dim, sigma.parts)
        for tile in range(tiles):
            a, c = _staged_z(terms, tile, line)
            inner = sigma.inner(a, c, parameter)
            for k in range(sigma.costly):
                store(terms.costly, (unit, tile, k), inner[COSTLY + k])
            before = _held_output(terms, tile) if unit else (zero, zero)
            _hold_output(terms, tile, add_weighted(before, weight, sigma.output(inner, sector), sigma.parts))


@inlined
def fill_residuals(terms: Terms, samples: Array, tiles: int, dim: int, scale: float) -> Real:
    """Replace the outputs by `scale` times the residuals, and return the sum of the residuals' squares.

    The labels follow 2·dim other numbers in each tile of `samples`.
    """
    squares, parts = _zero(terms), terms.sigma.parts
    for tile in range(tiles):
        residual = residual_at(_held_output(terms, tile), samples, tile, dim, parts)
        _hold_output(terms, tile, (scale * residual[0], scale * residual[1]))
        squares = add_square(squares, residual, parts)
    return squares


@inlined
def _put(sums: Array, place: tuple[int, int], value: Real, adds: bool) -> None:
    store(sums, place, load(sums, place) + value if adds else value)


@inlined
def fill_slopes(
    terms: Terms,
    first_line: int,
    point: Array,
    sectors: Array,
    tiles: int,
    sums: Array,
    first: int,
    adds: bool,
    samples: Array | None = None,
) -> None:
    """Replace each z by the loss's slope in it, and sum the slopes in the numbers after a unit's weights.

    Those go into `sums` (unit, ·) from the column `first` on; with `adds`, on top of what is there.
    The bus is idle meanwhile. So with a unit for each input, it fetches the tiles that follow `samples`.
    """
    sigma, dim, staged, zero = terms.sigma, terms.shape.dim, terms.staged, _zero(terms)
    for unit in range(terms.shape.width):
        line, sector = first_line + unit * sigma.lines, sector_in(sectors, unit)
        parameter = load(point, (unit, 2 * dim + PARAMETER))
        weight = output_weight(point, unit, dim, sigma.parts)
        bias_re = bias_im = by_parameter = zero
        by_output = zero, zero
        for tile in range(tiles):
            if samples is not None and unit <= 2 * dim <= terms.shape.width:
                prefetch(samples, (tiles, unit * tiles + tile))
            (a, c), residual = _staged_z(terms, tile, line), _held_output(terms, tile)
            inner = sigma.inner(a, c, parameter)
            for k in range(sigma.costly):  # The compiler then drops the work of computing them again.
                inner = with_item(inner, COSTLY + k, load(terms.costly, (unit, tile, k)))
            by_output = add_conjugated(by_output, sigma.output(inner, sector), residual, sigma.parts)
            if sigma.parts == 2 or terms.applies_outputs:
                residual = add_conjugated((zero, zero), weight, residual, sigma.parts)
            along, across = sigma.interior(inner, sector, residual[0]), zero
            if takes_all_terms(sigma, sector) or mask_bits(in_window(a, c, sector)):
                along, across, turn = sigma.slopes(inner, sector, residual)
                bias_im, by_parameter = bias_im + across, by_parameter + turn
            store(staged, (tile, line), along)
            if sigma.lines == 2:
                store(staged, (tile, line + 1), across)
            bias_re += along
        _put(sums, (unit, first + BIAS_RE), bias_re, adds)
        _put(sums, (unit, first + PARAMETER), by_parameter, adds)
        _put(sums, (unit, first + OUTPUT), by_output[0], adds)
        if sigma.lines == 2:
            _put(sums, (unit, first + BIAS_IM), bias_im, adds)
        if sigma.parts == 2:
            _put(sums, (unit, first + OUTPUT + 1), by_output[1], adds)
