"""Real units as sources for the descent's loop. A point's bits depend on no other lane.

A narrow network gets the same bits from both, so the number of starts may choose between them.
"""

import math

from fastneuron.kernels.descent.loop import NOTHING, READY
from fastneuron.kernels.descent.starts import replaced
from fastneuron.kernels.exact.networks import BRIEF_INPUTS
from fastneuron.kernels.exact.real.units import DUE, ERROR, SHARE, SIZE
from fastneuron.kernels.maths.elementary import larger
from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES, broadcast
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import Real, where
from fastneuron.kernels.simd.structs import Part, Records, Struct, call, method
from fastneuron.kernels.simd.threads import ABORT, read

LOOSEST = 1e-6  # the error that a loss may have, as a share of itself, where no level is good enough
WIDE_TOTALS = 2  # A start's SIZE and ERROR follow its units' shares.


class TileKernels(Struct):
    """The two kernels of `pairs.py`, and what turns their results into a loss. One thread's own."""

    prepare: Part
    fill: Part
    totals: Array  # the student's
    teacher_loss: float  # of the teacher's own pairs
    teacher_size: float
    teacher_error: float
    resolution: float  # A loss under this share of both sizes cannot be told from 0.


@inlined
def _checked_loss(tiles: TileKernels, shares: Real, size: Real, error: Real) -> Real:
    """It is NaN if the error is too large, and infinite after an overflow. A descent ends at either."""
    loss, least = shares + tiles.teacher_loss, tiles.resolution * (size + tiles.teacher_size)
    is_accurate = error + tiles.teacher_error <= larger(least, LOOSEST * loss)
    return where(size < math.inf, where(is_accurate, where(loss < least, 0.0, loss), math.nan), math.inf)


class RealNarrow(Struct):
    """A narrow network in each lane."""

    starts: Records
    tiles: TileKernels
    pace: Array


@kernel
def evaluate_real_narrow(source: RealNarrow, index: int, _served: bool, _idle: bool) -> int:
    tiles, start, shares = source.tiles, source.starts[index], broadcast(0.0)
    store(tiles.totals, DUE, start.due)
    call(tiles.prepare, start.point)
    for unit in range(len(start.point)):
        if start.point.shape[1] > BRIEF_INPUTS and read(source.pace, 0) >= ABORT:
            return NOTHING
        call(tiles.fill, unit, start.point[unit], start.gradient[unit])
        shares += load(tiles.totals, SHARE)
    loss = _checked_loss(tiles, shares, load(tiles.totals, SIZE), load(tiles.totals, ERROR))
    start.loss = replaced(start.due >= 0.0, loss, start.loss)
    return READY


class RealWide(Struct):
    """One network, with a unit in each lane."""

    starts: Records
    tiles: TileKernels
    shares: Array  # (start, unit + WIDE_TOTALS): of the loss
    points: Array  # (tile, ·, LANES) scratch
    gradient: Array  # (·, LANES) scratch

    @method
    def loss_of(self, index: int) -> float:
        shares, width, loss = self.shares[index], self.shares.shape[1] - WIDE_TOTALS, 0.0
        for unit in range(width):
            loss += shares[unit]
        return _checked_loss(self.tiles, loss, shares[width], shares[width + 1])


@kernel
def fill_real_units(source: RealWide, index: int, low: int, high: int, pace: Array) -> bool:
    """The gradient of the units in tiles `low` to `high`. False if aborted."""
    tiles, start, points, shares = source.tiles, source.starts[index], source.points, source.shares[index]
    width, size = start.point.shape
    if low == high:
        return True
    for place in range(len(points) * LANES):
        tile, lane, unit = place // LANES, place % LANES, min(place, width - 1)
        # A spare lane keeps its zeros, but for a bias and a p at which the formula has a value.
        for k in range(size) if place < width else range(size - EXTRAS, size - 1):
            store(points, (tile, k, lane), load(start.point, (unit, k)))
    call(tiles.prepare, points)
    if low == 0:
        shares[width], shares[width + 1] = tiles.totals[SIZE, 0], tiles.totals[ERROR, 0]
    for tile in range(low, high):
        if read(pace, 0) >= ABORT:
            return False
        call(tiles.fill, tile, points[tile], source.gradient)
        for lane in range(min(LANES, width - tile * LANES)):
            shares[tile * LANES + lane] = tiles.totals[SHARE, lane]
            for k in range(size):
                store(start.gradient, (tile * LANES + lane, k), load(source.gradient, (k, lane)))
    return True
