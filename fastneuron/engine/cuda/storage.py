"""The samples in the GPU's memory: where each tier lies, and how samples get there and back."""

from collections.abc import Iterator

import numpy as np

from fastneuron.arrays import Integers
from fastneuron.engine.cuda.workspace import GpuWorkspace, pieces_of
from fastneuron.engine.draws import Purpose, stream_of
from fastneuron.engine.pool import Interrupted, Pool
from fastneuron.kernels.cuda import device
from fastneuron.kernels.cuda.anchor import pack_kernel
from fastneuron.kernels.cuda.jobs import COUNT, PLACE_SIZE, ROOM, TILE, DeviceArray, GpuStorage, job_type
from fastneuron.kernels.cuda.making import GpuRecipe, make_kernel
from fastneuron.kernels.maths.shuffle import range_for
from fastneuron.kernels.passes.tiles import first_tile_of, tiles_for
from fastneuron.kernels.passes.work import TIERS
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.spec import Spec

COPIED_VALUES = 2**21  # of a file's samples, in one copy
LAUNCH_VALUES = 2**33  # of samples in one launch, over all its jobs: a stop waits for no more
_MOST_BLOCKS = 2**16 - 1  # along a grid's second axis
_MAKING_JOBS = 16  # Making samples takes about as long as reading them for so many jobs.


def advanced(places: Integers, pieces: int | Integers) -> Integers:
    """These places, so many pieces further on."""
    moved = places.copy()
    moved[..., TILE] += pieces * places[..., ROOM]
    moved[..., COUNT] += pieces
    return moved


class DeviceSamples:
    """The samples and lists of some chunks, on the GPU. Making one allocates, and may store tier 0."""

    def __init__(self, spec: Spec, workspace: GpuWorkspace, chunks: range, pool: Pool) -> None:
        seating, recipe, dtype = workspace.seating, workspace.samples.recipe, workspace.samples.dtype
        self._workspace, self.job_type = workspace, job_type(seating.dim)
        self.pieces = len(chunks) * workspace.pieces
        device.free_unused()
        tiles, counts = workspace.storage_sizes
        self.storage = GpuStorage(
            device.empty(tiles * seating.tile_values, dtype), device.empty(counts, np.int64)
        )
        self._jobs = device.heads(device.empty(workspace.starts, self.job_type))
        self._make = device.Launcher(make_kernel(seating, dtype, recipe.sigma), seating.threads)
        self._pack = device.Launcher(pack_kernel(seating, dtype), seating.threads)
        edges = range(chunks.start, chunks.stop + 1)
        first_tiles = np.array([first_tile_of(chunk, workspace.chunks, workspace.count) for chunk in edges])
        bounds = np.minimum(first_tiles * LANES, workspace.count)
        self._recipe = GpuRecipe(
            stream=recipe.stream,
            samples=recipe.samples,
            fresh=recipe.fresh,
            uniform=recipe.uniform,
            noise=recipe.noise,
            scales=device.upload(recipe.scales.astype(np.float64)),
            teacher=device.upload(recipe.teacher),
            from_file=workspace.samples.from_file is not None,
            batch=workspace.count if workspace.is_batched else 0,
            order=stream_of(spec.seed, Purpose.BATCH_ORDER),
            span=range_for(recipe.samples),
            bounds=device.upload(bounds),
            pieces=workspace.pieces,
            piece_samples=workspace.piece_tiles * seating.lanes,
        )
        self.places = self._lay_out()
        if self._recipe.from_file:
            self._copy_file(bounds, pool)
        elif workspace.stored:
            job = np.zeros(1, self.job_type)
            for first, end in self.launches(self.pieces, _MAKING_JOBS, pool):
                job["source"] = advanced(self.places[0, 0], first)
                self.make(self.upload(job), 1, first, end)

    def _lay_out(self) -> Integers:
        """The place of each (start, tier). First lies the data set, then any room to make it, then lists."""
        workspace = self._workspace
        places = np.zeros((workspace.starts, TIERS + 1, PLACE_SIZE), np.int64)
        tile = workspace.stored_tiles if workspace.made_pieces else 0
        places[:, 0] = tile, workspace.piece_tiles, 0
        entry = workspace.made_pieces or workspace.held_pieces
        tile += entry * workspace.piece_tiles
        for start in range(workspace.starts):
            for tier, room in enumerate(workspace.list_rooms, 1):
                places[start, tier] = tile, room, entry
                tile += room * workspace.held_pieces
                entry += workspace.held_pieces
        return places

    def _copy_file(self, bounds: Integers, pool: Pool) -> None:
        """Copy a file's samples from the CPU's tiles into the GPU's. `bounds` has each chunk's first sample.

        For mini-batches they all lie in one run, and otherwise each chunk begins a new piece.
        """
        workspace, seating, size = self._workspace, self._workspace.seating, self._recipe.piece_samples
        if workspace.is_batched:
            bounds = np.array([0, workspace.samples.count])
        else:
            counts = np.clip(np.diff(bounds)[:, None] - size * np.arange(workspace.pieces), 0, size)
            self.storage.counts[: counts.size].copy_to_device(counts.ravel())
        step = pieces_of(COPIED_VALUES, seating.tile_values * LANES) * seating.lanes * LANES
        for chunk in range(len(bounds) - 1):
            for first in range(bounds[chunk], bounds[chunk + 1], step):
                if pool.stop():
                    raise Interrupted
                end = min(first + step, bounds[chunk + 1])
                rows = workspace.samples.as_tiles(pool, first // LANES, tiles_for(end)).transpose(0, 2, 1)
                rows = np.resize(rows, (pieces_of(end - first, seating.lanes), seating.lanes, rows.shape[2]))
                at = (chunk * workspace.pieces * size + first - bounds[chunk]) * rows.shape[2]
                self.storage.tiles[at : at + rows.size].copy_to_device(rows.transpose(0, 2, 1).flatten())

    def launches(self, most: int, jobs: int, pool: Pool) -> Iterator[tuple[int, int]]:
        """Ranges (first, end) that cover the pieces, each at most `most` long, and brief for so many jobs.

        Between two ranges it waits for the GPU. It raises Interrupted on a stop.
        """
        values = jobs * self._workspace.piece_tiles * self._workspace.seating.tile_values
        step = max(1, min(most, _MOST_BLOCKS, LAUNCH_VALUES // values))
        for first in range(0, self.pieces, step):
            if first:
                device.wait()
            if pool.stop():
                raise Interrupted
            yield first, min(first + step, self.pieces)

    def upload(self, jobs: Array) -> DeviceArray:
        """Copy these jobs to the GPU, over the last ones. The copy waits for the launches that read those."""
        self._jobs(len(jobs)).copy_to_device(jobs)
        return self._jobs(len(jobs))

    def make(self, jobs: DeviceArray, count: int, first: int, end: int) -> None:
        """Make tier 0's pieces `first` to `end`, at the sources of the first `count` uploaded jobs."""
        self._make((count, end - first), self.storage, jobs, self._recipe, first)

    def counts(self, place: Integers) -> Integers:
        """The number of samples in each piece of the tier at this place."""
        counts: Integers = self.storage.counts[place[COUNT] : place[COUNT] + self.pieces].copy_to_host()
        return counts

    def fetch(self, place: Integers) -> Array:
        """A list's samples in order, as (sample, 2d + 1)."""
        seating, job = self._workspace.seating, np.zeros(1, self.job_type)
        ends = np.cumsum([0, *self.counts(place)])
        tiles = max(1, pieces_of(int(ends[-1]), seating.lanes))
        packed = device.empty(tiles * seating.tile_values, self._workspace.samples.dtype)
        for first in range(0, self.pieces, _MOST_BLOCKS):
            job["source"], positions = advanced(place, first), ends[:-1][first : first + _MOST_BLOCKS]
            self._pack((1, len(positions)), self.storage, self.upload(job), device.upload(positions), packed)
        rows: Array = packed.copy_to_host().reshape(tiles, -1, seating.lanes).transpose(0, 2, 1)
        return np.ascontiguousarray(rows.reshape(tiles * seating.lanes, -1)[: ends[-1]])
