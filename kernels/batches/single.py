"""The gradient on one sample, with the lanes along the weights of one start.

A unit's slopes in its weights are then a multiple of the sample, plus one of its turned copy. They are never
written out: the step's `ByFactors` forms them as it goes.
"""

from fastneuron.kernels.batches.queues import NO_STEP, batch_of, fetch_ahead, waits
from fastneuron.kernels.batches.shared import Batches, put_biases, put_turned
from fastneuron.kernels.descent.loop import ASKS_THREADS, READY
from fastneuron.kernels.descent.starts import MOVING
from fastneuron.kernels.passes.terms import fill_outputs, fill_residuals, fill_slopes
from fastneuron.kernels.passes.work import aim
from fastneuron.kernels.simd.compiling import kernel
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.rows import add_dots, row_at
from fastneuron.kernels.simd.structs import Struct


class OneSample(Struct):
    """One thread's inputs and scratch for `evaluate_one_sample`."""

    batches: Batches
    weights: Array  # (start, unit): the address of the unit's row in the point
    by_unit: Array  # the terms' `staged`, as (unit, line)
    rows: Array  # (line, 1): the addresses of the sample in hand and of its turned copy
    turned: Array  # that copy
    labels: Array  # (1, part)


@kernel
def evaluate_one_sample(own: OneSample, index: int, _served: bool, _idle: bool) -> int:
    """Fill a start's loss on its next sample, and the slopes in its extras. It is the loop's `evaluate`.

    The slopes in the pre-activations are left in `by_unit`, for the update.
    """
    batches, terms, queues = own.batches, own.batches.terms, own.batches.queues
    start, work, dim = batches.starts[index], batches.work[0], terms.shape.dim
    if waits(queues, index, int(start.step) if start.status == MOVING else NO_STEP):
        return ASKS_THREADS
    place, _ = batch_of(queues, 0, int(start.repeat), int(start.step))
    fetch_ahead(queues, place)
    store(own.rows, (0, 0), load(queues.addresses, place))
    x = row_at(load(queues.addresses, place), batches.kind)
    for part in range(terms.sigma.parts):
        store(own.labels, (0, part), load(x, 2 * dim + part))
    if terms.sigma.lines == 2:
        put_turned(own.turned, x, dim)
    if batches.has_edges:
        aim(batches.rule, terms.shape, start, work)
    put_biases(terms, 0, start.point)
    add_dots(own.weights[index], own.rows, batches.kind, 2 * dim, 1, terms.sigma.lines, own.by_unit)
    fill_outputs(terms, 0, start.point, work.sectors, 1)
    start.loss = 0.5 * fill_residuals(terms, own.labels, tiles=1, dim=0, scale=1.0)
    fill_slopes(terms, 0, start.point, work.sectors, tiles=1, sums=start.gradient, first=2 * dim, adds=False)
    return READY
