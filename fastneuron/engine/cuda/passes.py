"""The long passes on the GPU: the launches of each, and its results in the host's records."""

from collections.abc import Callable

import numpy as np

from fastneuron.arrays import Floats, Integers
from fastneuron.engine.cuda.storage import DeviceSamples, advanced
from fastneuron.engine.cuda.workspace import GpuWorkspace, pieces_of
from fastneuron.engine.pool import Interrupted, Pool
from fastneuron.engine.sampled.long_passes import Assignment
from fastneuron.kernels.cuda import device
from fastneuron.kernels.cuda.anchor import CELL, sift_kernel
from fastneuron.kernels.cuda.jobs import ROOM, DeviceArray
from fastneuron.kernels.cuda.sums import add_kernel, sum_kernel
from fastneuron.kernels.maths.sector import Sector
from fastneuron.kernels.maths.unit import PARAMETER
from fastneuron.kernels.passes.chunks import segment_room
from fastneuron.kernels.screening.margins import limits_of
from fastneuron.kernels.screening.records import LEAD, REACH, SKIN, WINDOW
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.spec import Spec

_WINDOW = Sector._fields.index("window")


class GpuPasses:
    """The `LongPasses` of a neuron, made by a GPU that keeps tier 0 and the long lists."""

    in_storage = False

    def __init__(self, spec: Spec, workspace: GpuWorkspace) -> None:
        self._spec, self._workspace = spec, workspace

    def prepare(self, assigned: Assignment, pool: Pool) -> None:
        """Put this rank's samples on the GPU, and set up the kernels and the room for their sums."""
        workspace, seating, dtype = self._workspace, self._workspace.seating, self._workspace.samples.dtype
        self._assigned, self._work = assigned, assigned.work.array
        self._own = slice(assigned.chunks.start, assigned.chunks.stop)
        if not assigned.chunks:
            return
        self._samples = DeviceSamples(self._spec, workspace, assigned.chunks, pool)
        self._partials, self._totals = map(device.empty, workspace.scratch_sizes)
        self._first_totals = device.heads(self._totals)
        sigma = workspace.model.sigma
        kernels = (
            sum_kernel(seating, dtype, sigma),
            sift_kernel(seating, dtype, sigma),
            add_kernel(seating.threads),
        )
        self._sum, self._sift, self._add = (device.Launcher(kernel, seating.threads) for kernel in kernels)

    def make(self, waiting: Integers, pool: Pool) -> bool:
        """Make one gradient pass for all starts on lists, one for those on tier 0, and each anchor pass."""
        if not self._assigned.chunks:
            return True
        anchoring, on_list = self._work["anchoring"][waiting] > 0, self._work["tier"][waiting] > 0
        try:
            for members in (waiting[~anchoring & on_list], waiting[~anchoring & ~on_list]):
                if len(members):
                    self._gradient_pass(members, pool)
            for index in waiting[anchoring]:
                self._anchor_pass(index, pool)
        except Interrupted:
            return False
        return True

    def sifted(self, index: int) -> Array:
        if not self._assigned.chunks:
            return np.empty((0, 2 * self._workspace.model.dim + 1), self._workspace.samples.dtype)
        return self._samples.fetch(self._samples.places[index, self._work["tier"][index] + 1])

    def _gradient_pass(self, members: Integers, pool: Pool) -> None:
        """Fill the assigned chunks of these starts' sums. Either all of them are on tier 0, or none is."""
        work, jobs = self._work, np.zeros(len(members), self._samples.job_type)
        jobs["point"] = self._assigned.starts.array["point"][members, 0]
        jobs["window"] = work["sectors"][members, 0, _WINDOW]

        def launch(uploaded: DeviceArray, pieces: int) -> None:
            self._sum((len(jobs), pieces), self._samples.storage, uploaded, self._partials)

        sums = self._by_chunk(members, jobs, launch, self._workspace.model.size, pool)
        work["sums"][members, self._own, 0, :-1] = sums[..., :-1]
        work["squares"][members, self._own] = sums[..., -1]

    def _anchor_job(self, plan: Array, tier: int) -> Array:
        """The job that sifts this tier of a start's plan, without its places."""
        model, job = self._workspace.model, np.zeros(1, self._samples.job_type)
        job["point"], job["lead"] = plan["anchors"][tier], plan["leads"][tier]
        window, reach, skin, lead = plan["margins"][tier, 0, [WINDOW, REACH, SKIN, LEAD]]
        size = np.square(job["point"][0, : 2 * model.dim + PARAMETER]).sum()
        job["limits"] = limits_of(window, reach, skin, lead, size)
        job["window"], job["banded"] = window, plan["banded"][tier]
        job["coordinates"] = self._workspace.coordinates
        return job

    def _anchor_pass(self, index: int, pool: Pool) -> None:
        """Sift a start's next list on the GPU, and fill the assigned chunks of its parts and its segments."""
        assert self._assigned.screen
        workspace, samples, tier = self._workspace, self._samples, self._work["tier"][index] + 1
        job = self._anchor_job(self._assigned.screen.plans.array[index], tier)
        job["target"] = samples.places[index, tier]
        cells = workspace.cells(workspace.form_kinds if job["banded"][0] else 1)
        threads = workspace.seating.threads
        # As many threads share each cell as one block allows, in a power of two.
        sharing = max(1, threads >> (len(cells) - 1).bit_length())
        blocks, on_device = pieces_of(len(cells) * sharing, threads), device.upload(cells)

        def launch(uploaded: DeviceArray, pieces: int) -> None:
            self._sift((blocks, pieces), samples.storage, uploaded, on_device, sharing, self._partials)

        (sums,) = self._by_chunk(np.array([index]), job, launch, len(cells) * CELL**2, pool)
        rows, columns, kinds = cells.T[..., None, None]
        rows = rows + np.arange(CELL)[:, None]
        columns = kinds * workspace.form_size + columns + np.arange(CELL)
        parts = self._assigned.screen.frozen.array["parts"][index, self._own]
        parts[...] = 0.0
        parts[:, rows, columns] = sums.reshape(len(parts), -1, CELL, CELL)

        counts = samples.counts(samples.places[index, tier]).reshape(len(parts), -1)
        is_cut = counts.max(axis=1) > samples.places[index, tier, ROOM] * workspace.seating.lanes
        room = segment_room(self._assigned.storage, self._work.view(np.recarray)[index], tier)
        refused = room * LANES + 1  # A count above the host's room makes `adopt` refuse the list.
        self._work["segments"][index, tier, self._own] = np.maximum(counts.sum(axis=1), is_cut * refused)

    def _by_chunk(
        self,
        members: Integers,
        jobs: Array,
        launch: Callable[[DeviceArray, int], None],
        values: int,
        pool: Pool,
    ) -> Floats:
        """Launch these starts' jobs on every piece of their tiers, and return the sums, (job, chunk, value).

        `launch` takes the uploaded jobs and a number of pieces, and leaves so many `values` for each job and
        piece in the partial sums. Where tier 0 is not stored, its pieces are made just before.
        """
        workspace, samples, tiers = self._workspace, self._samples, self._work["tier"][members]
        jobs["step"] = self._assigned.starts.array["step"][members]
        jobs["repeat"] = self._work["repeat"][members]
        sources, targets = samples.places[members, tiers], jobs["target"].copy()
        most = len(self._partials) // (len(jobs) * values)  # pieces in a launch
        copies = 0  # of tier 0 to make: one for all jobs, or one for each if their samples differ
        if workspace.made_pieces and not tiers.any():
            differ = workspace.is_batched or (workspace.samples.recipe.fresh and np.ptp(jobs["step"]))
            copies = len(jobs) if differ else 1
            most = min(most, workspace.made_pieces // copies)
            sources = advanced(sources, np.arange(len(jobs)) % copies * most)
        shape, threads = (len(self._assigned.chunks), workspace.pieces, values), workspace.seating.threads
        for first, end in samples.launches(most, len(jobs), pool):
            jobs["source"] = advanced(sources, 0 if copies else first)  # Made pieces reuse their room.
            jobs["target"] = advanced(targets, first)
            uploaded = samples.upload(jobs)
            if copies:
                samples.make(uploaded, copies, first, end)
            launch(uploaded, end - first)
            chunks = pieces_of(end, workspace.pieces) - first // workspace.pieces
            grid = pieces_of(chunks * values, threads), len(jobs)
            self._add(grid, self._partials, self._totals, shape, first, end)
        totals: Floats = self._first_totals(len(jobs) * shape[0] * values).copy_to_host()
        return totals.reshape(len(jobs), -1, values)
