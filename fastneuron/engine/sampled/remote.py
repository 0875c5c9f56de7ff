"""Descent on samples whose long passes are made outside the loop: by several ranks, by a GPU, or by both.

A *long* pass is one over a spread level. In each *round* every start steps until it
needs one. Each rank has its own chunks of those passes made, and all exchange the results. Short lists are
stepped by every rank alike, with no message. So nothing may depend on one rank's clock or signals: a round is
bounded in steps, and the ranks agree on a pause or a stop.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fastneuron.engine.pool import Pool
from fastneuron.engine.ranks import ALONE, Ranks
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.sampled.screening import Screen
from fastneuron.engine.sampled.source import SampledSource
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.engine.source import Integers, Order
from fastneuron.kernels.descent.loop import ASKS_CALLER, descend
from fastneuron.kernels.passes.chunks import Storage
from fastneuron.kernels.passes.handover import put_rows, take_segments
from fastneuron.kernels.passes.source import Sampled, serve
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Records
from fastneuron.kernels.simd.threads import ABORT, GO, PAUSE, make_threads
from fastneuron.spec import Spec

# Multiplications: the most on short lists in a round; that a stop can wait for; that are worth a thread.
_ROUND_PRODUCTS, _BRIEF_PRODUCTS, _THREAD_PRODUCTS = 2**33, 2**27, 2**20


class Share(NamedTuple):
    """This process's part of the long passes, and the records that they read and fill."""

    chunks: range  # of `workspace.chunks`; it may be empty
    tiles: range  # of level 0, which those chunks cover
    workspace: Workspace
    starts: Records
    work: Records
    screen: Screen | None  # with the `plans` and the `forms`
    storage: Storage  # `segment_of` tells each segment's room
    sources: Sequence[Sampled]  # one for each thread


class LongPasses(Protocol):
    """Who makes this process's chunks of the long passes."""

    in_storage: bool  # whether level 0 and the long lists lie in the source's storage; if not, it keeps them

    def prepare(self, share: Share, pool: Pool) -> None:
        """Compile, allocate and make the samples."""

    def make(self, waiting: Integers, pool: Pool) -> bool:
        """Make these starts' passes, each over its `work.level`. False if a stop cut them short.

        Fill the share's chunks of `work.sums` and `work.squares`; or, where `work.anchoring`, sift the next
        level, and fill them of `work.segments[level + 1]` and `forms.parts`. Chunks are only ever added up,
        so a total may stand in the first, with zeros in the rest. But a list is refused if a count in
        `segments` is above a segment's room, and must be if it was not kept whole.
        """

    def sifted(self, index: int) -> Array:
        """The samples that this start's anchor pass has just listed: (sample, 2d + 1), in their own type."""


class ThreadPasses:
    """Long passes by this process's threads."""

    in_storage = True

    def prepare(self, share: Share, pool: Pool) -> None:
        self._share, self._work = share, share.work.array
        self._threads = make_threads(max(1, min(pool.size, len(share.chunks))), pool.pace)
        self._lone = make_threads(1, pool.pace)[0]
        self._cost = share.workspace.model.size * len(share.chunks) / share.workspace.chunks
        serve(share.sources[0], np.zeros(0, np.int64), self._lone)

    def make(self, waiting: Integers, pool: Pool) -> bool:
        sources, work = self._share.sources, self._work
        products = self._cost * work["samples"][waiting, work["level"][waiting]].sum()
        threads = self._threads if products > _THREAD_PRODUCTS else [self._lone]
        run = pool.run if products > _BRIEF_PRODUCTS * len(threads) else pool.run_whole
        run(lambda thread: serve(sources[thread.number], waiting.copy(), thread), threads)
        return bool(pool.pace[0] < ABORT)

    def sifted(self, index: int) -> Array:
        share, work = self._share, self._work[index]
        count = work["segments"][work["level"] + 1, share.chunks.start : share.chunks.stop].sum()
        rows = np.empty((count, share.storage.lists.shape[2]), share.storage.lists.dtype)
        take_segments(share.storage, share.sources[0], index, rows)
        return rows


class RemoteSource(SampledSource):
    remote = True

    def __init__(
        self, spec: Spec, samples: Samples, workspace: Workspace, passes: LongPasses, ranks: Ranks = ALONE
    ) -> None:
        super().__init__(spec, samples, workspace)
        self._passes, self._ranks, self._own = passes, ranks, ranks.share(workspace.chunks)
        self._held = self._own if passes.in_storage else range(0)

    def prepare(self, pool: Pool) -> None:
        super().prepare(pool)
        records = self._starts, self._work, self._screen, self._storage
        sources = [parts.source for parts in self._parts]
        self._passes.prepare(
            Share(self._own, self._tiles_of(self._own), self.workspace, *records, sources), pool
        )

    def _descend(self, indices: Integers, order: Order, pool: Pool) -> None:
        due, losses, anchoring = (
            self._starts.array["due"],
            self._starts.array["loss"],
            self._work.array["anchoring"],
        )
        progress = asked, steps_left = self._progress(order)
        (lone,) = self._workers(make_threads(1, pool.pace), order, progress)
        steps = _ROUND_PRODUCTS // (self.workspace.longest_packed * self.workspace.model.size * len(indices))
        pause_at, pace, all_long = pool.slice_end(), GO, False
        while True:
            steps_left[:], pool.pace[0] = max(2, steps), GO
            if all_long or pool.size == 1:  # then each start takes one step, and needs no other thread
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
            if (pace := self._ranks.largest(pace, losses[indices])) == ABORT:
                return
            if self._ranks.size > 1 and len(waiting):
                self._ranks.complete([array for index in waiting for array in self._results(index)])
            packed = [self._pack(index) for index in waiting if anchoring[index]]
            all_long = len(waiting) == len(indices) and not any(packed)

    def _results(self, index: int) -> tuple[Array, Array]:
        """What a start's pass has filled, by chunk."""
        work = self._work.array[index]
        if self._screen and work["anchoring"]:
            return work["segments"][work["level"] + 1], self._screen.forms.array["parts"][index]
        return work["sums"], work["squares"]

    def _pack(self, index: int) -> bool:
        """Put the list that was just sifted where `adopt` will look for it, if it is a short one."""
        storage, work = self._storage, self._work.array[index]
        level = work["level"] + 1
        counts = work["segments"][level]
        room = min(work["rooms"][level], storage.rooms[level, 1] // self.workspace.chunks)
        if counts.sum() > self.workspace.longest_packed or counts.max() > room * LANES:
            return False
        ends = np.concatenate([[0], np.cumsum(counts)])
        rows = self._ranks.joined(self._passes.sifted(index), ends[self._ranks.bounds(len(counts))].tolist())
        put_rows(rows, storage.lists[index, storage.offsets[level] :])
        return True
