"""The sums of a neuron in few dimensions: forward and backward on one tile at a time."""

from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.maths.unit import (
    BIAS_IM,
    BIAS_RE,
    OUTPUT,
    PARAMETER,
    Sector,
    add_weight_terms,
    in_window,
    interior_term,
    output_of,
    residual_of,
    sample_terms,
)
from fastneuron.kernels.passes.tiles import fetch_ahead, is_crowded, preactivation, sector_in
from fastneuron.kernels.simd.compiling import inlined
from fastneuron.kernels.simd.lanes import broadcast, mask_bits, total
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import fma
from fastneuron.kernels.simd.structs import Records, Struct, method

_SQUARES = OUTPUT  # a neuron's output weight is held, so its row of sums is free


@inlined
def _add_tiles(
    point: Array, sector: Sector, tiles: Array, sums: Array, dim: int, has_bias: int, crowded: bool
) -> None:
    inputs = 2 * dim
    # The first coordinate's sums stay in registers, with the four that every dimension has.
    first_re, first_im = load(sums, 0), load(sums, dim)
    bias_re, bias_im = load(sums, inputs + BIAS_RE), load(sums, inputs + BIAS_IM)
    phase, squares = load(sums, inputs + PARAMETER), load(sums, inputs + _SQUARES)
    for tile in range(len(tiles)):
        a, c = preactivation(point, 0, tiles, tile, dim)
        residual, across = residual_of(output_of(a, c, sector), load(tiles, (tile, inputs))), broadcast(0.0)
        if crowded or mask_bits(in_window(a, c, sector)):
            along, across, turn = sample_terms(a, c, residual, sector)
            bias_im, phase = bias_im + across, phase + turn
        else:
            along = interior_term(a, c, residual, sector)
        bias_re, squares = bias_re + along, fma(residual, residual, squares)
        x_re, x_im = load(tiles, (tile, 0)), load(tiles, (tile, dim))
        first_re, first_im = add_weight_terms(first_re, first_im, along, across, x_re, x_im)
        fetch_ahead(tiles, tile, dim)
        fetch_ahead(tiles, tile, inputs)
        for k in range(1, dim):
            fetch_ahead(tiles, tile, dim + k)
            x_re, x_im = load(tiles, (tile, k)), load(tiles, (tile, dim + k))
            re, im = add_weight_terms(load(sums, k), load(sums, dim + k), along, across, x_re, x_im)
            store(sums, k, re)
            store(sums, dim + k, im)
    store(sums, 0, first_re)
    store(sums, dim, first_im)
    if has_bias:
        store(sums, inputs + BIAS_RE, bias_re)
        store(sums, inputs + BIAS_IM, bias_im)
    store(sums, inputs + PARAMETER, phase)
    store(sums, inputs + _SQUARES, squares)


class FusedSums(Struct):
    """One thread's own. Each lane keeps its sums, so how a chunk is cut into blocks changes no bit."""

    shape: Shape
    has_bias: int
    starts: Records
    work: Records
    sums: Array  # (member, 2d + 4, LANES), zero between chunks

    @method
    def begin(self, members: Array) -> None:
        pass

    @method
    def add(self, members: Array, tiles: Array) -> None:
        for place in range(len(members)):
            point, work, dim = self.starts[members[place]].point, self.work[members[place]], self.shape.dim
            sector = sector_in(work.sectors, 0)
            if is_crowded(sector) or (
                work.level and sector.window
            ):  # two copies of the loop, with the same bits
                _add_tiles(point, sector, tiles, self.sums[place], dim, self.has_bias, True)
            else:
                _add_tiles(point, sector, tiles, self.sums[place], dim, self.has_bias, False)

    @method
    def drain(self, members: Array, chunk: int) -> None:
        last = 2 * self.shape.dim + _SQUARES
        for place in range(len(members)):
            work = self.work[members[place]]
            for k in range(last):
                store(work.sums, (chunk, 0, k), total(load(self.sums, (place, k))))
                store(self.sums, (place, k), 0.0)
            store(work.squares, chunk, total(load(self.sums, (place, last))))
            store(self.sums, (place, last), 0.0)
