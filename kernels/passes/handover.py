"""A short list on its way from the segments that it was sifted into, to one run of tiles."""

from fastneuron.kernels.passes.chunks import Storage, segment_of
from fastneuron.kernels.passes.source import Sampled
from fastneuron.kernels.passes.tiles import tiles_holding
from fastneuron.kernels.simd.compiling import kernel
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, load, store


@kernel
def take_segments(storage: Storage, source: Sampled, index: int, rows: Array) -> None:
    """Copy the samples that this process has just sifted to `rows` (sample, 2d + 1), in chunk order."""
    work, lists, position = source.work[index], storage.lists[index], 0
    for chunk in range(storage.first_chunk, storage.end_chunk):
        first, count = (
            segment_of(storage, work, work.level + 1, chunk)[0],
            work.segments[work.level + 1, chunk],
        )
        for tile in range(tiles_holding(count)):
            for lane in range(min(LANES, count - tile * LANES)):
                for k in range(rows.shape[1]):
                    store(rows, (position, k), load(lists, (first + tile, k, lane)))
                position += 1


@kernel
def put_rows(rows: Array, tiles: Array) -> None:
    for tile in range(tiles_holding(len(rows))):
        for lane in range(min(LANES, len(rows) - tile * LANES)):
            for k in range(rows.shape[1]):
                store(tiles, (tile, k, lane), load(rows, (tile * LANES + lane, k)))
