"""The makers of a process's long passes, which are those over spread tiers, for the rounds of `remote.py`.

`ThreadPasses` makes them with the process's own threads, and `engine/cuda/passes.py` on a GPU.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fastneuron.arrays import Integers
from fastneuron.engine.pool import Pool
from fastneuron.engine.sampled.screening import Screen
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.kernels.passes.chunks import Storage
from fastneuron.kernels.passes.source import Sampled, serve_passes
from fastneuron.kernels.screening.lists import take_segments
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Records
from fastneuron.kernels.simd.threads import ABORT, make_threads

_BRIEF_PRODUCTS = 2**27  # multiplications of one thread that a stop can wait for
_THREAD_PRODUCTS = 2**20  # multiplications that are worth dividing among threads


class Assignment(NamedTuple):
    """This process's part of the long passes, and the records that they read and fill."""

    chunks: range  # of `workspace.chunks`; it may be empty
    workspace: Workspace
    starts: Records
    work: Records
    screen: Screen | None  # with the `plans` and the `frozen` records
    storage: Storage
    sources: Sequence[Sampled]  # one for each thread


class LongPasses(Protocol):
    """What `RemoteSource` needs of whoever makes this process's chunks of the long passes."""

    in_storage: bool  # whether tier 0 and the long lists lie in the source's storage; if not, it keeps them

    def prepare(self, assigned: Assignment, pool: Pool) -> None:
        """Compile, allocate and make the samples."""

    def make(self, waiting: Integers, pool: Pool) -> bool:
        """Make these starts' passes, each over its `work.tier`. Returns False if a stop cut them short.

        A gradient pass fills the assigned chunks of `work.sums` and `work.squares`. Where `work.anchoring`,
        the pass sifts the next tier instead, and fills those chunks of `work.segments[tier + 1]` and
        `frozen.parts`. A list is refused if a count in `segments` is above `segment_room`, so a list that was
        not kept whole must be given such a count.
        """

    def sifted(self, index: int) -> Array:
        """The samples that this start's anchor pass has just listed: (sample, 2d + 1), in their own type."""


class ThreadPasses:
    """Long passes by this process's threads."""

    in_storage = True

    def prepare(self, assigned: Assignment, pool: Pool) -> None:
        self._assigned, self._work = assigned, assigned.work.array
        self._threads = make_threads(max(1, min(pool.size, len(assigned.chunks))), pool.pace)
        self._lone = make_threads(1, pool.pace)[0]
        self._cost = assigned.workspace.model.size * len(assigned.chunks) / assigned.workspace.chunks
        serve_passes(assigned.sources[0], np.zeros(0, np.int64), self._lone)  # This only compiles.

    def make(self, waiting: Integers, pool: Pool) -> bool:
        """Divide the passes among the threads, unless they are so brief that one thread is quicker."""
        sources, work = self._assigned.sources, self._work
        products = self._cost * work["samples"][waiting, work["tier"][waiting]].sum()
        threads = self._threads if products > _THREAD_PRODUCTS else [self._lone]
        run = pool.run if products > _BRIEF_PRODUCTS * len(threads) else pool.run_whole
        run(lambda thread: serve_passes(sources[thread.number], waiting.copy(), thread), threads)
        return bool(pool.pace[0] < ABORT)

    def sifted(self, index: int) -> Array:
        assigned, work = self._assigned, self._work[index]
        count = work["segments"][work["tier"] + 1, assigned.chunks.start : assigned.chunks.stop].sum()
        rows = np.empty((count, assigned.storage.lists.shape[2]), assigned.storage.lists.dtype)
        take_segments(assigned.storage, assigned.sources[0], index, rows)
        return rows
