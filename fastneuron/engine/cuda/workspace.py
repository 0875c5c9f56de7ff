"""The sizes of a descent with a GPU: how chunks are cut into pieces, what it stores, and how many starts fit.

The cut into pieces decides the rounding, so it follows from the data's shape alone. Tiles are the GPU's here,
of `seating.lanes` samples, but for `list_tiles`, which counts the CPU's as in any `Workspace`.
"""

import math
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fastneuron.arrays import Integers
from fastneuron.engine.cuda.sharing import GpuShare
from fastneuron.engine.memory import Budget
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.exceptions import BadInput
from fastneuron.kernels.cuda.anchor import CELL
from fastneuron.kernels.cuda.device import Device
from fastneuron.kernels.cuda.seating import MOST_HELD, Seating, seating_of
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.passes.work import TIERS
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.resources import size_text
from fastneuron.spec import Spec

USUAL_PIECES = 4096  # enough blocks that the last few, with the GPU half idle, cost little
LEAST_PIECE_LOADS, LEAST_PIECE_SAMPLES = 16, 64  # to outweigh totalling its lanes, and writing its sums
MOST_PIECE_VALUES = 2**18
MADE_VALUES = 2**27  # of samples that a pass makes at a time
PARTIAL_VALUES = 2**24  # of the sums that the blocks of a launch write
PACKED_VALUES = 2**20  # A CPU core sums so many in about the time that Python takes to launch a pass.
RESERVE_BYTES = 200_000_000  # for the kernels' code, and what the driver rounds up
LOCAL_BYTES_PER_HELD = 72  # Past MOST_HELD, the driver sets aside memory for every resident thread.
_MOST_STARTS = 256


def pieces_of(total: int, piece: int) -> int:
    """How many pieces of this size it takes to cover the total."""
    return -(-total // piece)


def _too_large(needed: int, gpu: Device, share: GpuShare, from_file: bool) -> BadInput:
    purpose, remedy, whose = "its passes", "free the GPU", ""
    if from_file:
        purpose, remedy = "the samples of data.file", 'use fewer samples or data.precision = "float32"'
    if share.ranks > 1:
        whose, remedy = f" for each of the {share.ranks} ranks on it", "start one rank for each GPU"
    return BadInput(
        f"this run needs {size_text(needed)} of GPU memory for {purpose}, and the {gpu.name} has "
        f"{size_text(share.free_bytes)} free{whose}; {remedy}, or use --device cpu"
    )


@dataclass(frozen=True)
class GpuWorkspace(Workspace):
    """A workspace whose `stored` and `list_tiles` speak of the GPU's memory."""

    @classmethod
    def of(
        cls,
        spec: Spec,
        samples: Samples,
        threads: int,
        budget: Budget,
        gpu: Device,
        share: GpuShare,
        ranks: int,
    ) -> Self:
        """The workspace that uses this share of the GPU best: first for samples, then lists, then starts.

        Raises BadInput if even one start with nothing stored does not fit, or a file's samples do not.
        """
        host = Workspace.fitted(spec, samples, threads, budget, ranks)
        from_file = samples.from_file is not None
        workspace = cls(host.model, samples, host.count, host.screened, stored=from_file, ranks=ranks)
        held, free = workspace.seating.held, share.free_bytes
        local = LOCAL_BYTES_PER_HELD * held * gpu.resident_threads if held > MOST_HELD else 0
        if (needed := RESERVE_BYTES + local + workspace.device_bytes) > free:
            raise _too_large(needed, gpu, share, from_file)
        room = min(free - RESERVE_BYTES - local, workspace.device_bytes + (spec.data.memory or free))
        host_room = budget.for_samples + workspace.host_bytes

        def first_that_fits(choices: list[Self], part: float = 1.0) -> Self:
            """The first choice that fits in this part of the room, or else the workspace so far."""
            for choice in choices:
                if choice.device_bytes <= part * room and choice.host_bytes <= host_room:
                    return choice
            return workspace

        if spec.uses_all_samples:
            workspace = first_that_fits([replace(workspace, stored=True)], 0.9)  # The rest is for lists.
        if workspace.screened:
            wanted = workspace._with_lists(sys.maxsize).list_tiles
            rooms = (tuple(int(tiles * 0.8**cut) for tiles in wanted) for cut in range(40))
            workspace = first_that_fits(
                [replace(workspace, list_tiles=each) for each in rooms if each[0] > workspace.chunks]
            )
        return first_that_fits(
            [replace(workspace, starts=k) for k in range(min(spec.repeats, _MOST_STARTS), 1, -1)]
        )

    @property
    def longest_packed(self) -> int:
        """The longest list that goes to the CPU, which sums it sooner than the host could launch a pass."""
        return max(super().longest_packed, PACKED_VALUES // (2 * self.model.dim + 1))

    @cached_property
    def seating(self) -> Seating:
        return seating_of(self.model.dim, self.samples.dtype.itemsize)

    @property
    def _longest_chunk(self) -> int:
        """The samples in the longest chunk of tier 0."""
        return min(self.count, pieces_of(tiles_for(self.count), self.chunks) * LANES)

    @cached_property
    def piece_tiles(self) -> int:
        """The tiles in a piece of tier 0: about the wanted size, and such that a chunk's pieces are even."""
        seating, usual = self.seating, min(self.count // USUAL_PIECES, MOST_PIECE_VALUES // self.model.size)
        wanted = max(usual, LEAST_PIECE_LOADS * seating.depth * seating.lanes, LEAST_PIECE_SAMPLES)
        return pieces_of(self._longest_chunk, max(1, self._longest_chunk // wanted) * seating.lanes)

    @property
    def pieces(self) -> int:
        """How many pieces each chunk has."""
        return pieces_of(self._longest_chunk, self.piece_tiles * self.seating.lanes)

    @property
    def held_pieces(self) -> int:
        """The most pieces that any one rank has."""
        return self.own_chunks * self.pieces

    @property
    def is_batched(self) -> bool:
        """Whether tier 0 is a mini-batch."""
        return self.count < self.samples.count

    @property
    def stored_tiles(self) -> int:
        """The tiles that hold the data set, or 0 if it is made again."""
        if self.stored and self.is_batched:  # A mini-batch may take any of a file's samples.
            return pieces_of(self.samples.count, self.seating.lanes)
        return self.held_pieces * self.piece_tiles if self.stored else 0

    @property
    def made_pieces(self) -> int:
        """The room in which a pass makes tier 0, in pieces; or 0 if it reads it."""
        if self.stored and not self.is_batched:
            return 0
        copies = self.starts if self.is_batched or self.samples.recipe.fresh else 1
        most = MADE_VALUES // (self.piece_tiles * self.seating.tile_values)
        return min(copies * self.held_pieces, max(copies, most))

    @cached_property
    def list_rooms(self) -> list[int]:
        """Each tier's tiles for a piece: its share of a segment, and four standard deviations."""
        lanes, share = self.seating.lanes, self.piece_tiles * self.seating.lanes / self._longest_chunk
        means = [room // self.chunks * LANES * share for room in self.list_tiles]
        return [math.ceil((mean + 4 * math.sqrt(mean)) / lanes) for mean in means]

    @property
    def storage_sizes(self) -> tuple[int, int]:
        """How many tiles and how many counts the GPU's storage has."""
        lists = self.starts * self.held_pieces if self.has_lists else 0
        tiles = self.stored_tiles + self.made_pieces * self.piece_tiles + lists * sum(self.list_rooms)
        return tiles, (self.made_pieces or self.held_pieces) + lists * TIERS

    def cells(self, kinds: int) -> Integers:
        """The (row, column, kind) of each cell of a form with so many kinds of weight.

        The first kind is symmetric, so its cells above the diagonal are left out.
        """
        side = self.form_size // CELL
        wanted = np.ones((side, side, kinds), bool)
        wanted[..., 0] = np.tri(side)
        return np.ascontiguousarray(np.argwhere(wanted) * (CELL, CELL, 1))

    @property
    def scratch_sizes(self) -> tuple[int, int]:
        """How many values the pieces' sums of one launch have, and the chunks' sums of one pass."""
        values = max(self.starts * self.model.size, self.has_lists * self.form_kinds * self.form_size**2)
        partials = values * min(self.held_pieces, max(1, PARTIAL_VALUES // values))
        return partials, values * self.own_chunks

    @property
    def device_bytes(self) -> int:
        """The GPU memory for the storage, a short list on its way to the host, the sums and the jobs."""
        tiles, counts = self.storage_sizes
        packed = self.has_lists * min(self.longest_packed, self.count) * (2 * self.model.dim + 1)
        samples = (tiles * self.seating.tile_values + packed) * self.samples.dtype.itemsize
        return samples + 8 * (counts + sum(self.scratch_sizes) + 2 * self.starts * self.model.size)

    @property
    def host_bytes(self) -> int:
        """The host's memory for the starts' records, and for their packed lists alone."""
        return self.starts * replace(self, list_tiles=tuple(self.list_tiles_for(0))).start_bytes
