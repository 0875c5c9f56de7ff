"""The sums of a neuron in few dimensions, forward and backward on one tile at a time.

A tile's slopes are used while they are still in registers. With so few coordinates, that is quicker than
storing them for a matrix product.
"""

from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.sector import Sector, in_window
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, OUTPUT, PARAMETER
from fastneuron.kernels.passes.terms import add_terms, drain_total
from fastneuron.kernels.passes.tiles import (
    add_square,
    fetch_ahead,
    preactivation,
    residual_at,
    sector_in,
    takes_all_terms,
)
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import broadcast, mask_bits
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.structs import Records, Struct, method

_SQUARES = OUTPUT  # A neuron's output weight is held, so its row of sums takes the squared residuals.


@inlined
def _add_tiles(
    own: "FusedSums", point: Array, sector: Sector, tiles: Array, sums: Array, all_terms: bool
) -> None:
    """Add these tiles' slopes and squared residuals to one neuron's `sums` (a unit's numbers, LANES).

    Without `all_terms`, the edges' terms are worked out only for tiles with a sample in the window.
    """
    sigma, dim, inputs, parts = own.sigma, own.shape.dim, 2 * own.shape.dim, own.sigma.parts
    # The first coordinate's sums stay in registers, with the four that every dimension has.
    first_re, first_im = load(sums, 0), load(sums, dim)
    bias_re, bias_im = load(sums, inputs + BIAS_RE), load(sums, inputs + BIAS_IM)
    by_parameter, squares = load(sums, inputs + PARAMETER), load(sums, inputs + _SQUARES)
    for tile in range(len(tiles)):
        a, c = preactivation(point, 0, tiles, tile, dim)
        inner, across = sigma.inner(a, c, load(point, (0, inputs + PARAMETER))), broadcast(0.0)
        residual = residual_at(sigma.output(inner, sector), tiles, tile, dim, parts)
        if all_terms or mask_bits(in_window(a, c, sector)):
            along, across, turn = sigma.slopes(inner, sector, residual)
            bias_im, by_parameter = bias_im + across, by_parameter + turn
        else:
            along = sigma.interior(inner, sector, residual[0])
        bias_re, squares = bias_re + along, add_square(squares, residual, parts)
        x_re, x_im = load(tiles, (tile, 0)), load(tiles, (tile, dim))
        first_re, first_im = add_terms(sigma, first_re, first_im, along, across, x_re, x_im)
        fetch_ahead(tiles, tile, dim)
        for part in range(parts):
            fetch_ahead(tiles, tile, inputs + part)
        for k in range(1, dim):
            fetch_ahead(tiles, tile, dim + k)
            x_re, x_im = load(tiles, (tile, k)), load(tiles, (tile, dim + k))
            re, im = add_terms(sigma, load(sums, k), load(sums, dim + k), along, across, x_re, x_im)
            store(sums, k, re)
            store(sums, dim + k, im)
    store(sums, 0, first_re)
    store(sums, dim, first_im)
    if own.has_bias:
        store(sums, inputs + BIAS_RE, bias_re)
        store(sums, inputs + BIAS_IM, bias_im)
    store(sums, inputs + PARAMETER, by_parameter)
    store(sums, inputs + _SQUARES, squares)


class FusedSums(Struct):
    """One thread's sums, as `chunks.py` calls them.

    Each lane keeps its own sums, so how a chunk is cut into blocks changes no bit.
    """

    sigma: Sigma
    shape: Shape
    has_bias: int
    starts: Records
    work: Records
    sums: Array  # (member, a unit's numbers, LANES), zero between chunks

    @method
    def begin(self, members: Array) -> None:
        pass

    @method
    def add(self, members: Array, tiles: Array) -> None:
        """Add a block of tiles to each member's sums."""
        for place in range(len(members)):
            point, work = self.starts[members[place]].point, self.work[members[place]]
            sector = sector_in(work.sectors, 0)
            # The loop is compiled twice, and both copies give the same bits. A list takes all terms, since
            # many of its samples lie in the window.
            if takes_all_terms(self.sigma, sector) or (work.tier and sector.window):
                _add_tiles(self, point, sector, tiles, self.sums[place], True)
            else:
                _add_tiles(self, point, sector, tiles, self.sums[place], False)

    @method
    def drain(self, members: Array, chunk: int) -> None:
        """Move the members' sums to this chunk's place in their work records."""
        last = 2 * self.shape.dim + _SQUARES
        for place in range(len(members)):
            work = self.work[members[place]]
            for k in range(last):
                drain_total(self.sums, (place, k), work.sums, (chunk, 0, k))
            drain_total(self.sums, (place, last), work.squares, chunk)
