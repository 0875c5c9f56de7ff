"""The source of a run with `data.reduced`.

A start works with more columns than its state and its rows hold. So its point is widened before each advance,
and narrowed after it.
"""

import numpy as np

from fastneuron.arrays import Integers, State
from fastneuron.engine.memory import Budget
from fastneuron.engine.pool import Pool
from fastneuron.engine.reduced.layout import ReducedLayout
from fastneuron.engine.reduced.parts import ReducedPartsMaker
from fastneuron.engine.source import Order
from fastneuron.engine.stepper import (
    UNLIMITED,
    no_order,
    put_starts,
    run_workers,
    take_starts,
    working_fields,
)
from fastneuron.kernels.descent.loop import Worker, descend
from fastneuron.kernels.descent.starts import ROW_POINT, Shapes, make_starts
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.structs import Records
from fastneuron.kernels.simd.threads import make_threads
from fastneuron.spec import Spec

_GROUP_BYTES = 2**25


class ReducedSource:
    """Advances groups of starts on fresh samples in the span, as `engine/source.py` defines a source."""

    def __init__(self, spec: Spec, threads: int, ranks: int, budget: Budget) -> None:
        self._spec, own_starts = spec, -(-spec.repeats // ranks)
        self._layout = layout = ReducedLayout(spec, -(-own_starts // threads))
        self.group_size = min(
            own_starts, max(threads * (layout.lanes or 1), _GROUP_BYTES // layout.start_bytes)
        )
        size = threads * layout.thread_bytes + (self.group_size + layout.lanes) * layout.start_bytes
        budget.spend(size, "its sums", "lower student.width or --threads", varies=True)
        self.fields: Shapes = {}
        if len(layout.hidden):
            self.fields["hidden_moments"] = (layout.moments, layout.model.width, len(layout.hidden))

    def prepare(self, pool: Pool) -> None:
        self._pool = pool
        self._make_room(np.zeros(1, np.int64))
        # With no starts this only compiles, here where a signal can interrupt it.
        descend(*self._jobs(no_order(), pool)[0])

    def begin(self, repeats: Integers, state: State) -> None:
        self._make_room(repeats)

    def _make_room(self, repeats: Integers) -> None:
        """Allocate the records of these starts, and bind each thread's kernels to them."""
        layout, model, lanes = self._layout, self._layout.model, self._layout.lanes
        count = tiles_for(len(repeats)) if lanes else len(repeats)
        self._starts = make_starts(count, model.width, model.dim, layout.moments, lanes, model.label_parts)
        self._work = Records(count, layout.work_fields, lanes)
        self._work.array["repeat"].flat[:] = repeats  # Spare lanes get any numbers.
        threads = make_threads(min(self._pool.size, count * layout.chunks), self._pool.pace)
        maker = ReducedPartsMaker(self._spec, layout, self._starts, self._work)
        self._parts = [maker.parts(thread) for thread in threads]

    def advance(self, state: State, order: Order, pool: Pool) -> None:
        """Widen the starts to the coordinates that a step works in, descend, and narrow the results."""
        layout, model, fields = self._layout, self._layout.model, working_fields(state, order)
        for name in ("point", "moments"):
            fields[name] = np.zeros((*state[name].shape[:-1], model.shape[1]))
            fields[name][..., layout.shown] = state[name][..., layout.in_result]
        for name in self.fields:
            fields["moments"][..., layout.hidden] = state[name]

        rows = np.empty((*order.rows.shape[:2], ROW_POINT + model.size))
        put_starts(self._starts, fields)
        run_workers(self._jobs(order._replace(rows=rows), pool), pool)
        take_starts(self._starts, fields)

        for name in ("point", "moments"):
            state[name][..., layout.in_result] = fields[name][..., layout.shown]
        for name in self.fields:
            state[name] = fields["moments"][..., layout.hidden]
        by_unit = (*order.rows.shape[:2], model.width, -1)
        points, worked = (each[..., ROW_POINT:].reshape(by_unit) for each in (order.rows, rows))
        order.rows[..., :ROW_POINT], points[...] = rows[..., :ROW_POINT], 0
        points[..., layout.in_result] = worked[..., layout.shown]

    def _jobs(self, order: Order, pool: Pool) -> list[tuple[Worker, Integers]]:
        """Each thread's worker, with the records that have rows to record."""
        layout, records = self._layout, len(self._starts.array)
        indices = np.unique(np.flatnonzero(order.wanted) // (layout.lanes or 1))
        threads = make_threads(max(1, min(len(self._parts), len(indices) * layout.chunks)), pool.pace)
        step = layout.stepper.part(self._starts, records, 1, order)
        progress = np.zeros(records, np.int64), np.full(records, UNLIMITED)
        return [
            (Worker(thread, evaluate, serve, step, moved, *progress), indices)
            for thread, (evaluate, serve, moved) in zip(threads, self._parts, strict=False)
        ]
