"""Two sources for the descent's loop that give the exact gradient between networks of real units.

The *narrow* one has a start in each lane, and the *wide* one a unit of a single start. A point's bits depend
on no other lane. A narrow network gets the same bits from both, so the number of starts may choose.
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

LOOSEST = 1e-6  # the error that a loss may have, as a share of itself, where no grade is good enough
WIDE_TOTALS = 2  # A start's SIZE and ERROR follow its units' shares.


class TileKernels(Struct):
    """The two kernels of `pairs.py`, and what turns their results into a loss. Each thread has its own."""

    prepare: Part  # `prepare_student`
    fill: Part  # `evaluate_real_tile`
    totals: Array  # `TiledStudent.totals`
    teacher_loss: float  # the share of the loss from the pairs within the teacher
    teacher_size: float  # These two are the teacher's SIZE and ERROR.
    teacher_error: float
    resolution: float  # A loss under this share of both sizes cannot be told from 0.


@inlined
def _checked_loss(kernels: TileKernels, shares: Real, size: Real, error: Real) -> Real:
    """The loss, from the sum of the student's `shares` and its SIZE and ERROR. It is 0 below the resolution.

    It is NaN if the error is too large, and infinite after an overflow. A descent ends at either.
    """
    loss, least = shares + kernels.teacher_loss, kernels.resolution * (size + kernels.teacher_size)
    is_accurate = error + kernels.teacher_error <= larger(least, LOOSEST * loss)
    loss = where(loss < least, 0.0, loss)
    loss = where(is_accurate, loss, math.nan)
    return where(size < math.inf, loss, math.inf)


class RealNarrow(Struct):
    """A narrow network in each lane."""

    starts: Records
    kernels: TileKernels
    pace: Array


@kernel
def evaluate_real_narrow(source: RealNarrow, index: int, _served: bool, _idle: bool) -> int:
    """Fill in the losses and gradients of the tile `index`, as the loop's `Worker.evaluate`."""
    kernels, start, shares = source.kernels, source.starts[index], broadcast(0.0)
    store(kernels.totals, DUE, start.due)
    call(kernels.prepare, start.point)
    for unit in range(len(start.point)):
        if start.point.shape[1] > BRIEF_INPUTS and read(source.pace, 0) >= ABORT:
            return NOTHING
        call(kernels.fill, unit, start.point[unit], start.gradient[unit])
        shares += load(kernels.totals, SHARE)
    loss = _checked_loss(kernels, shares, load(kernels.totals, SIZE), load(kernels.totals, ERROR))
    start.loss = replaced(start.due >= 0.0, loss, start.loss)
    return READY


class RealWide(Struct):
    """One network at a time, with a unit in each lane. A `WideSource` offers it to the loop."""

    starts: Records
    kernels: TileKernels
    shares: Array  # (start, unit + WIDE_TOTALS): each unit's share of the loss
    points: Array  # (tile, ·, LANES) scratch
    gradient: Array  # (·, LANES) scratch

    @method
    def loss_of(self, index: int) -> float:
        """The loss of a start, once `fill_real_units` has covered all of its tiles."""
        shares, width, loss = self.shares[index], self.shares.shape[1] - WIDE_TOTALS, 0.0
        for unit in range(width):
            loss += shares[unit]
        return _checked_loss(self.kernels, loss, shares[width], shares[width + 1])


@kernel
def fill_real_units(source: RealWide, index: int, low: int, high: int, pace: Array) -> bool:
    """Fill in the gradient and the shares of a start's units in tiles `low` to `high`. False if aborted."""
    kernels, start, points, shares = source.kernels, source.starts[index], source.points, source.shares[index]
    width, size = start.point.shape
    if low == high:
        return True
    for place in range(len(points) * LANES):
        tile, lane, unit = place // LANES, place % LANES, min(place, width - 1)
        # A spare lane keeps its zeros, but for a bias and a p at which the formula has a value.
        for k in range(size) if place < width else range(size - EXTRAS, size - 1):
            store(points, (tile, k, lane), load(start.point, (unit, k)))
    call(kernels.prepare, points)
    if low == 0:
        shares[width], shares[width + 1] = kernels.totals[SIZE, 0], kernels.totals[ERROR, 0]
    for tile in range(low, high):
        if read(pace, 0) >= ABORT:
            return False
        call(kernels.fill, tile, points[tile], source.gradient)
        for lane in range(min(LANES, width - tile * LANES)):
            shares[tile * LANES + lane] = kernels.totals[SHARE, lane]
            for k in range(size):
                store(start.gradient, (tile * LANES + lane, k), load(source.gradient, (k, lane)))
    return True
