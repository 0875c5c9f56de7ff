"""What the threads of a block do together. Every sum has one fixed order.

A thread keeps its share of a unit or a sample in *pairs*, an array (held + 1, 2): its complex coordinates,
then the bias or the label. `board` is shared memory, (2, threads). All threads of the block must make each
call that takes it.
"""

import math

import numpy as np
from numba import cuda

from fastneuron.kernels.cuda.compiling import device_function
from fastneuron.kernels.cuda.jobs import COUNT, ROOM, TILE, GpuStorage
from fastneuron.kernels.cuda.seating import Seating
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, add_coordinate
from fastneuron.kernels.simd.memory import Array


@device_function
def seat(seating: Seating) -> tuple[int, int]:
    """This thread's part and lane. The remainder changes nothing, but tells the compiler the part's range."""
    part, lane = divmod(np.uint64(cuda.threadIdx.x), np.uint64(seating.lanes))
    return np.int64(part % np.uint64(seating.parts)), np.int64(lane)  # type: ignore[return-value]


@device_function
def coordinate_of(seating: Seating, row: int) -> int:
    """The coordinate that this thread holds in a row of its pairs; `dim` or more if none is left for it."""
    return row * seating.parts + seat(seating)[0]


@device_function
def total_among(count: int, stride: int, first: float, second: float, board: Array) -> tuple[float, float]:
    """The totals of `first` and of `second` over each set of `count` threads that lie `stride` apart.

    `count` is a power of two, and the sums go by halving. Every thread of a set gets both totals.
    """
    if count > 1:
        thread, half = cuda.threadIdx.x, count // 2
        place = thread // stride & (count - 1)
        while half:
            if half <= place < 2 * half:
                board[0, thread], board[1, thread] = first, second
            cuda.syncthreads()
            if place < half:
                other = thread + half * stride
                first, second = first + board[0, other], second + board[1, other]
            half //= 2
        if place == 0:
            board[0, thread], board[1, thread] = first, second
        cuda.syncthreads()
        first, second = board[0, thread - place * stride], board[1, thread - place * stride]
        cuda.syncthreads()
    return first, second


@device_function
def load_unit(seating: Seating, unit: Array, pairs: Array) -> None:
    """Copy this thread's share of a unit to `pairs`. Only part 0 gets the bias, so that z counts it once."""
    for row in range(seating.held):
        pairs[row, 0], pairs[row, 1] = 0.0, 0.0
        k = coordinate_of(seating, row)
        if k < seating.dim:
            pairs[row, 0], pairs[row, 1] = unit[k], unit[seating.dim + k]
    first = seat(seating)[0] == 0
    pairs[seating.held, 0] = unit[2 * seating.dim + BIAS_RE] if first else 0.0
    pairs[seating.held, 1] = unit[2 * seating.dim + BIAS_IM] if first else 0.0


@device_function
def joint_preactivation(seating: Seating, unit: Array, sample: Array, board: Array) -> tuple[float, float]:
    """The a and c of this lane's sample, added up over the threads that share it. Each of them gets both."""
    a, c = unit[seating.held, 0], unit[seating.held, 1]
    for row in range(seating.held):
        x_re, x_im = np.float64(sample[row, 0]), np.float64(sample[row, 1])
        a, c = add_coordinate(a, c, unit[row, 0], unit[row, 1], x_re, x_im)
    return total_among(seating.parts, seating.lanes, a, c, board)


@device_function
def piece_at(place: Array) -> tuple[int, int]:
    """The first tile of this block's piece, and its entry in the counts."""
    return place[TILE] + cuda.blockIdx.y * place[ROOM], place[COUNT] + cuda.blockIdx.y


@device_function
def _address(seating: Seating, first_tile: int, position: int, row: int) -> np.uint64:
    """The index in the flat tiles of one number of the sample at `position`, counted from `first_tile`.

    It is unsigned, or Numba would test whether it counts from the end.
    """
    tile, lane = divmod(np.uint64(position), np.uint64(seating.lanes))
    return np.uint64(((first_tile + np.int64(tile)) * (2 * seating.dim + 1) + row) * seating.lanes) + lane


@device_function
def read_sample(
    seating: Seating, storage: GpuStorage, first_tile: int, position: int, end: int, sample: Array
) -> None:
    """Copy this thread's share of the sample at `position` to the pairs `sample`.

    From `end` on, a sample is a blank: zeros, with a label of NaN.
    """
    for row in range(seating.held):
        sample[row, 0], sample[row, 1] = 0.0, 0.0
        k = coordinate_of(seating, row)
        if position < end and k < seating.dim:
            sample[row, 0] = storage.tiles[_address(seating, first_tile, position, k)]
            sample[row, 1] = storage.tiles[_address(seating, first_tile, position, seating.dim + k)]
    sample[seating.held, 0] = math.nan
    if position < end:
        sample[seating.held, 0] = storage.tiles[_address(seating, first_tile, position, 2 * seating.dim)]


@device_function
def write_sample(seating: Seating, tiles: Array, first_tile: int, position: int, sample: Array) -> None:
    """Copy this thread's pairs of a sample to its `position` in `tiles`. Part 0 writes the label."""
    for row in range(seating.held):
        k = coordinate_of(seating, row)
        if k < seating.dim:
            tiles[_address(seating, first_tile, position, k)] = sample[row, 0]
            tiles[_address(seating, first_tile, position, seating.dim + k)] = sample[row, 1]
    if seat(seating)[0] == 0:
        tiles[_address(seating, first_tile, position, 2 * seating.dim)] = sample[seating.held, 0]
