"""Two sources for the descent's loop that give the exact gradient between networks of ReLUs or zReLUs.

Both sum over pairs of units, by `pairs.py`. The *narrow* one has a start in each lane, and the *wide* one a
unit of a single start. In either, a point's bits do not depend on what the other lanes hold. `WideSource`
lets threads share the wide one's step, and also serves `real/` and `coordinates.py`.
"""

from typing import Any

from fastneuron.kernels.descent.loop import ASKS_THREADS, NOTHING, READY
from fastneuron.kernels.descent.starts import replaced
from fastneuron.kernels.exact.overlap import PER_TURN
from fastneuron.kernels.exact.pairs import (
    BY_PHASE,
    COSINE,
    POWER,
    PROFILE,
    RADIAL,
    STRENGTH,
    Pairs,
    add_pairs,
    add_product,
    prepare_unit,
    write_gradient,
)
from fastneuron.kernels.maths.elementary import larger
from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.simd.compiling import kernel
from fastneuron.kernels.simd.lanes import LANES, broadcast, lane_of
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import fma
from fastneuron.kernels.simd.structs import Part, Records, Struct, call, method
from fastneuron.kernels.simd.threads import ABORT, Thread, read, share_of

# Up to so many inputs, a narrow network's step is brief, and looking at the pace would only slow it.
BRIEF_INPUTS = 1000


@kernel
def prepare_teacher(pairs: Pairs, point: Array) -> None:
    """Prepare the teacher's units, as the last of `pairs.units`, which must have no lanes.

    The output weights of its `point` must be negated already.
    """
    for unit in range(len(point)):
        prepare_unit(pairs, point[unit], pairs.units[pairs.width + unit], False)


class Narrow(Struct):
    """A narrow network in each lane. Each thread has its own."""

    starts: Records
    pairs: Pairs
    sums: Array  # (unit, ·, LANES), zero between calls
    pace: Array


@kernel
def evaluate_narrow(source: Narrow, index: int, _served: bool, _idle: bool) -> int:
    """Fill in the losses and gradients of the tile `index`, as the loop's `Worker.evaluate`.

    Each pair is evaluated once, for both of its units. An ABORT leaves `sums` uncleared, so the source cannot
    be used after one.
    """
    pairs, start, loss = source.pairs, source.starts[index], broadcast(0.0)
    width, inputs = pairs.width, 2 * pairs.coordinates.dim
    for unit in range(width):
        prepare_unit(pairs, start.point[unit], pairs.units[unit], unit < pairs.real_units)
    for unit in range(width):
        if inputs > BRIEF_INPUTS and read(source.pace, 0) >= ABORT:
            return NOTHING
        own, sums = pairs.units[unit], source.sums[unit]
        # A unit's overlap with itself is B = s(ψ).
        strength = load(own, inputs + STRENGTH)
        power, cosine = load(own, inputs + POWER), load(own, inputs + COSINE)
        add_product(sums, inputs + RADIAL, strength, power)
        add_product(sums, inputs + BY_PHASE, 2.0 * strength, cosine * cosine)
        with_later = add_pairs(pairs, own, sums, source.sums, first=unit + 1, mutual=True)
        loss = fma(strength, fma(0.5 * strength, power, with_later), loss)
    for unit in range(width):
        write_gradient(pairs, pairs.units[unit], source.sums[unit], start.gradient[unit])
    start.loss = replaced(start.due >= 0.0, larger(fma(PER_TURN, loss, pairs.teacher_loss), 0.0), start.loss)
    return READY


class Wide(Struct):
    """One network at a time, with a unit in each lane. Each thread has its own, and they share `shares`."""

    starts: Records
    pairs: Pairs
    shares: Array  # (start, unit): each unit's share of 2π·L
    own: Array  # scratch: a prepared unit in each lane,
    sums: Array  # (1, ·, LANES): its sums, zero between calls,
    gradient: Array  # and its gradient

    @method
    def loss_of(self, index: int) -> float:
        """The loss of a start, once `fill_units` has covered all of its tiles."""
        loss = 0.0
        for share in self.shares[index]:
            loss += share
        return larger(fma(PER_TURN, loss, self.pairs.teacher_loss), 0.0)


@kernel
def fill_units(source: Wide, index: int, low: int, high: int, pace: Array) -> bool:
    """Fill in the gradient and the shares of a start's units in tiles `low` to `high`. False if aborted."""
    pairs, start, own, sums = source.pairs, source.starts[index], source.own, source.sums[0]
    width, inputs = pairs.width, 2 * pairs.coordinates.dim
    for unit in range(width if low < high else 0):
        prepare_unit(pairs, start.point[unit], pairs.units[unit], unit < pairs.real_units)
    for first in range(low * LANES, min(high * LANES, width), LANES):
        if read(pace, 0) >= ABORT:
            return False
        count = min(LANES, width - first)
        for lane in range(count):
            for k in range(inputs + PROFILE):
                store(own, (k, lane), load(pairs.units, (first + lane, k)))
        overlaps = add_pairs(pairs, own, sums, source.sums, first=0, mutual=False)
        write_gradient(pairs, own, sums, source.gradient)
        shares = load(own, inputs + STRENGTH) * overlaps
        for lane in range(count):
            store(source.shares, (index, first + lane), lane_of(shares, lane))
            for k in range(inputs + EXTRAS):
                store(start.gradient, (first + lane, k), load(source.gradient, (k, lane)))
    return True


class WideSource(Struct):
    """A source that evaluates one start at a time, and can divide the tiles of its units among threads."""

    wide: Any  # a `Wide`, or another Struct with its `starts` and its `loss_of`
    tiles: int  # of one start's units
    divides: bool  # whether a step is long enough to divide among threads
    pace: Array
    fill: Part  # `fill_units`, or a kernel with the same parameters


@kernel
def evaluate_wide(source: WideSource, index: int, served: bool, idle: bool) -> int:
    """Fill in the loss and gradient of the start `index`, as the loop's `Worker.evaluate`.

    If a step is long and threads are `idle`, it asks for `serve_wide`, and is called again as `served`.
    """
    if not served:
        if idle and source.divides:
            return ASKS_THREADS
        if not call(source.fill, index, 0, source.tiles, source.pace):
            return NOTHING
    source.wide.starts[index].loss = source.wide.loss_of(index)
    return READY


@kernel
def serve_wide(source: WideSource, waiting: Array, thread: Thread) -> None:
    """Fill this thread's share of the tiles of each `waiting` start, as the loop's `Worker.serve`."""
    for turn in range(len(waiting)):
        low, high = share_of(thread, source.tiles, turn)
        if not call(source.fill, waiting[turn], low, high, source.pace):
            return
