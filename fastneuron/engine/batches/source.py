"""Descent on small batches: fresh ones, mini-batches, or a data set of a few samples."""

from dataclasses import replace

import numpy as np

from fastneuron.engine.batches.layout import Layout
from fastneuron.engine.batches.supply import Supply
from fastneuron.engine.exact.lanes import from_lanes, put_lanes
from fastneuron.engine.memory import Budget
from fastneuron.engine.pool import Pool
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.sampled.sums import make_terms
from fastneuron.engine.source import Integers, Order, State
from fastneuron.engine.stepper import (
    UNLIMITED,
    Stepper,
    no_order,
    put_starts,
    run_workers,
    take_starts,
    working_fields,
)
from fastneuron.kernels.batches.across import Across, evaluate_across
from fastneuron.kernels.batches.along import Along, sum_along
from fastneuron.kernels.batches.queues import Queues, move_window
from fastneuron.kernels.batches.shared import Batches
from fastneuron.kernels.batches.source import Bundles, evaluate_bundle, share_chunks
from fastneuron.kernels.descent.loop import Worker, descend
from fastneuron.kernels.descent.starts import Shape, Shapes, make_starts
from fastneuron.kernels.maths.sector import SECTOR_SIZE
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import aligned_zeros
from fastneuron.kernels.simd.rows import addresses_of, empty_rows
from fastneuron.kernels.simd.structs import Constant, Declared, Part, Records
from fastneuron.kernels.simd.threads import Thread, make_threads
from fastneuron.spec import Spec

_INDICES = np.zeros(0, np.int64)


class BatchSource:
    def __init__(self, spec: Spec, samples: Samples, threads: int, budget: Budget) -> None:
        self._spec, self._samples = spec, samples
        self.layout = Layout.plan(spec, samples, threads, budget)
        self.fields: Shapes = {}
        self.group_size, model = self.layout.starts, self.layout.model
        self._stepper = Stepper(spec, Shape(model.width, model.dim, Constant(model.label_parts)))

    def prepare(self, pool: Pool) -> None:
        self._supply = Supply(self._spec, self._samples, self.layout, pool)
        self._threads = make_threads(self.layout.threads, pool.pace)
        self._queues = [self._supply.queues(thread) for thread in self._threads]
        self._make_records(1)
        # With no starts this only compiles, here where a signal can interrupt it.
        descend(replace(self._workers(no_order())[0], thread=make_threads(1, pool.pace)[0]), _INDICES)

    def begin(self, repeats: Integers, state: State) -> None:
        self._make_records(len(repeats))
        self._starts.array["repeat"] = np.resize(repeats, self._starts.array["repeat"].shape)

    def _make_records(self, count: int) -> None:
        layout, model = self.layout, self.layout.model
        records, lanes = (tiles_for(count), LANES) if layout.is_across else (count, 0)
        point = model.width, model.shape[1] + layout.spare
        more: Shapes = {"repeat": (), "losses": (layout.chunks,), "sums": (layout.chunks - 1, *point)}
        sizes = model.width, model.dim, self._stepper.optimizer.moments
        self._starts = make_starts(records, *sizes, lanes, model.label_parts, layout.spare, more)
        parts_of = self._across if layout.is_across else self._along
        self._parts = [
            parts_of(self._batches(queues), thread)
            for queues, thread in zip(self._queues, self._threads, strict=True)
        ]

    def _batches(self, queues: Queues) -> Batches:
        layout, model = self.layout, self.layout.model
        members = 1 if layout.is_across else layout.bundle
        work: Declared = {"aimed": ("f8", ()), "sectors": ("f8", (model.width, SECTOR_SIZE))}
        return Batches(
            self._stepper.rule,
            make_terms(model, members, 1, layout.lanes, applies_outputs=True),
            Constant(model.activation.has_edges),
            self._starts,
            Records(members, work, LANES * layout.is_across),
            queues,
            kind=self._samples.empty_rows(1),
            learned=np.array(self._stepper.learned_extras, np.int64),
            extras=aligned_zeros((members, model.width, model.shape[1] - 2 * model.dim, *layout.lanes)),
        )

    def _across(self, batches: Batches, thread: Thread) -> tuple[Part, Part]:
        rows = aligned_zeros((self.layout.batch, LANES), np.uint64)
        rows[:] = addresses_of(batches.kind)
        tiles = self._samples.empty_tiles(self.layout.model.sigma.lines)
        own = Across(batches, rows, aligned_zeros((1, LANES)), tiles)
        return Part(evaluate_across, own, 0, False, False), Part(
            move_window, batches.queues, _INDICES, thread
        )

    def _along(self, batches: Batches, thread: Thread) -> tuple[Part, Part]:
        layout, model, starts = self.layout, self.layout.model, self._starts.array
        side = LANES if layout.lanes else 1
        turned = empty_rows(side, tiles_for(self._samples.rows + LANES) * LANES, self._samples.dtype)
        rows = aligned_zeros((3, side), np.uint64)
        rows[:] = addresses_of(turned)
        own = Along(
            batches,
            side=Constant(side),
            chunk_samples=LANES * -(-tiles_for(layout.batch) // layout.chunks),
            weights=addresses_of(starts["point"]),
            sums=np.array(
                [addresses_of(rows) for rows in (starts["gradient"], *starts["sums"].swapaxes(0, 1))]
            ),
            by_unit=batches.terms.staged.reshape(-1, model.sigma.lines, *layout.lanes),
            rows=rows,
            turned=turned,
            labels=aligned_zeros((1, model.label_parts, *layout.lanes)),
            squares=aligned_zeros((layout.bundle, *layout.lanes)),
        )
        shares = layout.chunks > 1 and layout.stored
        sum_chunk = Part(sum_along, own, 0, 0, 0, 0, 0)
        bundles = Bundles(
            self._starts, len(starts), layout.bundle, layout.chunks, shares, batches.queues, sum_chunk
        )
        serve = (share_chunks, bundles) if shares else (move_window, batches.queues)
        return Part(evaluate_bundle, bundles, 0, False, False), Part(*serve, _INDICES, thread)

    def _workers(self, order: Order) -> list[Worker]:
        records, bundle = len(self._starts.array), 1 if self.layout.is_across else self.layout.bundle
        step = self._stepper.part(self._starts, records, bundle, order)
        progress = np.zeros(records, np.int64), np.full(records, UNLIMITED)
        return [
            Worker(thread, *parts, step, Part(None, None, 0), *progress)
            for thread, parts in zip(self._threads, self._parts, strict=True)
        ]

    def advance(self, state: State, order: Order, pool: Pool) -> None:
        fields, bundles = (
            working_fields(state, order),
            np.unique(np.flatnonzero(order.wanted) // self.layout.bundle),
        )
        if self.layout.is_across:
            put_lanes(self._starts, fields, np.arange(len(state)))
        else:
            put_starts(self._starts, fields)
        self._threads[0].counters[:] = 0
        run_workers([(worker, bundles) for worker in self._workers(order)], pool)
        if self.layout.is_across:
            for name, values in fields.items():
                values[...] = from_lanes(self._starts, name, len(state))
        else:
            take_starts(self._starts, fields)
