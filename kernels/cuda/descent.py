"""The descent on the GPU, by full passes.

A block sums one chunk of tiles for one start. Then one block a start adds up the chunks in a fixed order and
takes the step. So neither the other starts nor the order in which blocks run change a bit. A long pass is cut
into *slabs* of chunks, a launch each, so that the host can stop between them.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from fastneuron.kernels.rule import STEP, Rule, step_size_at, window_at
from fastneuron.kernels.tiles import Array, Recipe
from numba import cuda

from fastneuron.kernels.cuda.block import (
    BIAS_ROW,
    EXTRA_ROWS,
    PHASE_ROW,
    add_column,
    clear,
    load_point,
    preactivation,
    seat,
    store_column,
)
from fastneuron.kernels.cuda.compiling import DeviceArray, device_function, device_kernel
from fastneuron.kernels.cuda.layout import MOST_HELD, Layout
from fastneuron.kernels.cuda.stepping import Ensemble, is_active, take_step
from fastneuron.kernels.cuda.tiles import make_sample, read_sample
from fastneuron.kernels.formulas.unit import PHASE, Sector, add_weight_terms, sample_terms, sector_of
from fastneuron.kernels.simd.primitives import fma


class Source(NamedTuple):
    """The data set."""

    tiles: DeviceArray  # not read if the recipe makes the samples
    recipe: Recipe
    tile_count: int  # blanks follow, up to a multiple of the layout's depth
    chunk_tiles: int  # such a multiple


class Descent(NamedTuple):
    """A step is `sum_slab` for each slab, then `finish_step`. `run_alone` takes many steps of one chunk."""

    sum_slab: Any
    finish_step: Any
    run_alone: Any


@device_function
def _add_sample(
    layout: Layout, student: Array, sector: Sector, sample: Array, sums: Array, board: Array
) -> None:
    a, c = preactivation(layout, student, sample, board)
    along, across, turn, residual = sample_terms(a, c, np.float64(sample[layout.held, 0]), sector)
    for row in range(layout.held):
        x_re, x_im = np.float64(sample[row, 0]), np.float64(sample[row, 1])
        sums[row, 0], sums[row, 1] = add_weight_terms(sums[row, 0], sums[row, 1], along, across, x_re, x_im)
    sums[layout.held + BIAS_ROW, 0] += along
    sums[layout.held + BIAS_ROW, 1] += across
    sums[layout.held + PHASE_ROW, 0] += turn
    sums[layout.held + PHASE_ROW, 1] = fma(residual, residual, sums[layout.held + PHASE_ROW, 1])


def _chunk_summer(layout: Layout, dtype: np.dtype[Any], stored: bool) -> Any:
    """A closure, since the sizes of local arrays must be constants where they are declared."""
    rows, depth, precision = layout.held + EXTRA_ROWS, layout.depth if stored else 1, dtype.type

    @device_function
    def sum_chunk(rule: Rule, source: Source, ensemble: Ensemble, slab: int, board: Array) -> None:
        student, teacher = cuda.local.array((rows, 2), np.float64), cuda.local.array((rows, 2), np.float64)
        sums, samples = cuda.local.array((rows, 2), np.float64), cuda.local.array((depth, rows, 2), precision)
        start, chunk = cuda.blockIdx.x, cuda.blockIdx.y
        step, point, partials = ensemble.marks[start, STEP], ensemble.points[start], ensemble.partials[start]
        sector = sector_of(point[2 * layout.dim + PHASE], window_at(rule, step_size_at(rule, step), point))
        batch = int(step) if rule.fresh else 0
        load_point(layout, point, student)
        if not stored:
            load_point(layout, source.recipe.teacher, teacher)
        clear(layout, sums)
        if slab > 0 and seat(layout)[1] == 0:
            add_column(layout, sums, partials, chunk)

        tile = (slab * cuda.gridDim.y + chunk) * source.chunk_tiles
        end = min(tile + source.chunk_tiles, source.tile_count)
        while tile < end:
            if stored:
                for ahead in range(depth):
                    read_sample(layout, source.tiles, tile + ahead, samples[ahead])
            else:
                make_sample(layout, source.recipe, teacher, batch, tile, samples[0], board)
            for ahead in range(depth):
                _add_sample(layout, student, sector, samples[ahead], sums, board)
            tile += depth
        store_column(layout, sums, partials, chunk, board)

    return sum_chunk


@functools.cache
def descent_kernels(layout: Layout, dtype: np.dtype[Any], stored: bool) -> Descent:
    threads, rows = layout.threads, layout.held + EXTRA_ROWS
    sum_chunk = _chunk_summer(layout, dtype, stored)

    @device_kernel(threads, resident_blocks=2 if stored and layout.held <= MOST_HELD else 1)
    def sum_slab(rule: Rule, source: Source, ensemble: Ensemble, slab: int) -> None:
        """On a grid of (start, chunk): starts run side by side, and find each other's reads in the cache."""
        board = cuda.shared.array((2, threads), np.float64)
        if is_active(ensemble, cuda.blockIdx.x):
            sum_chunk(rule, source, ensemble, slab, board)

    @device_kernel(threads, resident_blocks=1)
    def finish_step(rule: Rule, ensemble: Ensemble) -> None:
        board, sums = cuda.shared.array((2, threads), np.float64), cuda.local.array((rows, 2), np.float64)
        start = cuda.blockIdx.x
        if is_active(ensemble, start):
            partials = ensemble.partials[start]
            clear(layout, sums)
            for chunk in range(seat(layout)[1], partials.shape[1], layout.lanes):
                add_column(layout, sums, partials, chunk)
            store_column(layout, sums, partials, 0, board)
            take_step(rule, ensemble)

    @device_kernel(threads, resident_blocks=1)
    def run_alone(rule: Rule, source: Source, ensemble: Ensemble, steps: int) -> None:
        board = cuda.shared.array((2, threads), np.float64)
        for _ in range(steps):
            if not is_active(ensemble, cuda.blockIdx.x):
                break
            sum_chunk(rule, source, ensemble, 0, board)
            take_step(rule, ensemble)

    return Descent(sum_slab, finish_step, run_alone)
