"""The source of population mode, which descends on the exact loss.

Where it can, a start moves in the coordinates of its span with the teacher (`spans.py`), so that a step
does not grow with d. Narrow starts descend in lanes, each thread on its own (`lanes.py`). Wide ones go
through the descent's loop together, so that idle threads can help with a long step.
"""

import logging
from collections.abc import Mapping

import numpy as np

from fastneuron.activations.exact import Method
from fastneuron.arrays import Floats, Integers, State
from fastneuron.engine.exact.choice import is_placed_neuron, keeps_span
from fastneuron.engine.exact.grades import TABLE_BYTES
from fastneuron.engine.exact.gradients import ExactGradients
from fastneuron.engine.exact.lanes import LaneDescent
from fastneuron.engine.exact.methods import gradients_of
from fastneuron.engine.exact.sectors import PlacedNeuronGradients, is_real
from fastneuron.engine.exact.spans import Spans
from fastneuron.engine.memory import Budget
from fastneuron.engine.models import Model, teacher_point
from fastneuron.engine.pool import Pool
from fastneuron.engine.source import Order
from fastneuron.engine.stepper import (
    UNLIMITED,
    Stepper,
    put_starts,
    run_workers,
    take_starts,
    working_fields,
)
from fastneuron.kernels.descent.loop import Worker
from fastneuron.kernels.descent.starts import BLOWN_UP, Shape, make_starts
from fastneuron.kernels.exact.networks import evaluate_wide, serve_wide
from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.structs import Constant, Part
from fastneuron.kernels.simd.threads import make_threads
from fastneuron.spec import Spec
from fastneuron.spec.facts import input_scales

_GROUP_VALUES = 2**22  # numbers in the points of one group of starts
_OUT_OF_REACH = (
    "A start's weights grew too large for the exact loss of its activation, so it was ended as if it had "
    'diverged. A new run with data.mode = "fresh" has no such limit.'
)


def _spans_for(spec: Spec, model: Model, teacher: Floats) -> Spans | None:
    """The spans in which the starts move, or None if they move in all coordinates."""
    if is_placed_neuron(spec):
        return Spans(model, teacher, is_complex=True)
    has_zrelu = spec.exact_method is Method.SECTORS and (model.is_complex or not is_real(teacher))
    spans = Spans(model, teacher, is_complex=has_zrelu)
    return spans if keeps_span(spec) and spans.dim < model.dim else None


class ExactSource:
    """A `Source` whose loss and gradient are the exact ones."""

    def __init__(self, spec: Spec, threads: int, budget: Budget) -> None:
        self._spec, self._teacher = spec, teacher_point(spec)
        self._model = model = Model.of(spec.student, spec.data)
        self._moments = spec.descent.optimizer_used.moments
        self._starts_per_thread = -(-spec.repeats // threads)
        self._spans = spans = _spans_for(spec, model, self._teacher)
        self._dim = spans.dim if spans else model.dim  # that of the points as they descend
        self._unit_size = 2 * self._dim + EXTRAS
        self.fields = spans.fields if spans else {}
        self.group_size = max(threads * LANES, _GROUP_VALUES // (model.width * self._unit_size))
        if is_placed_neuron(spec):  # ρ has no imaginary part, so that weight stays 0.
            self._stepper = Stepper(spec, Shape(Constant(1), Constant(self._dim)), weights=self._dim + 1)
        else:
            self._stepper = Stepper(spec, Shape(model.width, self._dim))

        # The teacher is not yet placed in the span, but any array of its shape there gives the size.
        scratch = self._gradients_for(self._teacher[:, -self._unit_size :]).scratch_bytes
        budget.spend(threads * scratch, "its sums", "lower student.width or --threads", varies=True)
        is_series = spec.exact_method is Method.SERIES
        budget.spend(TABLE_BYTES if is_series else 0, "its quadrature", "use another activation")
        self._may_warn = is_series

    def _gradients_for(self, teacher: Floats) -> ExactGradients:
        """The evaluator, given the teacher in the coordinates of the descent."""
        if is_placed_neuron(self._spec):
            return PlacedNeuronGradients(teacher)
        scales = None if self._spans else input_scales(self._spec)
        return gradients_of(self._spec, self._model, teacher, scales, self._starts_per_thread)

    def prepare(self, pool: Pool) -> None:
        self._pool = pool
        teacher = self._spans.placed_teacher(pool) if self._spans else self._teacher
        self._gradients = self._gradients_for(teacher)
        self._gradients.prepare(pool)

    def begin(self, repeats: Integers, state: State) -> None:
        if self._spans:
            self._spans.enter(state, self._pool)

    def advance(self, state: State, order: Order, pool: Pool) -> None:
        fields, were_at_zero = working_fields(state, order), state["step"] == 0
        if self._spans:
            fields["point"] = state["span_point"]
            fields["moments"] = state["moments"][..., : self._unit_size]
        first_rows = fields["row"].copy()
        descend = self._descend_narrow if self._gradients.is_narrow else self._descend_wide
        descend(fields, np.flatnonzero(order.wanted), order, pool)
        if self._spans:
            filled = (fields["row"] - first_rows).astype(np.int64)
            self._spans.leave(state, order.rows, filled, were_at_zero, pool)
        if self._may_warn and np.isnan(state["loss"][state["status"] == BLOWN_UP]).any():
            logging.getLogger("fastneuron").warning(_OUT_OF_REACH)
            self._may_warn = False

    def _descend_narrow(
        self, fields: Mapping[str, Floats], indices: Integers, order: Order, pool: Pool
    ) -> None:
        """Advance the starts `indices`, one in each lane. Each thread gets its own tiles of them."""
        gradients, descents = self._gradients, []
        per_thread = LANES * -(-len(indices) // (LANES * pool.size))
        for chosen in np.split(indices, range(per_thread, len(indices), per_thread)):
            tiles = tiles_for(len(chosen))
            starts = make_starts(tiles, self._model.width, self._dim, self._moments, lanes=LANES)
            evaluate = Part(*gradients.narrow_source(starts, pool.pace), index=0, served=False, idle=False)
            step = self._stepper.part(starts, tiles, gradients.bundle, order)
            descents.append(LaneDescent(starts, chosen, gradients.bundle, evaluate, step, pool.pace))
        pool.run(lambda descent: descent.advance(fields, gradients.sort_keys), descents)

    def _descend_wide(
        self, fields: Mapping[str, Floats], indices: Integers, order: Order, pool: Pool
    ) -> None:
        """Advance the starts `indices`, each in a record of its own. All threads share them."""
        count, width = len(order.wanted), self._model.width
        starts = make_starts(count, width, self._dim, self._moments)
        shares = self._gradients.shares_for(count)
        step = self._stepper.part(starts, count, bundle=1, order=order)
        asked, steps_left = np.zeros(count, np.int64), np.full(count, UNLIMITED)
        jobs = []
        for thread in make_threads(min(pool.size, len(indices) * tiles_for(width)), pool.pace):
            source = self._gradients.wide_source(starts, shares, pool.pace)
            evaluate = Part(evaluate_wide, source, index=0, served=False, idle=False)
            serve = Part(serve_wide, source, waiting=indices, thread=thread)
            worker = Worker(thread, evaluate, serve, step, Part.absent(index=0), asked, steps_left)
            jobs.append((worker, indices))
        put_starts(starts, fields)
        run_workers(jobs, pool)
        take_starts(starts, fields)
