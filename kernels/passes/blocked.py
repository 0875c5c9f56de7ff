"""The sums of any model, as two matrix products on each block of tiles.

A real unit is one *line* of weights, which gives a. A complex one has a second line, which gives c.
"""

from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.maths.unit import (
    BIAS_IM,
    BIAS_RE,
    EXTRAS,
    OUTPUT,
    PARAMETER,
    in_window,
    interior_term,
    output_of,
    residual_of,
    sample_terms,
    sector_of,
)
from fastneuron.kernels.passes.tiles import is_crowded, put_sector, sector_in
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import broadcast, mask_bits, total
from fastneuron.kernels.simd.matrix import add_products, multiply
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, fma, where
from fastneuron.kernels.simd.structs import Records, Struct, method


class Forward(Struct):
    """One thread's room for the forward pass of several members."""

    shape: Shape
    lines: int  # of a unit
    together: int  # members in one product
    weights: Array  # (member's line, 2d + 1)
    staged: Array  # (tile, line, LANES): z, and later the loss's slope in it
    outputs: Array  # (tile, LANES): one member's, and later its residuals


@inlined
def _put_weights(forward: Forward, member: int, point: Array) -> None:
    dim, weights = forward.shape.dim, forward.weights
    for unit in range(forward.shape.width):
        line = (member * forward.shape.width + unit) * forward.lines
        for k in range(2 * dim + 1):
            store(weights, (line, k), load(point, (unit, k)))
        if forward.lines == 2:
            for k in range(dim):
                store(weights, (line + 1, k), load(point, (unit, dim + k)))
                store(weights, (line + 1, dim + k), -load(point, (unit, k)))
            store(weights, (line + 1, 2 * dim), load(point, (unit, 2 * dim + BIAS_IM)))


@inlined
def _fill_outputs(forward: Forward, first_line: int, point: Array, sectors: Array, tiles: int) -> None:
    for unit in range(forward.shape.width):
        line, sector = first_line + unit * forward.lines, sector_in(sectors, unit)
        weight = load(point, (unit, 2 * forward.shape.dim + OUTPUT))
        for tile in range(tiles):
            a = load(forward.staged, (tile, line))
            if forward.lines == 2:
                output = output_of(a, load(forward.staged, (tile, line + 1)), sector)
            else:
                output = where(a > 0.0, a, 0.0)
            store(
                forward.outputs,
                tile,
                fma(weight, output, load(forward.outputs, tile) if unit else broadcast(0.0)),
            )


@inlined
def _fill_residuals(forward: Forward, tiles: Array) -> Real:
    """Returns the sum of their squares."""
    squares = broadcast(0.0)
    for tile in range(len(tiles)):
        residual = residual_of(load(forward.outputs, tile), load(tiles, (tile, tiles.shape[1] - 1)))
        store(forward.outputs, tile, residual)
        squares = fma(residual, residual, squares)
    return squares


@inlined
def _fill_slopes(forward: Forward, first_line: int, sectors: Array, tiles: int, extras: Array) -> None:
    """Replace each z by the loss's slope in it, and add to the sums `extras` (unit, 4, LANES)."""
    staged, zero = forward.staged, broadcast(0.0)
    for unit in range(forward.shape.width):
        line, sector = first_line + unit * forward.lines, sector_in(sectors, unit)
        bias_re = bias_im = phase = by_output = zero
        for tile in range(tiles):
            a, residual = load(staged, (tile, line)), load(forward.outputs, tile)
            if forward.lines == 2:
                c, across = load(staged, (tile, line + 1)), zero
                along = interior = interior_term(a, c, residual, sector)
                if is_crowded(sector) or mask_bits(in_window(a, c, sector)):
                    along, across, turn = sample_terms(a, c, residual, sector)
                    bias_im, phase = bias_im + across, phase + turn
                store(staged, (tile, line + 1), across)
            else:
                along = interior = where(a > 0.0, residual, 0.0)
            store(staged, (tile, line), along)
            bias_re, by_output = bias_re + along, fma(interior, a, by_output)
        store(extras, (unit, BIAS_RE), load(extras, (unit, BIAS_RE)) + bias_re)
        store(extras, (unit, OUTPUT), load(extras, (unit, OUTPUT)) + by_output)
        if forward.lines == 2:
            store(extras, (unit, BIAS_IM), load(extras, (unit, BIAS_IM)) + bias_im)
            store(extras, (unit, PARAMETER), load(extras, (unit, PARAMETER)) + phase)


class BlockedSums(Struct):
    """One thread's own. The last three are zero between chunks."""

    forward: Forward
    starts: Records
    work: Records
    products: Array  # (member's line, 2d)
    extras: Array  # (member, unit, 4, LANES)
    squares: Array  # (member, LANES)

    @method
    def begin(self, members: Array) -> None:
        for place in range(len(members)):
            _put_weights(self.forward, place, self.starts[members[place]].point)

    @method
    def add(self, members: Array, tiles: Array) -> None:
        forward, lines = self.forward, self.forward.shape.width * self.forward.lines
        for first in range(0, len(members), forward.together):
            end = min(first + forward.together, len(members))
            multiply(forward.weights[first * lines : end * lines], tiles, forward.staged)
            for place in range(first, end):
                point, sectors = self.starts[members[place]].point, self.work[members[place]].sectors
                _fill_outputs(forward, (place - first) * lines, point, sectors, len(tiles))
                store(self.squares, place, load(self.squares, place) + _fill_residuals(forward, tiles))
                _fill_slopes(forward, (place - first) * lines, sectors, len(tiles), self.extras[place])
            add_products(
                forward.staged, tiles, 2 * forward.shape.dim, self.products[first * lines : end * lines]
            )

    @method
    def drain(self, members: Array, chunk: int) -> None:
        forward, products, dim = self.forward, self.products, self.forward.shape.dim
        for place in range(len(members)):
            work = self.work[members[place]]
            for unit in range(forward.shape.width):
                line = (place * forward.shape.width + unit) * forward.lines
                for k in range(dim):
                    re, im = load(products, (line, k)), load(products, (line, dim + k))
                    if forward.lines == 2:
                        re, im = re - load(products, (line + 1, dim + k)), im + load(products, (line + 1, k))
                    store(work.sums, (chunk, unit, k), re)
                    store(work.sums, (chunk, unit, dim + k), im)
                for each in range(line, line + forward.lines):
                    for k in range(2 * dim):
                        store(products, (each, k), 0.0)
                for k in range(EXTRAS):
                    store(work.sums, (chunk, unit, 2 * dim + k), total(load(self.extras, (place, unit, k))))
                    store(self.extras, (place, unit, k), 0.0)
            store(work.squares, chunk, total(load(self.squares, place)))
            store(self.squares, place, 0.0)


@kernel
def add_squared_errors(forward: Forward, points: Array, sectors: Array, tiles: Array, errors: Array) -> None:
    """Add each point's squared residuals on these samples to its entry of `errors`.

    `sectors` (point, unit, ·) is scratch.
    """
    shape, lines = forward.shape, forward.shape.width * forward.lines
    for place in range(len(points)):
        _put_weights(forward, place, points[place])
        for unit in range(shape.width):
            put_sector(
                sectors[place], unit, sector_of(load(points, (place, unit, 2 * shape.dim + PARAMETER)), 0.0)
            )
    for tile in range(0, len(tiles), len(forward.staged)):
        block = tiles[tile : tile + len(forward.staged)]
        for first in range(0, len(points), forward.together):
            end = min(first + forward.together, len(points))
            multiply(forward.weights[first * lines : end * lines], block, forward.staged)
            for place in range(first, end):
                _fill_outputs(forward, (place - first) * lines, points[place], sectors[place], len(block))
                errors[place] += total(_fill_residuals(forward, block))
