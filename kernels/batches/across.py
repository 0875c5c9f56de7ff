"""The gradient on a small batch, with a start in each lane. It is the quicker way for many small models.

Every sum goes in the order of `along.py` and `single.py`, so on up to LANES samples all three give the same
bits.
"""

import math

from fastneuron.kernels.batches.queues import NO_STEP, batch_of, fetch_ahead, waits
from fastneuron.kernels.batches.shared import Batches
from fastneuron.kernels.descent.loop import ASKS_THREADS, READY
from fastneuron.kernels.descent.starts import MOVING
from fastneuron.kernels.maths.unit import BIAS_RE
from fastneuron.kernels.passes.terms import fill_outputs, fill_residuals, fill_slopes
from fastneuron.kernels.passes.work import aim
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import broadcast, lane_of, lowest_lane, mask_bits
from fastneuron.kernels.simd.memory import Array, load, store
from fastneuron.kernels.simd.primitives import fma, where
from fastneuron.kernels.simd.rows import address_of, dot
from fastneuron.kernels.simd.structs import Record, Struct
from fastneuron.kernels.simd.transposing import rows_to_tile


class Across(Struct):
    """One thread's inputs and scratch for `evaluate_across`."""

    batches: Batches
    rows: Array  # (sample, LANES): the addresses of each start's batch. A row of zeros fills a short one.
    counts: Array  # (1, LANES): each start's number of samples
    tiles: Array  # (line, a sample's numbers, LANES): the samples in hand, and their turned copies


@inlined
def _find_batches(own: Across, start: Record) -> None:
    """List each start's batch in its lane of `rows` and `counts`, for the starts that want this step."""
    queues, lanes = own.batches.queues, mask_bits(start.due >= start.step)
    while lanes:
        lane, lanes = lowest_lane(lanes), lanes & (lanes - 1)
        place, count = batch_of(
            queues, lane, int(lane_of(start.repeat, lane)), int(lane_of(start.step, lane))
        )
        store(own.counts, (0, lane), count)
        for sample in range(count):
            store(own.rows, (sample, lane), load(queues.addresses, place + sample))
            fetch_ahead(queues, place + sample)
        for sample in range(count, len(own.rows)):
            store(own.rows, (sample, lane), address_of(own.batches.kind))


@inlined
def _take_sample(own: Across, sample: int) -> None:
    """Copy this sample of each start's batch into its lane of `tiles`, with its turned copy.

    A start whose batch is shorter gets a blank: a sample whose label is NaN, which adds nothing.
    """
    tiles, terms = own.tiles, own.batches.terms
    dim, last = terms.shape.dim, tiles.shape[1] - 1
    rows_to_tile(tiles[0], own.rows[sample], None)
    store(tiles, (0, last), where(load(own.counts, 0) > sample, load(tiles, (0, last)), math.nan))
    for k in range(dim if terms.sigma.lines == 2 else 0):
        store(tiles, (1, k), -load(tiles, (0, dim + k)))
        store(tiles, (1, dim + k), load(tiles, (0, k)))


@inlined
def _add_weight_terms(own: Across, gradient: Array, unit: int, adds: bool) -> None:
    """Write a unit's slopes times the samples in `tiles` to its gradient; with `adds`, on top of it."""
    terms, lines = own.batches.terms, own.batches.terms.sigma.lines
    # These are the loss's slopes in a and c. A unit with one line has no use for the second.
    by_a, by_c = load(terms.staged, (0, unit * lines)), load(terms.staged, (0, unit * lines + lines - 1))
    for k in range(2 * terms.shape.dim):
        total = fma(by_a, load(own.tiles, (0, k)), load(gradient, (unit, k)) if adds else broadcast(0.0))
        store(gradient, (unit, k), fma(by_c, load(own.tiles, (1, k)), total) if lines == 2 else total)


@inlined
def _slowest_step(start: Record) -> int:
    """The earliest step among the lanes whose starts move and want another; NO_STEP if there is none."""
    slowest, slower = float(NO_STEP), mask_bits((start.due >= start.step) & (start.status == MOVING))
    while slower:
        slowest = lane_of(start.step, lowest_lane(slower))
        slower &= mask_bits(start.step < slowest)
    return int(slowest)


@kernel
def evaluate_across(own: Across, bundle: int, _served: bool, _idle: bool) -> int:
    """Fill the loss and gradient of the starts in this record's lanes. It is the loop's `evaluate`."""
    batches, terms = own.batches, own.batches.terms
    start, work = batches.starts[bundle], batches.work[0]
    width, inputs, lines = terms.shape.width, 2 * terms.shape.dim, terms.sigma.lines
    wanted = start.due >= start.step
    if waits(batches.queues, bundle, _slowest_step(start)):
        return ASKS_THREADS
    _find_batches(own, start)
    if batches.has_edges:
        aim(batches.rule, terms.shape, start, work)
    squares = broadcast(0.0)
    for sample in range(len(own.rows)):
        _take_sample(own, sample)
        for unit in range(width):
            for line in range(lines):
                bias = load(start.point, (unit, inputs + BIAS_RE + line))
                z = bias + dot(start.point[unit], own.tiles[line], inputs)
                store(terms.staged, (0, unit * lines + line), z)
        fill_outputs(terms, 0, start.point, work.sectors, 1)
        squares += fill_residuals(terms, own.tiles, 1, terms.shape.dim, 1.0 / len(own.rows))
        fill_slopes(terms, 0, start.point, work.sectors, 1, start.gradient, inputs, sample > 0)
        if len(own.rows) > 1:  # For a single sample, the update `ByTiles` forms these terms itself.
            for unit in range(width):
                _add_weight_terms(own, start.gradient, unit, sample > 0)
    start.loss = where(wanted, squares * (0.5 / load(own.counts, 0)), start.loss)
    return READY
