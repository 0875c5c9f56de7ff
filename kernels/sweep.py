"""One pass over a range of a level's chunks, for one start or for several that share the reading."""

import math

from numba.np.unsafe.ndarray import to_fixed_tuple

from fastneuron.kernels.anchor import sift
from fastneuron.kernels.compiling import inlined, subroutine, view
from fastneuron.kernels.crew import ABORT, read
from fastneuron.kernels.ensemble import Ensemble, Scratch, Source
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.neuron import POINT_EXTRAS, Sector
from fastneuron.kernels.passes import add_tiles, drain
from fastneuron.kernels.rule import squared_norm
from fastneuron.kernels.tiles import Array, blank_from, generate

_LONG_BLOCK = 64  # blocks between looks at the pace, where nothing needs them short


@inlined
def inputs_of(ensemble: Ensemble) -> int:
    return ensemble.lists.shape[2] - 1


@view
def point_of(ensemble: Ensemble, index: int, row: int) -> Array:
    """Row 0 is the start's parameters, and row ℓ its anchor ℓ."""
    return ensemble.vectors[index, row][: inputs_of(ensemble) + POINT_EXTRAS]


@inlined
def is_anchoring(ensemble: Ensemble, index: int) -> bool:
    return ensemble.slots[index].built < ensemble.starts[index].depth


@inlined
def segment_room(ensemble: Ensemble, index: int, level: int) -> int:
    """Tiles for each segment of a list."""
    return (ensemble.list_ends[level] - ensemble.list_ends[level - 1]) // ensemble.slots[index].chunks[
        level - 1
    ]


@view
def _segment(ensemble: Ensemble, index: int, level: int, segment: int) -> Array:
    room = segment_room(ensemble, index, level)
    first = ensemble.list_ends[level - 1] + segment * room
    return ensemble.lists[index, first : first + room]


@subroutine
def _sift_block(ensemble: Ensemble, scratch: Scratch, index: int, chunk: int, tiles: Array) -> None:
    start, level = ensemble.starts[index], ensemble.slots[index].built + 1
    anchor = point_of(ensemble, index, level)
    skin = start.skin[level] * math.sqrt(squared_norm(anchor, len(anchor) - 1))
    bounds = start.reach[level], skin, 1.0 * ensemble.rule.learns_bias
    listed, form = _segment(ensemble, index, level, chunk), ensemble.partials[index, chunk]
    count = sift(anchor, bounds, tiles, listed, ensemble.segments[index, level, chunk], scratch.staged, form)
    ensemble.segments[index, level, chunk] = count
    if count < len(listed) * LANES:
        blank_from(listed, count)


@subroutine
def sweep(
    source: Source, ensemble: Ensemble, scratch: Scratch, members: Array, low: int, high: int, pace: Array
) -> bool:
    """Fill chunks `low` to `high` of the members' `partials`. Several members must share level 0. False if aborted."""
    leader = members[0]
    slot = ensemble.slots[leader]
    level = slot.built
    made_again = level == 0 and len(source.tiles) == 0
    batch = int(ensemble.starts[leader].step) if ensemble.rule.fresh else 0
    block = len(scratch.block)
    if len(members) == 1 and not made_again and not is_anchoring(ensemble, leader):
        block *= _LONG_BLOCK
    all_tiles = (slot.samples[0] + LANES - 1) // LANES
    pieces = slot.chunks[level - 1] // slot.chunks[level] if level else 1

    for chunk in range(low, high):
        for index in members:
            if is_anchoring(ensemble, index):
                ensemble.segments[index, level + 1, chunk] = 0
                for k in range(ensemble.partials.shape[2]):
                    ensemble.partials[index, chunk, k] = 0.0
        for piece in range(chunk * pieces, (chunk + 1) * pieces):
            if level:
                stored, first = _segment(ensemble, leader, level, piece), 0
                end = (ensemble.segments[leader, level, piece] + LANES - 1) // LANES
            else:
                stored, first = source.tiles, all_tiles * piece // slot.chunks[0]
                end = all_tiles * (piece + 1) // slot.chunks[0]
            while first < end:
                if read(pace, 0) == ABORT:
                    return False
                count = min(block, end - first)
                tiles = scratch.block[:count] if made_again else stored[first : first + count]
                if made_again:
                    generate(source.recipe, batch, first, tiles)
                for place, index in enumerate(members):
                    if is_anchoring(ensemble, index):
                        _sift_block(ensemble, scratch, index, chunk, tiles)
                    else:
                        sector = Sector(*to_fixed_tuple(ensemble.slots[index].sector, 5))
                        add_tiles(point_of(ensemble, index, 0), sector, tiles, scratch.sums[place])
                first += count
        for place, index in enumerate(members):
            if not is_anchoring(ensemble, index):
                drain(scratch.sums[place], ensemble.partials[index, chunk])
    return True
