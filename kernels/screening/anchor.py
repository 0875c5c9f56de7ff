"""The anchor pass: list the samples near a threshold of any unit, and sum up all the others once, as forms.

A plain anchor lists the whole edge window and a margin around it. A *banded* one lists only the samples near
the edge or a step of K, and sums up the bands between them too.
"""

import numpy as np

from fastneuron.kernels.descent.sizes import squared_size
from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.sector import edge_weight, sector_of, signed
from fastneuron.kernels.maths.unit import OUTPUT, PARAMETER
from fastneuron.kernels.passes.chunks import Storage, first_sample, segment_of
from fastneuron.kernels.passes.tiles import (
    blank_from,
    copy_sample,
    fetch_ahead,
    preactivation,
    put_sector,
    sector_in,
)
from fastneuron.kernels.screening.forms import columns_of, nest_form
from fastneuron.kernels.screening.margins import is_far, is_far_from_kink, limits_of, swing_of
from fastneuron.kernels.screening.planning import note_density
from fastneuron.kernels.screening.records import LEAD, REACH, SKIN, WINDOW, Screening
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES, broadcast
from fastneuron.kernels.simd.matrix import add_square_products
from fastneuron.kernels.simd.memory import Array, append_where, flat, load, store, store_run
from fastneuron.kernels.simd.primitives import Real, Truth, fma, where
from fastneuron.kernels.simd.structs import Record, Struct

# A unit's limits: its reach, (skin·|θ₀|)² or −1 without weights, and the bound on 1 + h or 0 without a lead.
_REACH, _SQUARED_SKIN, _WIDENED = range(LIMITS := 3)


class Anchors(Struct):
    """One thread's own."""

    sigma: Sigma
    screening: Screening
    storage: Storage
    chunk_samples: int  # the least that is worth a chunk
    longest_packed: int  # a longer list stays spread
    remote: bool  # whether the caller packs the lists that it sifts
    origins: Array  # (tile, LANES): the indices of the samples last made
    sectors: Array  # (unit, ·), at the anchor
    limits: Array  # (unit, LIMITS)
    weights: Array  # (unit, 3, LANES): the activation's slope, K's level, and that times sign(c)
    features: Array  # (tile, size, LANES)
    bands: Array  # (tile, 2·size, LANES)
    chosen: Array  # the places of the samples to list, with LANES to spare


@inlined
def _note_limits(anchors: Anchors, plan: Record, level: int) -> None:
    anchor, phase = plan.anchors[level], 2 * anchors.screening.shape.dim + PARAMETER
    for unit in range(anchors.screening.shape.width):
        margins, size = plan.margins[level, unit], squared_size(anchor, unit, phase)
        window, reach, skin = load(margins, WINDOW), load(margins, REACH), load(margins, SKIN)
        put_sector(anchors.sectors, unit, sector_of(load(anchor, (unit, phase)), window))
        for k, limit in enumerate(limits_of(window, reach, skin, load(margins, LEAD), size)):
            store(anchors.limits, (unit, k), limit)


@inlined
def _weigh(
    anchors: Anchors, anchor: Array, leads: Array, tiles: Array, tile: int, banded: bool
) -> tuple[Truth, Real]:
    """Fill `weights`. Returns where the samples are far from every unit's thresholds, and their residuals."""
    sigma, screening, dim = anchors.sigma, anchors.screening, anchors.screening.shape.dim
    length, residual = broadcast(screening.coordinates - 2 * dim), -load(tiles, (tile, 2 * dim))
    far = residual == residual
    for k in range(dim):
        fetch_ahead(tiles, tile, dim + k)
        x_re, x_im = load(tiles, (tile, k)), load(tiles, (tile, dim + k))
        length = fma(x_re, x_re, fma(x_im, x_im, length))
    fetch_ahead(tiles, tile, 2 * dim)
    for unit in range(screening.shape.width):
        sector, limits = sector_in(anchors.sectors, unit), anchors.limits[unit]
        a, c = preactivation(anchor, unit, tiles, tile, dim)
        squared_skin, swing = load(limits, _SQUARED_SKIN) * length, broadcast(0.0)
        if screening.coordinates > 2 and load(limits, _WIDENED):
            lead_a, lead_c = preactivation(leads, unit, tiles, tile, dim)
            swing = swing_of(lead_a, lead_c, load(limits, _WIDENED), sigma.lines == 2)
        if sigma.lines == 2:
            clear = is_far(a, c, sector, load(limits, _REACH), swing, squared_skin, banded)
        else:
            clear = is_far_from_kink(a, swing, squared_skin)
        if load(limits, _SQUARED_SKIN) >= 0.0:
            far &= clear
        inner = sigma.inner(a, c, load(anchor, (unit, 2 * dim + PARAMETER)))
        residual = fma(load(anchor, (unit, 2 * dim + OUTPUT)), sigma.output(inner, sector)[0], residual)
        store(anchors.weights, (unit, 0), sigma.interior(inner, sector, broadcast(1.0)))
        if banded:
            band = edge_weight(a, c, sector, 1.0)
            store(anchors.weights, (unit, 1), band)
            store(anchors.weights, (unit, 2), signed(band, c))
    return far, residual


@inlined
def _stage(
    anchors: Anchors, tiles: Array, tile: int, far: Truth, kind: int, staged: Array, first: int
) -> None:
    """Each unit's weight of this kind times x, for the samples that are not listed."""
    inputs, count = 2 * anchors.screening.shape.dim, anchors.screening.coordinates
    for unit in range(anchors.screening.shape.width):
        weight = where(far, load(anchors.weights, (unit, kind)), 0.0)
        for k in range(inputs):
            store(staged, (tile, first + unit * count + k), weight * load(tiles, (tile, k)))
        if count > inputs:
            store(staged, (tile, first + unit * count + inputs), weight)


@inlined
def _sort_out(anchors: Anchors, plan: Record, level: int, tiles: Array, banded: bool) -> int:
    """Stage the far samples' features, and note the others in `chosen`. Returns how many those are."""
    screening, anchor, leads, found = anchors.screening, plan.anchors[level], plan.leads[level], 0
    for tile in range(len(tiles)):
        far, residual = _weigh(anchors, anchor, leads, tiles, tile, banded)
        found = append_where(anchors.chosen, found, ~far & (residual == residual), tile * LANES)
        store(
            anchors.features, (tile, screening.shape.width * screening.coordinates), where(far, residual, 0.0)
        )
        _stage(anchors, tiles, tile, far, 0, anchors.features, 0)
        for kind in range(1, 3 if banded else 0):
            _stage(anchors, tiles, tile, far, kind, anchors.bands, (kind - 1) * screening.size)
    return found


@inlined
def _number_room(storage: Storage, level: int) -> int:
    return storage.number_ends[level] - storage.number_ends[level - 1]


@kernel
def sift(anchors: Anchors, index: int, chunk: int, is_first: bool, tiles: Array) -> None:
    """Append these samples to the chunk's segment of the next list, or add them to its part of the form."""
    screening, storage = anchors.screening, anchors.storage
    work, plan, part = screening.work[index], screening.plans[index], screening.forms[index].parts[chunk]
    level, features = work.level + 1, anchors.features[: len(tiles)]
    if is_first:
        work.segments[level, chunk] = 0
        for row in range(screening.size):
            for column in range(0, columns_of(screening, plan, level), LANES):
                store_run(part, (row, column), broadcast(0.0))
    _note_limits(anchors, plan, level)
    if load(plan.banded, level):  # two copies of the loop
        found = _sort_out(anchors, plan, level, tiles, True)
        add_square_products(features, anchors.bands[: len(tiles)], part, screening.size, False)
    else:
        found = _sort_out(anchors, plan, level, tiles, False)
    add_square_products(features, features, part, 0, True)

    count = work.segments[level, chunk]
    work.segments[level, chunk] = count + found
    first, room = segment_of(storage, work, level, chunk)
    if found and work.made[level - 1] and count + found <= _number_room(storage, level):
        numbers, base = storage.numbers[index, chunk - storage.first_chunk], first_sample(work, chunk)
        for place in range(found):
            origin = np.int64(load(flat(anchors.origins), np.int64(anchors.chosen[place])))
            numbers[storage.number_ends[level - 1] + count + place] = origin - base
    if count + found <= room * LANES:  # if not, the list will be made or refused
        lists, position = storage.lists[index], first * LANES + count
        for place in range(found):
            copy_sample(tiles, anchors.chosen[place], lists, position + place, 2 * screening.shape.dim + 1)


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
    work.made[level] = longest > segment_of(storage, work, level, 0)[1] * LANES
    if work.made[level] and longest > work.made[level - 1] * _number_room(storage, level):
        plan.depth, plan.calm_until = level - 1, 1.25 * screening.starts[index].step + 4.0
        plan.uneven, work.anchoring = 1.0, 0
        return

    nest_form(screening, plan, screening.forms[index], level, chunks)
    work.spread[level] = work.spread[level - 1] and (work.made[level] or listed > anchors.longest_packed)
    if work.spread[level]:
        for chunk in range(storage.first_chunk, 0 if work.made[level] else storage.end_chunk):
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
