"""The sums over a small batch, with the lanes along the weights of one start.

Starts that are at the same step of the same samples have their units in one product. The activation then has
a sample in each lane, unless the batch is a single sample.
"""

import math

from fastneuron.kernels.batches.queues import batch_of, fetch_ahead
from fastneuron.kernels.batches.shared import Batches
from fastneuron.kernels.maths.unit import BIAS_RE
from fastneuron.kernels.passes.terms import fill_outputs, fill_residuals, fill_slopes
from fastneuron.kernels.passes.work import aim
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, flat, load, load_run, store, store_run
from fastneuron.kernels.simd.rows import add_dots, put_combinations, row_at
from fastneuron.kernels.simd.structs import Struct


class Along(Struct):
    """One thread's own. A *member* is a start's place among those that it sums together."""

    batches: Batches
    side: int  # samples that go through the activation side by side: LANES or 1
    chunk_samples: int
    weights: Array  # (start's unit): the address of its row in the point
    sums: Array  # (buffer, start's unit): that of its row of sums. Buffer 0 is the gradient.
    by_unit: Array  # the terms' `staged`, as (member's unit, line)
    rows: (
        Array  # (3, side): the addresses of the samples in hand, of their turned copies and of the next ones
    )
    turned: Array  # (side, ·): those copies
    labels: Array  # (1, part)
    squares: Array  # (member): the sum of its squared residuals, which is 0 between calls


@inlined
def _take_samples(own: Along, place: int, count: int) -> None:
    """Put the addresses, labels and turned copies of so many samples of a queue in hand."""
    batches, labels, addresses = own.batches, flat(own.labels), own.batches.queues.addresses
    sigma, dim = batches.terms.sigma, batches.terms.shape.dim
    store(own.labels, (0, sigma.parts - 1), math.nan)  # The lanes that stay so are blanks.
    for sample in range(count):
        store(own.rows, (0, sample), load(addresses, place + sample))
        store(own.rows, (2, sample), load(addresses, place + count + sample))
        fetch_ahead(batches.queues, place + sample)
        x = row_at(load(addresses, place + sample), batches.kind)
        for part in range(sigma.parts):
            store(labels, part * own.side + sample, load(x, 2 * dim + part))
        if sigma.lines == 2:
            for k in range(0, dim, LANES):
                store_run(own.turned, (sample, k), -load_run(x, dim + k))
            for k in range(0, dim, LANES):
                store_run(own.turned, (sample, dim + k), load_run(x, k))


@inlined
def _total_in_order(sums: Array, place: int, side: int, count: int) -> float:
    """Of the first so many lanes of one of these sums."""
    total = 0.0
    for lane in range(min(count, side) if side > 1 else 1):
        total += load(flat(sums), place * side + lane)
    return total


@kernel
def sum_along(own: Along, first: int, end: int, queue: int, chunk: int, buffer: int) -> None:
    """Sum one chunk of the batch that the starts from `first` to `end` share, into that buffer of theirs."""
    batches, terms, starts, work = own.batches, own.batches.terms, own.batches.starts, own.batches.work
    width, inputs, lines = terms.shape.width, 2 * terms.shape.dim, terms.sigma.lines
    place, whole = batch_of(batches.queues, queue, int(starts[first].repeat), int(starts[first].step))
    place, count = (
        place + chunk * own.chunk_samples,
        min(whole - chunk * own.chunk_samples, own.chunk_samples),
    )
    # A sample weighs as much in an epoch's short last batch as in any other.
    per_sample, units = 1.0 / batches.queues.batch, slice(first * width, end * width)
    sums = own.sums[buffer, units]
    for done in range(0, max(count, 1) if own.side > 1 else 1, own.side):
        in_hand = max(0, min(own.side, count - done)) if own.side > 1 else 1
        _take_samples(own, place + done, in_hand)
        for member in range(end - first):
            if batches.has_edges and done == 0:
                aim(batches.rule, terms.shape, starts[first + member], work[member])
            for unit in range(width):
                for line in range(lines):
                    bias = load(starts[first + member].point, (unit, inputs + BIAS_RE + line))
                    store(own.by_unit, (member * width + unit, line), bias)
        add_dots(own.weights[units], own.rows, batches.kind, inputs, in_hand, lines, own.by_unit)
        for member in range(end - first):
            point, sectors, line = starts[first + member].point, work[member].sectors, member * width * lines
            fill_outputs(terms, line, point, sectors, 1)
            squares = fill_residuals(terms, own.labels, 1, 0, per_sample)
            store(own.squares, member, load(own.squares, member) + squares)
            fill_slopes(terms, line, point, sectors, 1, batches.extras[member])
        put_combinations(sums, own.rows, batches.kind, inputs, (in_hand, lines), own.by_unit, done > 0)
    for member in range(end - first):
        start, extras = starts[first + member], batches.extras[member]
        store(start.losses, buffer, _total_in_order(own.squares, member, own.side, count) * (0.5 / whole))
        store(own.squares, member, 0.0)
        for extra in batches.learned:
            for unit in range(width):
                total = _total_in_order(extras, unit * extras.shape[1] + extra, own.side, count)
                store(row_at(load(sums, member * width + unit), start.point), inputs + extra, total)
                store(extras, (unit, extra), 0.0)
