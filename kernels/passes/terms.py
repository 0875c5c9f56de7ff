"""From the units' pre-activations z = a + i·c to the residuals, and on to the loss's slopes in z.

The caller writes z to `Terms.staged`, and calls `fill_outputs`, `fill_residuals` and `fill_slopes` in turn.
It then multiplies the slopes by the inputs, in whichever way suits its layout.

A unit has one *line* of `staged`, which holds a. If its activation reads c, a second line holds that. The
slopes in a and c are called *along* and *across*. The arrays here may have a last axis of lanes, with a
sample or a start in each. Without one, a tile is a single sample.
"""

from typing import NamedTuple, TypeAlias

from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.maths.activations import COSTLY, Sigma
from fastneuron.kernels.maths.sector import Sector, in_window
from fastneuron.kernels.maths.unit import (
    BIAS_IM,
    OUTPUT,
    PARAMETER,
    Complex,
    add_conjugated,
    add_weight_terms,
    add_weighted,
)
from fastneuron.kernels.passes.tiles import add_square, output_weight, residual_at, sector_in, takes_all_terms
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import like, mask_bits, total
from fastneuron.kernels.simd.memory import Array, load, prefetch, store, with_item
from fastneuron.kernels.simd.primitives import Real, fma
from fastneuron.kernels.simd.structs import Struct

# A unit's sums of the slopes in the numbers after its weights: b_re, b_im, p, o_re and o_im.
Extras: TypeAlias = tuple[Real, Real, Real, Real, Real]
_Index: TypeAlias = int | tuple[int, ...]


class Traits(NamedTuple):
    """What a unit has besides its weights and bias."""

    unit: int
    sector: Sector
    parameter: Real
    weight: Complex  # of its output


class Terms(Struct):
    """One thread's room for the values of a block of tiles."""

    sigma: Sigma
    shape: Shape
    applies_outputs: int  # whether the slopes include the output weights; complex ones are always included
    staged: Array  # (tile, line): z, and later the loss's slope in it
    outputs: Array  # (tile, part): one start's, and later its residuals
    costly: Array  # (unit, tile, value): that start's costly inner values, kept for the slopes


@inlined
def _zero(terms: Terms) -> Real:
    """0 in as many lanes as the arrays have."""
    return like(load(terms.outputs, (0, 0)), 0.0)


@inlined
def _staged_z(terms: Terms, tile: int, line: int) -> tuple[Real, Real]:
    """The a and c of the unit whose lines begin at `line`. With one line, c is 0."""
    a = load(terms.staged, (tile, line))
    return a, load(terms.staged, (tile, line + 1)) if terms.sigma.lines == 2 else _zero(terms)


@inlined
def _held_output(terms: Terms, tile: int) -> Complex:
    """A tile's outputs, or after `fill_residuals` its residuals."""
    re = load(terms.outputs, (tile, 0))
    return re, load(terms.outputs, (tile, 1)) if terms.sigma.parts == 2 else _zero(terms)


@inlined
def _hold_output(terms: Terms, tile: int, value: Complex) -> None:
    store(terms.outputs, (tile, 0), value[0])
    if terms.sigma.parts == 2:
        store(terms.outputs, (tile, 1), value[1])


@inlined
def traits_of(terms: Terms, point: Array, sectors: Array, unit: int) -> Traits:
    dim = terms.shape.dim
    weight = output_weight(point, unit, dim, terms.sigma.parts)
    return Traits(unit, sector_in(sectors, unit), load(point, (unit, 2 * dim + PARAMETER)), weight)


@inlined
def add_output(terms: Terms, traits: Traits, tile: int, a: Real, c: Real) -> None:
    """Add a unit's weighted output to a tile's outputs, and keep its costly values. Unit 0 begins the sum."""
    sigma, zero = terms.sigma, _zero(terms)
    inner = sigma.inner(a, c, traits.parameter)
    for k in range(sigma.costly):
        store(terms.costly, (traits.unit, tile, k), inner[COSTLY + k])
    before = _held_output(terms, tile) if traits.unit else (zero, zero)
    value = sigma.output(inner, traits.sector)
    _hold_output(terms, tile, add_weighted(before, traits.weight, value, sigma.parts))


@inlined
def fill_outputs(terms: Terms, first_line: int, point: Array, sectors: Array, tiles: int) -> None:
    """Fill `terms.outputs` for so many tiles, from the z that is staged from `first_line` on."""
    for unit in range(terms.shape.width):
        traits = traits_of(terms, point, sectors, unit)
        for tile in range(tiles):
            a, c = _staged_z(terms, tile, first_line + unit * terms.sigma.lines)
            add_output(terms, traits, tile, a, c)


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
def slopes_at(terms: Terms, traits: Traits, tile: int, line: int, sums: Extras) -> tuple[Real, Real, Extras]:
    """The loss's slopes in a unit's a and c on one tile, and the `sums` with that tile added."""
    sigma, sector, zero = terms.sigma, traits.sector, _zero(terms)
    (a, c), residual = _staged_z(terms, tile, line), _held_output(terms, tile)
    bias_re, bias_im, by_parameter, output_re, output_im = sums
    inner = sigma.inner(a, c, traits.parameter)
    for k in range(sigma.costly):  # The compiler then drops the work of computing them again.
        inner = with_item(inner, COSTLY + k, load(terms.costly, (traits.unit, tile, k)))
    by_output = add_conjugated((output_re, output_im), sigma.output(inner, sector), residual, sigma.parts)
    if sigma.parts == 2 or terms.applies_outputs:
        residual = add_conjugated((zero, zero), traits.weight, residual, sigma.parts)
    along, across = sigma.interior(inner, sector, residual[0]), zero
    if takes_all_terms(sigma, sector) or mask_bits(in_window(a, c, sector)):
        along, across, turn = sigma.slopes(inner, sector, residual)
        bias_im, by_parameter = bias_im + across, by_parameter + turn
    return along, across, (bias_re + along, bias_im, by_parameter, by_output[0], by_output[1])


@inlined
def put_extras(terms: Terms, extras: Extras, sums: Array, unit: int, first: int, adds: bool) -> None:
    """Write a unit's `extras` to `sums` (unit, ·) from the column `first` on; with `adds`, add them there."""
    for k in range(OUTPUT + terms.sigma.parts):
        if k != BIAS_IM or terms.sigma.lines == 2:
            store(sums, (unit, first + k), load(sums, (unit, first + k)) + extras[k] if adds else extras[k])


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
    """Replace each staged z by the loss's slope in it. The other slopes go to `sums`, as in `put_extras`.

    The bus is idle meanwhile. So a model with a unit for each input prefetches the tiles that follow
    `samples`.
    """
    lines, dim, zero = terms.sigma.lines, terms.shape.dim, _zero(terms)
    for unit in range(terms.shape.width):
        line, traits = first_line + unit * lines, traits_of(terms, point, sectors, unit)
        extras = zero, zero, zero, zero, zero
        for tile in range(tiles):
            if samples is not None and unit <= 2 * dim <= terms.shape.width:
                prefetch(samples, (tiles, unit * tiles + tile))
            along, across, extras = slopes_at(terms, traits, tile, line, extras)
            store(terms.staged, (tile, line), along)
            if lines == 2:
                store(terms.staged, (tile, line + 1), across)
        put_extras(terms, extras, sums, unit, first, adds)


@inlined
def add_terms(
    sigma: Sigma, re: Real, im: Real, along: Real, across: Real, x_re: Real, x_im: Real
) -> tuple[Real, Real]:
    """One coordinate's sums of the slope in w, plus (along + i·across)·x. With one line, `across` is 0."""
    if sigma.lines == 1:
        return fma(along, x_re, re), fma(along, x_im, im)
    return add_weight_terms(re, im, along, across, x_re, x_im)


@inlined
def drain_total(sums: Array, index: _Index, totals: Array, place: _Index) -> None:
    """Write the total over the lanes of `sums[index]` to `totals[place]`, and clear those lanes."""
    store(totals, place, total(load(sums, index)))
    store(sums, index, 0.0)
