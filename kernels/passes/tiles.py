"""Samples in tiles, the layout that every CPU pass reads.

`tiles[t]` holds LANES samples by coordinate: rows `x_re (d)`, `x_im (d)`, then the label's one or two parts.
Lanes past the last sample are blanks, with NaN in the last row.
"""

import numpy as np

from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.sector import SECTOR_SIZE, Sector
from fastneuron.kernels.maths.unit import (
    BIAS_IM,
    BIAS_RE,
    OUTPUT,
    PARAMETER,
    Complex,
    add_coordinate,
    add_weighted,
    residual_of,
)
from fastneuron.kernels.simd.compiling import inlined, portable
from fastneuron.kernels.simd.lanes import LANES, broadcast, like, mask_bits
from fastneuron.kernels.simd.memory import Array, load, prefetch, store
from fastneuron.kernels.simd.primitives import Real, fma, where

_ROWS_AHEAD = 1280 // LANES  # 10 kB of float64, the best distance measured
_LANE_BITS = LANES.bit_length() - 1


@portable
def tiles_for(samples: int) -> int:
    """How many tiles it takes to hold so many samples."""
    return (samples + LANES - 1) >> _LANE_BITS


@portable
def first_tile_of(chunk: int, chunks: int, samples: int) -> int:
    """Where a chunk begins, if so many samples are cut into `chunks`. It ends where the next one begins."""
    return tiles_for(samples) * chunk // chunks


@inlined
def sector_in(sectors: Array, unit: int) -> Sector:
    """A unit's row of `sectors`, as a Sector."""
    row = sectors[unit]
    return Sector(load(row, 0), load(row, 1), load(row, 2), load(row, 3), load(row, 4), load(row, 5))


@inlined
def put_sector(sectors: Array, unit: int, sector: Sector) -> None:
    for k in range(SECTOR_SIZE):
        store(sectors, (unit, k), sector[k])


@inlined
def takes_all_terms(sigma: Sigma, sector: Sector) -> bool:
    """Whether to work out the edges' terms for every tile, and not only for those with a sample in the
    window.

    In a wide window most tiles have one, and looking for it would cost more than it saves.
    """
    return not sigma.has_rare_terms or mask_bits(sector.window > 0.12 / LANES) != 0


@inlined
def fetch_ahead(tiles: Array, tile: int, row: int) -> None:
    """Prefetch the row that lies a fixed distance past this one, and at least a tile.

    `preactivation` does so for the rows of x_re and its caller for the others, to keep the bus evenly busy.
    """
    prefetch(tiles, (tile, row + max(tiles.shape[1], _ROWS_AHEAD)))


@inlined
def preactivation(point: Array, unit: int, tiles: Array, tile: int, dim: int) -> tuple[Real, Real]:
    """A unit's a and c on one tile: a + i·c = w·conj(x) + b."""
    a = broadcast(load(point, (unit, 2 * dim + BIAS_RE)))
    c = broadcast(load(point, (unit, 2 * dim + BIAS_IM)))
    for k in range(dim):
        fetch_ahead(tiles, tile, k)
        x_re, x_im = load(tiles, (tile, k)), load(tiles, (tile, dim + k))
        a, c = add_coordinate(a, c, load(point, (unit, k)), load(point, (unit, dim + k)), x_re, x_im)
    return a, c


@inlined
def output_weight(point: Array, unit: int, dim: int, parts: int) -> Complex:
    re = load(point, (unit, 2 * dim + OUTPUT))
    return re, load(point, (unit, 2 * dim + OUTPUT + 1)) if parts == 2 else like(re, 0.0)


@inlined
def output_at(sigma: Sigma, point: Array, sectors: Array, tiles: Array, tile: int, dim: int) -> Complex:
    """The model's output on one tile, summed over its units."""
    output = broadcast(0.0), broadcast(0.0)
    for unit in range(len(point)):
        a, c = preactivation(point, unit, tiles, tile, dim)
        inner = sigma.inner(a, c, load(point, (unit, 2 * dim + PARAMETER)))
        value = sigma.output(inner, sector_in(sectors, unit))
        output = add_weighted(output, output_weight(point, unit, dim, sigma.parts), value, sigma.parts)
    return output


@inlined
def residual_at(output: Complex, tiles: Array, tile: int, dim: int, parts: int) -> Complex:
    """The output less the tile's label. It is 0 for a blank."""
    last = load(tiles, (tile, 2 * dim + parts - 1))
    if parts == 1:
        return residual_of(output[0], last), like(last, 0.0)
    return where(last == last, output[0] - load(tiles, (tile, 2 * dim)), 0.0), residual_of(output[1], last)


@inlined
def add_square(squares: Real, residual: Complex, parts: int) -> Real:
    """`squares` plus |residual|²."""
    squares = fma(residual[0], residual[0], squares)
    return fma(residual[1], residual[1], squares) if parts == 2 else squares


@inlined
def blank_from(tiles: Array, position: int) -> None:
    """Make blanks of the lanes from sample `position` to the end of its tile."""
    tile, inputs = position >> _LANE_BITS, tiles.shape[1] - 1
    filled = position & (LANES - 1) or LANES  # A position at the start of a tile leaves nothing to fill.
    for lane in range(filled, LANES):
        for k in range(inputs):
            store(tiles, (tile, k, lane), 0.0)
        store(tiles, (tile, inputs, lane), np.nan)
