"""Writing samples into a list, and moving a short list's segments together.

An anchor pass first notes the near samples of a block in an array `chosen`, and then copies them all at once.
An entry of `chosen` is the index of the sample's first number in the flattened tiles, which have `rows` rows.
"""

import numpy as np

from fastneuron.kernels.passes.chunks import Storage, segment_of
from fastneuron.kernels.passes.source import Sampled
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.compiling import inlined, kernel, portable
from fastneuron.kernels.simd.lanes import LANES, broadcast, mask_bits, with_lane
from fastneuron.kernels.simd.memory import Array, append_set_bits, flat, load, prefetch, store
from fastneuron.kernels.simd.primitives import Truth
from fastneuron.kernels.simd.structs import Record


@inlined
def add_chosen(chosen: Array, count: int, wanted: Truth, tile: int, rows: int) -> int:
    """Append a tile's wanted samples to the `count` that are chosen. Returns the new count."""
    return append_set_bits(chosen, count, mask_bits(wanted), tile * rows * LANES)


@inlined
def chosen_at(chosen: Array, place: int, rows: int) -> tuple[int, int]:
    """The tile and the lane of a chosen sample."""
    return divmod(chosen[place], rows * LANES)


@inlined
def copy_chosen(chosen: Array, count: int, tiles: Array, rows: int, lists: Array, position: int) -> None:
    """Copy `count` chosen samples from `tiles` into `lists`, from the sample at `position` on.

    Whole tiles are written at a time, and the last sample is repeated to fill its tile.
    """
    done = min(count, -position & (LANES - 1))
    for place in range(done):  # These complete the list's last tile.
        tile, lane = divmod(position + place, LANES)
        for row in range(rows):
            store(lists, (tile, row, lane), load(flat(tiles), chosen[place] + row * LANES))
    for place in range(done, count, LANES):
        places, tile, last = chosen[place:], tiles_for(position + place), count - 1 - place
        for row in range(rows):
            prefetch(lists, (tile + 2, row))
            values = broadcast(0.0)
            for lane in range(LANES):
                value = load(flat(tiles), places[np.uint64(min(lane, last))] + row * LANES)
                values = with_lane(values, lane, value)
            store(lists, (tile, row), values)


@portable
def is_short_list(listed: int, longest_segment: int, room: int, longest_packed: int) -> bool:
    """Whether a list sifted from a spread tier is to be packed. Each of its segments had `room` tiles.

    It must be short, and it must have been stored whole.
    """
    return (listed <= longest_packed) & (longest_segment <= room * LANES)


@inlined
def pack(storage: Storage, work: Record, chosen: Array, lists: Array, rows: int, tier: int) -> None:
    """Move a list's segments together, right after the first. `chosen` serves as scratch."""
    position, most = storage.offsets[tier] * LANES + work.segments[tier, 0], len(chosen) - LANES
    for place in range(most):
        chosen[place] = place // LANES * rows * LANES + place % LANES
    for chunk in range(1, work.chunks[tier - 1]):
        first, _ = segment_of(storage, work, tier, chunk)
        for done in range(0, work.segments[tier, chunk], most):
            count = min(most, work.segments[tier, chunk] - done)
            copy_chosen(chosen, count, lists[first + tiles_for(done) :], rows, lists, position)
            position += count


@kernel
def take_segments(storage: Storage, source: Sampled, index: int, rows: Array) -> None:
    """Copy the samples that this process has just sifted to `rows` (sample, 2d + 1), in chunk order.

    The ranks join their rows into one short list, which each of them then holds whole.
    """
    work, lists, position = source.work[index], storage.lists[index], 0
    tier = work.tier + 1
    for chunk in range(storage.first_chunk, storage.end_chunk):
        first, _ = segment_of(storage, work, tier, chunk)
        count = work.segments[tier, chunk]
        for tile in range(tiles_for(count)):
            for lane in range(min(LANES, count - tile * LANES)):
                for k in range(rows.shape[1]):
                    store(rows, (position, k), load(lists, (first + tile, k, lane)))
                position += 1
