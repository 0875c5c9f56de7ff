"""What the threads of a block do together. Every sum has one fixed order.

A thread keeps its share of a unit or a sample in *pairs*, an array (held + 1, 2): its complex coordinates,
then the bias or the label. `board` is shared memory, (2, threads). All threads of the block must make each
call that takes it.
"""

import math

import numpy as np
from numba import cuda

from fastneuron.kernels.cuda.compiling import device_function
from fastneuron.kernels.cuda.layout import COUNT, ROOM, TILE, Layout, Store
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, add_coordinate
from fastneuron.kernels.simd.memory import Array


@device_function
def seat(layout: Layout) -> tuple[int, int]:
    """This thread's part and lane. The remainder changes nothing, but tells the compiler the part's range."""
    part, lane = divmod(np.uint64(cuda.threadIdx.x), np.uint64(layout.lanes))
    return np.int64(part % np.uint64(layout.parts)), np.int64(lane)  # type: ignore[return-value]


@device_function
def coordinate_of(layout: Layout, row: int) -> int:
    """It is `dim` or more where the last row has no coordinate left for this part."""
    return row * layout.parts + seat(layout)[0]


@device_function
def total_among(count: int, stride: int, first: float, second: float, board: Array) -> tuple[float, float]:
    """Two totals over each `count` threads that lie `stride` apart, by halving. All of them get both."""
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
def load_unit(layout: Layout, unit: Array, pairs: Array) -> None:
    """Only part 0 gets the bias, so that the parts' shares of z add up."""
    for row in range(layout.held):
        pairs[row, 0], pairs[row, 1] = 0.0, 0.0
        k = coordinate_of(layout, row)
        if k < layout.dim:
            pairs[row, 0], pairs[row, 1] = unit[k], unit[layout.dim + k]
    first = seat(layout)[0] == 0
    pairs[layout.held, 0] = unit[2 * layout.dim + BIAS_RE] if first else 0.0
    pairs[layout.held, 1] = unit[2 * layout.dim + BIAS_IM] if first else 0.0


@device_function
def preactivation(layout: Layout, unit: Array, sample: Array, board: Array) -> tuple[float, float]:
    """The z of this lane's sample, the same in all its parts."""
    a, c = unit[layout.held, 0], unit[layout.held, 1]
    for row in range(layout.held):
        x_re, x_im = np.float64(sample[row, 0]), np.float64(sample[row, 1])
        a, c = add_coordinate(a, c, unit[row, 0], unit[row, 1], x_re, x_im)
    return total_among(layout.parts, layout.lanes, a, c, board)


@device_function
def piece_at(place: Array) -> tuple[int, int]:
    """The first tile of this block's piece, and its entry in the counts."""
    return place[TILE] + cuda.blockIdx.y * place[ROOM], place[COUNT] + cuda.blockIdx.y


@device_function
def _address(layout: Layout, first_tile: int, position: int, row: int) -> np.uint64:
    """Unsigned, or Numba would test it for counting from the end."""
    tile, lane = divmod(np.uint64(position), np.uint64(layout.lanes))
    return np.uint64(((first_tile + np.int64(tile)) * (2 * layout.dim + 1) + row) * layout.lanes) + lane


@device_function
def read_sample(
    layout: Layout, store: Store, first_tile: int, position: int, end: int, sample: Array
) -> None:
    """From `end` on it is a blank, with a label of NaN."""
    for row in range(layout.held):
        sample[row, 0], sample[row, 1] = 0.0, 0.0
        k = coordinate_of(layout, row)
        if position < end and k < layout.dim:
            sample[row, 0] = store.tiles[_address(layout, first_tile, position, k)]
            sample[row, 1] = store.tiles[_address(layout, first_tile, position, layout.dim + k)]
    sample[layout.held, 0] = math.nan
    if position < end:
        sample[layout.held, 0] = store.tiles[_address(layout, first_tile, position, 2 * layout.dim)]


@device_function
def write_sample(layout: Layout, tiles: Array, first_tile: int, position: int, sample: Array) -> None:
    for row in range(layout.held):
        k = coordinate_of(layout, row)
        if k < layout.dim:
            tiles[_address(layout, first_tile, position, k)] = sample[row, 0]
            tiles[_address(layout, first_tile, position, layout.dim + k)] = sample[row, 1]
    if seat(layout)[0] == 0:
        tiles[_address(layout, first_tile, position, 2 * layout.dim)] = sample[layout.held, 0]
