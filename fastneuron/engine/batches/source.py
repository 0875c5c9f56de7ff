"""Descent on small batches: fresh ones, mini-batches, or a data set of a few samples."""

from dataclasses import replace

import numpy as np

from fastneuron.arrays import Integers, State
from fastneuron.engine.batches.layout import BatchLayout
from fastneuron.engine.batches.parts import BatchPartsMaker
from fastneuron.engine.batches.supply import Supply
from fastneuron.engine.memory import Budget
from fastneuron.engine.pool import Pool
from fastneuron.engine.sampled.samples import Samples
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
from fastneuron.kernels.descent.starts import Shape, Shapes, make_starts
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.structs import Constant, Part
from fastneuron.kernels.simd.threads import make_threads
from fastneuron.spec import Spec

_INDICES = np.zeros(0, np.int64)


class BatchSource:
    """The source of a run on small batches. `engine/source.py` says what its methods do."""

    def __init__(self, spec: Spec, samples: Samples, threads: int, budget: Budget) -> None:
        self._spec, self._samples = spec, samples
        self.layout = BatchLayout.of(spec, samples, threads, budget)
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
        """Allocate the records of so many starts, and bind each thread's kernels to them."""
        layout, model = self.layout, self.layout.model
        records, lanes = (tiles_for(count), LANES) if layout.is_across else (count, 0)
        point = model.width, model.shape[1] + layout.spare
        more: Shapes = {"repeat": (), "losses": (layout.chunks,), "sums": (layout.chunks - 1, *point)}
        sizes = model.width, model.dim, self._stepper.optimizer.moments
        self._starts = make_starts(records, *sizes, lanes, model.label_parts, layout.spare, more)
        self._parts = [
            BatchPartsMaker(layout, self._samples, self._stepper, self._starts, queues, thread).parts()
            for queues, thread in zip(self._queues, self._threads, strict=True)
        ]

    def _workers(self, order: Order) -> list[Worker]:
        records, bundle = len(self._starts.array), 1 if self.layout.is_across else self.layout.bundle
        progress = np.zeros(records, np.int64), np.full(records, UNLIMITED)
        return [
            Worker(
                thread,
                parts.evaluate,
                parts.serve,
                self._stepper.part(self._starts, records, bundle, order, parts.update),
                Part.absent(index=0),
                *progress,
            )
            for thread, parts in zip(self._threads, self._parts, strict=True)
        ]

    def advance(self, state: State, order: Order, pool: Pool) -> None:
        fields = working_fields(state, order)
        bundles = np.unique(np.flatnonzero(order.wanted) // self.layout.bundle)
        put_starts(self._starts, fields)
        self._threads[0].counters[:] = 0
        run_workers([(worker, bundles) for worker in self._workers(order)], pool)
        take_starts(self._starts, fields)
