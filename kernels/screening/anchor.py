"""The anchor pass: list the samples near a threshold of any unit, and sum up all the others once, as forms.

A plain anchor lists the whole edge window and a margin around it. A *banded* one lists only the samples near
the edge or a step of K, and sums up the bands between them too.
"""

import numpy as np

from fastneuron.kernels.descent.step import squared_size
from fastneuron.kernels.formulas.elementary import smaller
from fastneuron.kernels.formulas.unit import (
    OUTPUT,
    PHASE,
    Sector,
    edge_weight,
    gate_of,
    margin_of,
    sector_of,
    signed,
)
from fastneuron.kernels.passes.chunks import Storage, segment_of
from fastneuron.kernels.passes.tiles import blank_from, copy_sample, fetch_ahead, preactivation
from fastneuron.kernels.screening.forms import columns_of, nest_form
from fastneuron.kernels.screening.planning import note_density
from fastneuron.kernels.screening.records import REACH, SKIN, WINDOW, Screening
from fastneuron.kernels.simd.compiling import formula, inlined, kernel
from fastneuron.kernels.simd.lanes import LANES, broadcast
from fastneuron.kernels.simd.matrix import add_square_products
from fastneuron.kernels.simd.memory import Array, append_where, load, store, store_run
from fastneuron.kernels.simd.primitives import Real, Truth, fma, sqrt, where
from fastneuron.kernels.simd.structs import Record, Struct

# A sample's marks: |x|², and its residual, which becomes NaN once it is listed.
_LENGTH, _RESIDUAL = range(2)


class Anchors(Struct):
    """One thread's own."""

    screening: Screening
    storage: Storage
    chunk_samples: int  # the least that is worth a chunk
    longest_packed: int  # a longer list stays spread
    remote: bool  # whether the caller packs the lists that it sifts
    marks: Array  # (tile, 2, LANES)
    weights: Array  # (tile, unit, 3, LANES): the gate, K's level, and that times sign(c)
    features: Array  # (tile, size, LANES)
    bands: Array  # (tile, 2·size, LANES)
    chosen: Array  # the places of the samples to list, with LANES to spare


@formula
def is_far(a: Real, c: Real, sector: Sector, reach: float, squared_skin: Real, banded: bool) -> Truth:
    """Whether z keeps clear of every threshold. `squared_skin` is (skin·|θ|·|x|)²."""
    depth, modulus = abs(margin_of(a, c, sector)), sqrt(fma(a, a, c * c))
    distance = fma(-sector.window, modulus, depth)
    if banded:  # inside the window: to K's steps, the edge, and the change of sign(c)
        to_steps = smaller(-distance, abs(fma(-0.5 * sector.window, modulus, depth)))
        distance = where(distance < 0.0, smaller(to_steps, smaller(depth, abs(c))), distance)
    slack = fma(-reach, modulus, distance)
    return (slack > 0.0) & (slack * slack > squared_skin)


@inlined
def _mark(anchors: Anchors, plan: Record, level: int, tiles: Array) -> None:
    screening, marks, weights = anchors.screening, anchors.marks, anchors.weights
    dim, anchor, banded = screening.shape.dim, plan.anchors[level], load(plan.banded, level) > 0.0
    for unit in range(screening.shape.width):
        sector = sector_of(load(anchor, (unit, 2 * dim + PHASE)), load(plan.margins, (level, unit, WINDOW)))
        reach, skin = load(plan.margins, (level, unit, REACH)), load(plan.margins, (level, unit, SKIN))
        size, output = squared_size(anchor, unit, 2 * dim + PHASE), load(anchor, (unit, 2 * dim + OUTPUT))
        for tile in range(len(tiles)):
            a, c = preactivation(anchor, unit, tiles, tile, dim)
            if unit:
                length, residual = load(marks, (tile, _LENGTH)), load(marks, (tile, _RESIDUAL))
            else:
                length, residual = broadcast(screening.coordinates - 2 * dim), -load(tiles, (tile, 2 * dim))
                for k in range(dim):
                    fetch_ahead(tiles, tile, dim + k)
                    x_re, x_im = load(tiles, (tile, k)), load(tiles, (tile, dim + k))
                    length += fma(x_re, x_re, x_im * x_im)
                fetch_ahead(tiles, tile, 2 * dim)
                store(marks, (tile, _LENGTH), length)
            far = is_far(a, c, sector, reach, skin * skin * size * length, banded) | (size == 0.0)
            gate = where(gate_of(a, c, sector), 1.0, 0.0)
            store(marks, (tile, _RESIDUAL), where(far, fma(output * gate, a, residual), np.nan))
            store(weights, (tile, unit, 0), gate)
            if banded:
                band = edge_weight(a, c, sector, 1.0)
                store(weights, (tile, unit, 1), band)
                store(weights, (tile, unit, 2), signed(band, c))


@inlined
def _stage(anchors: Anchors, tiles: Array, kind: int, staged: Array, first_row: int) -> None:
    """Each unit's weight of this kind times x, for the samples that are not listed."""
    inputs, count = 2 * anchors.screening.shape.dim, anchors.screening.coordinates
    for tile in range(len(tiles)):
        residual = load(anchors.marks, (tile, _RESIDUAL))
        for unit in range(anchors.screening.shape.width):
            weight = where(residual == residual, load(anchors.weights, (tile, unit, kind)), 0.0)
            for k in range(inputs):
                store(staged, (tile, first_row + unit * count + k), weight * load(tiles, (tile, k)))
            if count > inputs:
                store(staged, (tile, first_row + unit * count + inputs), weight)


@kernel
def sift(anchors: Anchors, index: int, chunk: int, is_first: bool, tiles: Array) -> None:
    """Append these samples to the chunk's segment of the next list, or add them to its part of the form."""
    screening, storage = anchors.screening, anchors.storage
    work, plan, part = screening.work[index], screening.plans[index], screening.forms[index].parts[chunk]
    level, rows, features = work.level + 1, 2 * screening.shape.dim + 1, anchors.features[: len(tiles)]
    if is_first:
        work.segments[level, chunk] = 0
        for row in range(screening.size):
            for column in range(0, columns_of(screening, plan, level), LANES):
                store_run(part, (row, column), broadcast(0.0))
    _mark(anchors, plan, level, tiles)

    found, residuals = 0, screening.shape.width * screening.coordinates
    for tile in range(len(tiles)):
        residual, label = load(anchors.marks, (tile, _RESIDUAL)), load(tiles, (tile, rows - 1))
        near = (residual != residual) & (label == label)
        found = append_where(anchors.chosen, found, near, tile * LANES)
        store(features, (tile, residuals), where(residual == residual, residual, 0.0))
    count = work.segments[level, chunk]
    work.segments[level, chunk] = count + found
    first, room = segment_of(storage, work, level, chunk)
    if count + found <= room * LANES:  # if not, the list will be refused
        listed = storage.lists[index][first:]
        for place in range(found):
            copy_sample(tiles, anchors.chosen[place], listed, count + place, rows)

    _stage(anchors, tiles, 0, features, 0)
    add_square_products(features, features, part, 0, True)
    if load(plan.banded, level):
        bands = anchors.bands[: len(tiles)]
        for kind in range(2):
            _stage(anchors, tiles, kind + 1, bands, kind * screening.size)
        add_square_products(features, bands, part, screening.size, False)


@inlined
def _pack(storage: Storage, work: Record, lists: Array, level: int, rows: int) -> None:
    """Move a list's segments together."""
    position = storage.offsets[level] * LANES + work.segments[level, 0]
    for chunk in range(1, work.chunks[level - 1]):
        first = segment_of(storage, work, level, chunk)[0] * LANES
        for sample in range(first, first + work.segments[level, chunk]):
            copy_sample(lists, sample, lists, position, rows)
            position += 1


@kernel
def adopt(anchors: Anchors, index: int) -> None:
    """Finish an anchor pass. Repeating it after a restart leaves the plan as it was."""
    screening, storage = anchors.screening, anchors.storage
    work, plan, lists = screening.work[index], screening.plans[index], anchors.storage.lists[index]
    level, chunks, listed, longest = work.level + 1, work.chunks[work.level], 0, 0
    for chunk in range(chunks):
        listed, longest = listed + work.segments[level, chunk], max(longest, work.segments[level, chunk])
    if level == 1:
        note_density(screening, plan, work.samples[0], listed)
    if longest > segment_of(storage, work, level, 0)[1] * LANES:
        plan.depth, plan.calm_until = level - 1, 1.25 * screening.starts[index].step + 4.0
        work.anchoring = 0
        return

    nest_form(screening, plan, screening.forms[index], level, chunks)
    work.spread[level] = work.spread[level - 1] and listed > anchors.longest_packed
    if work.spread[level]:
        for chunk in range(storage.first_chunk, storage.end_chunk):
            first = segment_of(storage, work, level, chunk)[0]
            blank_from(lists, first * LANES + work.segments[level, chunk])
    else:
        if not (anchors.remote and work.spread[level - 1]):
            _pack(storage, work, lists, level, 2 * screening.shape.dim + 1)
        blank_from(lists, storage.offsets[level] * LANES + listed)
        while chunks > 1 and listed < chunks * anchors.chunk_samples:
            chunks //= 2
    work.level, work.samples[level], work.chunks[level] = level, listed, chunks
    work.anchoring = level < plan.depth
