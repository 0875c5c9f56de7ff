"""The gradient pass, and the adding up of any pass's pieces.

Each block writes its own sums, and a second kernel adds them in order. Atomic additions would come in an
order that varies from run to run.
"""

import functools
from typing import Any

import numpy as np
from numba import cuda

from fastneuron.kernels.cuda.block import (
    coordinate_of,
    joint_preactivation,
    load_unit,
    piece_at,
    read_sample,
    seat,
    total_among,
)
from fastneuron.kernels.cuda.compiling import device_function, device_kernel
from fastneuron.kernels.cuda.jobs import DeviceArray, GpuStorage
from fastneuron.kernels.cuda.seating import MOST_HELD, Seating
from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.sector import Sector, sector_of
from fastneuron.kernels.maths.unit import EXTRAS, PARAMETER, add_weight_terms, residual_of
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.primitives import fma


@device_function
def _add_sample(
    seating: Seating,
    sigma: Sigma,
    unit: Array,
    parameter: float,
    sector: Sector,
    sample: Array,
    sums: Array,
    board: Array,
) -> None:
    """Add this thread's share of one sample's slopes to the pairs `sums`.

    After the coordinates' pairs, `sums` has (b_re, b_im) and (p, the squared residuals).
    """
    held = seating.held
    a, c = joint_preactivation(seating, unit, sample, board)
    inner = sigma.inner(a, c, parameter)
    residual = residual_of(sigma.output(inner, sector)[0], np.float64(sample[held, 0]))
    along, across, turn = sigma.slopes(inner, sector, (residual, 0.0))
    for row in range(held):
        x_re, x_im = np.float64(sample[row, 0]), np.float64(sample[row, 1])
        sums[row, 0], sums[row, 1] = add_weight_terms(sums[row, 0], sums[row, 1], along, across, x_re, x_im)
    sums[held, 0], sums[held, 1] = sums[held, 0] + along, sums[held, 1] + across
    sums[held + 1, 0] += turn
    sums[held + 1, 1] = fma(residual, residual, sums[held + 1, 1])


@device_function
def _write_totals(seating: Seating, sums: Array, out: Array, at: int, board: Array) -> None:
    """Total `sums` over the lanes, and write them to `out` from `at` on, in the order of a unit's numbers."""
    part, lane = seat(seating)
    for row in range(seating.held + 2):
        first, second = total_among(seating.lanes, 1, sums[row, 0], sums[row, 1], board)
        k, extra = coordinate_of(seating, row), 2 * (seating.dim + row - seating.held)
        if lane == 0 and row < seating.held and k < seating.dim:
            out[at + k], out[at + seating.dim + k] = first, second
        if lane == 0 and row >= seating.held and part == 0:
            out[at + extra], out[at + extra + 1] = first, second


@functools.cache
def sum_kernel(seating: Seating, dtype: np.dtype[Any], sigma: Sigma) -> Any:
    """The kernel of the gradient pass, for this seating, precision and activation."""
    threads, rows, depth, precision = seating.threads, seating.held + 1, seating.depth, dtype.type
    sum_rows = rows + 1

    @device_kernel(threads, resident_blocks=2 if seating.held <= MOST_HELD else 1)
    def sum_pieces(storage: GpuStorage, jobs: DeviceArray, partials: DeviceArray) -> None:
        """On a grid of (job, piece): write each block's sums to `partials`, a flat (job, piece, value).

        The values are a gradient's, with the squared residuals in place of the output weight's. The blocks of
        one piece run side by side, so that starts find each other's reads in the cache.
        """
        board, job = cuda.shared.array((2, threads), np.float64), jobs[cuda.blockIdx.x]
        unit, sums = cuda.local.array((rows, 2), np.float64), cuda.local.array((sum_rows, 2), np.float64)
        samples = cuda.local.array((depth, rows, 2), precision)
        parameter = job["point"][2 * seating.dim + PARAMETER]
        sector = sector_of(parameter, job["window"])
        load_unit(seating, job["point"], unit)
        for row in range(sum_rows):
            sums[row, 0], sums[row, 1] = 0.0, 0.0
        first_tile, entry = piece_at(job["source"])
        count, lane = storage.counts[entry], seat(seating)[1]
        for done in range(0, count, depth * seating.lanes):
            for ahead in range(depth):
                tile = first_tile + done // seating.lanes + ahead
                read_sample(
                    seating, storage, tile, lane, count - done - ahead * seating.lanes, samples[ahead]
                )
            for ahead in range(depth):
                _add_sample(seating, sigma, unit, parameter, sector, samples[ahead], sums, board)
        block = cuda.blockIdx.x * cuda.gridDim.y + cuda.blockIdx.y
        _write_totals(seating, sums, partials, block * (2 * seating.dim + EXTRAS), board)

    return sum_pieces


@functools.cache
def add_kernel(threads: int) -> Any:
    """The kernel that adds up the pieces' sums of each chunk."""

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
