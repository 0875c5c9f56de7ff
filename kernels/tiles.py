"""Samples in tiles, the layout that every CPU pass reads.

`tiles[t]` holds LANES samples by coordinate: rows `x_re (d)`, `x_im (d)`, then the label. Lanes past the last
sample are blanks, with a label of NaN.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastneuron.kernels.compiling import inlined, kernel, subroutine
from fastneuron.kernels.generator import Stream, normal_pair, with_noise
from fastneuron.kernels.lane_memory import load, prefetch, store
from fastneuron.kernels.lanes import LANES, broadcast, count_from
from fastneuron.kernels.neuron import BIAS_IM, BIAS_RE, PHASE, add_coordinate, output_of, sector_of
from fastneuron.kernels.primitives import Real, where

Array = NDArray[Any]

_ROWS_AHEAD = 1280 // LANES  # 10 kB of float64, the best distance measured


class Recipe(NamedTuple):
    """All that it takes to make a data set, or any part of it, again."""

    stream: Stream
    teacher: Array  # a point
    noise: float
    samples: int


def tiles_for(samples: int) -> int:
    return -(-samples // LANES)


@inlined
def fetch_ahead(tiles: Array, tile: int, row: int) -> None:
    """Prefetch well past this row, a tile at least.

    The forward pass does so for x_re and its caller for the other rows, which keeps the bus evenly busy.
    """
    prefetch(tiles, (tile, row + max(tiles.shape[1], _ROWS_AHEAD)))


@inlined
def preactivation(point: Array, tiles: Array, tile: int, dim: int) -> tuple[Real, Real]:
    a, c = broadcast(point[2 * dim + BIAS_RE]), broadcast(point[2 * dim + BIAS_IM])
    for k in range(dim):
        fetch_ahead(tiles, tile, k)
        x_re, x_im = load(tiles, (tile, k)), load(tiles, (tile, dim + k))
        a, c = add_coordinate(a, c, point[k], point[dim + k], x_re, x_im)
    return a, c


@subroutine
def generate(recipe: Recipe, batch: int, first_tile: int, tiles: Array) -> None:
    """Fill `tiles` with the data set's tiles from `first_tile` on."""
    dim = tiles.shape[1] // 2
    for tile in range(len(tiles)):
        index = count_from((first_tile + tile) * LANES)
        for k in range(dim):
            x_re, x_im = normal_pair(recipe.stream, batch, index, k)
            store(tiles, (tile, k), x_re)
            store(tiles, (tile, dim + k), x_im)
    # Labels come from the inputs as stored, so that float32 inputs are still labelled by the teacher.
    sector = sector_of(recipe.teacher[2 * dim + PHASE], 0.0)
    for tile in range(len(tiles)):
        index = count_from((first_tile + tile) * LANES)
        a, c = preactivation(recipe.teacher, tiles, tile, dim)
        label = with_noise(output_of(a, c, sector), recipe.noise, recipe.stream, batch, index)
        store(tiles, (tile, 2 * dim), where(index < recipe.samples, label, np.nan))


@kernel
def fill_generated(recipe: Recipe, batch: int, first_tile: int, tiles: Array) -> None:
    block = max(1, 256 // tiles.shape[1])  # labelled while still in the cache
    for first in range(0, len(tiles), block):
        generate(recipe, batch, first_tile + first, tiles[first : first + block])


@inlined
def blank_from(tiles: Array, position: int) -> None:
    """Make blanks of the lanes from sample `position` to the end of its tile."""
    tile, inputs = position // LANES, tiles.shape[1] - 1
    for lane in range(position % LANES or LANES, LANES):
        for k in range(inputs):
            tiles[tile, k, lane] = 0.0
        tiles[tile, inputs, lane] = np.nan
