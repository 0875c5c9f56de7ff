"""What the threads of a block do together. Every sum has one fixed order.

A thread keeps its share of a point, a sample or a gradient in *pairs*, an array (row, 2). The first `held`
rows are its complex coordinates. The extras follow, as in a point: (b_re, b_im), then (ψ, loss).
`board` is shared memory, (2, threads). All threads of the block must make each call that takes it.
"""

import numpy as np
from fastneuron.kernels.tiles import Array
from numba import cuda

from fastneuron.kernels.cuda.compiling import device_function
from fastneuron.kernels.cuda.layout import Layout
from fastneuron.kernels.formulas.unit import BIAS_IM, BIAS_RE, add_coordinate

BIAS_ROW, PHASE_ROW = range(2)
EXTRA_ROWS = 2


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
def load_point(layout: Layout, point: Array, pairs: Array) -> None:
    """Weights and bias. Only part 0 gets the bias, so that the parts' shares of z add up."""
    for row in range(layout.held):
        pairs[row, 0], pairs[row, 1] = 0.0, 0.0
        k = coordinate_of(layout, row)
        if k < layout.dim:
            pairs[row, 0], pairs[row, 1] = point[k], point[layout.dim + k]
    first = seat(layout)[0] == 0
    pairs[layout.held + BIAS_ROW, 0] = point[2 * layout.dim + BIAS_RE] if first else 0.0
    pairs[layout.held + BIAS_ROW, 1] = point[2 * layout.dim + BIAS_IM] if first else 0.0


@device_function
def preactivation(layout: Layout, neuron: Array, sample: Array, board: Array) -> tuple[float, float]:
    """The z of this lane's sample, the same in all its parts."""
    a, c = neuron[layout.held + BIAS_ROW, 0], neuron[layout.held + BIAS_ROW, 1]
    for row in range(layout.held):
        x_re, x_im = np.float64(sample[row, 0]), np.float64(sample[row, 1])
        a, c = add_coordinate(a, c, neuron[row, 0], neuron[row, 1], x_re, x_im)
    if layout.parts > 1:
        board[0, cuda.threadIdx.x], board[1, cuda.threadIdx.x] = a, c
        cuda.syncthreads()
        lane = seat(layout)[1]
        a, c = board[0, lane], board[1, lane]
        for part in range(1, layout.parts):
            a, c = a + board[0, part * layout.lanes + lane], c + board[1, part * layout.lanes + lane]
        cuda.syncthreads()
    return a, c


@device_function
def clear(layout: Layout, sums: Array) -> None:
    for row in range(layout.held + EXTRA_ROWS):
        sums[row, 0], sums[row, 1] = 0.0, 0.0


@device_function
def _places(layout: Layout, row: int) -> tuple[bool, int, int]:
    """Whether this part answers for a row of sums, and where a gradient has its two numbers."""
    if row < layout.held:
        k = coordinate_of(layout, row)
        return k < layout.dim, k, layout.dim + k
    first = 2 * (layout.dim + row - layout.held)
    return seat(layout)[0] == 0, first, first + 1


@device_function
def add_column(layout: Layout, sums: Array, partials: Array, column: int) -> None:
    """Add this part's share of a column of `partials` (2d + 4, chunk)."""
    for row in range(layout.held + EXTRA_ROWS):
        mine, first, second = _places(layout, row)
        if mine:
            sums[row, 0] += partials[first, column]
            sums[row, 1] += partials[second, column]


@device_function
def _total_over_lanes(layout: Layout, first: float, second: float, board: Array) -> tuple[float, float]:
    """By halving. Lane 0 gets the totals."""
    thread, lane, half = cuda.threadIdx.x, seat(layout)[1], layout.lanes // 2
    while half:
        if half <= lane < 2 * half:
            board[0, thread], board[1, thread] = first, second
        cuda.syncthreads()
        if lane < half:
            first, second = first + board[0, thread + half], second + board[1, thread + half]
        half //= 2
    cuda.syncthreads()
    return first, second


@device_function
def store_column(layout: Layout, sums: Array, partials: Array, column: int, board: Array) -> None:
    """Total `sums` over the lanes, into a column of `partials`."""
    for row in range(layout.held + EXTRA_ROWS):
        totals = _total_over_lanes(layout, sums[row, 0], sums[row, 1], board)
        mine, first, second = _places(layout, row)
        if mine and seat(layout)[1] == 0:
            partials[first, column], partials[second, column] = totals
