"""The sums of any model, as two matrix products on each block of tiles.

The first product multiplies the weights by the samples, which gives each unit's z. `terms.py` turns those
into the loss's slopes in z, and the second product multiplies these by the samples again. A unit is one
*line* of the weight matrix, which gives a. If its activation reads c, a second line gives that.
"""

from fastneuron.kernels.maths.sector import sector_of
from fastneuron.kernels.maths.unit import BIAS_IM, OUTPUT, PARAMETER
from fastneuron.kernels.passes.terms import Terms, drain_total, fill_outputs, fill_residuals, fill_slopes
from fastneuron.kernels.passes.tiles import put_sector
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import total
from fastneuron.kernels.simd.matrix import add_products, multiply
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.structs import Records, Struct, method


class Forward(Struct):
    """One thread's room for the forward pass of several members, the starts that share a pass."""

    terms: Terms
    together: int  # members in one product
    weights: Array  # (member's line, 2d + 1)


@inlined
def _put_weights(forward: Forward, member: int, point: Array) -> None:
    """Write a point's lines to the member's rows of `forward.weights`, each with its bias last."""
    terms, weights, dim = forward.terms, forward.weights, forward.terms.shape.dim
    for unit in range(terms.shape.width):
        line = (member * terms.shape.width + unit) * terms.sigma.lines
        for k in range(2 * dim + 1):
            store(weights, (line, k), load(point, (unit, k)))
        if terms.sigma.lines == 2:
            for k in range(dim):
                store(weights, (line + 1, k), load(point, (unit, dim + k)))
                store(weights, (line + 1, dim + k), -load(point, (unit, k)))
            store(weights, (line + 1, 2 * dim), load(point, (unit, 2 * dim + BIAS_IM)))


class BlockedSums(Struct):
    """One thread's sums, as `chunks.py` calls them. The last three fields are zero between chunks."""

    forward: Forward
    starts: Records
    work: Records
    products: Array  # (member's line, 2d): the sums of the slope in that line times x
    extras: Array  # (member, unit, the numbers after its weights, LANES)
    squares: Array  # (member, LANES)

    @method
    def begin(self, members: Array) -> None:
        for place in range(len(members)):
            _put_weights(self.forward, place, self.starts[members[place]].point)

    @method
    def add(self, members: Array, tiles: Array) -> None:
        """Add a block of tiles to the members' sums, with `together` members in each matrix product."""
        forward, terms = self.forward, self.forward.terms
        lines = terms.shape.width * terms.sigma.lines
        for first in range(0, len(members), forward.together):
            end = min(first + forward.together, len(members))
            multiply(forward.weights[first * lines : end * lines], tiles, terms.staged)
            for place in range(first, end):
                point, sectors = self.starts[members[place]].point, self.work[members[place]].sectors
                line = (place - first) * lines
                fill_outputs(terms, line, point, sectors, len(tiles))
                before = load(self.squares, place)
                squares = fill_residuals(terms, tiles, len(tiles), terms.shape.dim, 1.0)
                store(self.squares, place, before + squares)
                fill_slopes(terms, line, point, sectors, len(tiles), self.extras[place], 0, True, tiles)
            add_products(terms.staged, tiles, 2 * terms.shape.dim, self.products[first * lines : end * lines])

    @method
    def drain(self, members: Array, chunk: int) -> None:
        """Move the members' sums to this chunk's place in their work records, joining a unit's two lines."""
        terms, products, dim = self.forward.terms, self.products, self.forward.terms.shape.dim
        for place in range(len(members)):
            work = self.work[members[place]]
            for unit in range(terms.shape.width):
                line = (place * terms.shape.width + unit) * terms.sigma.lines
                for k in range(dim):
                    re, im = load(products, (line, k)), load(products, (line, dim + k))
                    if terms.sigma.lines == 2:  # The slope in w is (along + i·across)·x.
                        re, im = re - load(products, (line + 1, dim + k)), im + load(products, (line + 1, k))
                    store(work.sums, (chunk, unit, k), re)
                    store(work.sums, (chunk, unit, dim + k), im)
                for each in range(line, line + terms.sigma.lines):
                    for k in range(2 * dim):
                        store(products, (each, k), 0.0)
                for k in range(OUTPUT + terms.sigma.parts):
                    drain_total(self.extras, (place, unit, k), work.sums, (chunk, unit, 2 * dim + k))
            drain_total(self.squares, place, work.squares, chunk)


@kernel
def add_squared_errors(forward: Forward, points: Array, sectors: Array, tiles: Array, errors: Array) -> None:
    """Add each point's squared residuals on these samples to its entry of `errors`.

    `sectors` (point, unit, SECTOR_SIZE) is scratch.
    """
    terms, shape = forward.terms, forward.terms.shape
    lines = shape.width * terms.sigma.lines
    for place in range(len(points)):
        _put_weights(forward, place, points[place])
        for unit in range(shape.width):
            phase = load(points, (place, unit, 2 * shape.dim + PARAMETER))
            put_sector(sectors[place], unit, sector_of(phase, 0.0))
    for tile in range(0, len(tiles), len(terms.staged)):
        block = tiles[tile : tile + len(terms.staged)]
        for first in range(0, len(points), forward.together):
            end = min(first + forward.together, len(points))
            multiply(forward.weights[first * lines : end * lines], block, terms.staged)
            for place in range(first, end):
                fill_outputs(terms, (place - first) * lines, points[place], sectors[place], len(block))
                errors[place] += total(fill_residuals(terms, block, len(block), shape.dim, 1.0))
