"""The sums over a small batch, with the lanes along the weights of one start.

The samples are taken LANES at a time; those are *in hand*. Their products with the weights run along the
coordinates, while the activation has a sample in each lane. Starts that are at the same step of the same
samples go into one product, which then reads each sample once.
"""

import math

from fastneuron.kernels.batches.queues import batch_of, fetch_ahead
from fastneuron.kernels.batches.shared import Batches, put_biases, put_turned
from fastneuron.kernels.passes.terms import fill_outputs, fill_residuals, fill_slopes
from fastneuron.kernels.passes.work import aim
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES, count_from
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import where
from fastneuron.kernels.simd.rows import add_dots, put_combinations, row_at
from fastneuron.kernels.simd.structs import Struct


class Along(Struct):
    """One thread's inputs and scratch for `sum_along`. A *member* is one of the starts summed together."""

    batches: Batches
    chunk_samples: int
    learned: Array  # which of a unit's extras (bias, parameter, output weight) are learned
    weights: Array  # (start's unit): the address of the unit's row in the point
    sums: Array  # (buffer, start's unit): the address of the unit's row of sums. Buffer 0 is the gradient.
    by_unit: Array  # the terms' `staged`, as (member's unit, line, LANES)
    rows: Array  # (3, LANES): the addresses of the samples in hand, of their turned copies, of the next ones
    turned: Array  # (LANES, ·): the turned copies
    labels: Array  # (1, part, LANES)
    extras: Array  # (member, unit, extra, LANES): the sums of the loss's slopes in the extras
    squares: Array  # (member, LANES): the sums of the squared residuals


@inlined
def _take_samples(own: Along, place: int, count: int) -> None:
    """Take `count` samples in hand from this place of a queue: their addresses, labels and turned copies."""
    batches, addresses = own.batches, own.batches.queues.addresses
    sigma, dim = batches.terms.sigma, batches.terms.shape.dim
    store(own.labels, (0, sigma.parts - 1), math.nan)  # The lanes that stay so are blanks.
    for sample in range(count):
        store(own.rows, (0, sample), load(addresses, place + sample))
        store(own.rows, (2, sample), load(addresses, place + count + sample))
        fetch_ahead(batches.queues, place + sample)
        x = row_at(load(addresses, place + sample), batches.kind)
        for part in range(sigma.parts):
            store(own.labels, (0, part, sample), load(x, 2 * dim + part))
        if sigma.lines == 2:
            put_turned(own.turned[sample], x, dim)


@inlined
def _total_in_order(lanes: Array, count: int) -> float:
    """Add up the first `count` lanes one by one, which is the order in which `across.py` adds its samples."""
    total = 0.0
    if count >= LANES:  # The compiler unrolls this loop.
        for lane in range(LANES):
            total += load(lanes, lane)
    else:
        for lane in range(count):
            total += load(lanes, lane)
    return total


@kernel
def sum_along(own: Along, first: int, end: int, queue: int, chunk: int, buffer: int) -> None:
    """Sum the loss and gradient over one chunk of a batch, for the starts from `first` to `end`.

    The starts are at the same step and share the batch. Each gets the sums in its buffer of that number.
    """
    batches, terms, starts, work = own.batches, own.batches.terms, own.batches.starts, own.batches.work
    width, inputs, lines = terms.shape.width, 2 * terms.shape.dim, terms.sigma.lines
    place, whole = batch_of(batches.queues, queue, int(starts[first].repeat), int(starts[first].step))
    skipped = min(chunk * own.chunk_samples, whole)
    place, count = place + skipped, min(whole - skipped, own.chunk_samples)
    per_sample = 1.0 / batches.queues.batch  # A sample weighs the same in an epoch's short last batch.
    units = slice(first * width, end * width)
    sums = own.sums[buffer, units]
    for member in range(end - first):
        store(own.squares, member, 0.0)
        if batches.has_edges:
            aim(batches.rule, terms.shape, starts[first + member], work[member])
    for done in range(0, max(count, 1), LANES):  # An empty chunk still has its sums to clear.
        in_hand = min(LANES, count - done)
        _take_samples(own, place + done, in_hand)
        for member in range(end - first):
            put_biases(terms, member * width * lines, starts[first + member].point)
        add_dots(own.weights[units], own.rows, batches.kind, inputs, in_hand, lines, own.by_unit)
        # Lanes past the last sample may have met older ones, on which the activation might overflow.
        for line in range((end - first) * width * lines if done > 0 and in_hand < LANES else 0):
            store(terms.staged, (0, line), where(count_from(0) < in_hand, load(terms.staged, (0, line)), 0.0))
        for member in range(end - first):
            point, sectors, line = starts[first + member].point, work[member].sectors, member * width * lines
            fill_outputs(terms, line, point, sectors, 1)
            squares = fill_residuals(terms, own.labels, 1, 0, per_sample)
            store(own.squares, member, load(own.squares, member) + squares)
            fill_slopes(terms, line, point, sectors, 1, own.extras[member], 0, done > 0)
        put_combinations(sums, own.rows, batches.kind, inputs, (in_hand, lines), own.by_unit, done > 0)
    for member in range(end - first):
        start = starts[first + member]
        store(start.losses, buffer, _total_in_order(own.squares[member], count) * (0.5 / whole))
        for extra in own.learned:
            for unit in range(width):
                row = row_at(load(sums, member * width + unit), start.point)
                store(row, inputs + extra, _total_in_order(own.extras[member, unit, extra], count))
