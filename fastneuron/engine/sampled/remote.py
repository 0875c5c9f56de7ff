"""Descent on samples whose long passes are made outside the loop: by several ranks, by a GPU, or by both.

A *long* pass is one over a spread tier. In each *round*, the loop steps every start until it needs one. Each
rank then has its own chunks of those passes made, and all exchange the results. Every rank steps the short
lists alike, with no message. So nothing may depend on one rank's clock or signals: a round is bounded in
steps, and the ranks agree on a pause or a stop.

These rounds resemble those of `kernels/descent/loop.py`, and neither can replace the other. Messages and
launches need Python, which that loop cannot call. And a round here returns to Python, which takes far longer
than that loop's barrier, so one process with no GPU stays in the loop.
"""

import time

import numpy as np

from fastneuron.arrays import Integers
from fastneuron.engine.pool import Pool
from fastneuron.engine.ranks import ALONE, Ranks
from fastneuron.engine.sampled.long_passes import Assignment, LongPasses
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.sampled.source import SampledSource
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.engine.source import Order
from fastneuron.kernels.descent.loop import ASKS_CALLER, descend
from fastneuron.kernels.passes.arrays import lay_out
from fastneuron.kernels.passes.chunks import segment_room
from fastneuron.kernels.screening.lists import is_short_list
from fastneuron.kernels.simd.threads import ABORT, GO, PAUSE, make_threads
from fastneuron.spec import Spec

_ROUND_PRODUCTS = 2**33  # the most multiplications on short lists in a round


class RemoteSource(SampledSource):
    """A source on samples that has `passes` make its own chunks of the long passes, and `ranks` the rest."""

    remote = True

    def __init__(
        self, spec: Spec, samples: Samples, workspace: Workspace, passes: LongPasses, ranks: Ranks = ALONE
    ) -> None:
        super().__init__(spec, samples, workspace)
        self._passes, self._ranks = passes, ranks
        self._own = ranks.share(workspace.chunks)
        self._held = self._own if passes.in_storage else range(0)

    def prepare(self, pool: Pool) -> None:
        super().prepare(pool)
        assigned = Assignment(
            chunks=self._own,
            workspace=self.workspace,
            starts=self._starts,
            work=self._work,
            screen=self._screen,
            storage=self._storage,
            sources=[parts.source for parts in self._parts],
        )
        self._passes.prepare(assigned, pool)

    def _descend(self, indices: Integers, order: Order, pool: Pool) -> None:
        """Make rounds until these starts have filled their order, or the ranks agree to pause or to stop."""
        due, losses = self._starts.array["due"], self._starts.array["loss"]
        anchoring = self._work.array["anchoring"]
        progress = asked, steps_left = self._progress(order)
        (lone,) = self._workers(make_threads(1, pool.pace), order, progress)
        steps = _ROUND_PRODUCTS // (self.workspace.longest_packed * self.workspace.model.size * len(indices))
        pause_at, pace = pool.slice_end(), GO
        all_long = False  # If so, each start takes one step and asks again, which is not worth a thread.
        while True:
            steps_left[:] = max(2, steps)
            pool.pace[0] = GO
            if all_long or pool.size == 1:
                lone.thread.counters[:] = 0
                descend(lone, indices.copy())
            else:
                jobs = self._jobs(indices, order, pool, progress)
                pool.run_whole(lambda job: descend(job[0], job[1].copy()), jobs)
            indices = indices[due[indices] >= 0]
            if pace != GO or len(indices) == 0:
                return
            waiting = indices[asked[indices] == ASKS_CALLER]
            if len(waiting) and not self._passes.make(waiting, pool):
                pace = ABORT
            elif pool.stop() or time.monotonic() > pause_at:
                pace = PAUSE
            # The ranks also compare their losses, which shows if they have drifted apart.
            if (pace := self._ranks.largest(pace, losses[indices])) == ABORT:
                return
            if self._ranks.size > 1 and len(waiting):
                self._exchange(waiting)
            packed = [self._pack(index) for index in waiting if anchoring[index]]
            all_long = len(waiting) == len(indices) and not any(packed)

    def _exchange(self, waiting: Integers) -> None:
        """Give every rank all chunks of the passes just made. Forms are large, so each start's go alone."""
        sums = []
        for index in waiting:
            work = self._work.array[index]
            if self._screen and work["anchoring"]:
                self._ranks.complete(
                    [work["segments"][work["tier"] + 1], self._screen.frozen.array["parts"][index]]
                )
            else:
                sums += [work["sums"], work["squares"]]
        if sums:
            self._ranks.complete(sums)

    def _pack(self, index: int) -> bool:
        """If the list just sifted is short, join all ranks' samples of it where `adopt` expects them.

        Returns whether it was short.
        """
        storage, work = self._storage, self._work.array.view(np.recarray)[index]
        tier = work.tier + 1
        counts, room = work.segments[tier], segment_room(storage, work, tier)
        if not is_short_list(counts.sum(), counts.max(), room, self.workspace.longest_packed):
            return False
        ends = np.concatenate([[0], np.cumsum(counts)])
        rows = self._ranks.joined(self._passes.sifted(index), ends[self._ranks.bounds(len(counts))].tolist())
        no_labels = np.empty((len(rows), 0), rows.dtype)  # The rows end in their labels already.
        lay_out(rows, no_labels, storage.lists[index, storage.offsets[tier] :])
        return True
