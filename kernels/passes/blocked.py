"""The sums of any model, as two matrix products on each block of tiles.

A unit is one *line* of weights, which gives a. If its activation reads c, a second line gives that.
"""

from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.sector import in_window, sector_of
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, EXTRAS, OUTPUT, PARAMETER, residual_of
from fastneuron.kernels.passes.tiles import put_sector, sector_in, takes_all_terms
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import broadcast, mask_bits, total
from fastneuron.kernels.simd.matrix import add_products, multiply
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, fma
from fastneuron.kernels.simd.structs import Records, Struct, method


class Forward(Struct):
    """One thread's room for the forward pass of several members."""

    sigma: Sigma
    shape: Shape
    together: int  # members in one product
    weights: Array  # (member's line, 2d + 1)
    staged: Array  # (tile, line, LANES): z, and later the loss's slope in it
    outputs: Array  # (tile, LANES): one member's, and later its residuals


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
def _fill_outputs(forward: Forward, first_line: int, point: Array, sectors: Array, tiles: int) -> None:
    sigma, inputs = forward.sigma, 2 * forward.shape.dim
    for unit in range(forward.shape.width):
        line, sector = first_line + unit * forward.sigma.lines, sector_in(sectors, unit)
        parameter, weight = load(point, (unit, inputs + PARAMETER)), load(point, (unit, inputs + OUTPUT))
        for tile in range(tiles):
            a, c = _staged_z(forward, tile, line)
            output = sigma.output(sigma.inner(a, c, parameter), sector)
            before = load(forward.outputs, tile) if unit else broadcast(0.0)
            store(forward.outputs, tile, fma(weight, output, before))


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
def _fill_slopes(
    forward: Forward, first_line: int, point: Array, sectors: Array, tiles: int, extras: Array
) -> None:
    """Replace each z by the loss's slope in it, and add to the sums `extras` (unit, 4, LANES)."""
    sigma, staged, zero = forward.sigma, forward.staged, broadcast(0.0)
    for unit in range(forward.shape.width):
        line, sector = first_line + unit * forward.sigma.lines, sector_in(sectors, unit)
        parameter = load(point, (unit, 2 * forward.shape.dim + PARAMETER))
        bias_re = bias_im = by_parameter = by_output = zero
        for tile in range(tiles):
            (a, c), residual = _staged_z(forward, tile, line), load(forward.outputs, tile)
            inner = sigma.inner(a, c, parameter)
            along, across = sigma.interior(inner, sector, residual), zero
            if takes_all_terms(sigma, sector) or mask_bits(in_window(a, c, sector)):
                along, across, turn = sigma.slopes(inner, sector, residual)
                bias_im, by_parameter = bias_im + across, by_parameter + turn
            store(staged, (tile, line), along)
            if forward.sigma.lines == 2:
                store(staged, (tile, line + 1), across)
            bias_re, by_output = bias_re + along, fma(residual, sigma.output(inner, sector), by_output)
        store(extras, (unit, BIAS_RE), load(extras, (unit, BIAS_RE)) + bias_re)
        store(extras, (unit, OUTPUT), load(extras, (unit, OUTPUT)) + by_output)
        if forward.sigma.lines == 2:
            store(extras, (unit, BIAS_IM), load(extras, (unit, BIAS_IM)) + bias_im)
            store(extras, (unit, PARAMETER), load(extras, (unit, PARAMETER)) + by_parameter)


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
