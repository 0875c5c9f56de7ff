"""The gradient on samples as a source for the descent's loop: full, screened, fresh or by mini-batches.

The loop calls `evaluate` for each step of a start. That makes the pass itself, or answers that all threads or
the loop's caller should make it. They then do so by `serve_passes`, and `evaluate` is called again.
"""

from fastneuron.kernels.descent.loop import ASKS_CALLER, ASKS_THREADS, NOTHING, READY
from fastneuron.kernels.descent.rule import Rule
from fastneuron.kernels.descent.starts import AT_REST, Shape, unit_size
from fastneuron.kernels.maths.unit import OUTPUT
from fastneuron.kernels.passes.making import batch_at
from fastneuron.kernels.passes.work import aim
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.structs import Part, Record, Records, Struct, call
from fastneuron.kernels.simd.threads import Thread, share_of


class Sampled(Struct):
    """One thread's view of the source."""

    rule: Rule
    shape: Shape
    starts: Records
    work: Records
    samples: int
    batch: int  # the size of a mini-batch, or 0
    shared: bool  # whether starts should wait to make a pass over tier 0 together
    remote: bool  # whether passes over spread tiers are the caller's to make
    members: Array  # scratch, as long as the most starts that one pass serves
    make_pass: Part  # (members, first chunk, end)
    adopt: Part  # (index): finish an anchor pass
    add_frozen: Part  # (index): add to the sums for the samples that its list leaves out
    held: tuple[int, int] = (0, 0)  # if remote, the first and the end of the chunks that this process makes


@inlined
def _gather(source: Sampled, index: int, start: Record, work: Record) -> None:
    """Set the start's loss and gradient from a finished pass.

    It adds the chunks' sums in order, then those of the samples that its list leaves out, and takes the mean.
    """
    width, inputs, gradient = source.shape.width, 2 * source.shape.dim, start.gradient
    size, squares = unit_size(source.shape.dim, source.shape.parts), 0.0
    for chunk in range(work.chunks[work.tier]):
        squares += load(work.squares, chunk)
        for unit in range(width):
            for k in range(size):
                before = load(gradient, (unit, k)) if chunk else 0.0
                store(gradient, (unit, k), before + load(work.sums, (chunk, unit, k)))
    start.loss = squares
    call(source.add_frozen, index)
    start.loss *= 0.5 * (1.0 / work.samples[0])
    # A sample weighs as much in an epoch's short last batch as in any other.
    per_sample = 1.0 / (source.batch if source.batch else work.samples[0])
    for unit in range(width):
        # A complex output weight mixes the residual's parts, so the pass has applied it already.
        output = load(start.point, (unit, inputs + OUTPUT)) if source.shape.parts == 1 else 1.0
        for k in range(size):
            factor = per_sample if k == inputs + OUTPUT else output * per_sample
            store(gradient, (unit, k), load(gradient, (unit, k)) * factor)


@kernel
def evaluate(source: Sampled, index: int, served: bool, idle: bool) -> int:
    """Work out a start's loss and gradient, or ask for a pass. Returns one of the answers in
    `descent/loop.py`.

    `served` says that the pass last asked for has been made, and `idle` that other threads have nothing to
    do. Where screening has planned new lists, an anchor pass for each comes before the gradient's pass.
    """
    start, work = source.starts[index], source.work[index]
    if start.status == AT_REST and source.rule.per_batch == 0.0:
        return READY  # Its point and its samples are those of the last step, and so is its loss.
    if work.aimed != start.step:
        aim(source.rule, source.shape, start, work)
    if source.batch:
        _, first, end = batch_at(source.samples, source.batch, int(start.step))
        work.samples[0] = end - first
    while True:
        if not served:
            chunks = work.chunks[work.tier]
            if source.remote and work.spread[work.tier]:
                return ASKS_CALLER
            if (idle and chunks > 1) or (source.shared and work.tier == 0):
                return ASKS_THREADS
            source.members[0] = index
            if not call(source.make_pass, source.members[:1], 0, chunks):
                return NOTHING
        if not work.anchoring:
            _gather(source, index, start, work)
            return READY
        call(source.adopt, index)
        served = False


@inlined
def _shares_samples(source: Sampled, index: int, other: int) -> bool:
    """Whether two starts are about to read the same samples, so that one pass can serve both."""
    same_step = source.starts[index].step == source.starts[other].step
    same_batch = source.batch == 0 and (source.rule.per_batch == 0.0 or same_step)
    return same_batch and source.work[index].tier == 0 and source.work[other].tier == 0


@inlined
def _sort(source: Sampled, waiting: Array) -> None:
    """Put first the starts that sum over tier 0, then those that anchor on it, and then the rest."""
    done = 0
    for anchoring in range(2):
        for place in range(done, len(waiting)):
            work = source.work[waiting[place]]
            if work.tier == 0 and work.anchoring == anchoring:
                waiting[done], waiting[place] = waiting[place], waiting[done]
                done += 1


@kernel
def serve_passes(source: Sampled, waiting: Array, thread: Thread) -> None:
    """Make this thread's share of the passes that these starts wait for. It reorders `waiting`.

    Starts that read the same samples share one pass.
    """
    _sort(source, waiting)
    first = 0
    while first < len(waiting):
        end, most = first + 1, min(len(waiting), first + len(source.members))
        while end < most and _shares_samples(source, waiting[first], waiting[end]):
            end += 1
        work = source.work[waiting[first]]
        low, high = share_of(thread, work.chunks[work.tier], first)
        if source.remote and work.spread[work.tier]:
            low, high = share_of(thread, source.held[1] - source.held[0], 0)
            low, high = low + source.held[0], high + source.held[0]
        if not call(source.make_pass, waiting[first:end], low, high):
            return
        first = end
