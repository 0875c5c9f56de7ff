"""The gradient pass, and the adding up of any pass's pieces. There are no atomics."""

import functools
from typing import Any

import numpy as np
from numba import cuda

from fastneuron.kernels.cuda.block import (
    coordinate_of,
    load_unit,
    piece_at,
    preactivation,
    read_sample,
    seat,
    total_among,
)
from fastneuron.kernels.cuda.compiling import device_function, device_kernel
from fastneuron.kernels.cuda.layout import MOST_HELD, DeviceArray, Layout, Store
from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.sector import Sector, sector_of
from fastneuron.kernels.maths.unit import EXTRAS, PARAMETER, add_weight_terms, residual_of
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.primitives import fma


@device_function
def _add_sample(
    layout: Layout,
    sigma: Sigma,
    unit: Array,
    parameter: float,
    sector: Sector,
    sample: Array,
    sums: Array,
    board: Array,
) -> None:
    """After the coordinates' pairs, `sums` has (b_re, b_im) and (p, the squared residuals)."""
    held = layout.held
    a, c = preactivation(layout, unit, sample, board)
    inner = sigma.inner(a, c, parameter)
    residual = residual_of(sigma.output(inner, sector)[0], np.float64(sample[held, 0]))
    along, across, turn = sigma.slopes(inner, sector, (residual, 0.0))
    for row in range(held):
        x_re, x_im = np.float64(sample[row, 0]), np.float64(sample[row, 1])
        sums[row, 0], sums[row, 1] = add_weight_terms(sums[row, 0], sums[row, 1], along, across, x_re, x_im)
    sums[held, 0], sums[held, 1] = sums[held, 0] + along, sums[held, 1] + across
    sums[held + 1, 0], sums[held + 1, 1] = (
        sums[held + 1, 0] + turn,
        fma(residual, residual, sums[held + 1, 1]),
    )


@device_function
def _write_totals(layout: Layout, sums: Array, out: Array, at: int, board: Array) -> None:
    part, lane = seat(layout)
    for row in range(layout.held + 2):
        first, second = total_among(layout.lanes, 1, sums[row, 0], sums[row, 1], board)
        k, extra = coordinate_of(layout, row), 2 * (layout.dim + row - layout.held)
        if lane == 0 and row < layout.held and k < layout.dim:
            out[at + k], out[at + layout.dim + k] = first, second
        if lane == 0 and row >= layout.held and part == 0:
            out[at + extra], out[at + extra + 1] = first, second


@functools.cache
def sum_kernel(layout: Layout, dtype: np.dtype[Any], sigma: Sigma) -> Any:
    threads, rows, depth, precision = layout.threads, layout.held + 1, layout.depth, dtype.type
    sum_rows = rows + 1

    @device_kernel(threads, resident_blocks=2 if layout.held <= MOST_HELD else 1)
    def sum_pieces(store: Store, jobs: DeviceArray, partials: DeviceArray) -> None:
        """On a grid of (job, piece): starts run side by side, and find each other's reads in the cache.

        A block writes a gradient's sums, with the squared residuals in place of the output weight's.
        """
        board, job = cuda.shared.array((2, threads), np.float64), jobs[cuda.blockIdx.x]
        unit, sums = cuda.local.array((rows, 2), np.float64), cuda.local.array((sum_rows, 2), np.float64)
        samples = cuda.local.array((depth, rows, 2), precision)
        parameter = job["point"][2 * layout.dim + PARAMETER]
        sector = sector_of(parameter, job["window"])
        load_unit(layout, job["point"], unit)
        for row in range(sum_rows):
            sums[row, 0], sums[row, 1] = 0.0, 0.0
        first_tile, entry = piece_at(job["source"])
        count, lane = store.counts[entry], seat(layout)[1]
        for done in range(0, count, depth * layout.lanes):
            for ahead in range(depth):
                tile = first_tile + done // layout.lanes + ahead
                read_sample(layout, store, tile, lane, count - done - ahead * layout.lanes, samples[ahead])
            for ahead in range(depth):
                _add_sample(layout, sigma, unit, parameter, sector, samples[ahead], sums, board)
        block = cuda.blockIdx.x * cuda.gridDim.y + cuda.blockIdx.y
        _write_totals(layout, sums, partials, block * (2 * layout.dim + EXTRAS), board)

    return sum_pieces


@functools.cache
def add_kernel(threads: int) -> Any:
    @device_kernel(threads, resident_blocks=1)
    def add_pieces(
        partials: DeviceArray, totals: DeviceArray, shape: tuple[int, int, int], first: int, end: int
    ) -> None:
        """On a grid of (threads for the chunks met and their values, job): add pieces `first` to `end`.

        `shape` is (chunks, pieces of each, values of each), and `totals` a flat (job, chunk, value). Pieces
        are added one by one, so how a pass is cut into launches changes no bit.
        """
        chunks, pieces, values = shape
        chunk, value = divmod(np.int64(cuda.blockIdx.x) * threads + cuda.threadIdx.x, values)
        chunk, job = chunk + first // pieces, cuda.blockIdx.y
        if chunk * pieces < end:
            at = (job * chunks + chunk) * values + value
            total = totals[at] if chunk * pieces < first else 0.0
            for piece in range(max(first, chunk * pieces), min(end, (chunk + 1) * pieces)):
                total += partials[(job * (end - first) + piece - first) * values + value]
            totals[at] = total

    return add_pieces
