"""Descent on the exact loss."""

from collections.abc import Mapping

import numpy as np

from fastneuron.engine.exact.gradients import ExactGradients, from_lanes, put_lanes
from fastneuron.engine.memory import Budget
from fastneuron.engine.models import Model, input_scales, teacher_point
from fastneuron.engine.pool import Pool
from fastneuron.engine.source import Floats, Integers, Order, State
from fastneuron.engine.stepper import (
    UNLIMITED,
    Stepper,
    optimizer_of,
    put_starts,
    run_workers,
    take_starts,
    working_fields,
)
from fastneuron.kernels.descent.loop import Worker, descend
from fastneuron.kernels.descent.starts import ROW_POINT, Shape, Shapes, make_starts
from fastneuron.kernels.exact.sources import (
    Neurons,
    evaluate_narrow,
    evaluate_neurons,
    evaluate_wide,
    serve_wide,
)
from fastneuron.kernels.exact.span import leave_spans, place_in_spans
from fastneuron.kernels.formulas.unit import EXTRAS, PHASE
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Constant, Part, Records
from fastneuron.kernels.simd.threads import GO, make_threads
from fastneuron.spec import Spec

_BUNDLE = 4  # tiles of neurons
_FIRST_LEG = 128  # steps before the starts are first regrouped
_GROUP_VALUES = 2**22
_INDICES = np.zeros(0, np.int64)


class ExactSource:
    """Where it can, a start moves in its span, and `point` in its state only follows."""

    def __init__(self, spec: Spec, threads: int, budget: Budget) -> None:
        self._model, self._teacher = Model.of(spec.student, spec.data.dim), teacher_point(spec)
        model, self._moments = self._model, optimizer_of(spec).moments
        keeps_span = optimizer_of(spec).is_linear and spec.data.scales is None
        self._is_neuron = keeps_span and not model.is_network and spec.value("teacher.kind") != "network"
        self._dim = min(model.dim, len(self._teacher) + model.width) if keeps_span else model.dim
        self._in_span = self._is_neuron or self._dim < model.dim
        self._scales = None if self._in_span else input_scales(spec)
        self.fields: Shapes = {}
        if self._in_span:
            self.fields = {
                "basis": (self._dim, 2 * model.dim),
                "span_point": (model.width, 2 * self._dim + EXTRAS),
            }
        self.group_size = max(threads * LANES, _GROUP_VALUES // (model.width * (2 * self._dim + EXTRAS)))
        if self._is_neuron:
            shape = Shape(Constant(1), Constant(self._dim))
            self._stepper = Stepper(spec, shape, range(self._dim + 1))  # ρ has no imaginary part
        else:
            self._stepper = Stepper(spec, Shape(model.width, self._dim))
        scratch = ExactGradients(
            self._teacher[:, -2 * self._dim - EXTRAS :], model.width, False
        ).scratch_bytes
        budget.spend(threads * 5 * scratch, "its sums", "lower student.width or --threads", varies=True)

    def prepare(self, pool: Pool) -> None:
        self._placed_teacher = self._place(self._teacher[None])[1][0] if self._in_span else self._teacher
        self._gradients = ExactGradients(
            self._placed_teacher, self._model.width, not self._model.is_complex, self._scales
        )

    def _place(self, units: Floats) -> tuple[Floats, Floats]:
        bases = np.zeros((len(units), self._dim, 2 * self._model.dim))
        placed = np.zeros((*units.shape[:2], 2 * self._dim + EXTRAS))
        place_in_spans(units, bases, np.zeros((1, 2 * self._model.dim)), placed)
        return bases, placed

    def begin(self, repeats: Integers, state: State) -> None:
        if self._in_span and (new := ~state["basis"].any(axis=(1, 2))).any():
            teachers = np.broadcast_to(self._teacher, (new.sum(), *self._teacher.shape))
            state["basis"][new], placed = self._place(np.concatenate([teachers, state["point"][new]], axis=1))
            state["span_point"][new] = placed[:, len(self._teacher) :]

    def advance(self, state: State, order: Order, pool: Pool) -> None:
        fields, indices = working_fields(state, order), np.flatnonzero(order.wanted)
        if self._in_span:
            fields |= {
                "point": state["span_point"],
                "moments": state["moments"][..., : 2 * self._dim + EXTRAS],
            }
        first_rows, begins = fields["row"].copy(), state["step"] == 0
        if self._gradients.is_narrow:
            self._lane_worker(
                self._lane_starts(0), 0, 0, order, pool
            )  # compiles, where a signal can interrupt it
            piece = LANES * -(-len(indices) // (LANES * pool.size))
            shares = np.split(indices, range(piece, len(indices), piece))
            pool.run(lambda share: self._descend_in_lanes(fields, share, order, pool), shares)
        else:
            self._descend_wide(fields, indices, order, pool)
        if self._in_span:
            self._leave_spans(state, order.rows, (fields["row"] - first_rows).astype(np.int64), begins, pool)

    def _lane_starts(self, count: int) -> Records:
        return make_starts(tiles_for(count), self._model.width, self._dim, self._moments, LANES)

    def _lane_worker(self, starts: Records, count: int, steps: int, order: Order, pool: Pool) -> Worker:
        tiles, bundle = tiles_for(count), _BUNDLE if self._is_neuron else 1
        if self._is_neuron:
            (teacher,), dim = self._placed_teacher, self._dim
            neurons = Neurons(
                starts, tiles, bundle, Constant(dim), float(teacher[0]), float(teacher[2 * dim + PHASE])
            )
            evaluate = Part(evaluate_neurons, neurons, 0, False, False)
        else:
            evaluate = Part(evaluate_narrow, self._gradients.narrow(starts, tiles, bundle), 0, False, False)
        step, thread, bundles = (
            self._stepper.part(starts, tiles, bundle, order),
            make_threads(1, pool.pace)[0],
            -(-tiles // bundle),
        )
        worker = Worker(
            thread,
            evaluate,
            Part(None, None, _INDICES, thread),
            step,
            Part(None, None, 0),
            np.zeros(bundles, np.int64),
            np.full(bundles, steps),
        )
        descend(worker, _INDICES)
        return worker

    def _descend_in_lanes(
        self, fields: Mapping[str, Floats], going: Integers, order: Order, pool: Pool
    ) -> None:
        """In ever longer legs, between which the starts that go on are packed anew."""
        starts, steps = self._lane_starts(len(going)), _FIRST_LEG
        while len(going) and pool.pace[0] == GO:
            worker = self._lane_worker(
                starts, len(going), steps if len(going) > LANES else UNLIMITED, order, pool
            )
            put_lanes(starts, fields, going)
            descend(worker, np.arange(len(worker.asked)))
            for name, values in fields.items():
                values[going] = from_lanes(starts, name, len(going))
            going, steps = going[fields["due"][going] >= 0], 2 * steps
            if self._is_neuron:  # a tile of starts in line with the teacher takes shortcuts
                going = going[
                    np.argsort(fields["point"][going, 0, 1 : self._dim + 1].any(axis=1), kind="stable")
                ]

    def _descend_wide(
        self, fields: Mapping[str, Floats], indices: Integers, order: Order, pool: Pool
    ) -> None:
        count, width = len(order.wanted), self._model.width
        starts, shares = make_starts(count, width, self._dim, self._moments), np.zeros((count, width + 1))
        step, progress = (
            self._stepper.part(starts, count, 1, order),
            (np.zeros(count, np.int64), np.full(count, UNLIMITED)),
        )
        jobs = []
        for thread in make_threads(min(pool.size, len(indices) * tiles_for(width)), pool.pace):
            source = self._gradients.wide(starts, shares, pool.pace)
            parts = Part(evaluate_wide, source, 0, False, False), Part(serve_wide, source, _INDICES, thread)
            jobs.append((Worker(thread, *parts, step, Part(None, None, 0), *progress), indices))
        put_starts(starts, fields)
        run_workers(jobs, pool)
        take_starts(starts, fields)

    def _leave_spans(self, state: State, rows: Floats, filled: Integers, begins: Array, pool: Pool) -> None:
        """Turn the recorded rows and the state's point into weights. Step 0 keeps the start's own digits."""
        bases, placed = np.ascontiguousarray(state["basis"]), state["span_point"].reshape(len(state), -1)
        last = np.empty((len(state), 1, rows.shape[2]))
        last[:, 0, ROW_POINT : ROW_POINT + placed.shape[1]] = placed

        def leave(part: slice) -> None:
            scratch = np.empty(state["span_point"].shape[1:])
            leave_spans(bases[part], filled[part], rows[part], scratch)
            leave_spans(bases[part], np.ones_like(filled[part]), last[part], scratch)

        pool.finish(leave, len(state), max(64, -(-len(state) // (4 * pool.size))))
        rows[begins, 0, ROW_POINT:] = state["point"][begins].reshape(-1, self._model.size)
        moved = state["step"] > 0
        state["point"][moved] = last[moved, 0, ROW_POINT:].reshape(-1, *self._model.shape)
