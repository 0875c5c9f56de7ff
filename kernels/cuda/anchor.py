"""The anchor pass of a neuron: a piece's near samples go on its list in order, and the far ones into a form.

`screening/` explains these terms. The form is cut into *cells* of CELL × CELL numbers, each named by its
first row, its first column and its kind of weight. A thread sums one cell in its registers. Where there are
few cells, several threads share a cell's samples. Where there are many, several blocks read the piece, and
the first of them makes its list.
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
    write_sample,
)
from fastneuron.kernels.cuda.compiling import device_function, device_kernel
from fastneuron.kernels.cuda.jobs import ROOM, DeviceArray, GpuStorage
from fastneuron.kernels.cuda.seating import Seating
from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.sector import sector_of
from fastneuron.kernels.maths.unit import PARAMETER
from fastneuron.kernels.screening.forms import BANDED_KINDS
from fastneuron.kernels.screening.margins import (
    LEAD_FACTOR,
    LIMIT_REACH,
    SQUARED_SKIN,
    band_weights,
    is_far,
    swing_of,
)
from fastneuron.kernels.screening.records import form_size
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.primitives import fma

CELL = 4


@device_function
def _squared_length(seating: Seating, sample: Array, board: Array) -> float:
    """|x|² of this lane's sample, added up over the threads that share it."""
    length = 0.0
    for row in range(seating.held):
        x_re, x_im = np.float64(sample[row, 0]), np.float64(sample[row, 1])
        length = fma(x_re, x_re, fma(x_im, x_im, length))
    return total_among(seating.parts, seating.lanes, length, 0.0, board)[0]


@device_function
def _count_lanes(seating: Seating, chosen: bool, board: Array) -> tuple[int, int]:
    """How many lanes before this one are chosen, and how many in all. It is a prefix sum by doubling."""
    thread, lane = cuda.threadIdx.x, seat(seating)[1]
    apart, side = 1, 0  # The two rows of `board` take turns, and `side` is the one last written.
    board[0, thread] = 1.0 if chosen else 0.0
    cuda.syncthreads()
    while apart < seating.lanes:
        earlier = board[side, thread - apart] if lane >= apart else 0.0
        board[1 - side, thread] = board[side, thread] + earlier
        cuda.syncthreads()
        apart, side = 2 * apart, 1 - side
    before = board[side, lane - 1] if lane else 0.0
    total = board[side, seating.lanes - 1]
    cuda.syncthreads()
    return int(before), int(total)


@device_function
def _stage(seating: Seating, sample: Array, last: int, residual: float, staged: Array) -> None:
    """Write the sample's features, before any weight, to its lane of `staged` (feature, lane).

    They are x, a 1 if there is a bias, the residual in row `last`, and then zeros.
    """
    part, lane = seat(seating)
    for row in range(seating.held):
        k = coordinate_of(seating, row)
        if k < seating.dim:
            staged[k, lane], staged[seating.dim + k, lane] = sample[row, 0], sample[row, 1]
    if part == 0:
        for k in range(2 * seating.dim, len(staged)):
            staged[k, lane] = 1.0 if k < last else residual if k == last else 0.0


@device_function
def _add_to_cell(
    staged: Array, weights: Array, lane: int, last: int, cell: tuple[int, int, int], sums: Array
) -> None:
    """Add one lane's products of weighted features to a cell's `sums`. The residual, at `last`, has no
    weight.

    The rows' weight is the gate, and the columns' that of the cell's kind. Only kind 0 has a column for the
    residual.
    """
    row, column, kind = cell
    plain = 1.0 if kind == 0 else 0.0
    for j in range(CELL):
        right = staged[column + j, lane] * (weights[kind, lane] if column + j < last else plain)
        for i in range(CELL):
            left = staged[row + i, lane] * (weights[0, lane] if row + i < last else 1.0)
            sums[i, j] = fma(left, right, sums[i, j])


@functools.cache
def sift_kernel(seating: Seating, dtype: np.dtype[Any], sigma: Sigma) -> Any:
    """The kernel of the anchor pass, for this seating, precision and activation."""
    threads, rows, precision = seating.threads, seating.held + 1, dtype.type
    size, lanes, padded = form_size(1, 2 * seating.dim + 1), seating.lanes, seating.lanes + 1

    @device_kernel(threads, resident_blocks=1)
    def sift(
        storage: GpuStorage, jobs: DeviceArray, cells: DeviceArray, sharing: int, partials: DeviceArray
    ) -> None:
        """On a grid of (threads for the cells, piece), sift one job. `sharing` threads take each cell.

        The sums go to `partials`, a flat (piece, cell, CELL, CELL). A list that outgrows its room is cut
        short, but counted to the end.
        """
        board, job = cuda.shared.array((2, threads), np.float64), jobs[0]
        staged = cuda.shared.array((size, padded), np.float64)  # padded, so that rows fall in different banks
        weights = cuda.shared.array((BANDED_KINDS, lanes), np.float64)
        unit, sample = cuda.local.array((rows, 2), np.float64), cuda.local.array((rows, 2), precision)
        lead, sums = cuda.local.array((rows, 2), np.float64), cuda.local.array((CELL, CELL), np.float64)
        for i in range(CELL):
            for j in range(CELL):
                sums[i, j] = 0.0
        # This thread sums the cell `mine`, over every `sharing`-th lane from `turn` on.
        mine, turn = divmod(np.int64(cuda.blockIdx.x) * threads + cuda.threadIdx.x, sharing)
        has_cell, taken = mine < len(cells), min(mine, len(cells) - 1)
        cell, last = (cells[taken, 0], cells[taken, 1], cells[taken, 2]), job["coordinates"]
        parameter = job["point"][2 * seating.dim + PARAMETER]
        sector = sector_of(parameter, job["window"])
        limits = job["limits"]
        reach, squared_skin, lead_factor = limits[LIMIT_REACH], limits[SQUARED_SKIN], limits[LEAD_FACTOR]
        banded = job["banded"] != 0
        load_unit(seating, job["point"], unit)
        load_unit(seating, job["lead"], lead)
        (first_tile, entry), (list_tile, list_entry) = piece_at(job["source"]), piece_at(job["target"])
        part, lane = seat(seating)
        count, listed = storage.counts[entry], 0

        for done in range(0, count, lanes):
            read_sample(seating, storage, first_tile, done + lane, count, sample)
            a, c = joint_preactivation(seating, unit, sample, board)
            length = _squared_length(seating, sample, board) + (last - 2 * seating.dim)  # with the bias's 1
            swing = 0.0
            if lead_factor:
                lead_a, lead_c = joint_preactivation(seating, lead, sample, board)
                swing = swing_of(lead_a, lead_c, lead_factor, sigma.lines == 2)
            clear = is_far(a, c, sector, reach, swing, squared_skin * length, banded, sigma.lines == 2)
            far = squared_skin < 0.0 or clear
            is_sample = done + lane < count  # and not a blank
            if cuda.blockIdx.x == 0:
                before, found = _count_lanes(seating, is_sample and not far, board)
                if is_sample and not far and listed + before < job["target"][ROOM] * lanes:
                    write_sample(seating, storage.tiles, list_tile, listed + before, sample)
                listed += found
            inner = sigma.inner(a, c, parameter)
            is_frozen = is_sample and far
            label = np.float64(sample[seating.held, 0])
            residual = sigma.output(inner, sector)[0] - label if is_frozen else 0.0
            _stage(seating, sample, last, residual, staged)
            if part == 0:
                band, signed_band = band_weights(a, c, sector) if is_frozen else (0.0, 0.0)
                weights[0, lane] = sigma.interior(inner, sector, 1.0) if is_frozen else 0.0
                weights[1, lane], weights[2, lane] = band, signed_band
            cuda.syncthreads()
            for each in range(turn, lanes if has_cell else 0, sharing):
                _add_to_cell(staged, weights, each, last, cell, sums)
            cuda.syncthreads()

        if cuda.blockIdx.x == 0 and cuda.threadIdx.x == 0:
            storage.counts[list_entry] = listed
        for i in range(CELL):
            for j in range(0, CELL, 2):
                first, second = total_among(sharing, 1, sums[i, j], sums[i, j + 1], board)
                if has_cell and turn == 0:
                    at = ((cuda.blockIdx.y * len(cells) + mine) * CELL + i) * CELL + j
                    partials[at], partials[at + 1] = first, second

    return sift


@functools.cache
def pack_kernel(seating: Seating, dtype: np.dtype[Any]) -> Any:
    """The kernel that joins a short list's pieces, so that one copy takes them to the host."""
    rows, precision = seating.held + 1, dtype.type

    @device_kernel(seating.threads, resident_blocks=1)
    def pack(storage: GpuStorage, jobs: DeviceArray, positions: DeviceArray, packed: DeviceArray) -> None:
        """On a grid of (1, piece): copy each piece of a list to its position in one unbroken run of tiles."""
        sample = cuda.local.array((rows, 2), precision)
        first_tile, entry = piece_at(jobs[0]["source"])
        for position in range(seat(seating)[1], storage.counts[entry], seating.lanes):
            read_sample(seating, storage, first_tile, position, position + 1, sample)
            write_sample(seating, packed, 0, positions[cuda.blockIdx.y] + position, sample)

    return pack
