"""The samples in the GPU's memory: where each level lies, and how samples get there and back."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from fastneuron.engine.cuda.plan import Plan, pieces_of
from fastneuron.engine.draws import Purpose, stream_of
from fastneuron.engine.pool import Interrupted, Pool
from fastneuron.engine.source import Integers
from fastneuron.kernels.cuda import device
from fastneuron.kernels.cuda.anchor import pack_kernel
from fastneuron.kernels.cuda.layout import COUNT, ROOM, TILE, DeviceArray, Store, job_type
from fastneuron.kernels.cuda.making import Maker, make_kernel
from fastneuron.kernels.maths.shuffle import range_for
from fastneuron.kernels.passes.tiles import first_tile_of, tiles_for
from fastneuron.kernels.passes.work import LEVELS
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.spec import Spec

COPIED_VALUES = 2**21  # of a file's, at a time
LAUNCH_VALUES = 2**33  # of samples in one launch, over all its jobs: a stop waits for no more
_MOST_BLOCKS = 2**16 - 1  # along a grid's second axis


def advanced(places: Integers, pieces: int | Integers) -> Integers:
    """These places, so many pieces further on."""
    moved = places.copy()
    moved[..., TILE] += pieces * places[..., ROOM]
    moved[..., COUNT] += pieces
    return moved


class DeviceSamples:
    """Those of some chunks. Making one allocates, and stores level 0 if the plan says so."""

    def __init__(self, spec: Spec, plan: Plan, chunks: range, pool: Pool) -> None:
        layout, recipe, (tiles, counts) = plan.layout, plan.samples.recipe, plan.store_sizes
        self._plan, self.pieces, self.job_type = plan, len(chunks) * plan.pieces, job_type(layout.dim)
        device.free_unused()
        self.store = Store(
            device.empty(tiles * layout.tile_values, plan.samples.dtype), device.empty(counts, np.int64)
        )
        self._jobs = device.heads(device.empty(plan.starts, self.job_type))
        self._make = device.Launcher(make_kernel(layout, plan.samples.dtype, recipe.sigma), layout.threads)
        self._pack = device.Launcher(pack_kernel(layout, plan.samples.dtype), layout.threads)
        ends = range(chunks.start, chunks.stop + 1)
        bounds = np.minimum([first_tile_of(end, plan.chunks, plan.count) * LANES for end in ends], plan.count)
        self._maker = Maker(
            stream=recipe.stream,
            samples=recipe.samples,
            fresh=recipe.fresh,
            uniform=recipe.uniform,
            noise=recipe.noise,
            scales=device.upload(recipe.scales.astype(np.float64)),
            teacher=device.upload(recipe.teacher),
            from_file=plan.samples.from_file is not None,
            batch=plan.count * plan.is_batched,
            order=stream_of(spec.seed, Purpose.BATCH_ORDER),
            span=range_for(recipe.samples),
            bounds=device.upload(bounds),
            pieces=plan.pieces,
            piece_samples=plan.piece_tiles * layout.lanes,
        )
        self.places = self._lay_out()
        if self._maker.from_file:
            self._copy_file(bounds, pool)
        elif plan.stored:
            job = np.zeros(1, self.job_type)
            for first, end in self.launches(self.pieces, 16, pool):  # making takes longer than reading
                job["source"] = advanced(self.places[0, 0], first)
                self.make(self.upload(job), 1, first, end)

    def _lay_out(self) -> Integers:
        """The place of each (start, level)."""
        plan, places = self._plan, np.zeros((self._plan.starts, LEVELS + 1, 3), np.int64)
        first = plan.stored_tiles if plan.made_pieces else 0
        places[:, 0] = first, plan.piece_tiles, 0
        zeroth, rooms = plan.made_pieces or plan.held_pieces, plan.list_rooms * plan.starts
        for k, (before, room) in enumerate(zip(accumulate(rooms, initial=0), rooms, strict=False)):
            tile = first + zeroth * plan.piece_tiles + before * plan.held_pieces
            places[k // LEVELS, k % LEVELS + 1] = tile, room, zeroth + k * plan.held_pieces
        return places

    def _copy_file(self, bounds: Integers, pool: Pool) -> None:
        plan, layout, size = self._plan, self._plan.layout, self._maker.piece_samples
        if plan.is_batched:
            bounds = np.array([0, plan.samples.count])
        else:
            counts = np.clip(np.diff(bounds)[:, None] - size * np.arange(plan.pieces), 0, size)
            self.store.counts[: counts.size].copy_to_device(counts.ravel())
        step = pieces_of(COPIED_VALUES, layout.tile_values * LANES) * layout.lanes * LANES
        for chunk in range(len(bounds) - 1):
            for first in range(bounds[chunk], bounds[chunk + 1], step):
                if pool.stop():
                    raise Interrupted
                end = min(first + step, bounds[chunk + 1])
                rows = plan.samples.as_tiles(pool, first // LANES, tiles_for(end)).transpose(0, 2, 1)
                rows = np.resize(rows, (pieces_of(end - first, layout.lanes), layout.lanes, rows.shape[2]))
                at = (chunk * plan.pieces * size + first - bounds[chunk]) * rows.shape[2]
                self.store.tiles[at : at + rows.size].copy_to_device(rows.transpose(0, 2, 1).flatten())

    def launches(self, most: int, jobs: int, pool: Pool) -> Iterator[tuple[int, int]]:
        """Ranges that cover the pieces. Between two, it waits for the GPU, and may raise Interrupted."""
        values = jobs * self._plan.piece_tiles * self._plan.layout.tile_values
        step = max(1, min(most, _MOST_BLOCKS, LAUNCH_VALUES // values))
        for first in range(0, self.pieces, step):
            if first:
                device.wait()
            if pool.stop():
                raise Interrupted
            yield first, min(first + step, self.pieces)

    def upload(self, jobs: Array) -> DeviceArray:
        """It waits for the launches that read the last ones."""
        self._jobs(len(jobs)).copy_to_device(jobs)
        return self._jobs(len(jobs))

    def make(self, jobs: DeviceArray, count: int, first: int, end: int) -> None:
        self._make((count, end - first), self.store, jobs, self._maker, first)

    def counts(self, place: Integers) -> Integers:
        counts: Integers = self.store.counts[place[COUNT] : place[COUNT] + self.pieces].copy_to_host()
        return counts

    def fetch(self, place: Integers) -> Array:
        """A list's samples in order, as (sample, 2d + 1)."""
        layout, job = self._plan.layout, np.zeros(1, self.job_type)
        ends = np.cumsum([0, *self.counts(place)])
        tiles = max(1, pieces_of(int(ends[-1]), layout.lanes))
        packed = device.empty(tiles * layout.tile_values, self._plan.samples.dtype)
        for first in range(0, self.pieces, _MOST_BLOCKS):
            job["source"], positions = advanced(place, first), ends[:-1][first : first + _MOST_BLOCKS]
            self._pack((1, len(positions)), self.store, self.upload(job), device.upload(positions), packed)
        rows: Array = packed.copy_to_host().reshape(tiles, -1, layout.lanes).transpose(0, 2, 1)
        return np.ascontiguousarray(rows.reshape(tiles * layout.lanes, -1)[: ends[-1]])
