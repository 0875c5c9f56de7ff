"""A thread's share of a sample: read from the tiles, or made from the recipe.

The tiles are one flat array, so that a tile's rows lie at constant offsets. A sample's label is in the row of
pairs after its coordinates. Lanes past the last sample are blanks, with a label of NaN.
"""

import functools
import math
from typing import Any

import numpy as np
from fastneuron.kernels.tiles import Array, Recipe
from numba import cuda

from fastneuron.kernels.cuda.block import EXTRA_ROWS, coordinate_of, load_point, preactivation, seat
from fastneuron.kernels.cuda.compiling import device_function, device_kernel
from fastneuron.kernels.cuda.layout import Layout
from fastneuron.kernels.formulas.generator import normal_pair, with_noise
from fastneuron.kernels.formulas.unit import PHASE, output_of, sector_of


@device_function
def _position(layout: Layout, tile: int, row: int) -> np.uint64:
    """Unsigned, or Numba would test it for counting from the end."""
    return np.uint64((tile * (2 * layout.dim + 1) + row) * layout.lanes + seat(layout)[1])


@device_function
def read_sample(layout: Layout, tiles: Array, tile: int, sample: Array) -> None:
    for row in range(layout.held):
        sample[row, 0], sample[row, 1] = 0.0, 0.0
        k = coordinate_of(layout, row)
        if k < layout.dim:
            sample[row, 0] = tiles[_position(layout, tile, k)]
            sample[row, 1] = tiles[_position(layout, tile, layout.dim + k)]
    sample[layout.held, 0] = tiles[_position(layout, tile, 2 * layout.dim)]


@device_function
def _write_sample(layout: Layout, tiles: Array, tile: int, sample: Array) -> None:
    for row in range(layout.held):
        k = coordinate_of(layout, row)
        if k < layout.dim:
            tiles[_position(layout, tile, k)] = sample[row, 0]
            tiles[_position(layout, tile, layout.dim + k)] = sample[row, 1]
    if seat(layout)[0] == 0:
        tiles[_position(layout, tile, 2 * layout.dim)] = sample[layout.held, 0]


@device_function
def make_sample(
    layout: Layout, recipe: Recipe, teacher: Array, batch: int, tile: int, sample: Array, board: Array
) -> None:
    """`sample` has the data's precision, so the teacher labels the inputs as rounded."""
    index = tile * layout.lanes + seat(layout)[1]
    for row in range(layout.held):
        k = coordinate_of(layout, row)
        x_re, x_im = normal_pair(recipe.stream, batch, np.uint64(index), k)
        sample[row, 0], sample[row, 1] = (x_re, x_im) if k < layout.dim else (0.0, 0.0)
    a, c = preactivation(layout, teacher, sample, board)
    label = output_of(a, c, sector_of(recipe.teacher[2 * layout.dim + PHASE], 0.0))
    label = with_noise(label, recipe.noise, recipe.stream, batch, np.uint64(index))
    sample[layout.held, 0] = label if index < recipe.samples else math.nan


@functools.cache
def fill_kernel(layout: Layout, dtype: np.dtype[Any]) -> Any:
    threads, rows, precision = layout.threads, layout.held + EXTRA_ROWS, dtype.type

    @device_kernel(threads, resident_blocks=1)
    def fill(recipe: Recipe, first_tile: int, end_tile: int, tiles: Array) -> None:
        """Make these tiles of the data set."""
        board = cuda.shared.array((2, threads), np.float64)
        teacher, sample = cuda.local.array((rows, 2), np.float64), cuda.local.array((rows, 2), precision)
        load_point(layout, recipe.teacher, teacher)
        for tile in range(first_tile + cuda.blockIdx.x, end_tile, cuda.gridDim.x):
            make_sample(layout, recipe, teacher, 0, tile, sample, board)
            _write_sample(layout, tiles, tile, sample)

    return fill
