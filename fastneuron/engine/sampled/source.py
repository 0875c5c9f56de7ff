"""Descent on fixed or fresh samples or on mini-batches, with every pass made by this process's threads.

`Pool` runs the threads and keeps the clock, and decides nothing about the work. This module chooses which
threads work on which starts (`_teams`). Within such a team, `kernels/descent/loop.py` hands out the starts
and the chunks of their passes, since a step can take less time than a return to Python.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fastneuron.arrays import Integers, State
from fastneuron.engine.pool import Pool
from fastneuron.engine.sampled import screening, sums
from fastneuron.engine.sampled.samples import Samples, shuffle_of
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.engine.source import Order
from fastneuron.engine.stepper import (
    UNLIMITED,
    Stepper,
    no_order,
    put_starts,
    run_workers,
    take_starts,
    working_fields,
)
from fastneuron.kernels.descent.loop import Worker, descend
from fastneuron.kernels.descent.starts import make_starts
from fastneuron.kernels.passes.chunks import Passes, Storage, make_pass
from fastneuron.kernels.passes.making import BatchMaker, Maker, make_listed, make_mini_batch, make_stretch
from fastneuron.kernels.passes.source import Sampled, evaluate, serve_passes
from fastneuron.kernels.passes.work import work_fields
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Part, Records
from fastneuron.kernels.simd.threads import Thread, make_threads
from fastneuron.spec import Spec

_LONE_BLOCKS = 64  # that a fused pass sums between two looks at the pace; it needs no short blocks
Progress = tuple[Integers, Integers]  # a worker's `asked` and `steps_left`
_NO_INDICES, _NO_NUMBERS = np.zeros(0, np.int64), np.zeros(0, np.int32)
_SPARE_INDICES = 16  # after a thread's `members`, so that no other thread's share their cache line


class _Parts(NamedTuple):
    """One thread's source, and its kernels as the loop calls them."""

    source: Sampled
    evaluate: Part
    serve: Part


class SampledSource:
    """The `Source` on samples, for all but small batches."""

    remote = False  # whether passes over spread tiers are made outside the kernel, by `_descend`

    def __init__(self, spec: Spec, samples: Samples, workspace: Workspace) -> None:
        self._spec, self._samples, self.workspace = spec, samples, workspace
        self._held = range(workspace.chunks)  # the chunks of the spread tiers that lie in the storage
        self.fields, self.group_size = screening.saved_fields(self.workspace), self.workspace.starts
        self._stepper = Stepper(spec, sums.shape_of(self.workspace.model))

    def prepare(self, pool: Pool) -> None:
        """Allocate the starts' records, make or read the samples that are stored, and compile."""
        workspace, model, stepper = self.workspace, self.workspace.model, self._stepper
        self._starts = make_starts(
            workspace.starts, model.width, model.dim, stepper.optimizer.moments, parts=model.label_parts
        )
        self._work = Records(
            workspace.starts, work_fields(model.width, model.dim, workspace.chunks, model.label_parts)
        )
        is_stored = workspace.stored and len(self._held) > 0
        picks = bool(self._spec.mini_batch)  # Mini-batches pick rows, and other passes read tiles.
        tiles = self._tiles_of(self._held) if is_stored and not picks else range(0)
        self._tiles = (
            self._samples.as_tiles(pool, tiles.start, tiles.stop) if tiles else self._samples.empty_tiles(0)
        )
        self._rows = self._samples.as_rows(pool) if is_stored and picks else self._samples.empty_rows(0)
        self._storage, self._screen = self._make_storage(), None
        if workspace.has_lists:
            self._screen = screening.Screen(workspace, stepper.rule, self._starts, self._work, self._storage)
        self._parts = [self._make_parts(pool) for _ in range(pool.size)]
        # With no starts this only compiles, here where a signal can interrupt it.
        descend(*self._jobs(_NO_INDICES, no_order(), pool, self._progress(no_order()))[0])

    def _tiles_of(self, chunks: range) -> range:
        return self._samples.tiles_of(chunks, self.workspace.chunks)

    def _make_storage(self) -> Storage:
        workspace, held = self.workspace, self._held
        list_tiles = workspace.list_tiles_for(len(held))
        return Storage(
            first_chunk=held.start,
            end_chunk=held.stop,
            first_tile=self._tiles_of(held).start,
            tiles=self._tiles,
            lists=self._samples.empty_tiles(workspace.starts, sum(list_tiles)),
            offsets=np.array([0, *accumulate(list_tiles, initial=0)]),
            rooms=np.array([(0, 0, 0), *workspace.rooms]),
            numbers=np.zeros((workspace.starts, len(held), sum(workspace.list_numbers)), np.int32),
            number_ends=np.array([*accumulate(workspace.list_numbers, initial=0)]),
        )

    def _make(self, maker: Maker, block: Array) -> Part:
        """The kernel that makes a block of tier 0. It is absent if the passes read stored tiles."""
        examples = {"repeat": 0, "step": 0, "first_tile": 0, "tiles": block}
        if self._spec.mini_batch:
            return Part(make_mini_batch, BatchMaker(maker, shuffle_of(self._spec), self._rows), **examples)
        return Part.absent(**examples) if self.workspace.stored else Part(make_stretch, maker, **examples)

    def _remake(self, maker: Maker, block: Array) -> Part:
        """The kernel that makes a block of a made list. It is absent if no list has room for numbers."""
        examples = {"first_sample": 0, "numbers": _NO_NUMBERS, "tiles": block}
        if any(self.workspace.list_numbers):
            return Part(make_listed, maker, **examples)
        return Part.absent(**examples)

    def _make_parts(self, pool: Pool) -> _Parts:
        """Join the kernels of a pass to one thread's own scratch."""
        workspace, model, records = self.workspace, self.workspace.model, (self._starts, self._work)
        members = workspace.starts if workspace.shared else 1
        block, maker = self._samples.empty_tiles(sums.block_tiles(model)), self._samples.maker()
        if self._screen:
            sift, adopt = self._screen.anchoring_parts(self.remote, maker.indices)
            add_frozen = self._screen.add_frozen
        else:
            sift = Part.absent(index=0, chunk=0, is_first=False, tiles=block)
            adopt = add_frozen = Part.absent(index=0)
        passes = Passes(
            self._storage,
            *records,
            sums.make_sums(model, members, *records),
            self._make(maker, block),
            self._remake(maker, block),
            sift,
            block,
            lone_blocks=_LONE_BLOCKS if sums.is_fused(model) else 1,
            pace=pool.pace,
        )
        source = Sampled(
            self._stepper.rule,
            self._stepper.shape,
            *records,
            samples=self._samples.count,
            batch=self._spec.mini_batch,
            shared=workspace.shared,
            remote=self.remote,
            members=np.zeros(members + _SPARE_INDICES, np.int64)[:members],
            make_pass=Part(make_pass, passes, members=_NO_INDICES, low=0, high=0),
            adopt=adopt,
            add_frozen=add_frozen,
            held=(self._held.start, self._held.stop),
        )
        thread = make_threads(1, pool.pace)[0]
        return _Parts(
            source,
            evaluate=Part(evaluate, source, index=0, served=False, idle=False),
            serve=Part(serve_passes, source, waiting=_NO_INDICES, thread=thread),
        )

    def begin(self, repeats: Integers, state: State) -> None:
        """Put each start on tier 0. If its stored plan has lists, it sifts them again before it steps."""
        work = self._work.array[: len(state)]
        work["repeat"] = repeats
        work["tier"] = work["anchoring"] = 0
        work["aimed"] = -1
        work["samples"][:, 0], work["chunks"][:, 0] = self.workspace.count, self.workspace.chunks
        work["spread"][:, 0] = True
        work["made"][:, 0] = len(self._storage.tiles) == 0
        if self._screen:
            (name,) = self.fields
            self._screen.saved(len(state))[:] = state[name]
            plans = self._screen.plans.array[: len(state)]
            work["anchoring"], work["rooms"] = plans["depth"] > 0, plans["rooms"]

    def advance(self, state: State, order: Order, pool: Pool) -> None:
        fields = working_fields(state, order)
        put_starts(self._starts, fields)
        self._descend(np.flatnonzero(order.wanted), order, pool)
        take_starts(self._starts, fields)
        if self._screen:
            (name,) = self.fields
            state[name] = self._screen.saved(len(state))

    def _descend(self, indices: Integers, order: Order, pool: Pool) -> None:
        """Advance these starts until they have filled the order, or the pool's pace asks for a return."""
        run_workers(self._jobs(indices, order, pool, self._progress(order)), pool)

    def _progress(self, order: Order) -> Progress:
        """The progress of starts that have asked for no pass, and may take any number of steps."""
        return np.zeros(len(order.wanted), np.int64), np.full(len(order.wanted), UNLIMITED)

    def _workers(self, threads: Sequence[Thread], order: Order, progress: Progress) -> list[Worker]:
        step = self._stepper.part(self._starts, len(order.wanted), 1, order)
        moved = self._screen.review if self._screen else Part.absent(index=0)
        return [
            Worker(thread, parts.evaluate, parts.serve, step, moved, *progress)
            for thread, parts in zip(threads, self._parts, strict=False)
        ]

    def _jobs(
        self, indices: Integers, order: Order, pool: Pool, progress: Progress
    ) -> list[tuple[Worker, Integers]]:
        """A worker for each thread that has work, with the starts that it is to advance."""
        threads, shares = zip(*self._teams(indices, pool), strict=True)
        return list(zip(self._workers(threads, order, progress), shares, strict=True))

    def _teams(self, indices: Integers, pool: Pool) -> list[tuple[Thread, Integers]]:
        """Each thread, with the starts that it works on. Usually all threads are one team, on all starts.

        But a team shares its starts' pass, so if that has fewer chunks than there are threads, some would
        idle. Then each thread is a team of its own, with a few of the starts.
        """
        chunks, most = self.workspace.chunks, min(pool.size, len(indices))
        if self.workspace.shared and chunks < most:
            return [(make_threads(1, pool.pace)[0], share) for share in np.array_split(indices, most)]
        return [
            (thread, indices) for thread in make_threads(max(1, min(pool.size, chunks * most)), pool.pace)
        ]
