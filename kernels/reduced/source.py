"""The reduced gradient as two sources for the descent's loop: for a few samples a step, and for many.

A few samples are taken one by one, by a single start or by one in each lane. Many lie across the lanes, and
are summed by chunks, which threads may divide. The two round differently, so the spec alone picks one.
"""

from fastneuron.kernels.descent.loop import ASKS_THREADS, NOTHING, READY
from fastneuron.kernels.descent.rule import Rule
from fastneuron.kernels.descent.starts import replaced
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.passes.work import aim
from fastneuron.kernels.reduced.draws import REPEAT, STEP
from fastneuron.kernels.reduced.outside import fill_outside
from fastneuron.kernels.reduced.sums import Sums, sum_tiles
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES, broadcast, lane_of, total
from fastneuron.kernels.simd.memory import Array, flat, load, store
from fastneuron.kernels.simd.structs import Part, Record, Records, Struct, call
from fastneuron.kernels.simd.threads import ABORT, Thread, read, share_of


class StepDraws(Struct):
    """One thread's random numbers for a step.

    To fill the lanes, a single start draws for LANES steps at once, and copies out one step's numbers.
    """

    is_single: int  # whether the records hold single starts, and not one in each lane
    at: Array  # (2, LANES): the start and the step that each lane is drawn for
    draw_samples: Part  # (first, tiles)
    draw_outside: Part  # (): fill T
    tiles: Array  # the part of `drawn` with the samples; empty if they are many
    drawn: Array  # (·, LANES): the samples, and then T
    own: Array  # this step's lane of `drawn`. With a start in each lane it is `drawn` itself.
    samples: Array  # the part of `own` with the samples
    bartlett: Array  # the part of `own` with T


class Reduced(Struct):
    """One thread's inputs for `evaluate_few`."""

    rule: Rule
    has_edges: int
    starts: Records
    work: Records
    draws: StepDraws
    sums: Sums


@inlined
def _draw(draws: StepDraws, start: Record, work: Record) -> None:
    """Put this step's random numbers into `draws.own`, drawing them unless an earlier step did."""
    lane = lane_of(start.step, 0) - load(draws.at, (STEP, 0))
    if not (draws.is_single and 0 <= lane < LANES and lane_of(work.repeat, 0) == load(draws.at, (REPEAT, 0))):
        store(draws.at, REPEAT, work.repeat)
        store(draws.at, STEP, start.step)
        for ahead in range(LANES * draws.is_single):
            store(draws.at, (STEP, ahead), lane_of(start.step, 0) + ahead)
        call(draws.draw_samples, 0, draws.tiles)
        call(draws.draw_outside)
        lane = 0.0
    for k in range(len(draws.own) * draws.is_single):
        store(draws.own, k, load(draws.drawn, (k, int(lane))))


@kernel
def evaluate_few(source: Reduced, index: int, _served: bool, _idle: bool) -> int:
    """Fill a start's loss and gradient from a few fresh samples. It is the loop's `evaluate`."""
    start, work, draws, sums = source.starts[index], source.work[index], source.draws, source.sums
    _draw(draws, start, work)
    if source.has_edges:
        aim(source.rule, sums.terms.shape, start, work)
    batch, gradient = sums.columns.batch, start.gradient
    squares = sum_tiles(sums, start.point, work.sectors, draws.samples, batch, gradient, False)
    fill_outside(sums, draws.bartlett, gradient)
    start.loss = replaced(start.due >= start.step, 0.5 * sums.per_sample * squares, start.loss)
    work.evaluated = start.step
    return READY


class Chunks(Struct):
    """One thread's inputs and scratch for `sum_chunks`."""

    starts: Records
    work: Records
    at: Array
    draw_samples: Part
    block: Array  # room for some tiles
    sums: Sums
    gradient: Array  # (unit, ·, LANES)
    summed: Array  # (·, LANES): the memory of that gradient, and then of the Gram matrix
    used: Array  # the places there that a sample adds to
    pace: Array


@kernel
def sum_chunks(chunks: Chunks, index: int, low: int, high: int) -> bool:
    """Draw and sum the samples of a start's chunks from `low` to `high`. It returns False if it was aborted.

    Each chunk gets a row of `work.totals`: the `used` sums, and then the squared residuals.
    """
    start, work, block, used = chunks.starts[index], chunks.work[index], chunks.block, chunks.used
    tiles, count = tiles_for(chunks.sums.columns.batch), len(work.totals)
    store(chunks.at, REPEAT, work.repeat)
    store(chunks.at, STEP, start.step)
    for chunk in range(low, high):
        begin, end, squares = tiles * chunk // count, tiles * (chunk + 1) // count, broadcast(0.0)
        for first in range(begin, end, len(block)):
            if read(chunks.pace, 0) >= ABORT:
                return False
            size, adds = min(len(block), end - first), first > begin
            call(chunks.draw_samples, first * LANES, block[:size])
            squares += sum_tiles(chunks.sums, start.point, work.sectors, block, size, chunks.gradient, adds)
        for k in range(len(used)):
            store(work.totals, (chunk, k), total(load(chunks.summed, used[k])))
        store(work.totals, (chunk, len(used)), total(squares))
    return True


class Many(Struct):
    """One thread's inputs for `evaluate_many` and `serve_many`."""

    reduced: Reduced  # Its sums have no lanes, and get those of all chunks.
    sum_chunks: Part  # (index, first chunk, end)
    used: Array  # `Chunks.used`


@kernel
def evaluate_many(source: Many, index: int, served: bool, idle: bool) -> int:
    """Fill a start's loss and gradient from many fresh samples. It is the loop's `evaluate`.

    This thread sums the chunks, unless idle threads can share them. Their totals are then added in order.
    """
    reduced, used = source.reduced, source.used
    start, work, sums = reduced.starts[index], reduced.work[index], reduced.sums
    if not served:
        if reduced.has_edges:
            aim(reduced.rule, sums.terms.shape, start, work)
        if idle and len(work.totals) > 1:
            return ASKS_THREADS
        if not call(source.sum_chunks, index, 0, len(work.totals)):
            return NOTHING
    totals, gradient = work.totals, flat(start.gradient)
    for chunk in range(1, len(totals)):
        for k in range(len(used) + 1):
            store(totals, (0, k), load(totals, (0, k)) + load(totals, (chunk, k)))
    for k in range(len(used)):
        if used[k] < len(gradient):
            store(gradient, used[k], load(totals, (0, k)))
        else:
            store(flat(sums.gram), used[k] - len(gradient), load(totals, (0, k)))
    _draw(reduced.draws, start, work)
    fill_outside(sums, reduced.draws.bartlett, start.gradient)
    start.loss, work.evaluated = 0.5 * sums.per_sample * load(totals, (0, len(used))), start.step
    return READY


@kernel
def serve_many(source: Many, waiting: Array, thread: Thread) -> None:
    """Sum this thread's share of the chunks of each waiting start. It is the loop's `serve`."""
    for turn in range(len(waiting)):
        low, high = share_of(thread, len(source.reduced.work[waiting[turn]].totals), turn)
        if not call(source.sum_chunks, waiting[turn], low, high):
            return
