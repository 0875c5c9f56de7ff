"""One pass over a range of a level's chunks, for one start or for several that share the reading."""

import math
from typing import Any

from fastneuron.kernels.anchor import Margins, add_to_form, sift
from fastneuron.kernels.compiling import inlined, subroutine, view
from fastneuron.kernels.crew import ABORT, read
from fastneuron.kernels.ensemble import Ensemble, Scratch, Source
from fastneuron.kernels.forms import FORMS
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
def sector_in(slot: Any) -> Sector:
    return Sector(slot.sector[0], slot.sector[1], slot.sector[2], slot.sector[3])


@inlined
def pass_chunks(ensemble: Ensemble, index: int) -> int:
    slot = ensemble.slots[index]
    return slot.segments[slot.built + 1] if slot.anchoring else slot.chunks[slot.built]


@inlined
def segment_room(ensemble: Ensemble, index: int, level: int) -> int:
    """Tiles for each segment of a list."""
    return (ensemble.list_ends[level] - ensemble.list_ends[level - 1]) // ensemble.slots[index].segments[
        level
    ]


@subroutine
def _sift_block(ensemble: Ensemble, scratch: Scratch, index: int, chunk: int, tiles: Array) -> None:
    start, level = ensemble.starts[index], ensemble.slots[index].built + 1
    anchor, room = point_of(ensemble, index, level), segment_room(ensemble, index, level)
    skin = start.skin[level] * math.sqrt(squared_norm(anchor, len(anchor) - 1))
    banded = start.banded[level] > 0
    margins = Margins(start.window[level], start.reach[level], skin, banded, ensemble.rule.learns_bias)
    listed = ensemble.lists[index][ensemble.list_ends[level - 1] + chunk * room :][:room]
    count = sift(anchor, margins, tiles, listed, ensemble.segments[index, level, chunk], scratch.marks)
    ensemble.segments[index, level, chunk] = count
    if count < room * LANES:
        blank_from(listed, count)
    for kind in range(FORMS if banded else 1):
        add_to_form(tiles, scratch.marks, kind, scratch.staged, ensemble.partial_forms[index, chunk, kind])


@inlined
def _clear_chunk(ensemble: Ensemble, index: int, chunk: int) -> None:
    level = ensemble.slots[index].built + 1
    ensemble.segments[index, level, chunk] = 0
    for kind in range(FORMS if ensemble.starts[index].banded[level] else 1):
        form = ensemble.partial_forms[index, chunk, kind]
        for i in range(len(form)):
            for j in range(len(form)):
                form[i, j] = 0.0


@inlined
def sweep(
    source: Source, ensemble: Ensemble, scratch: Scratch, members: Array, low: int, high: int, pace: Array
) -> bool:
    """Make chunks `low` to `high` of the members' pass. Several must share level 0. False if aborted."""
    leader = members[0]
    slot = ensemble.slots[leader]
    level, chunks = slot.built, pass_chunks(ensemble, leader)
    made_again = level == 0 and len(source.tiles) == 0
    batch = int(ensemble.starts[leader].step) if ensemble.rule.fresh else 0
    block = len(scratch.block)
    if len(members) == 1 and not made_again and not slot.anchoring:
        block *= _LONG_BLOCK
    stored, all_tiles, pieces, room = source.tiles, (slot.samples[0] + LANES - 1) // LANES, 1, 0
    if level:
        stored = ensemble.lists[leader][ensemble.list_ends[level - 1] :]
        pieces, room = slot.segments[level] // chunks, segment_room(ensemble, leader, level)

    # Every other pass goes backwards, and so begins with what the last one left in the cache.
    backwards = int(ensemble.starts[leader].step) % 2
    for turn in range(high - low):
        chunk = high - 1 - turn if backwards else low + turn
        for index in members:
            if ensemble.slots[index].anchoring:
                _clear_chunk(ensemble, index, chunk)
        for piece in range(chunk * pieces, (chunk + 1) * pieces):
            if level:
                first = piece * room
                end = first + (ensemble.segments[leader, level, piece] + LANES - 1) // LANES
            else:
                first, end = all_tiles * piece // chunks, all_tiles * (piece + 1) // chunks
            while first < end:
                if read(pace, 0) >= ABORT:
                    return False
                count = min(block, end - first)
                tiles = scratch.block[:count] if made_again else stored[first : first + count]
                if made_again:
                    generate(source.recipe, batch, first, tiles)
                for place, index in enumerate(members):
                    if ensemble.slots[index].anchoring:
                        _sift_block(ensemble, scratch, index, chunk, tiles)
                    else:
                        sector = sector_in(ensemble.slots[index])
                        add_tiles(ensemble.vectors[index, 0], sector, tiles, scratch.sums[place])
                first += count
        for place, index in enumerate(members):
            if not ensemble.slots[index].anchoring:
                drain(scratch.sums[place], ensemble.partials[index, chunk])
    return True
