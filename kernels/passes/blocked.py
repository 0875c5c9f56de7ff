"""The sums of any model, as two matrix products on each block of tiles.

A unit is one *line* of weights, which gives a. If its activation reads c, a second line gives that.
"""

from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.maths.activations import COSTLY, Sigma
from fastneuron.kernels.maths.sector import in_window, sector_of
from fastneuron.kernels.maths.unit import (
    BIAS_IM,
    BIAS_RE,
    OUTPUT,
    PARAMETER,
    Complex,
    add_conjugated,
    add_weighted,
)
from fastneuron.kernels.passes.tiles import (
    add_square,
    output_weight,
    put_sector,
    residual_at,
    sector_in,
    takes_all_terms,
)
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import broadcast, mask_bits, total
from fastneuron.kernels.simd.matrix import add_products, multiply
from fastneuron.kernels.simd.memory import Array, load, store, with_item
from fastneuron.kernels.simd.primitives import Real
from fastneuron.kernels.simd.structs import Records, Struct, method


class Forward(Struct):
    """One thread's room for the forward pass of several members."""

    sigma: Sigma
    shape: Shape
    together: int  # members in one product
    weights: Array  # (member's line, 2d + 1)
    staged: Array  # (tile, line, LANES): z, and later the loss's slope in it
    outputs: Array  # (tile, part, LANES): one member's, and later its residuals
    costly: Array  # (unit, tile, value, LANES): that member's costly inner values, kept for the slopes


@inlined
def _put_weights(forward: Forward, member: int, point: Array) -> None:
    dim, weights = forward.shape.dim, forward.weights
    for unit in range(forward.shape.width):
        line = (member * forward.shape.width + unit) * forward.sigma.lines
        for k in range(2 * dim + 1):
            store(weights, (line, k), load(point, (unit, k)))
        if forward.sigma.lines == 2:
            for k in range(dim):
                store(weights, (line + 1, k), load(point, (unit, dim + k)))
                store(weights, (line + 1, dim + k), -load(point, (unit, k)))
            store(weights, (line + 1, 2 * dim), load(point, (unit, 2 * dim + BIAS_IM)))


@inlined
def _staged_z(forward: Forward, tile: int, line: int) -> tuple[Real, Real]:
    a = load(forward.staged, (tile, line))
    return a, load(forward.staged, (tile, line + 1)) if forward.sigma.lines == 2 else broadcast(0.0)


@inlined
def _held_output(forward: Forward, tile: int) -> Complex:
    re = load(forward.outputs, (tile, 0))
    return re, load(forward.outputs, (tile, 1)) if forward.sigma.parts == 2 else broadcast(0.0)


@inlined
def _hold_output(forward: Forward, tile: int, value: Complex) -> None:
    store(forward.outputs, (tile, 0), value[0])
    if forward.sigma.parts == 2:
        store(forward.outputs, (tile, 1), value[1])


@inlined
def _fill_outputs(forward: Forward, first_line: int, point: Array, sectors: Array, tiles: int) -> None:
    sigma, dim, zero = forward.sigma, forward.shape.dim, broadcast(0.0)
    for unit in range(forward.shape.width):
        line, sector = first_line + unit * sigma.lines, sector_in(sectors, unit)
        parameter, weight = (
            load(point, (unit, 2 * dim + PARAMETER)),
            output_weight(point, unit, dim, sigma.parts),
        )
        for tile in range(tiles):
            a, c = _staged_z(forward, tile, line)
            inner = sigma.inner(a, c, parameter)
            for k in range(sigma.costly):
                store(forward.costly, (unit, tile, k), inner[COSTLY + k])
            before = _held_output(forward, tile) if unit else (zero, zero)
            _hold_output(
                forward, tile, add_weighted(before, weight, sigma.output(inner, sector), sigma.parts)
            )


@inlined
def _fill_residuals(forward: Forward, tiles: Array) -> Real:
    """Returns the sum of their squares."""
    squares, parts = broadcast(0.0), forward.sigma.parts
    for tile in range(len(tiles)):
        residual = residual_at(_held_output(forward, tile), tiles, tile, forward.shape.dim, parts)
        _hold_output(forward, tile, residual)
        squares = add_square(squares, residual, parts)
    return squares


@inlined
def _add_to(extras: Array, place: tuple[int, int], value: Real) -> None:
    store(extras, place, load(extras, place) + value)


@inlined
def _fill_slopes(
    forward: Forward, first_line: int, point: Array, sectors: Array, tiles: int, extras: Array
) -> None:
    """Replace each z by the loss's slope in it, and add to one member's sums `extras`."""
    sigma, dim, staged, zero = forward.sigma, forward.shape.dim, forward.staged, broadcast(0.0)
    for unit in range(forward.shape.width):
        line, sector = first_line + unit * sigma.lines, sector_in(sectors, unit)
        parameter, weight = (
            load(point, (unit, 2 * dim + PARAMETER)),
            output_weight(point, unit, dim, sigma.parts),
        )
        bias_re = bias_im = by_parameter = zero
        by_output = zero, zero
        for tile in range(tiles):
            (a, c), residual = _staged_z(forward, tile, line), _held_output(forward, tile)
            inner = sigma.inner(a, c, parameter)
            for k in range(sigma.costly):  # The compiler then drops the work of computing them again.
                inner = with_item(inner, COSTLY + k, load(forward.costly, (unit, tile, k)))
            by_output = add_conjugated(by_output, sigma.output(inner, sector), residual, sigma.parts)
            if sigma.parts == 2:
                residual = add_conjugated((zero, zero), weight, residual, 2)
            along, across = sigma.interior(inner, sector, residual[0]), zero
            if takes_all_terms(sigma, sector) or mask_bits(in_window(a, c, sector)):
                along, across, turn = sigma.slopes(inner, sector, residual)
                bias_im, by_parameter = bias_im + across, by_parameter + turn
            store(staged, (tile, line), along)
            if sigma.lines == 2:
                store(staged, (tile, line + 1), across)
            bias_re += along
        _add_to(extras, (unit, BIAS_RE), bias_re)
        _add_to(extras, (unit, PARAMETER), by_parameter)
        _add_to(extras, (unit, OUTPUT), by_output[0])
        if sigma.lines == 2:
            _add_to(extras, (unit, BIAS_IM), bias_im)
        if sigma.parts == 2:
            _add_to(extras, (unit, OUTPUT + 1), by_output[1])


class BlockedSums(Struct):
    """One thread's own. The last three are zero between chunks."""

    forward: Forward
    starts: Records
    work: Records
    products: Array  # (member's line, 2d)
    extras: Array  # (member, unit, the numbers after its weights, LANES)
    squares: Array  # (member, LANES)

    @method
    def begin(self, members: Array) -> None:
        for place in range(len(members)):
            _put_weights(self.forward, place, self.starts[members[place]].point)

    @method
    def add(self, members: Array, tiles: Array) -> None:
        forward, lines = self.forward, self.forward.shape.width * self.forward.sigma.lines
        for first in range(0, len(members), forward.together):
            end = min(first + forward.together, len(members))
            multiply(forward.weights[first * lines : end * lines], tiles, forward.staged)
            for place in range(first, end):
                point, sectors = self.starts[members[place]].point, self.work[members[place]].sectors
                _fill_outputs(forward, (place - first) * lines, point, sectors, len(tiles))
                store(self.squares, place, load(self.squares, place) + _fill_residuals(forward, tiles))
                _fill_slopes(forward, (place - first) * lines, point, sectors, len(tiles), self.extras[place])
            add_products(
                forward.staged, tiles, 2 * forward.shape.dim, self.products[first * lines : end * lines]
            )

    @method
    def drain(self, members: Array, chunk: int) -> None:
        forward, products, dim = self.forward, self.products, self.forward.shape.dim
        for place in range(len(members)):
            work = self.work[members[place]]
            for unit in range(forward.shape.width):
                line = (place * forward.shape.width + unit) * forward.sigma.lines
                for k in range(dim):
                    re, im = load(products, (line, k)), load(products, (line, dim + k))
                    if forward.sigma.lines == 2:
                        re, im = re - load(products, (line + 1, dim + k)), im + load(products, (line + 1, k))
                    store(work.sums, (chunk, unit, k), re)
                    store(work.sums, (chunk, unit, dim + k), im)
                for each in range(line, line + forward.sigma.lines):
                    for k in range(2 * dim):
                        store(products, (each, k), 0.0)
                for k in range(OUTPUT + forward.sigma.parts):
                    store(work.sums, (chunk, unit, 2 * dim + k), total(load(self.extras, (place, unit, k))))
                    store(self.extras, (place, unit, k), 0.0)
            store(work.squares, chunk, total(load(self.squares, place)))
            store(self.squares, place, 0.0)


@kernel
def add_squared_errors(forward: Forward, points: Array, sectors: Array, tiles: Array, errors: Array) -> None:
    """Add each point's squared residuals on these samples to its entry of `errors`.

    `sectors` (point, unit, ·) is scratch.
    """
    shape, lines = forward.shape, forward.shape.width * forward.sigma.lines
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
