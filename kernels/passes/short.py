"""The sums of a network on samples so short that a unit's weights and their sums stay in registers.

Matrix products would spend most of their time on storing and loading their results. Here each unit makes its
products itself, as it goes over a block of tiles: once for the outputs, and once for the slopes.
"""

from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, add_coordinate
from fastneuron.kernels.passes.terms import (
    Terms,
    add_output,
    add_terms,
    drain_total,
    fill_residuals,
    put_extras,
    slopes_at,
    traits_of,
)
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import broadcast
from fastneuron.kernels.simd.memory import Array, load, prefetch, store, with_item
from fastneuron.kernels.simd.structs import Records, Struct, method

LONGEST_SHORT = 2  # the largest dimension; the tuples of weights below have so many items


@inlined
def _forward(terms: Terms, point: Array, sectors: Array, tiles: Array) -> None:
    """Fill `terms.staged` with each unit's z on these tiles, and `terms.outputs` with the model's output."""
    dim, lines = terms.shape.dim, terms.sigma.lines
    for unit in range(terms.shape.width):
        traits, own = traits_of(terms, point, sectors, unit), point[unit]
        w_re, w_im = (load(own, 0), load(own, dim - 1)), (load(own, dim), load(own, 2 * dim - 1))
        bias = broadcast(load(own, 2 * dim + BIAS_RE)), broadcast(load(own, 2 * dim + BIAS_IM))
        for tile in range(len(tiles)):
            a, c = bias
            for k in range(dim):
                a, c = add_coordinate(
                    a, c, w_re[k], w_im[k], load(tiles, (tile, k)), load(tiles, (tile, dim + k))
                )
            store(terms.staged, (tile, unit * lines), a)
            if lines == 2:
                store(terms.staged, (tile, unit * lines + 1), c)
            add_output(terms, traits, tile, a, c)


@inlined
def _add_slopes(terms: Terms, has_bias: int, point: Array, sectors: Array, tiles: Array, sums: Array) -> None:
    """Add each unit's slopes on these tiles to `sums` (unit, its numbers, LANES). `terms` has the residuals.

    The bus would be idle meanwhile, so the first 2d + 1 units each prefetch a part of the next block.
    """
    sigma, dim, zero = terms.sigma, terms.shape.dim, broadcast(0.0)
    for unit in range(terms.shape.width):
        traits = traits_of(terms, point, sectors, unit)
        extras = zero, zero, zero, zero, zero
        by_re = by_im = zero, zero
        for tile in range(len(tiles)):
            prefetch(tiles, (len(tiles), min(unit, 2 * dim) * len(tiles) + tile))
            along, across, extras = slopes_at(terms, traits, tile, unit * sigma.lines, extras)
            for k in range(dim):
                x_re, x_im = load(tiles, (tile, k)), load(tiles, (tile, dim + k))
                re, im = add_terms(sigma, by_re[k], by_im[k], along, across, x_re, x_im)
                by_re, by_im = with_item(by_re, k, re), with_item(by_im, k, im)
        for k in range(dim):
            store(sums, (unit, k), load(sums, (unit, k)) + by_re[k])
            store(sums, (unit, dim + k), load(sums, (unit, dim + k)) + by_im[k])
        if not has_bias:  # The compiler then drops the bias's two sums, and they take no registers.
            extras = zero, zero, extras[2], extras[3], extras[4]
        put_extras(terms, extras, sums, unit, 2 * dim, True)


class ShortSums(Struct):
    """One thread's sums, as `chunks.py` calls them. The last two fields are zero between chunks."""

    terms: Terms  # with the dimension compiled in
    has_bias: int  # compiled in
    starts: Records
    work: Records
    sums: Array  # (member, unit, its numbers, LANES)
    squares: Array  # (member, LANES)

    @method
    def begin(self, members: Array) -> None:
        pass

    @method
    def add(self, members: Array, tiles: Array) -> None:
        """Add a block of tiles to each member's sums."""
        for place in range(len(members)):
            point, sectors = self.starts[members[place]].point, self.work[members[place]].sectors
            _forward(self.terms, point, sectors, tiles)
            squares = fill_residuals(self.terms, tiles, len(tiles), self.terms.shape.dim, 1.0)
            store(self.squares, place, load(self.squares, place) + squares)
            _add_slopes(self.terms, self.has_bias, point, sectors, tiles, self.sums[place])

    @method
    def drain(self, members: Array, chunk: int) -> None:
        """Move the members' sums to this chunk's place in their work records."""
        for place in range(len(members)):
            work = self.work[members[place]]
            for unit in range(self.terms.shape.width):
                for k in range(self.sums.shape[2]):
                    drain_total(self.sums, (place, unit, k), work.sums, (chunk, unit, k))
            drain_total(self.squares, place, work.squares, chunk)
