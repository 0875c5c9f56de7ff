"""The sums of any model, as two matrix products on each block of tiles.

A unit is one *line* of weights, which gives a. If its activation reads c, a second line gives that.
"""

from fastneuron.kernels.maths.sector import sector_of
from fastneuron.kernels.maths.unit import (
    BIAS_IM,
    OUTPUT,
    PARAMETER,
)
from fastneuron.kernels.passes.terms import Terms, drain_total, fill_outputs, fill_residuals, fill_slopes
from fastneuron.kernels.passes.tiles import (
    put_sector,
)
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import total
from fastneuron.kernels.simd.matrix import add_products, multiply
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.structs import Records, Struct, method


class Forward(Struct):
    """One thread's room for the forward pass of several members."""

    terms: Terms
    together: int  # members in one product
    weights: Array  # (member's line, 2d + 1)


@inlined
def _put_weights(forward: Forward, member: int, point: Array) -> None:
    dim, weights = forward.terms.shape.dim, forward.weights
    for unit in range(forward.terms.shape.width):
        line = (member * forward.terms.shape.width + unit) * forward.terms.sigma.lines
        for k in range(2 * dim + 1):
            store(weights, (line, k), load(point, (unit, k)))
        if forward.terms.sigma.lines == 2:
            for k in range(dim):
                store(weights, (line + 1, k), load(point, (unit, dim + k)))
                store(weights, (line + 1, dim + k), -load(point, (unit, k)))
            store(weights, (line + 1, 2 * dim), load(point, (unit, 2 * dim + BIAS_IM)))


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
        forward, lines = self.forward, self.forward.terms.shape.width * self.forward.terms.sigma.lines
        for first in range(0, len(members), forward.together):
            end = min(first + forward.together, len(members))
            multiply(forward.weights[first * lines : end * lines], tiles, forward.terms.staged)
            for place in range(first, end):
                point, sectors = self.starts[members[place]].point, self.work[members[place]].sectors
                fill_outputs(forward.terms, (place - first) * lines, point, sectors, len(tiles))
                store(
                    self.squares,
                    place,
                    load(self.squares, place)
                    + fill_residuals(forward.terms, tiles, len(tiles), forward.terms.shape.dim, 1.0),
                )
                fill_slopes(
                    forward.terms,
                    (place - first) * lines,
                    point,
                    sectors,
                    len(tiles),
                    self.extras[place],
                    0,
                    True,
                    tiles,
                )
            add_products(
                forward.terms.staged,
                tiles,
                2 * forward.terms.shape.dim,
                self.products[first * lines : end * lines],
            )

    @method
    def drain(self, members: Array, chunk: int) -> None:
        forward, products, dim = self.forward, self.products, self.forward.terms.shape.dim
        for place in range(len(members)):
            work = self.work[members[place]]
            for unit in range(forward.terms.shape.width):
                line = (place * forward.terms.shape.width + unit) * forward.terms.sigma.lines
                for k in range(dim):
                    re, im = load(products, (line, k)), load(products, (line, dim + k))
                    if forward.terms.sigma.lines == 2:
                        re, im = re - load(products, (line + 1, dim + k)), im + load(products, (line + 1, k))
                    store(work.sums, (chunk, unit, k), re)
                    store(work.sums, (chunk, unit, dim + k), im)
                for each in range(line, line + forward.terms.sigma.lines):
                    for k in range(2 * dim):
                        store(products, (each, k), 0.0)
                for k in range(OUTPUT + forward.terms.sigma.parts):
                    drain_total(self.extras, (place, unit, k), work.sums, (chunk, unit, 2 * dim + k))
            drain_total(self.squares, place, work.squares, chunk)


@kernel
def add_squared_errors(forward: Forward, points: Array, sectors: Array, tiles: Array, errors: Array) -> None:
    """Add each point's squared residuals on these samples to its entry of `errors`.

    `sectors` (point, unit, ·) is scratch.
    """
    shape, lines = forward.terms.shape, forward.terms.shape.width * forward.terms.sigma.lines
    for place in range(len(points)):
        _put_weights(forward, place, points[place])
        for unit in range(shape.width):
            put_sector(
                sectors[place], unit, sector_of(load(points, (place, unit, 2 * shape.dim + PARAMETER)), 0.0)
            )
    for tile in range(0, len(tiles), len(forward.terms.staged)):
        block = tiles[tile : tile + len(forward.terms.staged)]
        for first in range(0, len(points), forward.together):
            end = min(first + forward.together, len(points))
            multiply(forward.weights[first * lines : end * lines], block, forward.terms.staged)
            for place in range(first, end):
                fill_outputs(
                    forward.terms, (place - first) * lines, points[place], sectors[place], len(block)
                )
                errors[place] += total(
                    fill_residuals(forward.terms, block, len(block), forward.terms.shape.dim, 1.0)
                )
