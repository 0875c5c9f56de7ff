"""The pass over tiles that sums a neuron's gradient."""

from fastneuron.kernels.compiling import inlined, kernel, subroutine
from fastneuron.kernels.lane_memory import load, store
from fastneuron.kernels.lanes import broadcast, mask_bits, total
from fastneuron.kernels.neuron import (
    BIAS_IM,
    BIAS_RE,
    LOSS,
    PHASE,
    Sector,
    add_weight_terms,
    in_window,
    interior_terms,
    residual_of,
    sample_terms,
    sector_of,
)
from fastneuron.kernels.primitives import fma
from fastneuron.kernels.tiles import Array, fetch_ahead, preactivation


@inlined
def _add_tiles(point: Array, sector: Sector, tiles: Array, sums: Array, dim: int) -> None:
    inputs = 2 * dim
    # The first coordinate's sums stay in registers, with the four that every dimension has.
    first_re, first_im = load(sums, 0), load(sums, dim)
    bias_re, bias_im = load(sums, inputs + BIAS_RE), load(sums, inputs + BIAS_IM)
    phase, loss = load(sums, inputs + PHASE), load(sums, inputs + LOSS)
    for tile in range(len(tiles)):
        a, c = preactivation(point, tiles, tile, dim)
        label, across = load(tiles, (tile, inputs)), broadcast(0.0)
        if mask_bits(in_window(a, c, sector, 1.0)):  # rare, on many samples
            along, across, turn, residual = sample_terms(a, c, label, sector)
            bias_im, phase = bias_im + across, phase + turn
        else:
            along, residual = interior_terms(a, c, label, sector)
        bias_re, loss = bias_re + along, fma(residual, residual, loss)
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
    store(sums, inputs + BIAS_RE, bias_re)
    store(sums, inputs + BIAS_IM, bias_im)
    store(sums, inputs + PHASE, phase)
    store(sums, inputs + LOSS, loss)


@subroutine
def add_tiles(point: Array, sector: Sector, tiles: Array, sums: Array) -> None:
    """Add these samples' terms to `sums` (2d + 4, LANES). How a range is cut into calls changes no bit."""
    dim = tiles.shape[1] // 2
    if dim == 1:  # a copy of the loop with nothing left of the inner ones
        _add_tiles(point, sector, tiles, sums, 1)
    else:
        _add_tiles(point, sector, tiles, sums, dim)


@inlined
def drain(sums: Array, totals: Array) -> None:
    """Total each row of `sums` over its lanes, and zero it for the next use."""
    for k in range(len(sums)):
        totals[k] = total(load(sums, k))
        store(sums, k, broadcast(0.0))


@kernel
def add_squared_errors(points: Array, tiles: Array, errors: Array) -> None:
    """Add each point's squared residuals on these samples to its entry of `errors`."""
    dim = tiles.shape[1] // 2
    block = max(1, 2048 // tiles.shape[1])  # stays in the cache for all the points
    for first in range(0, len(tiles), block):
        for index in range(len(points)):
            point = points[index]
            sector = sector_of(point[2 * dim + PHASE], 0.0)
            squares = broadcast(0.0)
            for tile in range(first, min(first + block, len(tiles))):
                a, c = preactivation(point, tiles, tile, dim)
                residual = residual_of(a, c, load(tiles, (tile, 2 * dim)), sector)
                squares = fma(residual, residual, squares)
            errors[index] += total(squares)
