"""A network's exact gradient, as sources for the descent's loop. A point's bits depend on no other lane."""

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

BRIEF_INPUTS = 1000  # up to so many, a narrow network's step is brief, and looking at the pace would slow it


@kernel
def prepare_teacher(pairs: Pairs, point: Array) -> None:
    """Into the last of the units, which have no lanes. The point's output weights must be negated."""
    for unit in range(len(point)):
        prepare_unit(pairs, point[unit], pairs.units[pairs.width + unit], False)


class Narrow(Struct):
    """A narrow network in each lane. One thread's own."""

    starts: Records
    pairs: Pairs
    sums: Array  # (unit, ·, LANES), zero between calls
    pace: Array


@kernel
def evaluate_narrow(source: Narrow, index: int, _served: bool, _idle: bool) -> int:
    """Each pair is evaluated once, for both of its units. After an ABORT the source cannot be used again."""
    pairs, start, loss = source.pairs, source.starts[index], broadcast(0.0)
    width, inputs = pairs.width, 2 * pairs.coordinates.dim
    for unit in range(width):
        prepare_unit(pairs, start.point[unit], pairs.units[unit], unit < pairs.real_units)
    for unit in range(width):
        if inputs > BRIEF_INPUTS and read(source.pace, 0) >= ABORT:
            return NOTHING
        own, sums = pairs.units[unit], source.sums[unit]
        strength, power, cosine = (
            load(own, inputs + STRENGTH),
            load(own, inputs + POWER),
            load(own, inputs + COSINE),
        )
        store(sums, inputs + RADIAL, fma(strength, power, load(sums, inputs + RADIAL)))  # with itself
        store(sums, inputs + BY_PHASE, fma(2.0 * strength, cosine * cosine, load(sums, inputs + BY_PHASE)))
        overlaps = fma(0.5 * strength, power, add_pairs(pairs, own, sums, source.sums, unit + 1, True))
        loss = fma(strength, overlaps, loss)
    for unit in range(width):
        write_gradient(pairs, pairs.units[unit], source.sums[unit], start.gradient[unit])
    start.loss = replaced(start.due >= 0.0, larger(fma(PER_TURN, loss, pairs.constant), 0.0), start.loss)
    return READY


class Wide(Struct):
    """One network, with a unit in each lane. One thread's own."""

    starts: Records
    pairs: Pairs
    shares: Array  # (start, unit): of the loss
    own: Array  # scratch: a prepared unit in each lane,
    sums: Array  # (1, ·, LANES): its sums, zero between calls,
    gradient: Array  # and its gradient

    @method
    def loss_of(self, index: int) -> float:
        """Of a start whose units are all filled."""
        loss = 0.0
        for share in self.shares[index]:
            loss += share
        return larger(fma(PER_TURN, loss, self.pairs.constant), 0.0)


@kernel
def fill_units(source: Wide, index: int, low: int, high: int, pace: Array) -> bool:
    """The gradient of the units in tiles `low` to `high`. False if aborted."""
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
        overlaps = add_pairs(pairs, own, sums, source.sums, 0, False)
        write_gradient(pairs, own, sums, source.gradient)
        shares = load(own, inputs + STRENGTH) * overlaps
        for lane in range(count):
            store(source.shares, (index, first + lane), lane_of(shares, lane))
            for k in range(inputs + EXTRAS):
                store(start.gradient, (first + lane, k), load(source.gradient, (k, lane)))
    return True


class WideSource(Struct):
    wide: Any  # a `Wide`, or another Struct with its `starts` and its `loss_of`
    tiles: int
    divides: bool  # whether a step is long enough to divide among threads
    pace: Array
    fill: Part  # `fill_units`, or its like


@kernel
def evaluate_wide(source: WideSource, index: int, served: bool, idle: bool) -> int:
    if not served:
        if idle and source.divides:
            return ASKS_THREADS
        if not call(source.fill, index, 0, source.tiles, source.pace):
            return NOTHING
    source.wide.starts[index].loss = source.wide.loss_of(index)
    return READY


@kernel
def serve_wide(source: WideSource, waiting: Array, thread: Thread) -> None:
    for turn in range(len(waiting)):
        low, high = share_of(thread, source.tiles, turn)
        if not call(source.fill, waiting[turn], low, high, source.pace):
            return
