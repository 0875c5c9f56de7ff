"""One pass over a range of a tier's chunks, for one start or for several that share the reading.

The *members* of a pass are the indices of those starts. The pass reads or makes a block of tiles at a time,
and hands it to every member while it is in the cache. Each kind of sums has the same three methods for that:
`begin` prepares the members' weights, `add` adds a block to their sums, and `drain` moves the sums of a
finished chunk to the members' work records. A member that is anchoring sifts the block instead.
"""

from fastneuron.kernels.passes.blocked import BlockedSums
from fastneuron.kernels.passes.fused import FusedSums
from fastneuron.kernels.passes.short import ShortSums
from fastneuron.kernels.passes.tiles import first_tile_of, tiles_for
from fastneuron.kernels.simd.compiling import inlined, kernel, portable
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Part, Record, Records, Struct, call
from fastneuron.kernels.simd.threads import ABORT, read


class Storage(Struct):
    """Where the samples and the lists lie. Of a spread tier, a process may hold only some chunks."""

    first_chunk: int  # that this process holds
    end_chunk: int
    first_tile: int  # of the data set, at which `tiles` begin
    tiles: Array  # of tier 0; none if each pass makes them
    lists: Array  # (start, tile, 2d + 1, LANES)
    offsets: Array  # (tier): its first tile in `lists`
    rooms: Array  # (tier, 3): the tiles for all its segments, if its parent is packed, spread or made
    numbers: Array  # (start, chunk, ·): the places in their chunk of the samples on made lists
    number_ends: Array  # (tier): where its stretch of the last axis of `numbers` ends


class Passes(Struct):
    """All that one thread needs to make a pass."""

    storage: Storage
    starts: Records
    work: Records
    sums: FusedSums | ShortSums | BlockedSums
    make: Part  # (repeat, step, first tile, tiles): fill them with tier 0's
    remake: Part  # (first sample of the chunk, numbers, tiles): fill them with those samples
    sift: Part  # (index, chunk, whether the tiles are the chunk's first, tiles): see `screening/anchor.py`
    block: Array  # room for the tiles that stay in the cache while they are used
    lone_blocks: int  # how many blocks of stored samples a pass for one start may sum at once
    pace: Array


@portable
def segment_room(storage: Storage, work: Record, tier: int) -> int:
    """The tiles that each segment of a list may fill: as many as were planned, if the tier has them."""
    return min(work.rooms[tier], storage.rooms[tier, work.spread[tier - 1]] // work.chunks[tier - 1])


@inlined
def segment_of(storage: Storage, work: Record, tier: int, chunk: int) -> tuple[int, int]:
    """The segment that this chunk of the parent tier fills: its first tile in `lists`, and its room."""
    spread, room = work.spread[tier - 1], segment_room(storage, work, tier)
    return storage.offsets[tier] + (chunk - spread * storage.first_chunk) * room, room


@inlined
def first_sample(work: Record, chunk: int) -> int:
    """The index in the data set of the first sample of a chunk of tier 0."""
    return first_tile_of(chunk, work.chunks[0], work.samples[0]) * LANES


@inlined
def _tiles_of(storage: Storage, work: Record, chunk: int) -> tuple[int, int]:
    """The first tile and the end of a chunk of the tier that the start reads."""
    tier = work.tier
    if tier and work.spread[tier]:
        first = 0 if work.made[tier] else segment_of(storage, work, tier, chunk)[0]
        return first, first + tiles_for(work.segments[tier, chunk])
    first, samples, chunks = storage.offsets[tier], work.samples[tier], work.chunks[tier]
    if chunks == 1:  # This spares a short list two divisions at each step.
        return first, first + tiles_for(samples)
    return first + first_tile_of(chunk, chunks, samples), first + first_tile_of(chunk + 1, chunks, samples)


@inlined
def _remake(passes: Passes, index: int, work: Record, chunk: int, first_tile: int, tiles: Array) -> None:
    """Fill `tiles` with the samples of a made list, from this tile of the chunk's segment on."""
    storage, tier = passes.storage, work.tier
    numbers = storage.numbers[index, chunk - storage.first_chunk][storage.number_ends[tier - 1] :]
    wanted = numbers[first_tile * LANES : work.segments[tier, chunk]]
    call(passes.remake, first_sample(work, chunk), wanted, tiles)


@kernel
def make_pass(passes: Passes, members: Array, low: int, high: int) -> bool:
    """Make chunks `low` to `high` of the members' pass. Returns False if the pace says to abort.

    Several members must share their samples, and those that are anchoring must come last.
    """
    storage, work, step = passes.storage, passes.work[members[0]], int(passes.starts[members[0]].step)
    count = len(members)
    while count and passes.work[members[count - 1]].anchoring:
        count -= 1
    summing, made = members[:count], work.made[work.tier]
    stored, skipped = (storage.lists[members[0]], 0) if work.tier else (storage.tiles, storage.first_tile)
    block = len(passes.block) * (passes.lone_blocks if len(members) == count == 1 and not made else 1)
    passes.sums.begin(summing)
    for turn in range(high - low):
        # Every other pass goes backwards, and so begins with what the last one left in the cache.
        chunk = high - 1 - turn if step & 1 else low + turn
        begin, end = _tiles_of(storage, work, chunk)
        first = begin
        while first < end or first == begin:  # An empty chunk still has its segment and form to clear.
            size = min(block, end - first)
            tiles = passes.block[:size] if made else stored[first - skipped : first - skipped + size]
            if made and work.tier:
                _remake(passes, members[0], work, chunk, first, tiles)
            elif made:
                call(passes.make, work.repeat, step, first, tiles)
            passes.sums.add(summing, tiles)
            for index in members[count:]:
                call(passes.sift, index, chunk, first == begin, tiles)
            first += block
            if first < end and read(passes.pace, 0) >= ABORT:
                return False
        passes.sums.drain(summing, chunk)
        if read(passes.pace, 0) >= ABORT:
            return False
    return True
