"""The anchor pass: list the samples near a threshold of any unit, and freeze all the others into a form.

`make_pass` calls `sift` on each block of the parent tier. Each chunk fills its own segment of the new list
and its own *part* of the form, so any thread or rank may take it. Then one thread calls `adopt`, which adds
up the parts and makes the new list the one that the start reads.
"""

import numpy as np

from fastneuron.kernels.descent.sizes import squared_size
from fastneuron.kernels.maths.activations import Sigma
from fastneuron.kernels.maths.sector import sector_of
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, OUTPUT, PARAMETER, add_coordinate
from fastneuron.kernels.passes.chunks import Storage, first_sample, segment_of, segment_room
from fastneuron.kernels.passes.tiles import blank_from, fetch_ahead, put_sector, sector_in
from fastneuron.kernels.screening.forms import BANDED_KINDS, columns_of, nest_form
from fastneuron.kernels.screening.lists import add_chosen, chosen_at, copy_chosen, is_short_list, pack
from fastneuron.kernels.screening.margins import (
    LEAD_FACTOR,
    LIMIT_REACH,
    SQUARED_SKIN,
    band_weights,
    is_far,
    limits_of,
    swing_of,
)
from fastneuron.kernels.screening.patterns import (
    PatternTables,
    add_to_tables,
    note_gates,
    table_size,
    unfold,
    with_bit,
)
from fastneuron.kernels.screening.planning import note_density
from fastneuron.kernels.screening.records import LEAD, REACH, SKIN, WINDOW, Screening
from fastneuron.kernels.simd.compiling import inlined, kernel
from fastneuron.kernels.simd.lanes import LANES, broadcast
from fastneuron.kernels.simd.matrix import add_square_products
from fastneuron.kernels.simd.memory import Array, load, load_run, store, store_run
from fastneuron.kernels.simd.primitives import Real, Truth, Word, fma, to_bits, where
from fastneuron.kernels.simd.structs import Record, Struct


class Anchors(Struct):
    """All that one thread needs for anchor passes. The arrays from `sectors` on are its scratch."""

    sigma: Sigma
    screening: Screening
    storage: Storage
    tables: PatternTables
    chunk_samples: int  # the fewest samples that are worth a chunk
    longest_packed: int  # a longer list stays spread
    remote: bool  # whether the caller packs the lists that it sifts
    origins: Array  # (tile, LANES): the indices of the samples last made
    sectors: Array  # (unit, ·), at the anchor
    limits: Array  # (unit, LIMITS)
    weights: Array  # (unit, 3, LANES): the gate, K's value, and that times sign(c)
    features: Array  # (tile, size, LANES): φ, as `forms.py` defines it
    bands: Array  # (tile, 2·size, LANES): φ with the two further kinds of weight
    numbers: Array  # (tile, coordinates + 1, LANES): for tables, x and the residual
    patterns: Array  # (tile, LANES)
    chosen: Array  # the samples to list, as `lists.py` names them, with LANES to spare


@inlined
def _note_limits(anchors: Anchors, plan: Record, tier: int) -> None:
    """Fill `anchors.sectors` and `anchors.limits` from the plan's anchor and margins for this tier."""
    anchor, phase = plan.anchors[tier], 2 * anchors.screening.shape.dim + PARAMETER
    for unit in range(anchors.screening.shape.width):
        margins, size = plan.margins[tier, unit], squared_size(anchor, unit, phase)
        window, reach, skin = load(margins, WINDOW), load(margins, REACH), load(margins, SKIN)
        put_sector(anchors.sectors, unit, sector_of(load(anchor, (unit, phase)), window))
        for k, limit in enumerate(limits_of(window, reach, skin, load(margins, LEAD), size)):
            store(anchors.limits, (unit, k), limit)


@inlined
def _z_of_anchor_and_lead(
    anchor: Array, leads: Array, unit: int, tiles: Array, tile: int, dim: int
) -> tuple[Real, Real, Real, Real]:
    """The a and c of a unit's anchor, and then those of its lead, in one reading of the tile."""
    a = broadcast(load(anchor, (unit, 2 * dim + BIAS_RE)))
    c = broadcast(load(anchor, (unit, 2 * dim + BIAS_IM)))
    lead_a = broadcast(load(leads, (unit, 2 * dim + BIAS_RE)))
    lead_c = broadcast(load(leads, (unit, 2 * dim + BIAS_IM)))
    for k in range(dim):
        x_re, x_im = load(tiles, (tile, k)), load(tiles, (tile, dim + k))
        a, c = add_coordinate(a, c, load(anchor, (unit, k)), load(anchor, (unit, dim + k)), x_re, x_im)
        lead_a, lead_c = add_coordinate(
            lead_a, lead_c, load(leads, (unit, k)), load(leads, (unit, dim + k)), x_re, x_im
        )
    return a, c, lead_a, lead_c


@inlined
def _weigh(
    anchors: Anchors, anchor: Array, leads: Array, tiles: Array, tile: int, banded: bool
) -> tuple[Truth, Real, Word]:
    """Fill `anchors.weights` with each unit's weights for one tile of samples.

    Returns which lanes are far from all units' thresholds, the residuals at the anchor, and the patterns of
    gates. A blank is not far, and its residual is NaN.
    """
    sigma, screening, dim = anchors.sigma, anchors.screening, anchors.screening.shape.dim
    length = broadcast(screening.coordinates - 2 * dim)  # |x|², beginning with the bias's 1
    residual = -load(tiles, (tile, 2 * dim))
    far, pattern = residual == residual, to_bits(broadcast(0.0))
    for k in range(dim):
        fetch_ahead(tiles, tile, 2 * k)
        fetch_ahead(tiles, tile, 2 * k + 1)
        x_re, x_im = load(tiles, (tile, k)), load(tiles, (tile, dim + k))
        length = fma(x_re, x_re, fma(x_im, x_im, length))
    fetch_ahead(tiles, tile, 2 * dim)
    for unit in range(screening.shape.width):
        sector, limits = sector_in(anchors.sectors, unit), anchors.limits[unit]
        a, c, lead_a, lead_c = _z_of_anchor_and_lead(anchor, leads, unit, tiles, tile, dim)
        squared_skin, swing = load(limits, SQUARED_SKIN) * length, broadcast(0.0)
        if screening.coordinates > 2 and load(limits, LEAD_FACTOR):
            swing = swing_of(lead_a, lead_c, load(limits, LEAD_FACTOR), sigma.lines == 2)
        clear = is_far(a, c, sector, load(limits, LIMIT_REACH), swing, squared_skin, banded, sigma.lines == 2)
        if load(limits, SQUARED_SKIN) >= 0.0:
            far &= clear
        inner = sigma.inner(a, c, load(anchor, (unit, 2 * dim + PARAMETER)))
        residual = fma(load(anchor, (unit, 2 * dim + OUTPUT)), sigma.output(inner, sector)[0], residual)
        gate = sigma.interior(inner, sector, broadcast(1.0))
        store(anchors.weights, (unit, 0), gate)
        pattern = with_bit(pattern, unit, gate > 0.0 if sigma.lines == 2 else a > 0.0)
        if banded:
            band, signed_band = band_weights(a, c, sector)
            store(anchors.weights, (unit, 1), band)
            store(anchors.weights, (unit, 2), signed_band)
    return far, residual, pattern


@inlined
def _stage(screening: Screening, tiles: Array, tile: int, weight: Real, staged: Array, first: int) -> None:
    """Write weight·x to the tile's rows of `staged` from `first` on. With a bias, x ends in a 1."""
    inputs = 2 * screening.shape.dim
    for k in range(inputs):
        store(staged, (tile, first + k), weight * load(tiles, (tile, k)))
    if screening.coordinates > inputs:
        store(staged, (tile, first + inputs), weight)


@inlined
def _sort_out(anchors: Anchors, plan: Record, tier: int, tiles: Array, banded: bool) -> int:
    """Sort a block's samples into near and far. Returns how many are near, and notes those in `chosen`.

    The far ones' features go to `features` and `bands`, with zeros in the other lanes. Where the form is
    summed in tables, their x and residual go to `numbers` instead, and their gates to `patterns`.
    """
    screening, anchor, leads = anchors.screening, plan.anchors[tier], plan.leads[tier]
    width, count, features = screening.shape.width, screening.coordinates, anchors.features
    found = 0
    for tile in range(len(tiles)):
        far, residual, pattern = _weigh(anchors, anchor, leads, tiles, tile, banded)
        near = ~far & (residual == residual)
        found = add_chosen(anchors.chosen, found, near, tile, 2 * screening.shape.dim + 1)
        if anchors.tables.group and not banded:
            _stage(screening, tiles, tile, where(far, 1.0, 0.0), anchors.numbers, 0)
            store(anchors.numbers, (tile, count), where(far, residual, 0.0))
            store(anchors.patterns, tile, pattern)
            continue
        store(features, (tile, width * count), where(far, residual, 0.0))
        for kind in range(BANDED_KINDS if banded else 1):
            staged = anchors.bands if kind else features
            first = max(kind - 1, 0) * screening.size
            for unit in range(width):
                weight = where(far, load(anchors.weights, (unit, kind)), 0.0)
                _stage(screening, tiles, tile, weight, staged, first + unit * count)
    return found


@inlined
def _has_tables(anchors: Anchors, plan: Record, tier: int) -> bool:
    """Whether this tier's form is summed in the tables of `patterns.py`. A banded one never is."""
    return anchors.tables.group > 0 and not load(plan.banded, tier)


@inlined
def _part_shape(anchors: Anchors, plan: Record, tier: int, part: Array) -> tuple[int, int]:
    """The rows and columns of a chunk's part that this tier uses."""
    if _has_tables(anchors, plan, tier):
        size = len(anchors.tables.firsts) * table_size(anchors.tables)
        return (size + part.shape[1] - 1) // part.shape[1], part.shape[1]
    return anchors.screening.size, columns_of(anchors.screening, plan, tier)


@inlined
def _number_room(storage: Storage, tier: int) -> int:
    """How many samples' numbers each chunk can hold for this tier, in case its list must be a made one."""
    return storage.number_ends[tier] - storage.number_ends[tier - 1]


@inlined
def _append(anchors: Anchors, index: int, chunk: int, tiles: Array, skipped: int, found: int) -> None:
    """Append the `found` chosen samples of `tiles` to the chunk's segment. What does not fit is only counted.

    If the parent is made, their numbers are noted too. Those lie in `origins`, from the tile `skipped` on.
    """
    storage, work = anchors.storage, anchors.screening.work[index]
    tier, rows = work.tier + 1, 2 * anchors.screening.shape.dim + 1
    count = work.segments[tier, chunk]
    work.segments[tier, chunk] = count + found
    first, room = segment_of(storage, work, tier, chunk)
    if work.made[tier - 1] and count + found <= _number_room(storage, tier):
        numbers, base = storage.numbers[index, chunk - storage.first_chunk], first_sample(work, chunk)
        for place in range(found):
            tile, lane = chosen_at(anchors.chosen, place, rows)
            origin = np.int64(load(anchors.origins, (skipped + tile, lane)))
            numbers[storage.number_ends[tier - 1] + count + place] = origin - base
    if count + found <= room * LANES:  # If not, the list will be a made one, or be refused.
        copy_chosen(anchors.chosen, found, tiles, rows, storage.lists[index], first * LANES + count)


@kernel
def sift(anchors: Anchors, index: int, chunk: int, is_first: bool, tiles: Array) -> None:
    """Sift a block of tiles: near samples go to the chunk's segment of the next list, far ones to its part.

    `is_first` says that the block is the chunk's first, so that both are cleared.
    """
    screening = anchors.screening
    work, plan, part = screening.work[index], screening.plans[index], screening.frozen[index].parts[chunk]
    tier = work.tier + 1
    if is_first:
        work.segments[tier, chunk] = 0
        rows, columns = _part_shape(anchors, plan, tier, part)
        for row in range(rows):
            for column in range(0, columns, LANES):
                store_run(part, (row, column), broadcast(0.0))
    _note_limits(anchors, plan, tier)
    for first in range(0, len(tiles), len(anchors.features)):
        some = tiles[first : first + len(anchors.features)]
        features = anchors.features[: len(some)]
        if anchors.sigma.lines == 2 and load(plan.banded, tier):  # The loop is compiled twice.
            found = _sort_out(anchors, plan, tier, some, True)
            add_square_products(features, anchors.bands[: len(some)], part, screening.size, False)
        else:
            found = _sort_out(anchors, plan, tier, some, False)
        if _has_tables(anchors, plan, tier):
            for tile in range(len(some)):
                add_to_tables(anchors.tables, anchors.numbers[tile], load(anchors.patterns, tile), part)
        else:
            add_square_products(features, features, part, 0, True)
        if found:
            _append(anchors, index, chunk, some, first, found)


@inlined
def _join_parts(anchors: Anchors, plan: Record, frozen: Record, tier: int, chunks: int) -> None:
    """Add up the chunks' parts in order, and make the sum the tier's form."""
    screening, whole, form = anchors.screening, frozen.parts[0], frozen.forms[tier]
    rows, columns = _part_shape(anchors, plan, tier, whole)
    for chunk in range(1, chunks):
        for row in range(rows):
            for column in range(0, columns, LANES):
                added = load_run(frozen.parts, (chunk, row, column))
                store_run(whole, (row, column), load_run(whole, (row, column)) + added)
    if _has_tables(anchors, plan, tier):
        note_gates(anchors.tables, anchors.sigma, plan.anchors[tier], screening.shape.dim)
        unfold(anchors.tables, whole, form, screening.shape.width, screening.coordinates)
        return
    for row in range(rows):
        for column in range(0, columns, LANES):
            store_run(form, (row, column), load_run(whole, (row, column)))


@kernel
def adopt(anchors: Anchors, index: int) -> None:
    """Finish an anchor pass: make the new list the start's tier, or refuse it if it did not fit.

    A resumed run repeats its anchor passes, so doing this twice must leave the plan as doing it once.
    """
    screening, storage = anchors.screening, anchors.storage
    work, plan, lists = screening.work[index], screening.plans[index], anchors.storage.lists[index]
    tier, chunks = work.tier + 1, work.chunks[work.tier]
    listed = longest = 0
    for chunk in range(chunks):
        listed, longest = listed + work.segments[tier, chunk], max(longest, work.segments[tier, chunk])
    if tier == 1:
        note_density(screening, plan, work.samples[0], listed)
    room = segment_room(storage, work, tier)
    # A list that overflowed its room can live on as numbers, if its parent is made and they did fit.
    work.made[tier] = longest > room * LANES
    if work.made[tier] and longest > work.made[tier - 1] * _number_room(storage, tier):
        plan.depth = tier - 1
        plan.calm_until = 1.25 * screening.starts[index].step + 4.0
        plan.uneven = 1.0  # Later lists get all the room that their tier has.
        work.anchoring = 0
        return

    _join_parts(anchors, plan, screening.frozen[index], tier, chunks)
    nest_form(screening, plan, screening.frozen[index], tier)
    is_short = is_short_list(listed, longest, room, anchors.longest_packed)
    work.spread[tier] = work.spread[tier - 1] and not is_short
    if work.spread[tier]:
        for chunk in range(storage.first_chunk, 0 if work.made[tier] else storage.end_chunk):
            first, _ = segment_of(storage, work, tier, chunk)
            blank_from(lists, first * LANES + work.segments[tier, chunk])
    else:
        if not (anchors.remote and work.spread[tier - 1]):  # If so, the caller has packed it.
            pack(storage, work, anchors.chosen, lists, 2 * screening.shape.dim + 1, tier)
        blank_from(lists, storage.offsets[tier] * LANES + listed)
        while chunks > 1 and listed < chunks * anchors.chunk_samples:
            chunks //= 2
    work.tier, work.samples[tier], work.chunks[tier] = tier, listed, chunks
    work.anchoring = tier < plan.depth
