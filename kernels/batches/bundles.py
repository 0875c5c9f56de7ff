"""The sums of `along.py` as a source for the descent's loop.

A thread advances a *bundle* of starts at a time. A batch with much work is cut into chunks, whose sums are
added in order, so that idle threads can take some of them.
"""

from fastneuron.kernels.batches.queues import NO_STEP, Queues, waits
from fastneuron.kernels.descent.loop import ASKS_THREADS, READY
from fastneuron.kernels.descent.starts import MOVING
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.memory import Array, in_runs, load, store
from fastneuron.kernels.simd.structs import Part, Record, Records, Struct, call
from fastneuron.kernels.simd.threads import Thread, share_of


class Bundles(Struct):
    """One thread's inputs for `evaluate_bundle` and `share_chunks`."""

    starts: Records  # with `sums` (buffer after the gradient, …) and `losses` (buffer)
    count: int
    size: int  # of a bundle; 1 if its starts have samples of their own
    chunks: int  # of a batch
    shares_chunks: bool  # whether idle threads take chunks, which needs stored samples and bundles of one
    queues: Queues
    sum_chunk: Part  # `sum_along`: (first start, end, queue, chunk, buffer)


@inlined
def _add_buffer(start: Record, buffer: int) -> None:
    """Add the sums of a later chunk, which lie in this buffer, to the start's gradient and loss."""
    gradient, added = in_runs(start.gradient), in_runs(start.sums[buffer - 1])
    for run in range(len(gradient)):
        store(gradient, run, load(gradient, run) + load(added, run))
    start.loss += load(start.losses, buffer)


@kernel
def evaluate_bundle(own: Bundles, bundle: int, served: bool, idle: bool) -> int:
    """Fill the loss and gradient of each start of a bundle that wants a step. It is the loop's `evaluate`.

    Neighbouring starts that are at the same step are summed together. If the threads have shared the chunks,
    each chunk already lies in a buffer of its own, and they are only added up.
    """
    starts, first = own.starts, bundle * own.size
    end, slowest = min(first + own.size, own.count), NO_STEP
    for index in range(first, end):
        if starts[index].due >= starts[index].step and starts[index].status == MOVING:
            slowest = min(slowest, int(starts[index].step))
    is_summed = served and own.shares_chunks
    if waits(own.queues, bundle, slowest) or (idle and own.shares_chunks and not served):
        return ASKS_THREADS
    while first < end:
        start, last = starts[first], first + 1
        if start.due >= start.step:
            while last < end and starts[last].step == start.step <= starts[last].due:
                last += 1
            for chunk in range(own.chunks):
                buffer = chunk if is_summed else min(chunk, 1)
                if not is_summed:
                    call(own.sum_chunk, first, last, first - bundle * own.size, chunk, buffer)
                for index in range(first, last):
                    if chunk:
                        _add_buffer(starts[index], buffer)
                    else:
                        starts[index].loss = load(starts[index].losses, 0)
        first = last
    return READY


@kernel
def share_chunks(own: Bundles, waiting: Array, thread: Thread) -> None:
    """Sum this thread's share of the chunks that these starts wait for."""
    for turn in range(len(waiting)):
        low, high = share_of(thread, own.chunks, turn)
        for chunk in range(low, high):
            call(own.sum_chunk, waiting[turn], waiting[turn] + 1, 0, chunk, chunk)
