"""Descent on the exact loss."""

import logging
from collections.abc import Mapping

import numpy as np

from fastneuron.activations.exact import Method
from fastneuron.engine.exact.lanes import descend_in_lanes, lane_worker
from fastneuron.engine.exact.levels import TABLE_BYTES
from fastneuron.engine.exact.methods import gradients_of
from fastneuron.engine.exact.sectors import is_real
from fastneuron.engine.exact.spans import Spans
from fastneuron.engine.memory import Budget
from fastneuron.engine.models import Model, teacher_point
from fastneuron.engine.pool import Pool
from fastneuron.engine.source import Floats, Integers, Order, State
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
from fastneuron.kernels.exact.neuron_loss import SMALL_TANGENT
from fastneuron.kernels.exact.neuron_sources import PlacedNeurons, evaluate_placed, fill_phase
from fastneuron.kernels.exact.overlap import make_corners
from fastneuron.kernels.maths.unit import EXTRAS, PARAMETER
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.kernels.simd.structs import Constant, Part, Records
from fastneuron.kernels.simd.threads import make_threads
from fastneuron.spec import Spec
from fastneuron.spec.facts import input_scales

_BUNDLE = 8  # tiles of neurons
_GROUP_VALUES = 2**22
_OUT_OF_REACH = (
    "A start's weights grew too large for the exact loss of its activation, so it was ended as if it had "
    'diverged. A new run with data.mode = "fresh" has no such limit.'
)


class ExactSource:
    """Where it can, a start moves in its span."""

    def __init__(self, spec: Spec, threads: int, budget: Budget) -> None:
        self._model, self._teacher = Model.of(spec.student, spec.data), teacher_point(spec)
        model, self._moments = self._model, spec.descent.optimizer_used.moments
        keeps_span = spec.descent.optimizer_used.is_linear and spec.data.scales is None
        has_sectors = spec.exact_method is Method.SECTORS
        are_neurons = not model.is_network and spec.value("teacher.kind") != "network"
        self._spec, self._is_neuron = spec, has_sectors and keeps_span and are_neurons
        self._has_real_teacher = is_real(self._teacher)
        is_complex = has_sectors and (self._is_neuron or model.is_complex or not self._has_real_teacher)
        spans = Spans(model, self._teacher, is_complex)
        self._spans = spans if self._is_neuron or (keeps_span and spans.dim < model.dim) else None
        self._dim, self.fields = (spans.dim, spans.fields) if self._spans else (model.dim, {})
        self._scales = None if self._spans else input_scales(spec)
        self.group_size = max(threads * LANES, _GROUP_VALUES // (model.width * (2 * self._dim + EXTRAS)))
        if self._is_neuron:  # ρ has no imaginary part, so that weight stays 0
            self._stepper = Stepper(spec, Shape(Constant(1), Constant(self._dim)), self._dim + 1)
        else:
            self._stepper = Stepper(spec, Shape(model.width, self._dim))
        self._own_starts = -(-spec.repeats // threads)
        sized = gradients_of(spec, model, self._teacher[:, -2 * self._dim - EXTRAS :], None, self._own_starts)
        remedy = "lower student.width or --threads"
        budget.spend(threads * sized.scratch_bytes, "its sums", remedy, varies=True)
        self._may_warn = spec.exact_method is Method.SERIES
        budget.spend(TABLE_BYTES * self._may_warn, "its quadrature", "use another activation")

    def prepare(self, pool: Pool) -> None:
        self._pool, self._placed = pool, self._spans.placed_teacher(pool) if self._spans else self._teacher
        self._gradients = gradients_of(self._spec, self._model, self._placed, self._scales, self._own_starts)
        self._gradients.prepare(pool)

    def begin(self, repeats: Integers, state: State) -> None:
        if self._spans:
            self._spans.enter(state, self._pool)

    def advance(self, state: State, order: Order, pool: Pool) -> None:
        fields, begins = working_fields(state, order), state["step"] == 0
        if self._spans:
            fields["point"], fields["moments"] = (
                state["span_point"],
                state["moments"][..., : 2 * self._dim + EXTRAS],
            )
        first_rows, indices = fields["row"].copy(), np.flatnonzero(order.wanted)
        (self._descend_narrow if self._gradients.is_narrow else self._descend_wide)(
            fields, indices, order, pool
        )
        if self._spans:
            self._spans.leave(state, order.rows, (fields["row"] - first_rows).astype(np.int64), begins, pool)
        if self._may_warn and np.isnan(state["loss"][state["status"] == BLOWN_UP]).any():
            logging.getLogger("fastneuron").warning(_OUT_OF_REACH)
            self._may_warn = False

    def _descend_narrow(
        self, fields: Mapping[str, Floats], indices: Integers, order: Order, pool: Pool
    ) -> None:
        """Each thread has its own starts."""
        piece, jobs = LANES * -(-len(indices) // (LANES * pool.size)), []
        for chosen in np.split(indices, range(piece, len(indices), piece)):
            tiles, bundle = tiles_for(len(chosen)), _BUNDLE if self._is_neuron else 1
            starts = make_starts(tiles, self._model.width, self._dim, self._moments, LANES)
            evaluate = (
                self._placed_neurons(starts) if self._is_neuron else self._gradients.narrow(starts, pool.pace)
            )
            parts = Part(*evaluate, 0, False, False), self._stepper.part(starts, tiles, bundle, order)
            jobs.append((lane_worker(*parts, -(-tiles // bundle), pool.pace), starts, bundle, fields, chosen))
        pool.run(lambda job: descend_in_lanes(*job, self._sort_keys), jobs)

    def _placed_neurons(self, starts: Records) -> tuple[object, PlacedNeurons]:
        (teacher,), phase = self._placed, np.empty(4)
        fill_phase(teacher[2 * self._dim + PARAMETER], phase)
        tiles, norm = len(starts.array), float(teacher[0])
        return evaluate_placed, PlacedNeurons(
            starts,
            tiles,
            _BUNDLE,
            Constant(self._dim),
            Constant(self._has_real_teacher),
            norm,
            phase,
            make_corners(),
        )

    def _sort_keys(self, starts: Records) -> Array:
        """Neurons are quicker if ρ is 0 in their tile, and more so if Q is small: for a real teacher, 0."""
        if not self._is_neuron:
            return self._gradients.sort_keys(starts)
        point = starts.array["point"][:, 0]
        is_turned = np.abs(point[:, self._dim]) > (
            0 if self._has_real_teacher else SMALL_TANGENT * point[:, 0]
        )
        return is_turned if self._dim == 1 else np.where(point[:, 1] != 0, 2, is_turned)

    def _descend_wide(
        self, fields: Mapping[str, Floats], indices: Integers, order: Order, pool: Pool
    ) -> None:
        count, width = len(order.wanted), self._model.width
        starts = make_starts(count, width, self._dim, self._moments)
        shares = self._gradients.shares_for(count)
        step, jobs = self._stepper.part(starts, count, 1, order), []
        progress = np.zeros(count, np.int64), np.full(count, UNLIMITED)
        for thread in make_threads(min(pool.size, len(indices) * tiles_for(width)), pool.pace):
            source = self._gradients.wide(starts, shares, pool.pace)
            parts = Part(evaluate_wide, source, 0, False, False), Part(serve_wide, source, indices, thread)
            jobs.append((Worker(thread, *parts, step, Part(None, None, 0), *progress), indices))
        put_starts(starts, fields)
        run_workers(jobs, pool)
        take_starts(starts, fields)
